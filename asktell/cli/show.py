"""Show a study or a checkpoint: its best point, all its results, or a page about it."""

import argparse
from pathlib import Path

lazy import numpy as np

lazy from asktell.report.findings import Findings
lazy from asktell.report.page import REPORT_MARK, render
lazy from asktell.sheets.layout import Layout
lazy from asktell.sheets.record import Record

from .common import Outcome
from .outputs import check_output, has_mark, output_path
from .studies import open_study, print_as_utf8
from .summary import outcome_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the study, or a checkpoint of minimize")
    add(
        "--report",
        nargs="?",
        const="",
        metavar="PAGE",
        help="write one HTML page (default: the study's name, with .html)",
    )
    add("--csv", action="store_true", help="print every candidate, as a sheet that tell reads")


def run(args: argparse.Namespace) -> Outcome:
    if args.csv and args.json:
        raise ValueError("give --csv or --json, not both")
    layout = open_study(args.file)
    result, pending = layout.study.result, layout.study.pending.ids
    summary, data, _ = outcome_of(result, result.stop_reason, layout.limits)
    if not result.evaluations:
        summary = "evaluations  0"
    summary += f"\npending      {len(pending):,}"
    data["pending"] = pending
    if args.report is not None:
        data["report"] = _write_report(layout, Path(args.file), args.report)
        summary += f"\nreport       {data['report']}"
    return Outcome(_as_csv(layout) if args.csv else summary, data)


def _write_report(layout: Layout, study: Path, name: str) -> str:
    name = name or str(study.with_suffix(".html"))
    check_output(name, "a study's report", lambda path: has_mark(path, REPORT_MARK))
    page = render(Findings.of(layout, study.name))
    output_path(name).write_text(page, encoding="utf-8", errors="backslashreplace")
    return name


def _as_csv(layout: Layout) -> str:
    record = Record.of(layout)
    measured = [record.measured[label] for label in layout.labels]
    outcomes = np.column_stack([*record.outputs.values(), *measured]).tolist()
    outcomes = [outcome if is_told else [] for outcome, is_told in zip(outcomes, record.is_told)]
    print_as_utf8()
    rows = map(layout.row, record.ids, record.settings.tolist(), outcomes)
    return layout.as_csv(rows, list(record.outputs))
