"""A comparison as one HTML page that needs no other file, no script and no network."""

import base64
import io
from html import escape
from typing import TYPE_CHECKING

from .figures import convergence_figure, targets_figure
from .files import REPORT_HEADING, REPORT_START
from .results import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
p { max-width: 50rem; overflow-wrap: anywhere; }
img { max-width: 100%; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: right; }
th { white-space: nowrap; }
th:nth-child(2), td:nth-child(2) { text-align: left; }
.crashed { color: #b00020; }
"""


def render(comparison: Comparison) -> str:
    title = escape(comparison.suite.title)
    crashed = [bool(row.crashes) for row in comparison.rows]
    versions = [["package", "version"], *map(list, comparison.versions.items())]
    parts = [
        REPORT_START,
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style>",
        f"{REPORT_HEADING}<p>{title}. On each problem and seed, every method had the same "
        "start, bounds and budget, and its evaluations were counted outside it.</p>",
        _table(comparison.cells(), crashed),
        *(f"<p>{escape(note)}</p>" for note in comparison.notes()),
        "<p>The ratio is a geometric mean over the targets that either method hit, where a miss "
        "costs twice the budget. Its interval is a bootstrap over runs. Overhead is the CPU time "
        "that a method adds to one evaluation, in microseconds.</p>",
        f"<h2>Share of targets hit</h2><p>{_targets(comparison)}</p>",
        _image(targets_figure(comparison), "Share of targets hit against evaluations"),
        "<h2>Convergence</h2><p>Lines are medians over seeds. Bands span the quartiles.</p>",
    ]
    for dim in comparison.dims:
        figure = convergence_figure(comparison, dim)
        parts += [f"<h3>{dim} variables</h3>", _image(figure, f"Convergence at {dim} variables")]
    parts += ["<h2>Versions</h2>", _table(versions, [False] * len(comparison.versions)), "</html>"]
    return "\n".join(parts)


def _targets(comparison: Comparison) -> str:
    if any(run.optimum is not None for run in comparison.runs):
        return "Each run has 51 targets, from 100 to 1e-8 short of the optimal value."
    spacing = "evenly" if comparison.suite.noisy else "over ten powers of ten"
    return (
        f"The optimum is unknown, so the 51 targets are spaced {spacing} between the first value "
        "and the best that any run ended with."
    )


def _table(cells: list[list[str]], crashed: list[bool]) -> str:
    header = "".join(f"<th>{escape(cell)}</th>" for cell in cells[0])
    rows = "".join(
        ('<tr class="crashed">' if marked else "<tr>")
        + "".join(f"<td>{escape(cell)}</td>" for cell in row)
        + "</tr>"
        for row, marked in zip(cells[1:], crashed)
    )
    return f'<div class="wide"><table><tr>{header}</tr>{rows}</table></div>'


def _image(figure: "Figure", description: str) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg")
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{description}" src="data:image/svg+xml;base64,{data}">'
