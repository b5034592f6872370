"""Plots of one run."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from asktell.core.optimizer import Optimizer
from asktell.core.result import Result
from asktell.errors import require
from asktell.studies.study import Study

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COLUMNS = 4
_WIDTH, _TOP_HEIGHT, _ROW_HEIGHT = 9.0, 3.0, 1.6  # inches
LOGARITHMIC_FROM = 100  # the ratio of the largest value to the smallest


def plot(
    result: Result | Optimizer | Study | str | os.PathLike[str],
    path: str | os.PathLike[str] | None = None,
) -> "Figure":
    """Draw the value, the step size and the first 20 variables against evaluations.

    Args:
        result: A result, an optimizer, a study, or the path of a study or a checkpoint.
        path: Where to save the figure, in the format that the name ends with.

    Returns:
        A Matplotlib figure, which opens no window.

    Examples:
        >>> import asktell
        >>> result = asktell.minimize(lambda x: x @ x, [3, 4], budget=100, seed=0)
        >>> [axes.get_title() for axes in asktell.plot(result).axes[:2]]
        ['value', 'step size']
    """
    if isinstance(result, str | os.PathLike):
        result = Study(result)
    if isinstance(result, Optimizer | Study):
        result = result.result
    if not isinstance(result, Result):
        raise TypeError(
            f"plot takes a Result, an optimizer or a study; got a {type(result).__name__}"
        )
    if not result.history:
        raise ValueError("there is nothing to plot: no result has been told yet")
    evaluations, values, sigmas, points = zip(*result.history)
    # A panel for each variable, since their scales may have nothing in common.
    columns = min(len(result.names), _COLUMNS)
    rows = math.ceil(len(result.names) / columns)
    heights = [_TOP_HEIGHT, _ROW_HEIGHT * rows]
    figure = new_figure(_WIDTH, sum(heights))
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    for axes, label, series in zip(top.subplots(1, 2), ["value", "step size"], [values, sigmas]):
        _draw(axes, label, evaluations, series)
    for index, (name, series) in enumerate(zip(result.names, zip(*points))):
        _draw(bottom.add_subplot(rows, columns, index + 1), name, evaluations, series)
    figure.supxlabel("evaluations", fontsize="medium")
    if path is not None:
        figure.savefig(path)
    return figure


def _draw(axes: "Axes", title: str, evaluations: Sequence[int], series: Sequence[float]) -> None:
    axes.plot(evaluations, np.array(series, float), drawstyle="steps-post")
    axes.set_title(literal_text(title), fontsize="medium")
    axes.set_yscale("log" if spans_decades(axes) else "linear")
    axes.grid(alpha=0.25)


def new_figure(width: float, height: float) -> "Figure":
    """A figure outside pyplot, so that it opens no window and is freed when dropped."""
    return require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def spans_decades(axes: "Axes") -> bool:
    """Whether what is drawn on `axes` reads better on a logarithmic scale."""
    return bool(0 < LOGARITHMIC_FROM * axes.dataLim.y0 < axes.dataLim.y1)


def literal_text(text: str) -> str:
    """`text` such that Matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")
