"""Numbers in what a program prints. Output of any size is read from its end, a block at a time."""

import itertools
import math
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

_BLOCK_BYTES = 2**14
_LONGEST_LINE = 2**20  # bytes; a longer line is read in parts
_LARGEST_LIST = 2**28  # bytes of output that holds residuals, which is read whole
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


def last_numbers(file: Path, count: int = 1) -> list[Printed]:
    """In the order of printing. A last NaN stands for all."""
    found: list[Printed] = []
    for block, text in enumerate(_blocks_from_end(file)):
        for number in reversed(list(_numbers(text))):
            found.insert(0, Printed(_value(number), (block, number.end())))
            if len(found) == count or math.isnan(found[-1].value):
                return found
    raise ValueError(_too_few(len(found), count))


def numbers_after(label: str, file: Path, count: int = 1) -> list[Printed]:
    """The first that follow `label` on its line, the last time that one does."""
    for block, text in enumerate(_blocks_from_end(file)):
        for match in reversed(list(_labelled(label).finditer(text))):
            numbers = itertools.islice(_numbers(text, *match.span(1)), count)
            found = [Printed(_value(number), (block, number.end())) for number in numbers]
            if found and (len(found) == count or math.isnan(found[0].value)):
                return found
            if found:
                raise ValueError(f"{_too_few(len(found), count)} after {label!r}")
    raise ValueError(f"printed no number after {label!r}")


def named_numbers(labels: Sequence[str], file: Path) -> list[Printed]:
    """The number after each label. Without any of them, a last line of just so many will do."""
    blocks = _blocks_from_end(file)
    if not any(_labelled(label).search(text) for text in blocks for label in labels):
        line = last_line(file, longest=_LONGEST_LINE)
        found = list(_numbers(line))
        if found and _is_bare(line) and (len(found) == len(labels) or found[-1]["failed"]):
            return last_numbers(file, len(labels))
    return [numbers_after(label, file)[0] for label in labels]


def all_numbers(label: str | None, file: Path) -> list[float]:
    """The last run of lines that hold only numbers; or those from `label` up to the next word."""
    if file.stat().st_size > _LARGEST_LIST:
        raise ValueError(f"printed more than the limit of {_LARGEST_LIST >> 20} MiB")
    text = _as_text(file.read_bytes())
    text = _run_after(label, text) if label else _last_run(text)
    if "..." in text:
        raise ValueError(
            "printed an array with ... in it; print each number, as print(*array) does"
        )
    return [_value(number) for number in _numbers(text)]


def _run_after(label: str, text: str) -> str:
    for match in reversed(list(_labelled(label).finditer(text))):
        tokens = _TOKEN.finditer(text, match.end())
        word = next(itertools.filterfalse(_is_number, tokens), None)
        run = text[match.end() : word.start() if word else len(text)]
        if any(_numbers(run)):
            return run
    raise ValueError(f"printed no number after {label!r}")


def _last_run(text: str) -> str:
    lines = itertools.dropwhile(lambda line: not any(_numbers(line)), reversed(text.split("\n")))
    if (last := next(lines, None)) is None:
        raise ValueError("printed no number")
    run = "\n".join(reversed([last, *itertools.takewhile(_is_bare, lines)]))
    if not _is_bare(last) or run.count("[") < run.count("]"):
        raise ValueError(
            "printed words beside its last numbers; name the label before the residuals with "
            "value= (--value), or print them last, on lines of their own"
        )
    return run


def _is_bare(line: str) -> bool:
    return all(map(_is_number, _TOKEN.finditer(line)))


def _labelled(label: str) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w){re.escape(label)}(?!(?<=\w)\w)(?=(.*))")


def _too_few(found: int, count: int) -> str:
    return f"printed only {found} of {count} numbers" if found else "printed no number"


def last_line(file: Path, longest: int = _LONGEST_QUOTE) -> str:
    lines = next(_blocks_from_end(file), "").strip().splitlines()
    return lines[-1].strip()[-longest:] if lines else ""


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
            yield _as_text(block[cut:])


def _as_text(printed: bytes) -> str:
    text = _COLOUR.sub("", printed.decode(errors="replace"))
    return text.replace("\r", "\n").replace("\N{MINUS SIGN}", "-")


def _numbers(text: str, start: int = 0, end: int | None = None) -> Iterator[re.Match[str]]:
    return filter(_is_number, _TOKEN.finditer(text, start, len(text) if end is None else end))


def _is_number(token: re.Match[str]) -> bool:
    has_only_a_unit = token["mantissa"] and (not token["rest"] or _is_unit(token))
    return bool(has_only_a_unit or token["failed"] or token["infinite"] or token["commas"])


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
