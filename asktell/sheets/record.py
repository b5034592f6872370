"""Every candidate of a study as numbers, with constraints in the terms of the sheet."""

from typing import NamedTuple

import numpy as np

from asktell.core.trials import constraint_name
from asktell.spaces.variables import Choice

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
    def of(cls, layout: Layout) -> "Record":
        trials = layout.study.trials
        ids, variables = trials["candidate"], layout.variables.values()
        columns = list(trials.values())[-len(variables) :]  # by place, since some are renamed
        settings = [
            _positions(variable, column) if isinstance(variable, Choice) else column
            for variable, column in zip(variables, columns)
        ]
        told = dict(list(trials.items())[: -len(variables)])
        excesses = np.full((len(ids), len(layout.limits)), np.nan)
        measured = {}
        for index, (limit, column) in enumerate(zip(layout.limits, excesses.T)):
            column[:] = told.get(constraint_name(index), np.nan)
            measured[limit.label] = np.array(list(map(limit.measured, column.tolist())))
        is_told = np.isin(told["status"], ["done", "failed"])
        table = np.array(settings, dtype=float).T
        outputs = dict(list(told.items())[1 : list(told).index("status")])
        if layout.residuals is None:
            outputs = dict(zip(layout.outputs, outputs.values()))
        return cls(ids, is_told, outputs, table, excesses, measured, told["failure"])


def _positions(choice: Choice, column: list[object]) -> list[int]:
    positions = {repr(option): position for position, option in enumerate(choice.options)}
    return [positions[repr(option)] for option in column]
