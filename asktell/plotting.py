"""Plots of one run."""

import math
import os
from typing import Any

import numpy as np

from asktell.errors import require

_COLUMNS = 4


def plot(result: Any, path: str | os.PathLike[str] | None = None) -> Any:
    """A Matplotlib figure of the value, the step size and each variable against evaluations.

    `result` is a result or an optimizer. The figure is saved at `path` if there is one.
    """
    result = getattr(result, "result", result)
    if not result.history:
        raise ValueError("there is nothing to plot: no result has been told yet")
    evaluations, values, sigmas, points = zip(*result.history)
    # A panel for each variable, since their scales may have nothing in common.
    columns = min(len(result.names), _COLUMNS)
    rows = math.ceil(len(result.names) / columns)
    figure = new_figure(9, 3 + 1.6 * rows)
    top, bottom = figure.subfigures(2, height_ratios=[3, 1.6 * rows])
    for axes, label, series in zip(top.subplots(1, 2), ["value", "step size"], [values, sigmas]):
        _draw(axes, label, evaluations, series)
    for index, (name, series) in enumerate(zip(result.names, zip(*points))):
        _draw(bottom.add_subplot(rows, columns, index + 1), name, evaluations, series)
    figure.supxlabel("evaluations", fontsize="medium")
    if path is not None:
        figure.savefig(path)
    return figure


def _draw(axes: Any, title: str, evaluations: Any, series: Any) -> None:
    axes.plot(evaluations, np.array(series, float), drawstyle="steps-post")
    axes.set_title(literal_text(title), fontsize="medium")
    axes.set_yscale("log" if spans_decades(axes) else "linear")
    axes.grid(alpha=0.25)


def new_figure(width: float, height: float) -> Any:
    """A figure outside pyplot, so that it opens no window and is freed when dropped."""
    return require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def spans_decades(axes: Any) -> bool:
    """Whether what is drawn on `axes` reads better on a logarithmic scale."""
    return bool(0 < 100 * axes.dataLim.y0 < axes.dataLim.y1)


def literal_text(text: str) -> str:
    """`text` such that Matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")
