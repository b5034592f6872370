"""Exceptions, and the checks and messages that every module shares."""

import difflib
import importlib
import math
import numbers
from collections.abc import Iterable
from types import ModuleType
from typing import Any, TypeGuard

lazy import psutil

_ALWAYS_FITS = 2**28  # bytes


class BudgetExhausted(RuntimeError):
    """`ask` was called after the whole budget had been handed out.

    Examples:
        >>> import asktell
        >>> opt = asktell.RandomSearch([0.0], budget=3)
        >>> len(opt.ask())
        3
        >>> opt.ask()
        Traceback (most recent call last):
        asktell.errors.BudgetExhausted: all 3 evaluations of the budget have been asked
    """


class SavedFileError(ValueError):
    """A file is truncated, foreign or from a newer release. It is left untouched.

    Examples:
        >>> import asktell
        >>> try:
        ...     asktell.load(asktell.__file__)
        ... except asktell.SavedFileError:
        ...     print("not ours")
        not ours
    """


def unknown_name(kind: str, name: object, valid: Iterable[str]) -> str:
    """The message for a misspelt name, with the nearest valid ones."""
    by_lowercase = {option.lower(): option for option in valid}
    near = difflib.get_close_matches(str(name).lower(), by_lowercase, n=3, cutoff=0.5)
    if near:
        guesses = " or ".join(repr(by_lowercase[option]) for option in near)
        return f"unknown {kind} {name!r}; did you mean {guesses}?"
    return f"unknown {kind} {name!r}; choose from {', '.join(sorted(by_lowercase.values())[:30])}"


def check_choice(kind: str, name: object, valid: Iterable[str]) -> str:
    options = list(valid)
    if not isinstance(name, str) or name not in options:
        raise ValueError(unknown_name(kind, name, options))
    return name


def check_count(name: str, value: object, minimum: int = 1) -> int:
    """`value` as an int. Whole floats pass, because people write budgets as 1e4."""
    if not _is_real(value) or not minimum <= value < math.inf or value != int(value):
        raise ValueError(f"{name} must be a whole number of at least {minimum}; got {value!r}")
    return int(value)


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """`value` as a float from `low` to `high`."""
    if not _is_real(value) or not low <= value <= high:
        span = "" if (low, high) == (-math.inf, math.inf) else f" from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number{span}; got {value!r}")
    return float(value)


def check_positive(name: str, value: object) -> float:
    if not _is_real(value) or not 0 < value < math.inf:
        raise ValueError(f"{name} must be a positive, finite number; got {value!r}")
    return float(value)


def check_flag(name: str, value: Any) -> bool:
    """`value` as a bool. Any text is true to Python, "no" included, so text is refused."""
    is_boolean = getattr(value, "dtype", None) == "bool" and value.shape == ()
    if not (value is None or is_boolean or (isinstance(value, numbers.Real) and value in (0, 1))):
        raise TypeError(f"{name} must be True or False; got {value!r}")
    return bool(value)


def check_memory(what: str, needed_bytes: float) -> None:
    """Refuse at once what would end in `MemoryError`, or make the machine swap."""
    if needed_bytes < _ALWAYS_FITS:
        return
    limit = psutil.virtual_memory().total
    if needed_bytes > limit:
        raise ValueError(
            f"{what} needs about {needed_bytes / 1e9:,.0f} GB of memory, and the limit is this "
            f"machine's {limit / 1e9:,.0f} GB"
        )


def _is_real(value: object) -> TypeGuard[float]:
    return isinstance(value, numbers.Real) and not isinstance(value, bool)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {error.name}, which comes with the '{extra}' extra: "
            f'pip install "asktell[{extra}]", or pip install ".[{extra}]" in a clone',
            name=error.name,
        ) from error
