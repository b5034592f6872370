"""Grid search, a baseline."""

import math
from typing import Any

import numpy as np

from asktell.core.ledger import Generation
from asktell.errors import check_count

from .random_search import BlindSearch

_GENERATION = 64


class GridSearch(BlindSearch):
    """Every combination of `levels` values a variable, between its bounds or within two `sigma`
    of `x0`. By default, the finest grid that fits the budget, or 1,000 points without one.
    """

    _reads_failures = True

    def __init__(
        self, x0: Any, sigma: Any = None, *, levels: int | None = None, **options: Any
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._axes = self._make_axes(2 if levels is None else check_count("levels", levels, 2))
        if levels is None:
            self._refine(self.budget or 1000)
        self._total = _count(self._axes)
        # A stride coprime to the total visits each point once, and spreads any first few evenly.
        self._stride = self._total * 618_033_989 // 10**9 | 1
        while math.gcd(self._stride, self._total) > 1:
            self._stride += 1
        self._visited = 0

    def _make_axes(self, levels: int) -> list[np.ndarray]:
        space = self._space
        low, high = space.window(space.start, 2 * self._sigma0)
        return list(space.grid_axes(low, high, levels))

    def _refine(self, most_points: int) -> None:
        fits, too_many = 2, min(most_points, 10**6) + 1
        while too_many - fits > 1:
            levels = min(2 * fits, (fits + too_many) // 2)
            axes = self._make_axes(levels)
            if _count(axes) <= most_points:
                fits, self._axes = levels, axes
            else:
                too_many = levels

    def _propose(self) -> np.ndarray:
        count = min(_GENERATION, self._total - self._visited % self._total)
        rest = np.array([(self._visited + i) * self._stride for i in range(count)], dtype=object)
        columns = []
        for axis in self._axes:
            if self._total <= 2**256:
                rest, level = rest // len(axis), (rest % len(axis)).astype(int)
            else:  # no run will repeat a point, and long division would be quadratic
                level = self._rng.integers(len(axis), size=count)
            columns.append(axis[level])
        return np.concatenate(columns, axis=1)

    def _update(self, generation: Generation) -> None:
        if not np.isnan(generation.losses).all():
            super()._update(generation)
        self._visited += len(generation.losses)
        if self._visited >= self._total:
            self._converge("the whole grid was searched")


def _count(axes: list[np.ndarray]) -> int:
    return math.prod(len(axis) for axis in axes[:300])  # more than can ever be searched
