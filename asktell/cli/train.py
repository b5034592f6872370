"""Train an agent on a Gymnasium environment."""

import argparse
import math
import re
from pathlib import Path
from typing import Any

from asktell.errors import require

from .common import INTERRUPTED, Outcome, add_method_options, count, counts, load_object

ENV_HELP = "a Gymnasium id, or module:function that makes an environment"
_PASSED_ON = (
    *("method", "steps", "target", "seed", "hidden", "max_steps"),
    *("workers", "checkpoint", "progress"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", help=ENV_HELP)
    add("--method", default="auto", help="auto, ppo, npg, reinforce, cmaes, cem, es, ars or fd")
    add("--steps", type=count, help="environment steps at most (default: a million)")
    add("--target", type=float, help="the mean return to reach (default: the environment's own)")
    add("--hidden", type=_layers, help="the policy's hidden layers, such as 64,64, or none")
    add("--max-steps", type=count, help="of one episode (default: its time limit, or 10,000)")
    add("--seed", type=int, help="makes the run repeatable")
    add("--workers", type=int, help="local processes; -1 is one a core")
    add("--checkpoint", metavar="FILE", help="record the run, and go on with it if it exists")
    add("--save", "--out", metavar="FILE", help="write the agent, for asktell play")
    add(
        "--plot",
        nargs="?",
        const="learning_curve.png",
        metavar="FILE",
        help="draw the learning curve (default: learning_curve.png)",
    )
    add_method_options(parser)


def _layers(text: str) -> list[int]:
    return [] if text.strip().lower() in ("none", "0") else counts(text)


def read_env(text: str) -> Any:
    """An id as it is, or the factory that `text` refers to."""
    module, colon, name = text.strip().rpartition(":")
    if not colon:
        return name
    if re.search(r"-v\d+$", name):  # Gymnasium's form for a module that registers an id
        return f"{load_object(f'{module}:__name__')}:{name}"
    return load_object(text)


def check_outputs(*names: str | None) -> None:
    """Refuse now what would otherwise fail, or overwrite something, after the work is done."""
    paths = [Path(name).resolve() for name in names if name]
    for path in paths:
        if not path.parent.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder; name a file")
        if paths.count(path) > 1:
            raise ValueError(f"{path} is named twice; give each file a name of its own")


def describe_return(mean: float, standard_error: float, episodes: int) -> str:
    if not episodes:
        return "unknown: too few steps for a whole episode"
    error = f" +/- {standard_error:.3g}" if math.isfinite(standard_error) else ""
    return f"{mean:.5g}{error} over {episodes} fresh episode{'s' * (episodes > 1)}"


def run(args: argparse.Namespace) -> Outcome:
    from asktell.adapters.gymnasium import train

    check_outputs(args.save, args.plot, args.checkpoint)
    figure = _blank_figure(args.plot) if args.plot else None
    options = {name: getattr(args, name) for name in _PASSED_ON} | dict(args.option)
    status = 0
    try:
        result = train(read_env(args.env), **options)
    except KeyboardInterrupt as interrupt:
        if not hasattr(interrupt, "result"):
            raise
        result, status = interrupt.result, INTERRUPTED
    if args.save:
        result.agent.save(args.save)
    if figure:
        _draw(figure, result, args.env)
        figure.savefig(args.plot, dpi=150)

    verdict = "confirmed" if result.confirmed else "not confirmed"
    lines = [
        ("return", describe_return(result.value, result.standard_error, result.episodes)),
        ("target", "none" if result.target is None else f"{result.target:g}, {verdict}"),
        ("method", result.method),
        ("steps", f"{result.steps:,}"),
        ("stopped", result.stop_reason),
        ("agent", args.save or "not saved; pass --save FILE to keep it"),
        *([("plot", args.plot)] if args.plot else []),
    ]
    data = {name: item for name, item in vars(result).items() if name not in ("agent", "history")}
    data |= {"env": args.env, "agent": args.save, "plot": args.plot}
    return Outcome("\n".join(f"{name:<8} {text}" for name, text in lines), data, status)


def _blank_figure(path: str) -> Any:
    figure = require("matplotlib.figure", "plot").Figure(figsize=(7, 4), layout="constrained")
    if Path(path).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf; got {path!r}")
    return figure


def _draw(figure: Any, result: Any, title: str) -> None:
    axes = figure.subplots()
    for method in dict.fromkeys(point.method for point in result.history):
        points = [(point.steps, point.value) for point in result.history if point.method == method]
        axes.plot(*zip(*points), marker=".", linewidth=1, label=f"{method}, while exploring")
    if result.target is not None:
        axes.axhline(result.target, color="grey", linestyle="--", label="target")
    axes.errorbar(result.steps, result.value, result.standard_error, fmt="ko", label="final agent")
    axes.set(xlabel="environment steps", ylabel="mean return")
    axes.set_title(title, parse_math=False)
    axes.legend()
