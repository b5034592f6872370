"""The sections of a study's page."""

import contextlib
import itertools
import math
import warnings
from collections.abc import Iterator
from html import escape

import numpy as np
lazy import matplotlib

from asktell.errors import require
from asktell.pages import image, page, paragraph, table

from .columns import Column, shown
from .figures import MOST_DOTS, ValueAxis, progress_figure, variable_figure
from .findings import Findings
from .front import front_section
from .importance import FEWEST_RESULTS, MOST_VARIABLES, Importance, importance

REPORT_MARK = "<!-- the report of a study, written by asktell -->"

_ROWS_SHOWN, _VARIABLES_SHOWN = 10, 24
_VISIBLE_SHARE = 0.005
_STYLE = """
h1 { margin-bottom: 0; overflow-wrap: anywhere; }
h2 { margin-top: 2.5rem; }
td { white-space: nowrap; }
dl { display: flex; flex-wrap: wrap; gap: .75rem; }
dl div { background: #f3f5f8; border-radius: .4rem; padding: .5rem 1rem; max-width: 100%;
         box-sizing: border-box; overflow-wrap: anywhere; }
dt { color: #555; font-size: .875rem; }
dd { margin: 0; font-size: 1.25rem; font-weight: 600; }
.panels { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(18rem, 1fr)); }
.panels img, .progress img { width: 100%; }
figure { margin: 0; }
figcaption { font-weight: 600; text-align: center; overflow-wrap: anywhere; }
.shares td:first-child { white-space: normal; overflow-wrap: anywhere; }
.shares td:nth-child(2) { width: min(24rem, 25vw); }
.shares td:last-child { color: #555; }
.bar { background: #2166ac; height: 1rem; min-width: 1px; }
"""


def render(findings: Findings) -> str:
    require("matplotlib", "plot")
    parts = [REPORT_MARK, f"<h1>{escape(findings.title)}</h1>", *_overview(findings)]
    if len(findings.values):
        with _text_left_to_the_browser():
            parts += _sections(findings)
    if findings.result.notes:
        notes = "".join(f"<li>{escape(note)}</li>" for note in findings.result.notes)
        parts += ["<h2>Notes of the search</h2>", f"<ul>{notes}</ul>"]
    return page(findings.title, parts, _STYLE)


@contextlib.contextmanager
def _text_left_to_the_browser() -> Iterator[None]:
    """It has fonts for every script, which Matplotlib has not."""
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _sections(findings: Findings) -> list[str]:
    each = findings.by_objective()
    found = [importance(findings.variables, one.values, findings.space) for one in each]
    unknown = np.zeros(len(findings.variables))
    shares = [unknown if one is None else one.shares.mean(axis=0) for one in found]
    # Among equals, the later entries of an array must not crowd out other variables.
    groups = itertools.groupby(findings.variables, key=lambda column: column.variable)
    places = [place for _, entries in groups for place, _ in enumerate(entries)]
    chosen = np.sort(np.lexsort([places, -np.max(shares, axis=0)])[:_VARIABLES_SHOWN]).tolist()
    variables = [findings.variables[i] for i in chosen]
    parts = _recommendation(findings, variables)
    if findings.is_front:
        parts += front_section(findings, [column.name for column in variables])
    for one, importances, own in zip(each, found, shares):
        parts += _objective(one, variables, importances, np.argsort(-own, kind="stable"))
    if not findings.is_front:
        parts += ["<h2>The best points</h2>", *_best(findings, variables)]
    return [*parts, "<h2>Failures</h2>", *_failures(findings, variables)]


def _objective(
    findings: Findings, variables: list[Column], found: Importance | None, by_share: np.ndarray
) -> list[str]:
    axis, label = ValueAxis.fitting(findings.values, findings.maximize), escape(findings.label)
    which = f": {label}" * findings.is_front
    is_thinned = len(findings.values) > MOST_DOTS
    progress = image(progress_figure(findings, axis), "The value of each result, in order")
    return [
        f'<h2>Progress{which}</h2><div class="progress">{progress}</div>',
        *[paragraph("The dots are an even sample of the results.")] * is_thinned,
        f"<h2>Which variables mattered{which}</h2>",
        *_importance(findings, found, by_share),
        f"<h2>The {'value' if findings.is_front else label} against each variable{which}</h2>",
        *_panels(findings, variables, axis, is_ranked=found is not None),
    ]


def _overview(findings: Findings) -> list[str]:
    result, each = findings.result, findings.by_objective()
    aims = [f"the {'largest' if one.maximize else 'smallest'} {one.label}" for one in each]
    aim = f"The search seeks {' and '.join(aims)}"
    if findings.limits:
        aim += f" with {', '.join(map(str, findings.limits))}"
    state = f"It has stopped: {result.stop_reason}." if result.stop_reason else "It goes on."
    facts = [("results", f"{result.evaluations:,}"), ("failed", f"{result.failures:,}")]
    if findings.constraints:
        broken = ~findings.feasible & ~np.isnan(findings.values)
        facts.append(("break a constraint", f"{broken.sum():,}"))
    facts.append(("pending", f"{findings.pending:,}"))
    if findings.is_front:
        facts.insert(0, ("on the front", f"{len(result.front):,}"))
    elif not math.isnan(result.value):
        error = f" \u00b1 {result.standard_error:.2g}" if result.standard_error else ""
        label = f"{'estimated' if findings.is_noisy else 'best'} {findings.label}"
        facts.insert(
            0, (label + ", not feasible" * (not result.feasible), _value(findings) + error)
        )
    if not result.evaluations:
        state = "No result has been told yet."
    return [paragraph(f"{aim}. {state}"), _cards(facts)]


def _value(findings: Findings) -> str:
    return shown(findings.recommended_value, Column(findings.label, findings.values).digits)


def _recommendation(findings: Findings, variables: list[Column]) -> list[str]:
    if np.isnan(findings.values).all():
        return []
    point = list((findings.recommended(variables) | findings.constants).items())
    parts = ["<h2>The recommended point</h2>", _cards(point)]
    if findings.is_front:
        values = [(one.label, _value(one)) for one in findings.by_objective()]
        parts += [paragraph("It gives:"), _cards(values)]
    if findings.result.x_error is not None:
        parts.append(paragraph("Each variable stands with its standard error."))
    if not findings.result.feasible:
        parts.append(paragraph("It breaks a constraint: no point that meets all has been found."))
    if len(variables) < len(findings.variables):
        counts = f"{len(variables)} of the {len(findings.variables):,} variables"
        parts.append(paragraph(f"This page shows {counts}; asktell show --json gives all."))
    return parts


def _cards(facts: list[tuple[str, str]]) -> str:
    cards = (f"<div><dt>{escape(name)}</dt><dd>{escape(text)}</dd></div>" for name, text in facts)
    return f"<dl>{''.join(cards)}</dl>"


def _importance(findings: Findings, found: Importance | None, by_share: np.ndarray) -> list[str]:
    if found is None:
        return [
            paragraph(
                f"The results cannot tell yet. It takes at least {FEWEST_RESULTS}, in which the "
                "variables vary apart from each other, and enough for a model of them to predict "
                "results that it has not seen."
            )
        ]
    rows = []
    listed = by_share[: max(np.sum(found.shares.mean(axis=0) >= _VISIBLE_SHARE), _ROWS_SHOWN)]
    for variable in listed:
        shares = 100 * found.shares[:, variable]
        ends = dict.fromkeys(f"{share:.0f}%" for share in (shares.min(), shares.max()))
        rows.append(
            f"<tr><td>{escape(findings.variables[variable].name)}</td>"
            f'<td><div class="bar" style="width: {shares.mean():.1f}%"></div></td>'
            f"<td>{shares.mean():.0f}%</td><td>{' to '.join(ends)}</td></tr>"
        )
    header = "<tr><th>variable</th><th></th><th>share</th><th>range</th></tr>"
    text = (
        "A share is the part of the value's variance, over the ranges tried, that would vanish "
        "if the variable were held fixed. Variables that act together count for each other, so "
        f"shares may add up to more than 100%. They come from {len(found.shares)} models, whose "
        f"range is shown. These predict {found.fit:.0%} of the variance of results that they "
        "had not seen."
    )
    if len(listed) < len(findings.variables):
        text += " The variables that are not listed have shares near 0."
    if len(findings.variables) > MOST_VARIABLES:
        text += f" A model holds only the {MOST_VARIABLES} variables with the clearest effects."
    return [f'<table class="shares">{header}{"".join(rows)}</table>', paragraph(text)]


def _panels(
    findings: Findings, variables: list[Column], axis: ValueAxis, is_ranked: bool
) -> list[str]:
    panels = [
        f"<figure><figcaption>{escape(column.name)}</figcaption>"
        + image(variable_figure(column, findings, axis), f"The value against {column.name}")
        + "</figure>"
        for column in variables
        if not np.isnan(column.numbers).all()
    ]
    text = "The other variables differ from dot to dot too."
    if any(np.isnan(column.numbers).any() for column in variables):
        text += " A variable has dots only for the results in which it was active."
    if not findings.is_noisy and len(findings.ranking):
        text += " The star is the best result."
    if len(variables) < len(findings.variables):
        text += f" These are the {'most important' if is_ranked else 'first'} variables."
    return [paragraph(text), f'<div class="panels">{"".join(panels)}</div>']


def _best(findings: Findings, variables: list[Column]) -> list[str]:
    rows = findings.best_points(_ROWS_SHOWN)
    if not len(rows):
        return [paragraph("No evaluation has succeeded.")]
    columns = [Column(findings.label, findings.values), *findings.constraints, *variables]
    parts = [table(_cells(findings, columns, rows), ~findings.feasible[rows])]
    if not findings.feasible[rows].all():
        parts.append(paragraph("Rows in red break a constraint."))
    if findings.is_noisy:
        luck = (
            "The values are noisy, so the best of them are partly luck. Trust the estimate above."
        )
        parts.append(paragraph(luck))
    return parts


def _failures(findings: Findings, variables: list[Column]) -> list[str]:
    rows = np.flatnonzero(np.isnan(findings.values))
    if not len(rows):
        return [paragraph("No evaluation has failed.")]
    text = f"{len(rows):,} of {len(findings.values):,} failed. The figures mark them with crosses."
    if len(rows) > _ROWS_SHOWN:
        text += f" These are the latest {_ROWS_SHOWN}."
    latest = rows[-_ROWS_SHOWN:]
    cells = _cells(findings, variables, latest)
    if any(reasons := [findings.reasons[row] or "" for row in latest]):
        cells = [[*row, reason] for row, reason in zip(cells, ["reason", *reasons])]
    return [paragraph(text), table(cells)]


def _cells(findings: Findings, columns: list[Column], rows: np.ndarray) -> list[list[str]]:
    header = ["id", *(column.name for column in columns)]
    body = [[str(findings.ids[row]), *(column.text(row) for column in columns)] for row in rows]
    return [header, *body]
