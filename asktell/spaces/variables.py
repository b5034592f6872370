"""The kinds of variable in a named space."""

import math
from collections.abc import Iterable, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np

from asktell.errors import check_flag, check_memory, check_number
from asktell.storage import Record, Recordable

_BYTES_AN_OPTION = 400  # it takes a coordinate in every point that a method holds


@dataclass
class Float(Recordable):
    """A real variable in a named space.

    Args:
        low: Its least value; `None` leaves it open.
        high: Its greatest value; `None` leaves it open.
        log: Search its logarithm.
        start: Where the search begins. By default the middle, which needs both bounds.

    Examples:
        >>> import asktell
        >>> asktell.CMAES({"rate": Float(1e-4, 1.0, log=True), "bias": Float(start=2.5)}).x["bias"]
        2.5
    """

    low: Any = None
    high: Any = None
    log: bool = False
    start: Any = None

    def __post_init__(self) -> None:
        kind = type(self).__name__
        self.log = check_flag(f"{kind}'s log", self.log)
        self.low = -math.inf if self.low is None else check_number(f"{kind}'s low", self.low)
        self.high = math.inf if self.high is None else check_number(f"{kind}'s high", self.high)
        if self.low > self.high:
            raise ValueError(f"{kind} needs low <= high; got ({self.low}, {self.high})")
        if self.log and self.low <= 0:
            raise ValueError(f"{kind} with log=True needs low > 0; got {self.low}")
        if self.start is not None:
            self.start = self.number(self.start, f"{kind}'s start")
        elif math.isinf(self.low) or math.isinf(self.high):
            raise ValueError(f"{kind} needs both bounds, or a start")

    def to_record(self) -> Record:
        return dict(vars(self))

    def number(self, value: Any, name: str) -> float:
        number = check_number(name, value, self.low, self.high)
        if math.isinf(number):
            raise ValueError(f"{name} must be finite; got {value!r}")
        return number

    def value(self, number: float) -> Any:
        return number

    def column(self, numbers: np.ndarray) -> Any:
        return numbers


@dataclass
class Int(Float):
    """A whole-number variable in a named space.

    Args:
        low: Its least value.
        high: Its greatest value, which is included.
        log: Search its logarithm.
        start: Where the search begins; by default the middle.

    Examples:
        >>> import asktell
        >>> asktell.minimize(lambda x: abs(x["n"] - 6.2), {"n": Int(1, 9)}, budget=20, seed=0).x
        {'n': 6}
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("low", "high"):
            if not abs(self.number(getattr(self, name), f"Int's {name}")) <= 2**52:
                raise ValueError(f"Int's {name} must lie within 2**52 of zero")

    def number(self, value: Any, name: str) -> float:
        number = super().number(value, name)
        if not number.is_integer():
            raise ValueError(f"{name} must be a whole number; got {value!r}")
        return number

    def value(self, number: float) -> Any:
        return int(number)

    def column(self, numbers: np.ndarray) -> Any:
        return numbers.astype(np.int64)


class Choice(Recordable):
    """A variable that takes one of several options, which have no order.

    Args:
        options: Any objects. To be saved, they must be numbers, strings, `None` or containers of
            those.
        start: The option at which the search begins.

    Examples:
        >>> import asktell
        >>> space = {"word": Choice(["three", "four", "two"])}
        >>> asktell.minimize(lambda x: len(x["word"]), space, budget=20, seed=0).x
        {'word': 'two'}
    """

    def __init__(self, options: Iterable[Any], start: Any = None) -> None:
        if isinstance(options, str | set | frozenset):  # a set's order changes between runs
            raise TypeError(f"Choice needs a list of options; got {options!r}")
        if isinstance(options, Sized):
            check_memory(f"a choice of {len(options):,} options", _BYTES_AN_OPTION * len(options))
        self.options = options.tolist() if hasattr(options, "tolist") else list(options)
        if not self.options:
            raise ValueError("Choice needs at least one option")
        self.low, self.high, self.log = 0.0, len(self.options) - 1.0, False
        self.start = None if start is None else self.number(start, "Choice's start")

    def to_record(self) -> Record:
        return {"options": self.options, "start_index": self.start}

    @classmethod
    def from_record(cls, record: Record) -> "Choice":
        choice = cls(record["options"])
        choice.start = record["start_index"]
        return choice

    def __repr__(self) -> str:
        start = "" if self.start is None else f", start={self.value(self.start)!r}"
        return f"Choice({self.options!r}{start})"

    def number(self, value: Any, name: str) -> float:
        """The option's index. 1, 1.0 and True are equal, so one of the same type comes first."""
        plain = value.item() if isinstance(value, np.generic) else value
        equal = [i for i, option in enumerate(self.options) if _equals(option, plain)]
        if not equal:
            raise ValueError(f"{name} must be one of {self.options!r}; got {value!r}")
        return float(next((i for i in equal if repr(self.options[i]) == repr(plain)), equal[0]))

    def value(self, number: float) -> Any:
        return self.options[int(number)]

    def column(self, numbers: np.ndarray) -> Any:
        return [self.options[index] for index in numbers.astype(int).tolist()]


def _equals(option: object, value: object) -> bool:
    if isinstance(option, np.ndarray) or isinstance(value, np.ndarray):
        return np.array_equal(np.asarray(option, dtype=object), np.asarray(value, dtype=object))
    return option is value or bool(option == value)
