"""The kinds of variable in a named space."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from asktell.errors import check_number
from asktell.storage import Savable


@dataclass
class Float(Savable):
    """A real number from `low` to `high`; `None` is open. `log` searches its logarithm."""

    low: Any = None
    high: Any = None
    log: bool = False
    start: Any = None

    def __post_init__(self) -> None:
        kind = type(self).__name__
        self.low = -math.inf if self.low is None else check_number(f"{kind}'s low", self.low)
        self.high = math.inf if self.high is None else check_number(f"{kind}'s high", self.high)
        if self.low > self.high:
            raise ValueError(f"{kind} needs low <= high; got ({self.low}, {self.high})")
        if self.log and self.low <= 0:
            raise ValueError(f"{kind} with log=True needs low > 0; got {self.low}")
        if self.start is not None:
            self.start = self.number(self.start, f"{kind}'s start")
        elif math.isinf(self.high - self.low):
            raise ValueError(f"{kind} needs both bounds, or a start")

    def number(self, value: Any, name: str) -> float:
        number = check_number(name, value, self.low, self.high)
        if math.isinf(number):
            raise ValueError(f"{name} must be finite; got {value!r}")
        return number

    def value(self, number: float) -> Any:
        return number


@dataclass
class Int(Float):
    """A whole number from `low` to `high`, both included."""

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


class Choice(Savable):
    """One of several options that have no order."""

    def __init__(self, options: Iterable[Any], start: Any = None) -> None:
        if isinstance(options, str | set | frozenset):  # a set's order changes between runs
            raise TypeError(f"Choice needs a list of options; got {options!r}")
        self.options = options.tolist() if hasattr(options, "tolist") else list(options)
        if not self.options:
            raise ValueError("Choice needs at least one option")
        self.low, self.high, self.log = 0.0, len(self.options) - 1.0, False
        self.start = None if start is None else self.number(start, "Choice's start")

    def __repr__(self) -> str:
        start = "" if self.start is None else f", start={self.value(self.start)!r}"
        return f"Choice({self.options!r}{start})"

    def number(self, value: Any, name: str) -> float:
        if value not in self.options:
            raise ValueError(f"{name} must be one of {self.options!r}; got {value!r}")
        return float(self.options.index(value))

    def value(self, number: float) -> Any:
        return self.options[int(number)]
