"""Plots of one run."""

import os
from typing import Any

import numpy as np

from ..errors import require


def plot(result: Any, path: str | os.PathLike[str] | None = None) -> Any:
    """A Matplotlib figure of the value, the step size and each variable against evaluations.

    `result` is a result or an optimizer. The figure is saved at `path` if there is one.
    """
    result = getattr(result, "result", result)
    if not result.history:
        raise ValueError("there is nothing to plot: no evaluation has succeeded yet")
    evaluations, values, sigmas, points = zip(*result.history)
    figure = new_figure(8, 8)
    progress, step, variables = figure.subplots(3, sharex=True)
    for axes, label, series in [(progress, "value", values), (step, "step size", sigmas)]:
        axes.plot(evaluations, np.array(series, float), drawstyle="steps-post")
        axes.set(ylabel=label, yscale="log" if spans_decades(axes) else "linear")
    lines = [variables.plot(evaluations, _numbers(column))[0] for column in zip(*points)]
    for line in lines[10:]:  # the colours repeat after ten
        line.set_linestyle("--")
    names = [literal_text(str(name)) for name in result.names[: len(lines)]]
    figure.legend(lines, names, loc="outside right lower", frameon=False, fontsize="small")
    variables.set(xlabel="evaluations", ylabel="variables")
    for axes in figure.axes:
        axes.grid(alpha=0.25)
    if path is not None:
        figure.savefig(path)
    return figure


def _numbers(column: tuple[Any, ...]) -> np.ndarray:
    return np.array(column, float)


def new_figure(width: float, height: float) -> Any:
    """A figure outside pyplot, so that it opens no window and is freed when dropped."""
    return require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def spans_decades(axes: Any) -> bool:
    """Whether what is drawn on `axes` reads better on a logarithmic scale."""
    return bool(0 < 100 * axes.dataLim.y0 < axes.dataLim.y1)


def literal_text(text: str) -> str:
    """`text` such that Matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")
