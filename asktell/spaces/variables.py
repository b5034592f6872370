"""The kinds of variable in a named space."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from asktell import arrays
from asktell.errors import check_count, check_flag, check_number, check_positive
from asktell.storage import Record, Recordable

from .grid import ON_GRID, Grid
from .reading import (
    check_whole,
    equals,
    first_equals,
    order_of,
    read_list,
    read_shape,
    savable_values,
    shape_of,
)

_LARGEST_WHOLE = 2**52

When = Mapping[str, object] | Sequence[Mapping[str, object]] | None


class Variable(Recordable):
    """It fills `size` columns of a row, each between `low` and `high`."""

    low: Any
    high: Any
    start: Any  # as its columns
    log = False
    step: float | None = None
    shape: tuple[int, ...] | None = None  # of its columns; `None` for a single one
    when: When = None

    @property
    def size(self) -> int:
        return 1 if self.shape is None else math.prod(self.shape)

    @property
    def origin(self) -> Any:
        """Where its steps are counted from."""
        return self.low

    def number(self, value: Any, name: str) -> Any:
        """The columns of a value that the user supplies."""
        raise NotImplementedError

    def value(self, number: Any) -> Any:
        """What the objective is given for its columns."""
        raise NotImplementedError

    def column(self, numbers: np.ndarray) -> Any:
        """What a table shows for one of its columns."""
        raise NotImplementedError

    def _set_condition(self, when: When) -> None:
        alternatives: Any = when if isinstance(when, list | tuple) else [when]
        if when is not None and not (
            when and all(isinstance(a, Mapping) and a for a in alternatives)
        ):
            raise TypeError(f"when must be a dict such as {{'kernel': 'rbf'}}; got {when!r}")
        if when is not None:
            read = [{key: savable_values(each[key]) for key in each} for each in alternatives]
            self.when = read[0] if len(read) == 1 else read

    def _shown(self, *first: object, **others: object) -> str:
        given = {
            name: item for name, item in others.items() if item is not None and item is not False
        }
        parts = [*map(repr, first), *(f"{name}={item!r}" for name, item in given.items())]
        return f"{type(self).__name__}({', '.join(parts)})"

    def _with_condition(self, record: Record) -> Record:
        return record if self.when is None else record | {"when": self.when}


class Float(Variable):
    """A real variable in a named space, or an array of them.

    Args:
        low: Its least value; `None` leaves it open.
        high: Its greatest value; `None` leaves it open.
        log: Search its logarithm.
        start: Where the search begins. By default the middle, which needs both bounds.
        step: It takes only the values `low + k * step`.
        shape: It is an array of this shape. `low`, `high` and `start` may then be arrays too.
        when: It exists only if other variables have these values, as in `{"kernel": "rbf"}` or
            `{"kernel": ["rbf", "poly"]}`. Of a list of such dicts, one must hold.

    Examples:
        >>> import asktell
        >>> asktell.CMAES({"rate": Float(1e-4, 1.0, log=True), "bias": Float(start=2.5)}).x["bias"]
        2.5
        >>> asktell.CMAES({"dose": Float(0, 0.6, step=0.1), "w": Float(0, 1, shape=2)}).x
        {'dose': 0.3, 'w': array([0.5, 0.5])}
    """

    def __init__(
        self,
        low: Any = None,
        high: Any = None,
        log: bool = False,
        start: Any = None,
        *,
        step: float | None = None,
        shape: int | Sequence[int] | None = None,
        when: When = None,
    ) -> None:
        kind = type(self).__name__
        self.log = check_flag(f"{kind}'s log", log)
        self.shape = read_shape(kind, shape, [low, high, start])
        self.low = -math.inf if low is None else self._read(low, f"{kind}'s low")
        self.high = math.inf if high is None else self._read(high, f"{kind}'s high")
        self._set_condition(when)
        if np.any(self.low > self.high):
            raise ValueError(f"{kind} needs low <= high; got ({self.low}, {self.high})")
        if self.log and np.any(self.low <= 0):
            raise ValueError(f"{kind} with log=True needs low > 0; got {self.low}")
        self.start = None if start is None else self._read(start, f"{kind}'s start")
        if start is None and not (np.isfinite(self.low) & np.isfinite(self.high)).all():
            raise ValueError(f"{kind} needs both bounds, or a start")
        self._set_step(step)
        if start is not None:
            self.start = self._checked(self.start, f"{kind}'s start")

    def _set_step(self, step: float | None) -> None:
        if step is None:
            return
        kind = type(self).__name__
        self.step = check_positive(f"{kind}'s step", step)
        width = np.asarray(self.high - self.low)
        if ((width > 0) & (width < self.step * (1 - ON_GRID))).any():
            raise ValueError(f"{kind}'s step of {step} is wider than ({self.low}, {self.high})")
        if (np.isfinite(width) & (width > self.step * _LARGEST_WHOLE)).any():
            raise ValueError(f"{kind}'s step of {step} is too fine for ({self.low}, {self.high})")

    @property
    def origin(self) -> Any:
        if self.start is None or self.step is None:
            return self.low
        other = np.where(np.isfinite(self.high), self.high, self.start)
        return np.where(np.isfinite(self.low), self.low, other)

    def _read(self, given: Any, name: str) -> Any:
        """A float, or an array of the variable's shape."""
        if self.shape is None or not shape_of(given):
            return check_number(name, given)
        numbers = arrays.to_numpy(given)
        if numbers.dtype.kind not in "fiub" or np.isnan(numbers).any():
            raise ValueError(f"{name} must hold numbers; got {given!r:.80}")
        try:
            return np.broadcast_to(numbers, self.shape).astype(float)
        except ValueError:
            raise ValueError(
                f"{name} must have the shape {self.shape}; got {numbers.shape}"
            ) from None

    def number(self, value: Any, name: str) -> Any:
        if self.shape is not None and shape_of(value) != self.shape:
            raise ValueError(f"{name} must be an array of shape {self.shape}; got {value!r:.80}")
        return self._checked(self._read(value, name), name)

    def _checked(self, numbers: Any, name: str) -> Any:
        if self.step is not None and np.isfinite(numbers).all():
            numbers = self._on_grid(numbers, name)
        is_wrong = (numbers < self.low) | (numbers > self.high) | (abs(numbers) == math.inf)
        if is_wrong is False or not np.any(is_wrong):
            return numbers
        *sides, is_wrong = np.broadcast_arrays(numbers, self.low, self.high, is_wrong)
        number, low, high = (side[is_wrong][0] for side in sides)
        if low <= number <= high:
            raise ValueError(f"{name} must be finite; got {number}")
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}; got {number:.15g}")

    def _on_grid(self, numbers: Any, name: str) -> Any:
        numbers, origins = np.broadcast_arrays(numbers, self.origin)
        grid = Grid(origins.ravel(), np.full(numbers.size, self.step))
        nearest = grid.round(numbers.ravel()).reshape(numbers.shape)
        is_off = abs(nearest - numbers) > ON_GRID * np.maximum(self.step or 0, abs(numbers) / 10)
        if is_off.any():
            raise ValueError(
                f"{name} must lie a whole number of steps of {self.step:g} from "
                f"{origins[is_off][0]:g}; got {numbers[is_off][0]:.15g}"
            )
        is_rounding = (
            abs(np.clip(nearest, self.low, self.high) - nearest) <= ON_GRID * grid.steps[0]
        )
        nearest = np.where(is_rounding, np.clip(nearest, self.low, self.high), nearest)
        return nearest if nearest.ndim else float(nearest)

    def value(self, number: Any) -> Any:
        return number if self.shape is None else number.reshape(self.shape)

    def column(self, numbers: np.ndarray) -> Any:
        return numbers

    def to_record(self) -> Record:
        record = {"low": self.low, "high": self.high, "log": self.log, "start": self.start}
        extras = {name: item for name in ("step", "shape") if (item := vars(self).get(name))}
        return self._with_condition(record | extras)

    def __repr__(self) -> str:
        record = self.to_record()
        return self._shown(record.pop("low"), record.pop("high"), **record)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Float) or type(other) is not type(self):
            return NotImplemented
        ours, theirs = self.to_record(), other.to_record()
        return ours.keys() == theirs.keys() and all(equals(ours[key], theirs[key]) for key in ours)


class Int(Float):
    """A whole-number variable in a named space, or an array of them.

    Args:
        low: Its least value.
        high: Its greatest value, which is included.
        log: Search its logarithm.
        start: Where the search begins; by default the middle.
        step: It takes only the values `low + k * step`.
        shape: It is an array of this shape: `Int(0, 1, shape=n)` is a bit string, or a subset.
        when: It exists only if other variables have these values; see `Float`.

    Examples:
        >>> import asktell
        >>> asktell.minimize(lambda x: abs(x["n"] - 6.2), {"n": Int(1, 9)}, budget=20, seed=0).x
        {'n': 6}
    """

    step = 1.0

    def _set_step(self, step: float | None) -> None:
        for name, side in ("low", self.low), ("high", self.high):
            if not np.isfinite(side).all():
                raise ValueError(f"Int's {name} must be finite; got {side}")
            check_whole(side, f"Int's {name}")
            if np.any(abs(side) > _LARGEST_WHOLE):
                raise ValueError(f"Int's {name} must lie within 2**52 of zero")
        if step is not None and check_count("Int's step", step) > 1:
            super()._set_step(step)

    def _on_grid(self, numbers: Any, name: str) -> Any:
        check_whole(numbers, name)
        if self.step > 1 and np.any((numbers - self.low) % self.step):
            raise ValueError(
                f"{name} must lie a whole number of steps of {self.step:g} from {self.low}; "
                f"got {numbers}"
            )
        return numbers

    def value(self, number: Any) -> Any:
        return int(number) if self.shape is None else number.astype(np.int64).reshape(self.shape)

    def column(self, numbers: np.ndarray) -> Any:
        return numbers.astype(np.int64)


class Choice(Variable):
    """A variable that takes one of several options.

    Args:
        options: Any objects. To be saved, they must be numbers, strings, `None` or containers of
            those.
        start: The option at which the search begins.
        ordered: Neighbours in the list are alike, as sizes from a catalogue are.
        when: It exists only if other variables have these values; see `Float`.

    Examples:
        >>> import asktell
        >>> space = {"word": Choice(["three", "four", "two"])}
        >>> asktell.minimize(lambda x: len(x["word"]), space, budget=20, seed=0).x
        {'word': 'two'}
    """

    step = 1.0

    def __init__(
        self, options: Iterable[Any], start: Any = None, *, ordered: bool = False, when: When = None
    ) -> None:
        self.options = read_list("Choice", "option", options)
        self.ordered = check_flag("Choice's ordered", ordered)
        self.low, self.high = 0.0, len(self.options) - 1.0
        self.start = None if start is None else self.number(start, "Choice's start")
        self._set_condition(when)

    def to_record(self) -> Record:
        record = {"options": self.options, "start_index": self.start}
        return self._with_condition(record | {"ordered": True} if self.ordered else record)

    @classmethod
    def from_record(cls, record: Record) -> Choice:
        choice = cls(
            record["options"], ordered=record.get("ordered", False), when=record.get("when")
        )
        choice.start = record["start_index"]
        return choice

    def __repr__(self) -> str:
        start = None if self.start is None else self.value(self.start)
        return self._shown(self.options, start=start, ordered=self.ordered, when=self.when)

    def positions(self, value: Any) -> list[int]:
        """Of the options that equal it. 1, 1.0 and True are equal: its own type comes first."""
        plain = value.item() if isinstance(value, np.generic) else value
        equal = [i for i, option in enumerate(self.options) if equals(option, plain)]
        if len(equal) > 1:
            equal.sort(key=lambda i: repr(self.options[i]) != repr(plain))
        return equal

    def number(self, value: Any, name: str) -> float:
        if not (positions := self.positions(value)):
            raise ValueError(f"{name} must be one of {self.options!r:.300}; got {value!r}")
        return float(positions[0])

    def value(self, number: float) -> Any:
        return self.options[int(number)]

    def column(self, numbers: np.ndarray) -> Any:
        return [self.options[index] for index in numbers.astype(int).tolist()]


class Permutation(Variable):
    """A variable that is an order of items, such as a tour or a schedule. Its value is a list.

    Args:
        items: Any objects, or a number `n` for `range(n)`.
        start: The order at which the search begins; by default, that of `items`.
        when: It exists only if other variables have these values; see `Float`.

    Examples:
        >>> import asktell
        >>> def waiting(x):
        ...     return sum(minutes * (4 - i) for i, minutes in enumerate(x["jobs"]))
        >>> asktell.minimize(waiting, {"jobs": Permutation([30, 5, 20, 10])}, budget=50).x
        {'jobs': [5, 10, 20, 30]}
    """

    step = 1.0

    def __init__(self, items: Iterable[Any] | int, start: Any = None, *, when: When = None) -> None:
        if not isinstance(items, Iterable):
            items = range(check_count("Permutation's number of items", items))
        self.items = read_list("Permutation", "item", items)
        self.shape, self.low, self.high = (len(self.items),), 0.0, len(self.items) - 1.0
        self.start = np.arange(self.size, dtype=float)
        if start is not None:
            self.start = self.number(start, "Permutation's start")
        self._set_condition(when)

    def to_record(self) -> Record:
        return self._with_condition({"items": self.items, "start_indices": self.start})

    @classmethod
    def from_record(cls, record: Record) -> Permutation:
        permutation = cls(record["items"], when=record.get("when"))
        permutation.start = record["start_indices"]
        return permutation

    def __repr__(self) -> str:
        is_moved = (self.start != np.arange(self.size)).any()
        return self._shown(
            self.items, start=self.value(self.start) if is_moved else None, when=self.when
        )

    def number(self, value: Any, name: str) -> np.ndarray:
        """The index of the item in each place. Of equal items, the earlier comes first."""
        if isinstance(value, str | set | frozenset | Mapping) or not isinstance(value, Iterable):
            raise ValueError(f"{name} must be a list of the items; got {value!r:.80}")
        given = value.tolist() if hasattr(value, "tolist") else list(value)
        originals = self.originals.tolist()
        wanted = first_equals(given, self.items)
        if None in wanted:
            raise ValueError(f"{name} has {given[wanted.index(None)]!r}, no item")
        for index in Counter(wanted) - Counter(originals):
            raise ValueError(f"{name} has {given[wanted.index(index)]!r} too often")
        if lacking := [self.items[i] for i in (Counter(originals) - Counter(wanted)).elements()]:
            raise ValueError(f"{name} lacks {lacking!r:.80}")
        return np.array(order_of(wanted, originals), float)

    @property
    def originals(self) -> np.ndarray:
        """For each item, the index of the first that equals it."""
        return np.array(first_equals(self.items, self.items))

    def value(self, number: np.ndarray) -> list[Any]:
        return [self.items[index] for index in number.astype(int).tolist()]

    def column(self, numbers: np.ndarray) -> list[Any]:
        return self.value(numbers)
