"""Numbers as spreadsheets write them, with a decimal point or a decimal comma."""

import re
import unicodedata
from collections.abc import Iterable

_MARKS = {".": "point", ",": "comma"}


def _pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands} '\u2019]\d{{3}})+"
    digits = rf"(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+]?(?:(?:{digits})(?:[ed][-+]?\d+)?|inf|infinity)")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def readings(cell: str) -> dict[str, float]:
    """The number in `cell` under each decimal mark that fits it."""
    # Only full-width forms and odd spaces are folded: the power in 10² is no digit.
    text = re.sub(r"[\uff00-\uffef\s]", lambda c: unicodedata.normalize("NFKC", c[0]), cell)
    text = text.lower().replace("\N{MINUS SIGN}", "-")
    return {
        mark: float(re.sub(rf"[^-+\w{mark}]", "", text).replace(mark, ".").replace("d", "e"))
        for mark, pattern in _PATTERNS.items()
        if pattern.fullmatch(text)
    }


def marks_in(cells: Iterable[str]) -> set[str]:
    """The decimal marks that these cells leave no doubt about."""
    return {mark for found in map(readings, cells) if len(found) == 1 for mark in found}


def read_number(cell: str, marks: set[str], decimal: str | None = None) -> float | None:
    """None if `cell` is no number. `marks` are those in use around it.

    A lone mark before three digits, as in 1,234, counts as decimal if no other is in use. Only
    the user's `decimal` makes it a thousands separator: a wrong guess would err a thousandfold.
    """
    found = readings(cell)
    if len(set(found.values())) < 2:
        return next(iter(found.values()), None)
    if decimal:
        return found[decimal]
    own = "," if "," in unicodedata.normalize("NFKC", cell) else "."
    if marks == {own}:
        return found[own]
    other = "." if own == "," else ","
    raise ValueError(
        f"{cell} may mean {found[own]:g} or {found[other]:.0f}; pass --decimal "
        f"{_MARKS[own]} for the former, or --decimal {_MARKS[other]} for the latter"
    )
