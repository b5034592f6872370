"""What a study's page shows, as columns."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from asktell.core.display import settings_of, with_error
from asktell.core.result import Result
from asktell.literals import Limit
from asktell.sheets.layout import Layout
from asktell.sheets.record import Record
from asktell.spaces.variables import Choice

from .columns import Column, shown


@dataclass(frozen=True)
class Findings:
    """Each array has an element for each result, in the order of asking.

    `constraints` hold what was measured, and `excess` the most by which any is broken. Of the
    `objectives`, `values` and all that follows from them are about the one at `index`.
    """

    title: str
    result: Result
    pending: int
    recommended: dict[str, str]
    ids: np.ndarray
    objectives: list[np.ndarray]
    variables: list[Column]
    constraints: list[Column]
    limits: list[Limit]
    excess: np.ndarray
    reasons: list[str | None]
    index: int = 0

    @classmethod
    def of(cls, layout: Layout, title: str) -> "Findings":
        record, result = Record.of(layout), layout.study.result
        told = np.flatnonzero(record.is_told)
        variables = []
        for (name, kind), numbers in zip(layout.variables.items(), record.settings[told].T):
            options = list(map(str, kind.options)) if isinstance(kind, Choice) else None
            variables.append(Column(str(name), numbers, options, kind.log))
        point = settings_of(result.x)
        texts = [
            shown(item, column.digits) if isinstance(item, float) else str(item)
            for item, column in zip(point, variables)
        ]
        if result.x_error is not None:
            for i, error in enumerate(settings_of(result.x_error)):
                if error is not None and not math.isnan(error):
                    texts[i] = with_error(point[i], error)
        outputs = list(record.outputs.values())[: len(result.objectives)]
        return cls(
            title=title,
            result=result,
            pending=len(record.ids) - len(told),
            recommended=dict(zip(map(str, layout.variables), texts)),
            ids=record.ids[told],
            objectives=[column[told] for column in outputs],
            variables=variables,
            constraints=[Column(label, column[told]) for label, column in record.measured.items()],
            limits=layout.limits,
            excess=record.excesses[told].max(axis=1, initial=0.0),
            reasons=[record.reasons[row] for row in told],
        )

    @property
    def is_front(self) -> bool:
        return len(self.objectives) > 1

    @property
    def label(self) -> str:
        is_fit = self.result.residuals is not None
        return "sum of squares" if is_fit else list(self.result.objectives)[self.index]

    @property
    def maximize(self) -> bool:
        return list(self.result.objectives.values())[self.index]

    @property
    def values(self) -> np.ndarray:
        return self.objectives[self.index]

    @property
    def recommended_value(self) -> float:
        return float(self.result.values[self.index])

    def by_objective(self) -> list["Findings"]:
        return [replace(self, index=index) for index in range(len(self.objectives))]

    @property
    def is_noisy(self) -> bool:
        return self.result.standard_error is not None

    @property
    def feasible(self) -> np.ndarray:
        return self.excess <= 0

    @functools.cached_property
    def ranking(self) -> np.ndarray:
        """The rows that did not fail: the feasible by their values, then the nearest others."""
        order = np.lexsort([-self.values if self.maximize else self.values, self.excess])
        return order[~np.isnan(self.values[order])]

    def best_points(self, count: int) -> np.ndarray:
        """The head of the ranking, without repeats of a point."""
        by_point: dict[tuple[float, ...], int] = {}
        for row in self.ranking:
            by_point.setdefault(tuple(column.numbers[row] for column in self.variables), row)
            if len(by_point) == count:
                break
        return np.array(list(by_point.values()), dtype=int)

    def best_so_far(self) -> np.ndarray:
        """NaN until a result is feasible."""
        better = np.fmax if self.maximize else np.fmin
        return better.accumulate(np.where(self.feasible, self.values, np.nan))
