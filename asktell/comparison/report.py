"""A comparison as one HTML page that needs no other file, no script and no network."""

from html import escape

from asktell.pages import image, page, paragraph, table

from .figures import convergence_figure, targets_figure
from .files import REPORT_HEADING
from .results import Comparison

_STYLE = "th:nth-child(2), td:nth-child(2) { text-align: left; }"


def render(comparison: Comparison) -> str:
    title = escape(comparison.suite.title)
    crashed = [bool(row.crashes) for row in comparison.rows]
    versions = [["package", "version"], *map(list, comparison.versions.items())]
    parts = [
        f"{REPORT_HEADING}<p>{title}. On each problem and seed, every method had the same "
        "start, bounds and budget, and its evaluations were counted outside it.</p>",
        table(comparison.cells(), crashed),
        *map(paragraph, comparison.notes()),
        "<p>The ratio is a geometric mean over the targets that either method hit, where a miss "
        "costs twice the budget. Its interval is a bootstrap over runs. Overhead is the CPU time "
        "that a method adds to one evaluation, in microseconds.</p>",
        f"<h2>Share of targets hit</h2><p>{_targets(comparison)}</p>",
        image(targets_figure(comparison), "Share of targets hit against evaluations"),
        "<h2>Convergence</h2><p>Lines are medians over seeds. Bands span the quartiles.</p>",
    ]
    for dim in comparison.dims:
        figure = convergence_figure(comparison, dim)
        parts += [f"<h3>{dim} variables</h3>", image(figure, f"Convergence at {dim} variables")]
    parts += ["<h2>Versions</h2>", table(versions)]
    return page(comparison.suite.title, parts, _STYLE)


def _targets(comparison: Comparison) -> str:
    if comparison.suite.objectives > 1:
        return "Each run has 13 targets, from 0.3 to 0.0003 short of the best run's hypervolume."
    if any(run.optimum is not None for run in comparison.runs):
        return "Each run has 51 targets, from 100 to 1e-8 short of the optimal value."
    spacing = "evenly" if comparison.suite.noisy else "over ten powers of ten"
    return (
        f"The optimum is unknown, so the 51 targets are spaced {spacing} between the first value "
        "and the best that any run ended with."
    )
