"""The figures of a study's page. All share one axis for the value."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from asktell.plotting import BLUE, GREY, LOGARITHMIC_FROM, ORANGE, literal_text, new_figure

from .columns import Column, without_penalties
from .findings import Findings

_RED = "#b00020"
MOST_DOTS = 5000  # of one kind, in one figure
_MOST_VECTOR_DOTS = 300  # more are drawn as pixels, to keep the page small
_FARTHEST = 1e100  # Matplotlib's own arithmetic overflows near the largest floats
_MOST_OPTIONS_NAMED, _LONGEST_OPTION, _LETTERS_ACROSS = 24, 16, 36
_JITTER = 0.2  # of the room between options
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples fill an interval evenly


class ValueAxis(NamedTuple):
    low: float
    high: float
    log: bool

    @classmethod
    def fitting(cls, values: np.ndarray, maximize: bool) -> ValueAxis:
        """It always reaches the best value, but not a penalty such as 1e30."""
        values = values[np.isfinite(values)]
        if not len(values):
            return cls(0.0, 1.0, False)
        best = values.max() if maximize else values.min()
        values = np.clip(np.nan_to_num(without_penalties(values), nan=best), -_FARTHEST, _FARTHEST)
        low, high = values.min(), values.max()
        positive = np.maximum(values[values > 0], 1 / _FARTHEST)
        nears_zero = low >= 0 and len(positive) and high > LOGARITHMIC_FROM * positive.min()
        if nears_zero and not maximize:  # logarithms would squeeze the largest values together
            return cls(positive.min(), high, True)
        return cls(low, high, False)


def progress_figure(findings: Findings, axis: ValueAxis) -> Figure:
    figure = new_figure(9, 3.6)
    axes = figure.subplots()
    counts = np.arange(1, len(findings.values) + 1)
    _draw_results(axes, counts, findings, axis)
    if findings.is_noisy:
        estimate = np.clip(findings.recommended_value, axis.low, axis.high)
        axes.axhline(estimate, color=ORANGE, label="estimate at the recommended point")
    else:
        best = np.clip(findings.best_so_far(), axis.low, axis.high)
        corners = np.r_[True, best[1:] != best[:-1]] | (counts == counts[-1])
        axes.step(counts[corners], best[corners], where="post", color=ORANGE, label="best so far")
    axes.set(
        xlabel="results", ylabel=literal_text(findings.label), xlim=(0, 1.02 * counts[-1] + 0.5)
    )
    axes.locator_params("x", integer=True)
    figure.legend(loc="outside upper right", ncols=5, frameon=False, fontsize="small")
    return figure


def variable_figure(column: Column, findings: Findings, axis: ValueAxis) -> Figure:
    figure = new_figure(3.6, 2.6)
    axes = figure.subplots()
    positions = np.clip(column.numbers, -_FARTHEST, _FARTHEST)
    if column.options is None:
        axes.set_xscale("log" if column.log else "linear")
        if not column.log:
            axes.locator_params("x", nbins=5, integer=bool(not (positions % 1 > 0).any()))
    else:
        positions = positions + _JITTER * (2 * (np.arange(len(positions)) * _GOLDEN_RATIO % 1) - 1)
        _name_options(axes, column.options)
    _draw_results(axes, positions, findings, axis)
    if not findings.is_noisy and len(best := findings.ranking[:1]):
        value = np.clip(findings.values[best], axis.low, axis.high)
        axes.plot(positions[best], value, "*", color=ORANGE, markersize=13, markeredgecolor="white")
    axes.tick_params(which="both", labelsize="small")
    return figure


def _name_options(axes: Axes, options: Sequence[str]) -> None:
    step = len(options) // (_MOST_OPTIONS_NAMED + 1) + 1
    labels = [_label(option) for option in options[::step]]
    is_crowded = len(labels) * (max(map(len, labels)) + 1) > _LETTERS_ACROSS
    slanted: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    style = slanted if is_crowded else {}
    axes.set_xticks(range(0, len(options), step), list(map(literal_text, labels)), **style)
    axes.set_xlim(-0.5, len(options) - 0.5)


def _label(option: str) -> str:
    text = "".join(letter if letter.isprintable() else " " for letter in option)
    return text if len(text) <= _LONGEST_OPTION else text[: _LONGEST_OPTION - 1] + "\u2026"


def _draw_results(axes: Axes, positions: np.ndarray, findings: Findings, axis: ValueAxis) -> None:
    values = np.clip(findings.values, axis.low, axis.high)
    failed = np.isnan(values)
    is_beyond = ~failed & (values != findings.values)
    size = float(np.interp(np.log10(len(values)), [1.5, 3.5], [5.5, 2]))

    def draw(chosen: np.ndarray, label: str, heights: np.ndarray, **style: Any) -> None:
        rows = np.flatnonzero(chosen & ~np.isnan(positions))
        rows = rows[:: len(rows) // MOST_DOTS + 1]
        if len(rows):
            style |= {"markersize": size, "rasterized": len(rows) > _MOST_VECTOR_DOTS}
            axes.plot(positions[rows], heights[rows], linestyle="", label=label, **style)

    shown = ~failed & ~is_beyond
    hollow = {"marker": "o", "color": GREY, "markerfacecolor": "none", "markeredgewidth": 0.8}
    filled = {"marker": "o", "color": BLUE, "alpha": 0.6, "markeredgewidth": 0}
    draw(shown & ~findings.feasible, "breaks a constraint", values, **hollow)
    draw(shown & findings.feasible, "result", values, **filled)
    draw(is_beyond, "beyond the axis", values, marker="D", color=GREY)
    # Failures have no value, so they stand above the frame.
    above = {"transform": axes.get_xaxis_transform(), "clip_on": False}
    draw(failed, "failed", np.full(len(values), 1.04), marker="x", color=_RED, **above)
    if failed.all():
        axes.set_yticks([])
    elif axis.log:
        axes.set_yscale("log")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
