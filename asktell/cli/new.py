"""Make a study: an optimizer in a file, for ask and tell."""

import argparse

from asktell.literals import Limit, read_label
lazy from asktell.sheets.layout import ID, VALUE, Layout
lazy from asktell.studies.study import Study

from .common import Outcome, count, seconds
from .outputs import output_path
from .problem import add_problem_options, read_options, read_start


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", help="the study, such as lab.db")
    add_problem_options(parser, "a limit on a further result, such as 'impurity<=2'")
    add = parser.add_argument_group("evaluation").add_argument
    add("--workers", type=count, help="how many are evaluated at once (default: as you ask)")
    add("--lost-after", type=seconds, metavar="SECONDS", help="then stop waiting for a candidate")


def run(args: argparse.Namespace) -> Outcome:
    x0, limits = read_start(args, read_label), _read_limits(args.constraint)
    if (path := output_path(args.file)).exists() and path.stat().st_size:
        raise FileExistsError(f"{args.file} exists; name another file, or remove it to begin again")
    Study(
        args.file,
        x0,
        limits=list(map(str, limits)),
        **read_options(args, ["workers", "lost_after"]),
    )
    header = Layout(args.file).header()
    summary = f"Made {args.file}. Next: asktell ask {args.file} -n 8 > todo.csv"
    if args.residuals:
        summary += "\nBeside residual0, add the columns residual1, residual2 and so on."
    return Outcome(summary, {"file": args.file, "columns": header})


def _read_limits(texts: list[str]) -> list[Limit]:
    limits = []
    for text in texts:
        if ":" in text and not Limit.is_in(text):
            raise ValueError(
                f"a study runs no code, so --constraint takes a limit on a result that you will "
                f"tell, such as 'impurity<=2'; got {text!r}"
            )
        limit = Limit.read(text if Limit.is_in(text) else f"{text}<=0")
        if limit.label.casefold() in (ID, VALUE):
            raise ValueError(f"a constraint needs a column of its own; {limit.label} is taken")
        limits.append(limit)
    return list(dict.fromkeys(limits))
