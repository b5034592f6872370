"""Every candidate of a study as numbers, with constraints in the terms of the sheet."""

from typing import Any, NamedTuple

import numpy as np

from asktell.core.trials import constraint_name
from asktell.spaces.variables import Choice, Permutation

from .layout import Layout


class Record(NamedTuple):
    """One candidate a row. `excesses` are at most 0 where a constraint is met, and `measured`
    holds the numbers behind them, by label. `outputs` are the objectives, or the value followed by
    any residuals, by their headings.
    """

    ids: np.ndarray
    is_told: np.ndarray
    outputs: dict[str, np.ndarray]
    settings: np.ndarray
    excesses: np.ndarray
    measured: dict[str, np.ndarray]
    reasons: list[str | None]

    @classmethod
    def of(cls, layout: Layout) -> Record:
        trials = layout.study.trials
        ids, variables = trials["candidate"], layout.variables.values()
        columns = list(trials.values())[-len(variables) :]  # by place, since some are renamed
        told = dict(list(trials.items())[: -len(variables)])
        excesses = np.full((len(ids), len(layout.limits)), np.nan)
        measured = {}
        for index, (limit, column) in enumerate(zip(layout.limits, excesses.T)):
            column[:] = told.get(constraint_name(index), np.nan)
            measured[limit.label] = np.array(list(map(limit.measured, column.tolist())))
        is_told = np.isin(told["status"], ["done", "failed"])
        table = _settings(layout, columns)
        outputs = dict(list(told.items())[1 : list(told).index("status")])
        if layout.residuals is None:
            outputs = dict(zip(layout.outputs, outputs.values()))
        return cls(ids, is_told, outputs, table, excesses, measured, told["failure"])


def _settings(layout: Layout, columns: list[Any]) -> np.ndarray:
    """From the columns of `trials`, where None may be an option as well as an inactive choice."""
    settings = []
    for name, kind in layout.columns.variables.items():
        own = columns[layout.columns.span(name)]
        if isinstance(kind, Choice | Permutation):
            options = kind.options if isinstance(kind, Choice) else kind.items
            positions = {repr(option): i for i, option in reversed(list(enumerate(options)))}
            own = [[positions.get(repr(cell), np.nan) for cell in column] for column in own]
        settings += own
    return layout.settings(np.array(settings, dtype=float).T)
