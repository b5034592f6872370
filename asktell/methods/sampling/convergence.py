"""Signs that a sampling method has stopped making progress. None depends on the losses' scale."""

import math

import numpy as np

from asktell.arrays import Array, namespace
from asktell.storage import Savable


class Convergence(Savable):
    """Watches the best and the median loss of each generation, `window` generations at a time."""

    def __init__(self, dim: int, popsize: int, tolerance: float = 1e-14) -> None:
        self.window = 10 + math.ceil(30 * min(dim, 100) / popsize)
        self._patience = 3 + math.ceil((100 + 100 * dim**1.5 / popsize) / self.window)
        self._tolerance = tolerance
        self._best: list[float] = []
        self._median: list[float] = []
        self._record = math.inf
        self.seen_difference = False
        self._windows = self._record_at = 0

    def add(self, losses: np.ndarray, order: np.ndarray, tied: bool) -> bool:
        """Whether a window is full, so that `verdict` is due."""
        self.seen_difference |= not tied
        self._best.append(losses.item(order[0]))
        self._median.append(losses.item(order[len(order) // 2]))
        return len(self._best) >= self.window

    def verdict(self, mean: Array, spread: Array, noisy: bool) -> str | None:
        best, median = self._best, [loss for loss in self._median if not math.isnan(loss)]
        self._best, self._median = [], []
        self._windows += 1
        low, high = min(best), max(median + best)
        if low == high or high - low <= self._tolerance * abs(low) < math.inf:
            return "converged: the values no longer differ"
        precision = 10 * namespace(mean).finfo(mean.dtype).eps
        if (spread <= precision * abs(mean)).all():
            return "converged: the steps are below the precision of x"
        if float(spread.max()) > 1e25 * max(1.0, float(spread.min())) or low < -1e100:
            return "diverged: the objective seems to have no bound"
        typical = sorted(median or best)[len(median or best) // 2]
        if typical < self._record:
            self._record, self._record_at = typical, self._windows
        if not noisy and self._windows - self._record_at > self._patience + self._windows // 5:
            return "stalled: the values no longer improve"
        return None
