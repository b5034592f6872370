"""The files that a comparison writes, and the rule that it replaces only its own."""

import csv
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from asktell.pages import PAGE_START
from asktell.sheets.cells import as_text

_CASE = ("method", "problem", "dim", "seed", "budget")
COLUMNS = {
    "summary.csv": (
        *("dim", "method", "runs", "crashes", "share", "ratio", "value", "overhead"),
        *("ratio_low", "ratio_high"),
    ),
    "runs.csv": (
        *_CASE,
        *("evaluations", "value", "targets_hit", "optimum", "overhead_seconds", "crash"),
    ),
    "traces.csv": (*_CASE, "evaluations", "value"),
}
REPORT = "report.html"
REPORT_HEADING = "<h1>Comparison</h1>"
_HEAD_BYTES = 16_384  # enough for a report's title and style


def check_folder(folder: Path) -> None:
    """Raise if writing the output there would fail, or replace a file that is not such output."""
    if folder.is_file():
        raise NotADirectoryError(f"out must name a folder; {folder} is a file")
    for name in (*COLUMNS, REPORT):
        path = folder / name
        if not path.exists():
            continue
        if not (path.is_file() and _is_ours(path)):
            raise FileExistsError(
                f"{path} was not written by a comparison, which would replace it; "
                "move it, or name another folder"
            )
        if not os.access(path, os.W_OK):
            raise PermissionError(f"{path} is read-only; name another folder")


def _is_ours(path: Path) -> bool:
    """Known by its beginning. An empty file has nothing to lose."""
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    if not head:
        return True
    if path.name == REPORT:
        return head.startswith(PAGE_START.encode()) and REPORT_HEADING.encode() in head
    return head.splitlines()[0] == ",".join(COLUMNS[path.name]).encode()


def write_table(path: Path, rows: Iterable[Mapping[str, object]]) -> None:
    """Write one of the files in `COLUMNS`. A missing cell stays empty."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.DictWriter(file, COLUMNS[path.name])
        writer.writeheader()
        writer.writerows({name: _cell(value) for name, value in row.items()} for row in rows)


def _cell(value: object) -> object:
    if value and isinstance(value, str):
        return as_text(value)
    return "" if isinstance(value, float) and math.isnan(value) else value
