"""Give a study results: a filled-in CSV file, or one candidate's."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from pathlib import Path

from asktell.errors import unknown_name
lazy from asktell.sheets.header import Places, is_header
lazy from asktell.sheets.layout import ID, VALUE, Layout, residual_headings
lazy from asktell.sheets.numbers import readings
lazy from asktell.sheets.results import Entry, Sheet
lazy from asktell.sheets.table import Row, Table, read_table

from .common import Outcome
from .studies import open_study

_MARKS = {"point": ".", "comma": ","}
_LARGEST_SHEET = 2**28  # bytes
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # how .xlsx and .ods files begin, and .xls
_IDS_SHOWN = 10
_IN_THE_COMMANDS_TERMS = {"correct=True": "--correct", "use add": "write new in place of the id"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s FILE done.csv [options]\n       %(prog)s FILE ID VALUE... [NAME=NUMBER ...]"
    )
    add = parser.add_argument
    add("file", help="the study")
    add(
        "results",
        nargs="+",
        help="a CSV file, or - for standard input. Or an id and its values or 'failed', then "
        "NAME=NUMBER for each constraint, and for each variable that was run differently",
    )
    add("--correct", action="store_true", help="replace results that were told differently")
    add("--decimal", choices=list(_MARKS), help="the decimal mark, where 1,234 leaves it open")
    add("--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")


def run(args: argparse.Namespace) -> Outcome:
    layout = open_study(args.file)
    try:
        if len(args.results) == 1:
            table = _read_file(args.results[0], args.encoding, layout)
        else:
            table = _read_words(args.results, layout)
        entries = Sheet(table, layout, _MARKS.get(args.decimal)).entries()
        ids, values, excesses, points = map(list, zip(*entries)) if entries else [[]] * 4
        taken = layout.study.tell(ids, values, excesses, x=points, correct=args.correct)
    except ValueError as error:
        message = str(error)
        for python, command in _IN_THE_COMMANDS_TERMS.items():
            message = message.replace(python, command)
        raise ValueError(f"nothing was told: {message}") from error
    return _outcome(entries, taken, layout.study.pending.ids)


def _read_file(name: str, encoding: str, layout: Layout) -> Table:
    path = Path(name).expanduser()
    if name != "-" and not path.exists():
        hint = f"; for candidate {name}, add its value" if name.isdigit() else ""
        raise FileNotFoundError(f"there is no file {name}{hint}")
    with sys.stdin.buffer if name == "-" else path.open("rb") as file:
        content = file.read(_LARGEST_SHEET + 1)
    if len(content) > _LARGEST_SHEET:
        raise ValueError(f"{name} is larger than the limit of {_LARGEST_SHEET >> 20} MiB")
    if content.startswith(_WORKBOOKS):
        raise ValueError(f"{name} is a workbook; save it as CSV")
    try:
        text = content.decode(encoding, errors="replace")
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    if table := read_table(
        text, layout.outputs[0].removeprefix("'"), lambda cells: is_header(cells, layout)
    ):
        return table
    hint = "; save it as UTF-8, or pass --encoding utf-16" if "\0" in text else ""
    raise ValueError(f"{name} has no header with the columns {ID} and {layout.outputs[0]}{hint}")


def _read_words(words: list[str], layout: Layout) -> Table:
    """As a sheet of one row."""
    id_, *rest = (word.strip() for word in words)
    if not (id_ and rest[0]):
        raise ValueError("the id or the value is empty; for a failure, write failed")
    values = list(itertools.takewhile(lambda word: "=" not in word, rest))
    outputs = residual_headings(len(values)) if layout.residuals == 0 else layout.outputs
    others = rest[len(values) :]
    if len(values) == 1 and not readings(values[0]):  # a word for a failure stands for all
        values *= len(outputs)
    if values and len(values) != len(outputs):
        raise ValueError(
            f"expected {len(outputs)} value{'s' * (len(outputs) > 1)} after the id, and then only "
            f"NAME=NUMBER; got {' '.join(values)!r:.80}"
            + ". Several need a study made with --objectives or --residuals"
            * (outputs == [VALUE])
        )
    header, cells = [ID, *outputs[: len(values)]], [id_, *values]
    for word in others:
        name, equals, cell = word.partition("=")
        if not equals:
            raise ValueError(f"expected NAME=NUMBER after the id and the value; got {word!r}")
        for heading, part in _by_column(name.strip(), cell.strip(), layout):
            header.append(heading)
            cells.append(part)
    for name in Places.find(header, layout).others:
        raise ValueError(unknown_name("variable or constraint", name, layout.header()))
    return Table(header, [Row(0, cells)], " ")


def _by_column(name: str, text: str, layout: Layout) -> list[tuple[str, str]]:
    """An array or a permutation may be given whole, as in order=b,c,a."""
    variable = layout.columns.variables.get(name)
    if variable is None or variable.shape is None:
        return [(name, text)]
    parts = [part.strip(" []") for part in text.split(",")]
    if len(parts) != variable.size:
        raise ValueError(f"{name} takes {variable.size} entries between commas; got {text!r:.80}")
    return list(zip(layout.headings[layout.columns.span(name)], parts))


def _outcome(entries: list[Entry], taken: int, pending: list[int]) -> Outcome:
    failed = [entry.id for entry in entries if entry.has_failed]
    changed = [entry.id for entry in entries if entry.id is not None and entry.x is not None]
    known = len(entries) - taken
    lines = [f"told         {taken:,}" + f", besides {known:,} told before" * bool(known)]
    groups: dict[str, Sequence[int | None]]
    groups = {"failed": failed, "not as asked": changed, "pending": pending}
    for name, ids in groups.items():
        listed = ", ".join("new" if id_ is None else str(id_) for id_ in ids[:_IDS_SHOWN])
        more = ", ..." if len(ids) > _IDS_SHOWN else ""
        lines += [f"{name:<12} {len(ids):,} (id {listed}{more})"] if ids else []
    data = {"told": taken, "failed": failed, "changed": changed, "pending": pending}
    return Outcome("\n".join(lines), data)
