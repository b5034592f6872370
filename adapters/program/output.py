"""Numbers in what a program prints. Output of any size is read from its end, a block at a time."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_BLOCK_BYTES = 2**14
_LONGEST_LINE = 2**20  # bytes; a longer line is read in parts
_LONGEST_QUOTE = 200  # characters

_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
# Whatever else holds digits is matched too, so that no part of it passes for a number.
_TOKEN = re.compile(
    r"""
    (?P<failed> [-+]?(?: nanq? | \d\.\#(?:ind|qnan|snan)\d* )(?!-?\w)
              | (?<=[=:])\ *\*{3,} )                          # too wide for its Fortran format
    | (?P<infinite> [-+]?(?: inf(?:inity)? | \d\.\#inf\d* )(?!-?\w) )
    | [^\W\d]\w*(?:[-./]\w+)*                                 # L2, run-3, out/7.log
    | \d+(?:(?:[-/]\d+){2} | (?::\d\d)+(?:\.\d+)? | (?:\.\d+){2,})\w*    # a date, time or version
    | \d+(?:st|nd|rd|th|d)\b(?![-+]\d)                        # 2nd, 3D
    | (?P<commas> [-+]?(?<![,.])(?: \d{1,3}(?:,\d{3})+(?:\.\d+)? | \d+,\d+(?:e[-+]?\d+)? )
                  (?![,.]?\d) )
    | (?P<mantissa> [-+]?(?: \d+(?:\.\d*)? | (?<!\.)\.\d+ ) )
      (?: [edq](?P<exponent>[-+]?\d+)
        | (?<=\.\d|\d\d)(?P<bare_exponent>[-+]\d{3})(?![.\d]) )?    # Fortran's 0.1-100
      (?P<rest>\w*)
    """,
    re.VERBOSE | re.IGNORECASE,
)


class Printed(NamedTuple):
    """A number, and where it stands: its block, counted from the end, and its place in that."""

    value: float
    place: tuple[int, int]


def last_number(file: Path) -> Printed:
    for block, text in enumerate(_blocks_from_end(file)):
        if numbers := list(_numbers(text)):
            return Printed(_value(numbers[-1]), (block, numbers[-1].end()))
    raise ValueError("printed no number")


def number_after(label: str, file: Path) -> Printed:
    """The number that follows `label` on its line, the last time that one does."""
    labelled = re.compile(rf"(?<!\w){re.escape(label)}(?!(?<=\w)\w)(?=(.*))")
    for block, text in enumerate(_blocks_from_end(file)):
        for match in reversed(list(labelled.finditer(text))):
            for number in _numbers(text, *match.span(1)):
                return Printed(_value(number), (block, number.end()))
    raise ValueError(f"printed no number after {label!r}")


def last_line(file: Path) -> str:
    lines = next(_blocks_from_end(file), "").strip().splitlines()
    return lines[-1].strip()[-_LONGEST_QUOTE:] if lines else ""


def _blocks_from_end(file: Path) -> Iterator[str]:
    """Whole lines, as plain text."""
    with file.open("rb") as stream:
        end, size = stream.seek(0, os.SEEK_END), _BLOCK_BYTES
        while end:
            start = stream.seek(max(end - size, 0))
            block = stream.read(end - start)
            if start and b"\n" not in block[:-1] and size < _LONGEST_LINE:
                size *= 2
                continue
            # The block's first line, or else its first word, may begin before it.
            cut = (block.find(b"\n", 0, -1) + 1 or block.find(b" ", 0, -1) + 1) if start else 0
            end = start + cut
            text = block[cut:].decode(errors="replace")
            yield _COLOUR.sub("", text).replace("\r", "\n").replace("\N{MINUS SIGN}", "-")


def _numbers(text: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
    for token in _TOKEN.finditer(text, start, len(text) if end is None else end):
        has_only_a_unit = token["mantissa"] and (not token["rest"] or _is_unit(token))
        if has_only_a_unit or token["failed"] or token["infinite"] or token["commas"]:
            yield token


def _is_unit(token: re.Match[str]) -> bool:
    """12kg and 0.5m2 have units, while 3fa9 and 0x1F are words."""
    return token["rest"].isalpha() or "." in token["mantissa"]


def _value(token: re.Match[str]) -> float:
    if token["commas"]:
        raise ValueError(
            f"printed {token[0]}, which may be one number or two; have it print a decimal point, "
            "no thousands separator, and a space between numbers"
        )
    if token["failed"]:
        return math.nan
    if token["infinite"]:
        return -math.inf if token[0].startswith("-") else math.inf
    return float(f"{token['mantissa']}e{token['exponent'] or token['bare_exponent'] or 0}")
