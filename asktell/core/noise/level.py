"""The value of the recommendation between measurements, for which recent candidates stand in."""

import math

import numpy as np

from asktell.storage import Savable

from .statistics import moments

_MOST_EARLY_LOSSES = 100


class RecentLevel(Savable):
    """A running mean of the generations' losses, with a cautious error."""

    def __init__(self, dim: int) -> None:
        # On a bowl, samples lie above their centre by up to sqrt(dim / 2) of their deviation.
        self._caution = 1 + dim / 4
        self.improved_at = 0
        self.hope = math.inf  # the recommendation's loss may be as low as this
        self._lowest = math.inf
        self.restart()

    def restart(self) -> None:
        self._mean = self._variance = math.nan
        self._early: list[float] = []

    @property
    def is_known(self) -> bool:
        return not math.isnan(self._mean)

    def see_early(self, losses: np.ndarray) -> None:
        """Until a generation is complete, whatever has been told has to do."""
        self._early = (self._early + losses[np.isfinite(losses)].tolist())[-_MOST_EARLY_LOSSES:]

    def see(self, losses: np.ndarray, all_at_mean: bool, evaluations: int) -> None:
        losses = losses[np.isfinite(losses)]
        if not len(losses):
            return
        mean, variance = moments(losses)
        self.hope = mean - math.sqrt(variance / (len(losses) if all_at_mean else 1))
        variance *= 1 / len(losses) if all_at_mean else self._caution
        if math.isfinite(self._mean + self._variance):
            shift = mean - self._mean
            variance = (self._variance + variance) / 2 + shift * shift / 4
            mean = self._mean + shift / 2
        self._mean, self._variance = mean, variance
        if mean < self._lowest:
            self._lowest, self.improved_at = mean, evaluations

    def loss_and_error(self) -> tuple[float, float]:
        if self.is_known and (self._variance or not self._early):
            return self._mean, math.sqrt(self._variance)
        if not self._early:
            return math.nan, math.nan
        mean, variance = moments(np.array(self._early))
        error = math.sqrt(variance * self._caution) if len(self._early) > 1 else math.inf
        return self._mean if self.is_known else mean, error
