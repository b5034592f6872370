"""Compare methods with each other and with nevergrad, pycma, SciPy and pymoo."""

import argparse
import re
from collections.abc import Callable
from pathlib import Path

lazy from asktell.comparison import compare
lazy from asktell.comparison.suites import FunctionFailed

from .common import (
    Outcome,
    UserCodeError,
    count,
    counts,
    load_object,
    numbers,
    read_bounds,
    seconds,
    words,
)
from .problem import read_objectives
from .train import add_env_kwargs
from .variables import SPACE_HELP, read_named_space

_PROBLEM = re.compile(r"(?!nevergrad:|pycma:|scipy:|pymoo:)[^(,]+(:\w+|-v\d+)|bbob", re.IGNORECASE)
_USUAL, _USUAL_FOR_FRONTS = "auto,cmaes,nevergrad:NGOpt", "auto,pymoo:NSGA2,pymoo:SMSEMOA"
_PASSED_ON = (
    *("budget", "seeds", "functions", "sigma", "optimum", "noisy", "repeats"),
    *("hidden", "workers", "timeout", "out", "progress"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "problem",
        nargs="?",
        default="bbob",
        help="bbob (the default), a Gymnasium id, or module:function or file.py:function: an "
        "objective, or a function that makes an environment",
    )
    add(
        "--methods",
        nargs="+",
        default=[],
        help="such as auto,'cmaes(popsize=20)',pycma:lq,scipy:SLSQP,nevergrad:NGOpt; "
        "ratios are to the first",
    )
    add("--dims", type=counts, nargs="+", help="numbers of variables, such as 2,10")
    add(
        "--budget",
        type=_budget,
        default=1000,
        help="evaluations of one run; 100d is 100 a variable",
    )
    add("--seeds", type=_seeds, default=3, help="how many, or which, as in 6-10; BBOB's instances")
    add("--functions", type=_ranges, help="BBOB's functions, such as 1-5,8 (default: all 24)")
    add("--x0", nargs="+", help="the function's start (default: random for each seed)")
    add("--bounds", nargs="+", help="LOW:HIGH for all variables, or a pair for each")
    add("--space", nargs="+", metavar="NAME=RANGE", help=SPACE_HELP)
    add("--sigma", type=float, help="the first step size of every method that has one")
    add("--optimum", type=float, help="the function's best value, if known")
    add("--maximize", action="store_true", default=None, help="more is better")
    add("--objectives", nargs="+", help="their number, or names such as cost yield:max")
    add("--noisy", action="store_true", default=None, help="skip the test for noise")
    add("--repeats", type=count, help="evaluations that judge a point under noise (default: 10)")
    add_env_kwargs(parser)
    add("--hidden", type=counts, help="layers of an environment's policy, such as 16,16")
    add("--workers", type=int, default=-1, help="processes (default: one for each core)")
    add("--timeout", type=seconds, help="seconds after which a run counts as crashed")
    add("--out", default="report", help="folder for the report and for resuming (default: report)")


def _budget(text: str) -> int | str:
    number = text.strip().lower()
    return f"{count(number[:-1].rstrip('* '))}d" if number.endswith("d") else count(number)


def _ranges(text: str) -> list[int]:
    mistake = argparse.ArgumentTypeError(f"expected numbers and ranges, as in 1-5,8; got {text!r}")
    found: list[int] = []
    for word in words(text) or [""]:
        span = re.fullmatch(r"f?(\d{1,6})(?:-f?(\d{1,6}))?", word)
        if not span:
            raise mistake
        first, last = int(span[1]), int(span[2] or span[1])
        if first > last:
            raise mistake
        found += range(first, last + 1)
    return found


def _seeds(text: str) -> int | list[int]:
    return count(text) if text.strip().isdigit() else _ranges(text)


def run(args: argparse.Namespace) -> Outcome:
    if args.problem == "bbob" and len(args.methods) > 1 and _PROBLEM.fullmatch(args.methods[-1]):
        args.problem = args.methods.pop()  # it came last, and --methods takes several words
    objectives, maximize = None, args.maximize
    if args.objectives:
        objectives, maximize = read_objectives(args.objectives, maximize)
    try:
        comparison = compare(
            ",".join(args.methods or [_USUAL if objectives in (None, 1) else _USUAL_FOR_FRONTS]),
            _problem(args.problem),
            objectives=objectives,
            maximize=maximize,
            dims=args.dims and [dim for group in args.dims for dim in group],
            x0=_start(args),
            bounds=args.bounds and read_bounds(" ".join(args.bounds)),
            env_kwargs=dict(args.env_kwargs) or None,
            **{name: getattr(args, name) for name in _PASSED_ON},
        )
    except FunctionFailed as error:
        raise UserCodeError(error) from error.__cause__
    report = Path(args.out) / "report.html"
    crashes = [
        {"method": run.method, **run.case._asdict(), "error": run.crash}
        for run in comparison.crashes
    ]
    data = {"summary": comparison.records(), "crashes": crashes, "report": str(report)}
    return Outcome(f"{comparison}\nReport: {report}", data, status=int(bool(crashes)))


def _start(args: argparse.Namespace) -> object:
    if not args.space:
        return args.x0 and numbers(" ".join(args.x0), "--x0")
    if args.x0 or args.bounds or args.dims:
        raise ValueError("--space replaces --x0, --bounds and --dims; give one or the others")
    return read_named_space(args.space)


def _problem(text: str) -> str | Callable[..., object]:
    # Gymnasium has ids of the form module:Name-v0, and no function's name holds a hyphen.
    is_code = re.search(r"[:.]\w+(\(\))?$", text.strip())
    return load_object(text) if is_code else text.strip()
