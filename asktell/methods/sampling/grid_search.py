"""Grid search, a baseline."""

import math
from typing import Unpack

import numpy as np

from asktell.core.algorithm import Setup, Summary
from asktell.core.generation import Generation
from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_count, check_memory
from asktell.spaces.space import Space

from .random_search import BlindSampling

_GENERATION = 64
_POINTS_WITHOUT_A_BUDGET = 1000
_MOST_DEFAULT_LEVELS = 10**6
_GOLDEN_SECTION = 618_033_989  # in billionths
_ENDLESS = 2**256  # no run will repeat a point of so large a grid
_AXES_COUNTED = 300  # enough to tell that a grid is endless
_FIRST_REPEATS, _SHARE_OF_REPEATS = 10, 0.03  # what tests for noise may take of the budget


class GridSearch(Optimizer):
    """Every combination of some values a variable, between its bounds or within two `sigma` of
    `x0`. The order is scattered, so a grid that is cut short still covers the space.

    Args:
        levels: The number of values. By default, the finest grid that fits the budget, or 1,000
            points without one.

    Examples:
        >>> sorted(GridSearch(0.0, bounds=(0, 1), levels=5).ask().stacked().tolist())
        [0.0, 0.25, 0.5, 0.75, 1.0]
    """

    def __init__(
        self,
        x0: Start = None,
        sigma: Sigma = None,
        *,
        levels: int | None = None,
        **options: Unpack[SharedOptions],
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        if levels is None:
            levels = self._finest_levels(self.budget or _POINTS_WITHOUT_A_BUDGET)
        self._use(GridSampling, levels=check_count("levels", levels, 2))

    def _finest_levels(self, most_points: int) -> int:
        fits, too_many = 2, min(most_points, _MOST_DEFAULT_LEVELS) + 1
        while too_many - fits > 1:
            levels = min(2 * fits, (fits + too_many) // 2)
            if _count(_make_axes(self._space, self._sigma0, levels)) <= most_points:
                fits = levels
            else:
                too_many = levels
        return fits


class GridSampling(BlindSampling):
    reads_failures = True

    def __init__(self, setup: Setup, *, levels: int) -> None:
        super().__init__(setup)
        self._axes = _make_axes(self.space, self.sigma0, levels)
        self._total = _count(self._axes)
        # A stride coprime to the total visits each point once, and spreads any first few evenly.
        self._stride = self._total * _GOLDEN_SECTION // 10**9 | 1
        while math.gcd(self._stride, self._total) > 1:
            self._stride += 1
        self._visited = 0

    def allows_repeats(self) -> bool:
        """Not if they would keep the budget from covering the grid."""
        points = min(self._total, _ENDLESS)
        spare = self.budget - points
        return spare < 0 or spare > _FIRST_REPEATS + _SHARE_OF_REPEATS * points

    def propose(self) -> np.ndarray:
        count = min(_GENERATION, self._total - self._visited % self._total)
        rest = np.array([(self._visited + i) * self._stride for i in range(count)], dtype=object)
        columns = []
        for axis in self._axes:
            if self._total <= _ENDLESS:
                rest, level = rest // len(axis), (rest % len(axis)).astype(int)
            else:  # long division would be quadratic
                level = self.rng.integers(len(axis), size=count)
            columns.append(axis[level])
        return np.concatenate(columns, axis=1)

    def update(self, generation: Generation) -> str | None:
        self.take_in(generation)
        self._visited += len(generation.losses)
        return "the whole grid was searched" if self._visited >= self._total else None

    def summary(self) -> Summary:
        return Summary(self.mean, visited=self._visited)

    def resume(self, summary: Summary) -> None:
        super().resume(summary)
        self._visited = summary.visited


def _make_axes(space: Space, sigma: np.ndarray, levels: int) -> list[np.ndarray]:
    check_memory(f"a grid of {levels:,} levels", 8 * 4 * levels * space.dim)
    low, high = space.window(space.start, 2 * sigma)
    return list(space.grid_axes(low, high, levels))


def _count(axes: list[np.ndarray]) -> int:
    return math.prod(len(axis) for axis in axes[:_AXES_COUNTED])
