"""Parts of an HTML page that needs no other file, no script and no network."""

import base64
import io
import itertools
from collections.abc import Iterable, Sequence
from html import escape

lazy from matplotlib.figure import Figure

PAGE_START = '<!doctype html><html lang="en"><meta charset="utf-8">'

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; }
p { max-width: 50rem; overflow-wrap: anywhere; }
img { max-width: 100%; }
.wide { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .8rem; border-bottom: 1px solid #ddd; text-align: right; }
th { white-space: nowrap; }
.marked { color: #b00020; }
"""
_DOTS_AN_INCH = 150  # of what a figure holds as pixels


def page(title: str, parts: Iterable[str], style: str = "") -> str:
    """`parts` are HTML."""
    head = [
        PAGE_START,
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(title)}</title><style>{_STYLE}{style}</style>",
    ]
    return "\n".join([*head, *parts, "</html>"])


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(cells: Sequence[Sequence[str]], marked: Iterable[bool] = ()) -> str:
    """The first row is the header. Of the others, those that are `marked` are red."""
    header = "".join(f"<th>{escape(cell)}</th>" for cell in cells[0])
    rows = "".join(
        ('<tr class="marked">' if is_marked else "<tr>")
        + "".join(f"<td>{escape(cell)}</td>" for cell in row)
        + "</tr>"
        for row, is_marked in itertools.zip_longest(cells[1:], marked)
    )
    return f'<div class="wide"><table><tr>{header}</tr>{rows}</table></div>'


def image(figure: Figure, description: str) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=_DOTS_AN_INCH)
    data = base64.b64encode(file.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'
