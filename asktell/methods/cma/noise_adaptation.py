"""CMA-ES under noise: how wide to sample, and how fast to learn."""

import math

import numpy as np

from asktell.storage import Savable

_NOISE_SHARE = 0.3  # of the variance within a generation, at most
_WIDENING_GAIN = 0.3  # of log sigma, for each unit by which that share is exceeded
_NOISE_MEMORY = 10  # generations
_EXACT_REPEATS = 5  # in a row show that shared seeds cancel the noise
_SIGNIFICANT = 3  # standard errors between two stretches
_SPEED_UP, _SLOW_DOWN, _LEAST_RATE = 1.4, 0.5, 0.05
_LEAST_POPSIZE_FOR_A_REPEAT = 4


class NoiseAdaptation(Savable):
    """Keeps samples wide enough for the signal to outweigh the noise, which one repeated candidate
    a generation measures. The learning rate halves whenever a stretch of generations is no better
    than the one before, and the average of the means since then is the estimate (Polyak and
    Juditsky 1992).
    """

    def __init__(self, dim: int, popsize: int) -> None:
        self._shortest = 5 + 10 * dim / popsize
        self._can_spare_a_repeat = popsize >= _LEAST_POPSIZE_FOR_A_REPEAT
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
        is_cancelled = self._exact_repeats >= _EXACT_REPEATS
        return self._can_spare_a_repeat and not (is_cancelled and self._levels)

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
                share = noise / (float(usable.var(ddof=1)) or 1.0)
                self._noise_share += (share - self._noise_share) / _NOISE_MEMORY
        if len(self._levels) >= self._shortest / self.rate**0.5:
            self._judge(np.array(self._levels))
            self._levels = []
        return math.exp(_WIDENING_GAIN * max(0, self._noise_share - _NOISE_SHARE))

    def _judge(self, levels: np.ndarray) -> None:
        # Successive differences measure the noise without the trend.
        now = float(levels.mean()), float(np.mean(np.diff(levels) ** 2)) / (2 * len(levels))
        before, self._before = self._before, now
        if before is None:
            return
        noise_matters = self._noise_share > _NOISE_SHARE / 2
        doubt = _SIGNIFICANT * math.sqrt(before[1] + now[1]) if noise_matters else 0
        improving = before[0] - now[0] > doubt
        self.rate = min(max(self.rate * (_SPEED_UP if improving else _SLOW_DOWN), _LEAST_RATE), 1.0)
        if not self.averaging or (improving and self.rate == 1):
            self._count = min(self._count, len(levels))
        self.averaging = self.rate < 1
