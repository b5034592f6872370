"""The table in a CSV file, as spreadsheets save it."""

import csv
import io
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

_SEPARATORS = ",;\t|"
_LINES_ABOVE_THE_HEADER = 100


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, place: int) -> str:
        """Empty cells at the end of a row may be left out."""
        return self.cells[place] if place < len(self.cells) else ""


class Table(NamedTuple):
    """Cells have no spaces around them, and rows without any text are left out."""

    header: list[str]
    rows: list[Row]
    separator: str


def read_table(text: str, heading: str, is_header: Callable[[list[str]], bool]) -> Table | None:
    """The table under the first line that holds `heading` and passes `is_header`."""
    lines = io.StringIO(text, newline=None).readlines()
    among_others = re.compile(
        rf"""(^|[{_SEPARATORS}])[ "']*{re.escape(heading)}[ "]*($|[{_SEPARATORS}])""", re.IGNORECASE
    )
    for skipped, line in enumerate(lines[:_LINES_ABOVE_THE_HEADER]):
        match = among_others.search(line)
        if not (match and (beside := "".join(match.groups()))):
            continue
        try:
            # Only the header: decimal commas and footers would mislead it.
            separator = csv.Sniffer().sniff(line, beside).delimiter
        except csv.Error:
            continue
        header, *rows = _rows(lines, skipped, separator)
        if is_header(header.cells):
            return Table(header.cells, rows, separator)
    return None


def _rows(lines: list[str], skipped: int, separator: str) -> list[Row]:
    rest = itertools.islice(lines, skipped, None)
    reader = csv.reader(rest, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], skipped + 1
    try:
        for cells in reader:
            rows.append(Row(line, [cell.strip() for cell in cells]))
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line} is no CSV ({error}); check its quotation marks") from None
    return [row for row in rows if any(row.cells)]
