"""A front as a result shows it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from asktell import arrays
from asktell.spaces.space import Space


class FrontPoint(NamedTuple):
    """One point of `result.front`.

    Attributes:
        x: In the form of `x0`.
        values: Of the objectives, in their order and in your signs. Under noise, estimates.
    """

    x: Any
    values: np.ndarray


class FrontTable(NamedTuple):
    """One point a row, with every objective turned to be minimized."""

    rows: np.ndarray
    vectors: np.ndarray
    constraints: np.ndarray  # without columns if there are none

    def select(self, index: np.ndarray) -> FrontTable:
        return FrontTable(*(column[index] for column in self))


class Front:
    """The front at one moment. It costs nothing until its `points` are read."""

    def __init__(self, table: FrontTable, space: Space, signs: np.ndarray) -> None:
        self._table, self._space, self._signs = table, space, signs

    @cached_property
    def points(self) -> list[FrontPoint]:
        table = self._table.select(np.lexsort(self._table.vectors.T[::-1]))
        table = table.select(table.constraints.max(axis=1, initial=0) <= 0)
        if not len(table.rows):
            return []
        values = self._space.stack(arrays.like(table.rows, self._space.start))
        return [FrontPoint(*pair) for pair in zip(values, self._signs * table.vectors)]

    def __eq__(self, other: object) -> bool:
        """So that the fields of two results can be compared one by one."""
        return isinstance(other, Front) and all(map(np.array_equal, self._table, other._table))
