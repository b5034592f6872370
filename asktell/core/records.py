"""From an optimizer's record back to its constructor."""

from collections.abc import Mapping
from typing import Any

from asktell.storage import Record, is_ours


def unused_like[T](cls: type[T], record: Record, options: Mapping[str, object]) -> T:
    """An optimizer with the record's space and options, apart from `options`, and no results.

    A subclass's own constructor is not run: its attributes are as the record has them.
    """
    opt = object.__new__(cls)
    base: Any = next(base for base in cls.__mro__ if is_ours(base))
    base.__init__(opt, x0=record["space"], seed=record["rng"], **{**record["options"], **options})
    vars(opt).update(record["attributes"])
    return opt
