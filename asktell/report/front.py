"""The part of a study's page that shows the front of several objectives."""

from asktell.core.display import front_sample, settings_of
from asktell.core.result import Result
from asktell.pages import image, paragraph, table
from asktell.plotting import front_figure

from .columns import shown

_ROWS_SHOWN = 20


def front_section(result: Result, variables: list[str], shown_variables: list[int]) -> list[str]:
    """`shown_variables` are positions in `variables`."""
    if not result.front:
        return ["<h2>The front</h2>", paragraph("No feasible result has been told yet.")]
    points = front_sample(result, _ROWS_SHOWN)
    cells = [[*result.objectives, *(variables[i] for i in shown_variables)]]
    for x, values in points:
        settings = settings_of(x)
        row = [*values.tolist(), *(settings[i] for i in shown_variables)]
        cells.append([shown(cell) if isinstance(cell, float) else str(cell) for cell in row])
    text = (
        "No other feasible result is as good in every objective as a point of the front. The "
        "recommended point is the compromise among them."
    )
    if result.standard_error is not None:
        text += " The results are noisy, so the front shows estimates."
    if len(points) < len(result.front):
        text += f" The table has {len(points)} of its points; asktell show --json gives all."
    figure = image(front_figure(result), "The objectives against each other")
    return ["<h2>The front</h2>", paragraph(text), f"<div>{figure}</div>", table(cells)]
