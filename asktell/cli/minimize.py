"""Minimize a Python function."""

import argparse
import math
import re
from typing import TYPE_CHECKING, Any

from asktell.literals import read_literal

from .common import (
    INTERRUPTED,
    Outcome,
    UserCodeError,
    add_method_options,
    count,
    load_object,
    numbers,
    read_bounds,
    seconds,
)

if TYPE_CHECKING:
    from asktell.core.result import Result
    from asktell.spaces.variables import Choice, Float, Int

_REFERENCE = re.compile(r"[^=,\[(]*[A-Za-z][^=,]*:[A-Za-z_][\w.]*")
_LOOKS_LIKE_RANGE = re.compile(r"-?[\d.]+(e-?\d+)?\s*(-|\.\.|to|\s)\s*-?[\d.]+(e-?\d+)?")
_PASSED_ON = (
    *("method", "budget", "seed", "target", "noisy", "max_time", "patience", "vectorized"),
    *("workers", "timeout", "asynchronous", "on_error", "pass_seed", "checkpoint"),
    *("allow_changed_objective", "maximize"),
)
_VARIABLES_SHOWN, _NOTES_SHOWN = 50, 4  # in the summary
_MOST_VARIABLES = 10**7


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    flag: dict[str, Any] = {"action": "store_true", "default": None}
    parser.add_argument("function", nargs="?", help="module:function or file.py:function")

    add = parser.add_argument_group("the problem").add_argument
    add("--x0", **several, metavar="X", help="the start, such as -1.2,1")
    add("--dim", type=count, help="the number of variables, if --x0 and --bounds do not say")
    add("--bounds", **several, metavar="LOW:HIGH", help="one pair for all variables, or one each")
    add(
        "--space",
        **several,
        metavar="NAME=RANGE",
        help="named variables, such as lr=1e-5:1e-1:log layers=1:8:int act=relu,tanh; "
        "or module:name of a dict",
    )
    add("--constraint", action="append", metavar="MODULE:NAME", help="must be at most 0")
    add("--maximize", **flag, help="seek the largest value")
    add("--noisy", **flag, help="the same point gives different values")
    add("--vectorized", **flag, help="the function takes many points at once")
    add("--pass-seed", **flag, help="call the function with seed=, for its random numbers")

    add = parser.add_argument_group("the search").add_argument
    add("--method", help="auto (the default), cmaes, cem, es, fd, random or grid")
    add("--budget", type=count, help="evaluations at most (default: until it converges)")
    add("--target", type=float, help="stop at this value")
    add("--max-time", type=seconds, metavar="SECONDS", help="stop after this long")
    add("--patience", type=count, help="stop after this many evaluations without progress")
    add("--sigma", **several, help="the first step size, or one a variable")
    add("--seed", type=int, help="makes the run repeatable")
    add_method_options(parser)

    add = parser.add_argument_group("evaluation").add_argument
    add("--workers", type=int, help="local processes; -1 is one a core")
    add("--timeout", type=seconds, metavar="SECONDS", help="for one evaluation")
    add("--asynchronous", **flag, help="never wait for a generation's slowest evaluation")
    add("--on-error", choices=["raise", "fail"], help="fail: an exception is one failure")
    add("--checkpoint", metavar="FILE", help="record the run, and go on with it if it exists")
    add("--allow-changed-objective", **flag, help="go on although the function was edited")


def run(args: argparse.Namespace) -> Outcome:
    from asktell.running.minimize import minimize

    reference = args.function or _take_reference(args)
    x0, bounds = _read_problem(args)
    function = load_object(reference)
    options = _read_options(args, bounds)
    try:
        result = minimize(function, x0, **options)
    except KeyboardInterrupt as interrupt:
        if not (so_far := getattr(interrupt, "result", None)):
            raise
        advice = "\nRepeat the command to go on." if args.checkpoint else ""
        summary, data, _ = _outcome(so_far, "interrupted")
        return Outcome(summary + advice, data, INTERRUPTED)
    except (Exception, SystemExit) as error:
        if not hasattr(error, "candidate"):
            raise
        raise UserCodeError(f"evaluating {reference} raised {error!r}") from error
    return _outcome(result, result.stop_reason)


def _read_options(args: argparse.Namespace, bounds: object) -> dict[str, Any]:
    options: dict[str, Any] = {name: getattr(args, name) for name in _PASSED_ON}
    options["bounds"] = bounds
    if args.sigma:
        sigma = numbers(" ".join(args.sigma), "--sigma")
        options["sigma"] = sigma if len(sigma) > 1 else sigma[0]
    for loaded in map(load_object, args.constraint or []):
        listed = loaded if isinstance(loaded, list | tuple) else [loaded]
        options.setdefault("constraints", []).extend(listed)
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in args.option:
        if options.setdefault(name, value) != value:
            raise ValueError(f"{name} is given twice, as {options[name]!r} and as {value!r}")
    return {"progress": args.progress} | options


def _take_reference(args: argparse.Namespace) -> str:
    """The function, where it came last and an option that takes several words swallowed it."""
    for given in (args.x0, args.bounds, args.space, args.sigma):
        if len(given) > 1 and _REFERENCE.fullmatch(given[-1]):
            return str(given.pop())
    raise ValueError("name the function, as in: asktell minimize model.py:loss --x0 1,2")


def _read_problem(args: argparse.Namespace) -> tuple[Any, Any]:
    if args.space:
        if args.x0 or args.bounds or args.dim:
            raise ValueError("--space replaces --x0, --bounds and --dim; give one or the others")
        return _read_space(args.space), None
    bounds = read_bounds(" ".join(args.bounds)) if args.bounds else None
    pairs = bounds if isinstance(bounds, list) else [bounds] if bounds else []
    x0 = numbers(" ".join(args.x0), "--x0") if args.x0 else [_middle(*pair) for pair in pairs]
    if not args.x0 and not args.dim and len(pairs) < 2:
        raise ValueError("give the start with --x0 1,2, or the number of variables with --dim")
    if args.dim and args.dim > _MOST_VARIABLES:
        raise ValueError(f"--dim must be at most {_MOST_VARIABLES:,}; got {args.dim:,}")
    if args.dim and len(x0) <= 1:
        x0 = (x0 or [0.0]) * args.dim
    if args.dim and len(x0) != args.dim:
        raise ValueError(f"--dim is {args.dim}, but --x0 or --bounds gives {len(x0)} variables")
    return x0, bounds


def _middle(low: float | None, high: float | None) -> float:
    """The middle of a closed range, or else the point nearest to 0 that is 1 from the bound."""
    low = -math.inf if low is None else low
    high = math.inf if high is None else high
    return (low + high) / 2 if math.isfinite(high - low) else min(max(0.0, low + 1), high - 1)


def _read_space(entries: list[str]) -> object:
    if len(entries) == 1 and "=" not in entries[0]:
        return load_object(entries[0])
    space = {}
    for entry in re.split(r"[\s,;]+(?=[\w.-]+\s*=)", " ".join(entries).strip()):
        name, _, text = (part.strip() for part in entry.partition("="))
        if name in space:
            raise ValueError(f"--space names {name} twice")
        space[name] = _read_variable(text, entry)
    return space


def _read_variable(text: str, entry: str) -> "Float | Int | Choice":
    from asktell.spaces.variables import Choice, Float, Int

    match [read_literal(part) for part in text.lower().split(":")]:
        case [int() | float() as low, int() | float() as high, *marks]:
            if all(mark in ("int", "float", "log") for mark in marks):
                kind: type[Float | Int] = Int if "int" in marks else Float
                return kind(low, high, log="log" in marks)
        case [_] if text and "(" not in text[1:] and not _LOOKS_LIKE_RANGE.fullmatch(text):
            options = text.strip("[]()").split(",")
            return Choice([read_literal(option) for option in options if option.strip()])
    raise ValueError(
        f"--space takes NAME=LOW:HIGH, with :int or :log if wanted, or NAME=A,B,C; got {entry!r}"
    )


def _outcome(result: "Result", stop_reason: str | None) -> Outcome:
    fields = ("x", "value", "standard_error", "feasible", "evaluations", "failures", "notes")
    data = {name: getattr(result, name) for name in fields} | {"stop_reason": stop_reason}
    error = f" +/- {result.standard_error:.2g}" if result.standard_error else ""
    notes = list(result.notes)
    if len(notes) > _NOTES_SHOWN:
        notes[_NOTES_SHOWN - 2 : -1] = ["... (--json gives all)"]
    lines = [
        ("value", _show(result.value) + error + ("" if result.feasible else " (not feasible)")),
        ("x", _show_point(result.x)),
        ("evaluations", f"{result.evaluations:,}"),
        *([("failures", f"{result.failures:,}")] if result.failures else []),
        ("stopped", stop_reason),
        *(("note", note) for note in notes),
    ]
    found = result.feasible and result.failures < result.evaluations
    return Outcome("\n".join(f"{name:<12} {text}" for name, text in lines), data, int(not found))


def _show_point(x: Any) -> str:
    if isinstance(x, dict):
        return ", ".join(f"{name}={_show(value)}" for name, value in x.items())
    shown = ", ".join(_show(float(value)) for value in x[:_VARIABLES_SHOWN])
    return f"{shown}, ... (--json gives all)" if len(x) > _VARIABLES_SHOWN else shown


def _show(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
