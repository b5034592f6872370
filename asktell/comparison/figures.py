"""The figures of a comparison. A method that crashed has no curve, only a note in the legend."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D

from asktell.plotting import literal_text, new_figure, spans_decades

from .measures import share_hit
from .problem import PRECISIONS
from .results import Comparison
from .runs import Run

_COLUMNS = 6
_POINTS = 120  # of one curve
_COLOURS = 10  # in Matplotlib's cycle; further methods get other dashes
_HANDLE_INCHES, _LETTER_INCHES = 0.7, 0.08  # the width of an entry in the legend
_DASHES = ("-", "--", ":", "-.")


def targets_figure(comparison: Comparison) -> Figure:
    """The share of targets hit against evaluations, a panel for each dimension."""
    figure, panels = _grid(len(comparison.dims), columns=min(len(comparison.dims), 3), size=4.2)
    for axes, dim in zip(panels, comparison.dims):
        counts = _counts(comparison, dim)
        for method, style in _finished(comparison, dim):
            axes.plot(counts, share_hit(comparison.hits(method, dim), counts), **style)
        axes.set(title=f"{dim} variables", xlim=(1, max(counts[-1], 2)), ylim=(0, 1.02))
        axes.set_xscale(_scale(comparison))
    _label(figure, comparison, comparison.dims, "share of targets hit")
    return figure


def convergence_figure(comparison: Comparison, dim: int) -> Figure:
    """Median and quartiles over seeds, a panel for each problem."""
    problems, counts = comparison.problems, _counts(comparison, dim)
    figure, panels = _grid(len(problems), _COLUMNS, size=2.2 if len(problems) > 2 else 5.5)
    known = any(run.optimum is not None for run in comparison.runs)
    for axes, problem in zip(panels, problems):
        for method, style in _finished(comparison, dim):
            runs = [run for run in comparison.select(method, dim) if run.case.problem == problem]
            low, median, high = _quartiles(runs, counts, comparison.suite.sign)
            axes.plot(counts, median, **style)
            axes.fill_between(counts, low, high, color=style["color"], alpha=0.18, linewidth=0)
        drawn = axes.dataLim.y0 < math.inf
        logarithmic = drawn and (known or spans_decades(axes))
        axes.set(xlim=(1, max(counts[-1], 2)), xscale=_scale(comparison))
        axes.set_yscale("log" if logarithmic else "linear")
        axes.set_title(literal_text(problem), fontsize="medium")
        axes.minorticks_off()
    best = "best hypervolume" if comparison.suite.objectives > 1 else "optimal value"
    _label(figure, comparison, [dim], f"distance from the {best}" if known else "value")
    return figure


def _quartiles(runs: list[Run], counts: np.ndarray, sign: float) -> np.ndarray:
    """Of the distance from the optimum, on a logarithmic scale, or else of the value."""
    curves = np.array([_curve(run, counts) for run in runs])
    known = runs[0].optimum is not None
    if known:
        optima = np.array([[run.optimum] for run in runs])
        curves = np.log(np.maximum(curves - optima, PRECISIONS[-1]))
    with np.errstate(invalid="ignore"):  # infinite until a run has a value
        quartiles = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
    return np.exp(quartiles) if known else sign * quartiles


def _curve(run: Run, counts: np.ndarray) -> np.ndarray:
    evaluations, losses = np.array([(0, math.inf), *run.trace]).T
    return losses[np.searchsorted(evaluations, counts, side="right") - 1]


def _counts(comparison: Comparison, dim: int) -> np.ndarray:
    budget = comparison.select(comparison.methods[0], dim)[0].case.budget
    spread = np.geomspace if _scale(comparison) == "log" else np.linspace
    return np.unique(spread(1, budget, _POINTS).round())


def _scale(comparison: Comparison) -> str:
    """Under noise, little can be learned from the first few evaluations."""
    return "linear" if comparison.suite.noisy else "log"


def _style(index: int) -> dict[str, Any]:
    cycle, colour = divmod(index, _COLOURS)
    return {"color": f"C{colour}", "linestyle": _DASHES[cycle % len(_DASHES)]}


def _finished(comparison: Comparison, dim: int) -> Iterator[tuple[str, dict[str, Any]]]:
    for index, method in enumerate(comparison.methods):
        if not comparison.crashed(method, dim):
            yield method, _style(index)


def _grid(panels: int, columns: int, size: float) -> tuple[Figure, list[Axes]]:
    columns = min(columns, panels)
    rows = math.ceil(panels / columns)
    figure = new_figure(max(size * columns, 7), 0.75 * size * rows + 1)
    axes = [figure.add_subplot(rows, columns, index + 1) for index in range(panels)]
    for panel in axes:
        panel.grid(alpha=0.25)
    return figure, axes


def _label(figure: Figure, comparison: Comparison, dims: list[int], quantity: str) -> None:
    labels = [
        literal_text(method) + " (crashed)" * any(comparison.crashed(method, dim) for dim in dims)
        for method in comparison.methods
    ]
    handles = [Line2D([], [], **_style(index)) for index in range(len(labels))]
    fitting = int(figure.get_figwidth() / (_HANDLE_INCHES + _LETTER_INCHES * max(map(len, labels))))
    figure.legend(handles, labels, loc="outside upper center", ncols=max(fitting, 1), frameon=False)
    figure.supxlabel("evaluations", fontsize="medium")
    figure.supylabel(quantity, fontsize="medium")
