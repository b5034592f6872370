"""Signs that a sampling method has stopped making progress. None depends on the losses' scale."""

import math

import numpy as np

from asktell.arrays import Array, namespace
from asktell.methods.reasons import UNBOUNDED, VALUES_EQUAL
from asktell.storage import Savable

_EQUAL_VALUES = 1e-14  # relative
_SMALLEST_STEP = 10  # roundings of x
_NARROWEST = 1e-120  # methods widen any spread to about this, which is no runaway
_RUNAWAY_SPREAD, _RUNAWAY_LOSS = 1e25, -1e100


class Stall(Savable):
    """Notices when a level has set no record for `patience` rounds and a fifth of all rounds."""

    def __init__(self) -> None:
        self._record = math.inf
        self._rounds = self._record_at = 0

    def add(self, level: float, least_gain: float = 0.0) -> int:
        """Returns the rounds since the last record, which a level must beat by `least_gain`."""
        self._rounds += 1
        if level + least_gain < self._record:
            self._record, self._record_at = level, self._rounds
        return self._rounds - self._record_at

    def has_stalled(self, level: float, patience: int) -> bool:
        return self.add(level) > patience + self._rounds // 5


class Convergence(Savable):
    """Watches the best and the median loss of each generation, `window` generations at a time."""

    def __init__(self, sigma0: Array, popsize: int) -> None:
        dim, self._sigma0 = len(sigma0), sigma0
        # pycma's lengths of history for its tests of equal values and of stagnation.
        self.window = 10 + math.ceil(30 * min(dim, 100) / popsize)
        self._patience = 3 + math.ceil((100 + 100 * dim**1.5 / popsize) / self.window)
        self._best: list[float] = []
        self._median: list[float] = []
        self._stall = Stall()
        self.seen_difference = False

    def add(self, losses: np.ndarray, order: np.ndarray, tied: bool) -> bool:
        """Whether a window is full, so that `verdict` is due."""
        self.seen_difference |= not tied
        self._best.append(losses.item(order.item(0)))
        self._median.append(losses.item(order.item(len(order) // 2)))
        return len(self._best) >= self.window

    def verdict(self, mean: Array, spread: Array, noisy: bool) -> str | None:
        best, median = self._best, [loss for loss in self._median if not math.isnan(loss)]
        self._best, self._median = [], []
        low, high = min(best), max(median + best)
        if low == high or high - low <= _EQUAL_VALUES * abs(low) < math.inf:
            return VALUES_EQUAL
        precision = _SMALLEST_STEP * namespace(mean).finfo(mean.dtype).eps
        if (spread <= precision * abs(mean)).all():
            return "converged: the steps are below the precision of x"
        growth = spread / namespace(spread).clip(self._sigma0, _NARROWEST, None)
        outruns_the_rest = float(growth.max()) > _RUNAWAY_SPREAD * max(1.0, float(growth.min()))
        if outruns_the_rest or low < _RUNAWAY_LOSS:
            return UNBOUNDED
        typical = sorted(median or best)[len(median or best) // 2]
        if self._stall.has_stalled(typical, self._patience) and not noisy:
            return "stalled: the values no longer improve"
        return None
