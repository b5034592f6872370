"""The classes that a file may name."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from asktell.errors import SavedFileError

Record = dict[str, Any]

_USER = "user:"
_SCRIPTS = ("", "__main__", "__mp_main__")  # module names that do not say which file it is
_CLASSES: dict[str, type[Savable]] = {}


def is_ours(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "asktell"


def saved_name(cls: type) -> str:
    """Our classes may move between modules. A user's is known by its module as well."""
    return cls.__name__ if is_ours(cls) else f"{_USER}{cls.__module__}:{cls.__qualname__}"


class Savable:
    """An object whose attributes may be saved as private state.

    Attributes are numbers, strings, arrays, tensors, generators, containers of these, or other
    `Savable`s. Those listed in `_transient` are caches, and fall back to their class's default.
    Raise `state_version` whenever attributes are added, renamed or change their meaning: files
    with another version then go on from their record.
    """

    state_version: ClassVar[int] = 1
    _transient: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        name = saved_name(cls)
        taken = _CLASSES.get(name, cls)
        if taken.__module__ != cls.__module__:  # the same module again is a reload
            raise TypeError(f"{cls} cannot be saved as {name}, the name of {taken}; rename one")
        _CLASSES[name] = cls

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in self._transient}

    def stand_in(self) -> Recordable | None:
        """For an object that holds code: the record that both layers of a file get instead."""
        return None


class Recordable(Savable):
    """A `Savable` that also has a documented schema, which every later release can read.

    The class's name and the record's keys are part of the file format. A record holds plain
    data, arrays and other `Recordable`s.
    """

    def to_record(self) -> Record:
        raise NotImplementedError

    @classmethod
    def from_record(cls, record: Record) -> Recordable:
        """By default, a record holds the constructor's arguments."""
        return cls(**record)


def find_class(name: str) -> type[Savable] | None:
    """The imported class that was saved as `name`. A script's may since have been imported."""
    if name in _CLASSES or not name.startswith(_USER):
        return _CLASSES.get(name)
    module, _, qualname = name.removeprefix(_USER).rpartition(":")
    alike = [
        cls
        for cls in _CLASSES.values()
        if not is_ours(cls)
        and cls.__qualname__ == qualname
        and (module in _SCRIPTS or cls.__module__ in _SCRIPTS)
    ]
    if len(alike) > 1:
        modules = " and ".join(cls.__module__ for cls in alike)
        raise SavedFileError(f"the file needs a class {qualname}, and {modules} each have one")
    return alike[0] if alike else None


def require_class(name: str) -> type[Savable]:
    if (cls := find_class(name)) is None:
        shown = name.removeprefix(_USER).replace(":", ".")
        raise SavedFileError(f"the file needs the class {shown}; import that first")
    return cls


def from_record(name: str, record: Record) -> Any:
    """The object that a record of the type `name` describes."""
    cls = require_class(name)
    if not issubclass(cls, Recordable):
        raise ValueError(f"{name} has no record")
    return cls.from_record(record)


def from_attributes(name: str, attributes: dict[str, Any]) -> Any:
    """An object of a user's class that has no schema."""
    thing = object.__new__(require_class(name))
    vars(thing).update(attributes)
    return thing


def make_generator(
    seed: int | Sequence[int] | np.ndarray | np.random.SeedSequence | None,
) -> np.random.Generator:
    """The one kind of generator that is saved: SFC64, NumPy's quickest."""
    return np.random.Generator(np.random.SFC64(seed))


def generator_in_state(state: dict[str, Any]) -> np.random.Generator:
    kinds = ("SFC64", "PCG64", "PCG64DXSM", "MT19937", "Philox")
    if state["bit_generator"] not in kinds:
        raise ValueError(f"unknown generator {state['bit_generator']}")
    bits = getattr(np.random, state["bit_generator"])(0)
    bits.state = state
    return np.random.Generator(bits)
