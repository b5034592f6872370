"""Print a study's next candidates, as CSV to fill in."""

import argparse
import sys

lazy import numpy as np

from asktell.errors import BudgetExhausted

from .common import Outcome, count
from .studies import open_study, print_as_utf8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", help="the study")
    which = parser.add_mutually_exclusive_group().add_argument
    which("-n", type=count, default=1, help="how many (default: 1)")
    which("--pending", action="store_true", help="print those that are out again; ask no more")
    add("--budget", type=count, help="first set the study's budget to this")
    add("--abandon", type=int, nargs="+", metavar="ID", help="first stop waiting for these")


def run(args: argparse.Namespace) -> Outcome:
    layout = open_study(args.file)
    study = layout.study
    if args.budget:
        study.budget = args.budget
    if args.abandon:
        study.abandon(args.abandon)
    try:
        batch = study.pending if args.pending else study.ask(args.n)
    except BudgetExhausted as error:
        raise BudgetExhausted(f"{error} with --budget") from None
    stop_reason = study.stop_reason
    if stop_reason and not args.quiet:
        print(f"asktell ask: the study may end here: {stop_reason}", file=sys.stderr)
    candidates = [
        {"id": id_, "x": x, "seed": seed} for id_, x, seed in zip(batch.ids, batch, batch.seeds)
    ]
    print_as_utf8()
    rows = map(layout.row, batch.ids, layout.settings(np.asarray(batch)).tolist())
    return Outcome(layout.as_csv(rows), {"candidates": candidates, "stop_reason": stop_reason})
