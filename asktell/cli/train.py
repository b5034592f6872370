"""Train an agent on a Gymnasium environment."""

import argparse
import math
import re
from pathlib import Path
lazy from collections.abc import Callable

lazy from gymnasium import Env
lazy from matplotlib.figure import Figure

from asktell.methods import METHODS
lazy from asktell.adapters.gymnasium import train
lazy from asktell.plotting import new_figure
lazy from asktell.policies import Policy
lazy from asktell.policies.modules import Module
lazy from asktell.training.result import TrainResult

from . import outputs
from .common import (
    INTERRUPTED,
    Outcome,
    UserCodeError,
    add_keywords,
    add_method_options,
    count,
    counts,
    load_object,
)

ENV_HELP = "a Gymnasium id, or module:function that makes an environment"
POLICY_HELP = "a PyTorch module, or a class or function that makes one"
_PASSED_ON = (
    *("method", "steps", "target", "seed", "hidden", "max_steps"),
    *("workers", "checkpoint", "allow_changed_environment", "progress"),
    *("agent", "normalize", "log"),
)
_FORMATS_WITH_METADATA = (".png", ".svg", ".pdf", ".eps", ".ps")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env", help=ENV_HELP)
    add_env_kwargs(parser)
    add("--method", default="auto", help=f"one of {', '.join(METHODS)}, ars (default: auto)")
    add("--steps", type=count, help="environment steps at most (default: a million)")
    add("--target", type=float, help="the mean return to reach (default: the environment's own)")
    add("--hidden", type=_layers, help="the policy's hidden layers, such as 64,64, or none")
    add("--policy", metavar="MODULE:NAME", help=POLICY_HELP)
    add("--agent", "--from", metavar="FILE", help="go on from a saved agent")
    add(
        "--no-normalize",
        dest="normalize",
        action="store_false",
        help="leave observations as they are",
    )
    add("--learning-rate", "--lr", type=float, help="of a named method that has one")
    add("--schedule", help="lowers that rate over --steps: linear, cosine or exponential")
    add("--max-steps", type=count, help="of one episode (default: its time limit, or 10,000)")
    add("--seed", type=int, help="makes the run repeatable")
    add("--workers", type=int, help="local processes; -1 is one a core")
    add("--checkpoint", metavar="FILE", help="record the run, and go on with it if it exists")
    add(
        "--allow-changed-environment",
        action="store_true",
        help="go on from the checkpoint although the environment has changed",
    )
    add("--save", "--out", metavar="FILE", help="write the agent, for asktell play")
    add("--log", metavar="FILE", help="write a CSV row for each generation, as the run goes on")
    add(
        "--plot",
        nargs="?",
        const="learning_curve.png",
        metavar="FILE",
        help="draw the learning curve (default: learning_curve.png)",
    )
    add_method_options(parser)


def add_env_kwargs(parser: argparse.ArgumentParser) -> None:
    """Add --env-kwargs; `dict(args.env_kwargs)` is then the environment's keyword arguments."""
    add_keywords(
        parser, "-e", "--env-kwargs", help="arguments of the environment, such as is_slippery=false"
    )


def _layers(text: str) -> list[int]:
    return [] if text.strip().lower() in ("none", "0") else counts(text)


def read_env(text: str) -> str | Callable[..., Env]:
    """An id as it is, or the factory that `text` refers to."""
    module, colon, name = text.strip().rpartition(":")
    if not colon:
        return name
    if re.search(r"-v\d+$", name):  # Gymnasium's form for a module that registers an id
        return f"{load_object(f'{module}:__name__')}:{name}"
    return load_object(text)


def read_policy(text: str | None) -> Policy | Module | None:
    """The module or policy that `text` refers to, or that it makes."""
    if text is None:
        return None
    thing = load_object(text)
    is_module = hasattr(thing, "named_parameters") and not isinstance(thing, type)
    if is_module or not callable(thing):
        return thing
    try:
        return thing()
    except Exception as error:
        raise UserCodeError(f"calling {text} without arguments failed: {error}") from error


def describe_return(mean: float, standard_error: float, episodes: int) -> str:
    if not episodes:
        return "unknown: no fresh episode was played to its end"
    error = f" +/- {standard_error:.3g}" if math.isfinite(standard_error) else ""
    return f"{mean:.5g}{error} over {episodes} fresh episode{'s' * (episodes > 1)}"


def run(args: argparse.Namespace) -> Outcome:
    outputs.check_distinct(args.save, args.plot, args.checkpoint, args.log)
    if args.save:
        outputs.check_output(args.save, "an agent", outputs.is_agent)
    figure = _blank_figure(args.plot) if args.plot else None
    rate = {"learning_rate": args.learning_rate, "schedule": args.schedule}
    options = {name: getattr(args, name) for name in _PASSED_ON}
    options |= {name: value for name, value in rate.items() if value is not None}
    options |= {"env_kwargs": dict(args.env_kwargs), "policy": read_policy(args.policy)}
    options |= dict(args.option)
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
        _save_figure(figure, outputs.output_path(args.plot))

    data = {name: item for name, item in vars(result).items() if name not in ("agent", "history")}
    data |= {"stochastic": result.agent.stochastic}
    data |= {"env": args.env, "agent": args.save, "plot": args.plot, "log": args.log}
    return Outcome(_summary(result, args.save, args.plot), data, status)


def _summary(result: TrainResult, agent_file: str | None, plot_file: str | None) -> str:
    verdict = "confirmed" if result.confirmed else "not confirmed"
    shares = f"{result.learning_steps:,} learning, {result.checking_steps:,} checking"
    lines = {
        "return": describe_return(result.value, result.standard_error, result.episodes),
        "target": "none" if result.target is None else f"{result.target:g}, {verdict}",
        "method": result.method + (", with sampled actions" if result.agent.stochastic else ""),
        "steps": f"{result.steps:,} ({shares})",
        "stopped": result.stop_reason,
        "agent": agent_file or "not saved; pass --save FILE to keep it",
        "plot": plot_file,
    }
    return "\n".join(f"{name:<8} {text}" for name, text in lines.items() if text)


def _blank_figure(name: str) -> Figure:
    figure = new_figure(7, 4)
    if Path(name).suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf; got {name!r}")
    outputs.check_output(name, "a learning curve", outputs.is_plot)
    return figure


def _save_figure(figure: Figure, path: Path) -> None:
    takes_mark = path.suffix.lower() in _FORMATS_WITH_METADATA
    figure.savefig(path, dpi=150, metadata={"Creator": outputs.PLOT_MARK} if takes_mark else None)


def _draw(figure: Figure, result: TrainResult, title: str) -> None:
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
