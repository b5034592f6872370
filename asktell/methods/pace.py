"""Learning-rate adaptation under noise."""

import math

import numpy as np

from ..storage import Savable
from asktell._p import P


class Pace(Savable):
    """Lowers the learning rate whenever a stretch of generations is no better than the one before.

    Samples stay wide, where the signal is strong, while the mean averages over more of them. The
    mean of the means since then is a better estimate still (Polyak and Juditsky 1992).
    """

    def __init__(self, dim: int, popsize: int) -> None:
        self._shortest = 5 + P.get("win",10) * dim / popsize
        self._rate = 1.0
        self._levels: list[float] = []
        self._before: tuple[float, float] | None = None
        self._count = 0.0
        self.averaging = False
        self.average = np.zeros(dim)

    def update(self, losses: np.ndarray, mean: np.ndarray) -> float:
        """Take in a generation, and return the rate for the next."""
        self._count += 1
        self.average = self.average + (mean - self.average) * min(1, 2 / (self._count + 1))
        usable = losses[np.abs(losses) < 1e150]
        if len(usable):
            self._levels.append(float(usable.mean()))
        if len(self._levels) >= self._shortest / self._rate**P.get("wp",0.5):
            self._judge(np.array(self._levels))
            self._levels = []
        return self._rate

    def _judge(self, levels: np.ndarray) -> None:
        # Successive differences measure the noise without the trend.
        now = float(levels.mean()), float(np.mean(np.diff(levels) ** 2)) / (2 * len(levels))
        before, self._before = self._before, now
        if before is None:
            return
        improving = before[0] - now[0] > P.get("z",2) * math.sqrt(before[1] + now[1])
        self._rate = min(1.0, 1.5 * self._rate) if improving else max(self._rate * P.get("dn",.5), P.get("floor",0.02))
        self.averaging = self._rate < 0.5
        if improving or not self.averaging:
            self._count = min(self._count, len(levels))
