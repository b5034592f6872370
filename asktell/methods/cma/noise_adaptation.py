"""CMA-ES under noise: how wide to sample, and how fast to learn."""

import math

import numpy as np

from asktell.storage import Savable

_NOISE_SHARE = 0.3  # of the variance within a generation, at most


class Pace(Savable):
    """Keeps samples wide enough for the signal to outweigh the noise, which one repeated candidate
    a generation measures. The learning rate halves whenever a stretch of generations is no better
    than the one before, and the average of the means since then is the estimate (Polyak and
    Juditsky 1992).
    """

    def __init__(self, dim: int, popsize: int) -> None:
        self._shortest = 5 + 10 * dim / popsize
        self._levels: list[float] = []
        self._before: tuple[float, float] | None = None
        self._count = 0.0
        self._noise_share = 0.0
        self._exact_repeats = 0
        self.rate = 1.0
        self.averaging = False
        self.average = np.zeros(dim)

    def wants_repeat(self) -> bool:
        """Seldom, if shared seeds have been cancelling the noise."""
        return self._exact_repeats < 5 or len(self._levels) == 0

    def update(self, losses: np.ndarray, repeated: bool, mean: np.ndarray) -> float:
        """Take in a generation, whose last may repeat its first. Returns a factor for sigma."""
        self._count += 1
        self.average = self.average + (mean - self.average) * min(1, 2 / (self._count + 1))
        usable = losses[np.abs(losses) < 1e150]
        if len(usable) > 2:
            self._levels.append(float(np.median(usable)))
            if repeated and len(usable) == len(losses):
                noise = float(losses[0] - losses[-1]) ** 2 / 2
                self._exact_repeats = 0 if noise else self._exact_repeats + 1
                self._noise_share += (
                    noise / (float(usable.var(ddof=1)) or 1.0) - self._noise_share
                ) / 10
        if len(self._levels) >= self._shortest / self.rate**0.5:
            self._judge(np.array(self._levels))
            self._levels = []
        return math.exp(0.3 * max(0, self._noise_share - _NOISE_SHARE))

    def _judge(self, levels: np.ndarray) -> None:
        # Successive differences measure the noise without the trend.
        now = float(levels.mean()), float(np.mean(np.diff(levels) ** 2)) / (2 * len(levels))
        before, self._before = self._before, now
        if before is None:
            return
        doubt = 3 * math.sqrt(before[1] + now[1]) if self._noise_share > _NOISE_SHARE / 2 else 0
        improving = before[0] - now[0] > doubt
        self.rate = min(1.0, 1.4 * self.rate) if improving else max(self.rate * 0.5, 0.05)
        if not self.averaging or (improving and self.rate == 1):
            self._count = min(self._count, len(levels))
        self.averaging = self.rate < 1
