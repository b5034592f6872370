"""Minimize a Python function, or what a program prints."""

import argparse
import re
from collections.abc import Callable
from typing import Any

from asktell.literals import Limit, read_label, read_literal
lazy from asktell.adapters.program import Program, ProgramError
lazy from asktell.running.minimize import minimize
lazy from asktell.spaces.named import read_space

from .common import INTERRUPTED, Outcome, UserCodeError, load_object, seconds
from .problem import FLAG, SEVERAL, add_problem_options, read_options, read_start
from .summary import outcome_of

_REFERENCE = re.compile(r"[^=,\[(]*[A-Za-z][^=,]*:[A-Za-z_][\w.]*")
_OF_EVALUATION = (
    *("vectorized", "pass_seed", "workers", "timeout", "asynchronous", "on_error"),
    *("checkpoint", "allow_changed_objective"),
)
_OF_A_PROGRAM = ("template", "files", "value", "output", "folder", "keep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("function", nargs="?", help="module:function or file.py:function")
    add_problem_options(
        parser,
        "module:name of a function that must be at most 0; with --run, also a limit on a number "
        "that is printed after a label, such as 'stress<=250'",
    )

    add = parser.add_argument_group("a program in place of the function").add_argument
    add("--run", metavar="COMMAND", help="such as 'sim {a} {b}'; its last number is the value")
    add("--template", **SEVERAL, metavar="FILE", help="input files in which to fill in {a}")
    add("--files", **SEVERAL, metavar="FILE", help="to copy into each evaluation's folder")
    add("--value", metavar="LABEL", help="the value is the number printed after this")
    add("--output", metavar="FILE", help="read numbers from this file, which the program writes")
    add("--folder", help="where evaluations get their folders (default: asktell-runs)")
    add("--keep", **FLAG, help="keep the folders of evaluations that succeed, too")

    add = parser.add_argument_group("evaluation").add_argument
    add("--vectorized", **FLAG, help="the function takes many points at once")
    add("--pass-seed", **FLAG, help="call the function with seed=, or fill in {seed}")
    add("--workers", type=int, help="local processes; -1 is one a core")
    add("--timeout", type=seconds, metavar="SECONDS", help="for one evaluation")
    add("--asynchronous", **FLAG, help="never wait for a generation's slowest evaluation")
    add(
        "--on-error",
        choices=["raise", "fail"],
        help="fail, the default with --run: an error is one failed evaluation",
    )
    add("--checkpoint", metavar="FILE", help="record the run, and go on with it if it exists")
    add("--allow-changed-objective", **FLAG, help="go on although the function was edited")


def run(args: argparse.Namespace) -> Outcome:
    function: Callable[..., Any]
    function, x0 = _read_function(args) if args.run is None else _read_program(args)
    options = {"progress": args.progress} | read_options(args, _OF_EVALUATION)
    if isinstance(function, Program):
        options.setdefault("on_error", "fail")
    for text in args.constraint:
        options.setdefault("constraints", []).extend(_read_constraints(text, function))
    limits = [Limit.read(text) for text in args.constraint if args.run and Limit.is_in(text)]
    try:
        result = minimize(function, x0, **options)
    except KeyboardInterrupt as interrupt:
        if not (so_far := getattr(interrupt, "result", None)):
            raise
        advice = "\nRepeat the command to go on." if args.checkpoint else ""
        summary, data, _ = outcome_of(so_far, "interrupted", limits)
        return Outcome(summary + advice, data, INTERRUPTED)
    except (Exception, SystemExit) as error:
        if isinstance(error, ProgramError) or not hasattr(error, "candidate"):
            raise
        raise UserCodeError(f"evaluating {args.function or args.run} raised {error!r}") from error
    return outcome_of(result, result.stop_reason, limits)


def _read_function(args: argparse.Namespace) -> tuple[Callable[..., Any], Any]:
    for name in _OF_A_PROGRAM:
        if getattr(args, name):
            raise ValueError(f"--{name} needs --run, with the program's command")
    args.function = args.function or _take_reference(args)
    x0 = read_start(args, read_literal)
    return load_object(args.function), x0


def _read_program(args: argparse.Namespace) -> tuple[Program, Any]:
    if args.function:
        raise ValueError(
            f"--run replaces the function, but {args.function!r} is given too; "
            "put the whole command in quotes"
        )
    if args.vectorized:
        raise ValueError("--vectorized cannot be used with --run, which runs once a candidate")
    x0 = read_start(args, read_label)
    given = {name: getattr(args, name) for name in _OF_A_PROGRAM if getattr(args, name)}
    options = read_options(args)
    given |= {name: options[name] for name in ("objectives", "residuals") if name in options}
    program = Program(args.run, **given)
    space = read_space(x0, None, keep_array_type=False)
    (start,) = space.stack(space.rows(space.start[None]))
    if isinstance(x0, dict):
        program.set_space(x0)
    program.check(start, 0 if args.pass_seed else None)
    return program, x0


def _read_constraints(text: str, function: Callable[..., Any]) -> list[object]:
    if isinstance(function, Program) and Limit.is_in(text):
        return [function.constraint(text)]
    loaded = load_object(text)
    return list(loaded) if isinstance(loaded, list | tuple) else [loaded]


def _take_reference(args: argparse.Namespace) -> str:
    """The function, where it came last and an option that takes several words swallowed it."""
    for given in (args.x0, args.bounds, args.space, args.sigma, args.objectives):
        is_last = len(given) > 1 and _REFERENCE.fullmatch(given[-1])
        if is_last and not given[-1].endswith((":min", ":max")):
            return str(given.pop())
    raise ValueError(
        "name the function, as in: asktell minimize model.py:loss --x0 1,2; or a program with --run"
    )
