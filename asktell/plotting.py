"""Plots of one run."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure, FigureBase

from asktell.core.display import errors_of, front_sample, signs_of, with_error
from asktell.core.front import measures
from asktell.core.optimizer import Optimizer
from asktell.core.result import Result
from asktell.core.trials import constraint_name
from asktell.errors import require
from asktell.studies.study import Study

_COLUMNS = 4
_WIDTH, _TOP_HEIGHT, _ROW_HEIGHT = 9.0, 3.0, 1.6  # inches
LOGARITHMIC_FROM = 100  # the ratio of the largest value to the smallest
BLUE, ORANGE, GREY = "#2166ac", "#e08214", "#8c8c8c"
_MOST_PAIRED = 4  # objectives; more get an axis each, side by side
_PAIRS_ACROSS, _PAIR_HEIGHT, _LONE_PAIR_HEIGHT = 3, 3.0, 4.5
_MARGIN = 0.25  # of the front's range, within which other results are shown
_MOST_DOTS, _MOST_LINES, _MOST_VECTOR_DOTS = 5000, 100, 300


def plot(
    result: Result | Optimizer | Study | str | os.PathLike[str],
    path: str | os.PathLike[str] | None = None,
) -> Figure:
    """Draw the value, the step size and the first 20 variables against evaluations.

    A fit's variables have a band of one standard error. For several objectives it draws the
    front, and how each variable changes along it.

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
    is_front = len(result.objectives) > 1
    if is_front and not result.front:
        raise ValueError("there is no front to plot: no feasible result has been told yet")
    # A panel for each variable, since their scales may have nothing in common.
    columns = min(len(result.names), _COLUMNS)
    rows = math.ceil(len(result.names) / columns)
    heights = [_front_height(result) if is_front else _TOP_HEIGHT, _ROW_HEIGHT * rows]
    figure = new_figure(_WIDTH, sum(heights))
    grid = figure.add_gridspec(2, height_ratios=heights)
    top, bottom = figure.add_subfigure(grid[0]), figure.add_subfigure(grid[1])
    if is_front:
        _draw_front(top, result)
    else:
        evaluations, values, sigmas, _ = zip(*result.history)
        label = "value" if result.residuals is None else "sum of squares"
        for axes, title, series in zip(top.subplots(1, 2), [label, "step size"], [values, sigmas]):
            _draw(axes, title, evaluations, series)
    panels = [bottom.add_subplot(rows, columns, index + 1) for index in range(len(result.names))]
    (_draw_along_front if is_front else _draw_variables)(panels, result)
    along = f"{next(iter(result.objectives))}, along the front" if is_front else "evaluations"
    figure.supxlabel(literal_text(along), fontsize="medium")
    if path is not None:
        figure.savefig(path)
    return figure


def _draw_variables(panels: Sequence[Axes], result: Result) -> None:
    evaluations, _, _, points = zip(*result.history)
    x, errors = result.by_column(result.x), errors_of(result)
    for axes, (name, column), series in zip(panels, _columns(result).items(), zip(*points)):
        error = errors.get(column, math.nan)
        title = f"{name} = {with_error(x[column], error)}" if column in errors else name
        _draw(axes, title, evaluations, series)
        if math.isfinite(error):
            axes.axhspan(x[column] - error, x[column] + error, color=ORANGE, alpha=0.3, linewidth=0)
        if np.isnan(series).all():
            _mark_inactive(axes)
        elif np.isnan(series).any():
            axes.set_xlim(0, evaluations[-1])


def _draw_along_front(panels: Sequence[Axes], result: Result) -> None:
    front = result.front[:: len(result.front) // _MOST_DOTS + 1]
    points = [(point.values[0], result.by_column(point.x)) for point in front]
    for axes, (name, column) in zip(panels, _columns(result).items()):
        first = [value for value, x in points if column in x]
        cells = [x[column] for _, x in points if column in x]
        if not all(type(cell) in (int, float) for cell in cells):
            cells = [literal_text(f"{cell!s:.16}") for cell in cells]
        axes.plot(first, cells, ".", color=BLUE)
        axes.set_title(literal_text(name), fontsize="medium")
        axes.grid(alpha=0.25)
        if not cells:
            _mark_inactive(axes)


def _columns(result: Result) -> dict[str, str]:
    """By the title of each panel, its column."""
    is_named = isinstance(result.x, dict)
    return {name: name if is_named else f"x{i}" for i, name in enumerate(result.names)}


def _mark_inactive(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
    axes.text(0.5, 0.5, "inactive", color=GREY, ha="center", va="center", transform=axes.transAxes)


def front_figure(result: Result) -> Figure:
    figure = new_figure(_WIDTH, _front_height(result))
    _draw_front(figure, result)
    return figure


def _front_height(result: Result) -> float:
    count = len(result.objectives)
    if not 2 < count <= _MOST_PAIRED:
        return _LONE_PAIR_HEIGHT
    return _PAIR_HEIGHT * math.comb(count, 2) / _PAIRS_ACROSS


def _draw_front(figure: FigureBase, result: Result) -> None:
    aims = [
        literal_text(f"{name} ({'max' if up else 'min'})") for name, up in result.objectives.items()
    ]
    if len(aims) > _MOST_PAIRED:
        _draw_side_by_side(axes := figure.add_subplot(), result, aims)
    else:
        pairs = list(itertools.combinations(range(len(aims)), 2))
        across = min(len(pairs), _PAIRS_ACROSS)
        front = np.array([point.values for point in result.front])
        others, is_feasible = _results_near(front, result)
        for index, pair in enumerate(map(list, pairs)):
            axes = figure.add_subplot(len(pairs) // across, across, index + 1)
            _dots(axes, others[is_feasible][:, pair], "other results", color=GREY, alpha=0.4, mew=0)
            _dots(
                axes,
                others[~is_feasible][:, pair],
                "breaks a constraint",
                color=GREY,
                alpha=0.6,
                mfc="none",
                mew=0.6,
            )
            _dots(axes, front[:, pair], "front", color=BLUE, mew=0)
            axes.plot(
                *result.values[pair], "*", color=ORANGE, ms=15, mec="white", label="compromise"
            )
            axes.set(xlabel=aims[pair[0]], ylabel=aims[pair[1]])
            axes.grid(alpha=0.25)
    handles = axes.get_legend_handles_labels()
    figure.legend(*handles, loc="outside upper right", ncols=4, frameon=False, fontsize="small")


def _results_near(front: np.ndarray, result: Result) -> tuple[np.ndarray, np.ndarray]:
    """Their values, and which are feasible. Those far behind would squeeze the front together."""
    trials = result.trials
    values = np.column_stack(list(trials.values())[1 : 1 + front.shape[1]])
    count = 0 if result.constraints is None else len(result.constraints)
    is_feasible = np.ones(len(values), bool)
    for index in range(count):
        is_feasible &= trials.get(constraint_name(index), 0) <= 0
    margin = np.where(np.ptp(front, axis=0) > 0, _MARGIN * np.ptp(front, axis=0), np.inf)
    is_near = (front.min(axis=0) - margin < values) & (values < front.max(axis=0) + margin)
    return values[is_near.all(axis=1)], is_feasible[is_near.all(axis=1)]


def _dots(axes: Axes, points: np.ndarray, label: str, **style: Any) -> None:
    if len(points):
        points = points[:: len(points) // _MOST_DOTS + 1]
        many = len(points) > _MOST_VECTOR_DOTS
        axes.plot(*points.T, "o", label=label, ms=3 if many else 5, rasterized=many, **style)


def _draw_side_by_side(axes: Axes, result: Result, aims: list[str]) -> None:
    """Parallel coordinates: a line for each point, with each objective's best at the bottom."""
    values = np.array(
        [*(point.values for point in front_sample(result, _MOST_LINES)), result.values]
    )
    signs = signs_of(result)
    heights = measures.rescaled(signs * values)
    axes.plot(heights[:-1].T, color=BLUE, alpha=0.35, linewidth=1)[0].set_label("front")
    axes.plot(heights[-1], color=ORANGE, linewidth=3, label="compromise")
    best, worst = signs * (signs * values).min(axis=0), signs * (signs * values).max(axis=0)
    labels = [f"{aim}\n{low:.3g} to {high:.3g}" for aim, low, high in zip(aims, best, worst)]
    axes.set_xticks(range(len(aims)), labels, fontsize="small", rotation=30)
    axes.set_yticks([0, 1], ["best", "worst"])
    axes.grid(alpha=0.25)


def _draw(axes: Axes, title: str, evaluations: Sequence[int], series: Sequence[float]) -> None:
    axes.plot(evaluations, np.array(series, float), drawstyle="steps-post")
    axes.set_title(literal_text(title), fontsize="medium")
    axes.set_yscale("log" if spans_decades(axes) else "linear")
    axes.grid(alpha=0.25)


def new_figure(width: float, height: float) -> Figure:
    """A figure outside pyplot, so that it opens no window and is freed when dropped."""
    return require("matplotlib.figure", "plot").Figure((width, height), layout="constrained")


def spans_decades(axes: Axes) -> bool:
    """Whether what is drawn on `axes` reads better on a logarithmic scale."""
    return bool(0 < LOGARITHMIC_FROM * axes.dataLim.y0 < axes.dataLim.y1)


def literal_text(text: str) -> str:
    """`text` such that Matplotlib does not read it as mathematics."""
    return text.replace("$", r"\$")
