"""What a study's page shows, as columns."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from asktell.core.display import errors_of, with_error
from asktell.core.result import Result
from asktell.literals import Limit
from asktell.sheets.layout import Layout
from asktell.sheets.record import Record
from asktell.spaces.columns import Columns, is_constant
from asktell.spaces.variables import Choice, Permutation

from .columns import Column, as_text

_LONGEST_CONSTANT = 200  # characters


@dataclass(frozen=True)
class Findings:
    """Each array has an element for each result, in the order of asking.

    `constraints` hold what was measured, and `excess` the most by which any is broken. Of the
    `objectives`, `values` and all that follows from them are about the one at `index`.
    """

    title: str
    result: Result
    pending: int
    space: Columns
    ids: np.ndarray
    objectives: list[np.ndarray]
    variables: list[Column]
    constraints: list[Column]
    limits: list[Limit]
    excess: np.ndarray
    reasons: list[str | None]
    index: int = 0

    @classmethod
    def of(cls, layout: Layout, title: str) -> Findings:
        record, result = Record.of(layout), layout.study.result
        told = np.flatnonzero(record.is_told)
        variables = _columns(layout, record.settings[told])
        outputs = list(record.outputs.values())[: len(result.objectives)]
        return cls(
            title=title,
            result=result,
            pending=len(record.ids) - len(told),
            space=layout.columns,
            ids=record.ids[told],
            objectives=[column[told] for column in outputs],
            variables=variables,
            constraints=[Column(label, column[told]) for label, column in record.measured.items()],
            limits=layout.limits,
            excess=record.excesses[told].max(axis=1, initial=0.0),
            reasons=[record.reasons[row] for row in told],
        )

    def settings(self, x: Any) -> dict[str, object]:
        """A point by the names of `variables`, without those that are inactive."""
        orders = {
            str(name): _order_text(x[name])
            for name, kind in self.space.variables.items()
            if isinstance(kind, Permutation) and name in x
        }
        return self.result.by_column(x) | orders

    def recommended(self, columns: list[Column]) -> dict[str, str]:
        """Of those that are active there."""
        x, errors = self.settings(self.result.x), errors_of(self.result)
        texts = {c.name: as_text(x[c.name], c.digits) for c in columns if c.name in x}
        fitted = self.result.by_column(self.result.x)
        return texts | {n: with_error(fitted[n], errors[n]) for n in texts if n in errors}

    @property
    def constants(self) -> dict[str, str]:
        """Those that the recommended point has."""
        x, kinds = self.settings(self.result.x), self.space.variables
        names = [str(name) for name, kind in kinds.items() if is_constant(kind)]
        return {name: f"{as_text(x[name]):.{_LONGEST_CONSTANT}}" for name in names if name in x}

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

    def by_objective(self) -> list[Findings]:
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
        by_point: dict[bytes, int] = {}
        for row in self.ranking:
            by_point.setdefault(np.array([c.numbers[row] for c in self.variables]).tobytes(), row)
            if len(by_point) == count:
                break
        return np.array(list(by_point.values()), dtype=int)

    def best_so_far(self) -> np.ndarray:
        """NaN until a result is feasible."""
        better = np.fmax if self.maximize else np.fmin
        return better.accumulate(np.where(self.feasible, self.values, np.nan))


def _columns(layout: Layout, settings: np.ndarray) -> list[Column]:
    """One for each entry of an array, and one for a permutation. Constants only if all are."""
    space, names, columns = layout.columns, list(layout.variables), []
    varied = {name: kind for name, kind in space.variables.items() if not is_constant(kind)}
    for name, kind in (varied or space.variables).items():
        own = settings[:, space.span(name)]
        if isinstance(kind, Permutation):
            columns.append(_orders(name, kind, own))
            continue
        options = list(map(str, kind.options)) if isinstance(kind, Choice) else None
        entries = zip(names[space.span(name)], own.T)
        columns += [Column(str(entry), cells, options, kind.log, name) for entry, cells in entries]
    return columns


def _orders(name: str, kind: Permutation, settings: np.ndarray) -> Column:
    """As a choice among the orders that were tried."""
    exists, numbers = ~np.isnan(settings[:, 0]), np.full(len(settings), np.nan)
    orders, numbers[exists] = np.unique(settings[exists], axis=0, return_inverse=True)
    texts = [_order_text(kind.value(order)) for order in orders]
    return Column(str(name), numbers, texts, variable=name)


def _order_text(items: list[object]) -> str:
    return ", ".join(map(str, items))
