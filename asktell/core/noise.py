"""An honest value for a recommendation under noise."""

import math

import numpy as np

from asktell.arrays import Array
from asktell.storage import Savable

from .ledger import Entry, Generation
from .result import Verdict, violations

_CHECK_REPEATS = 16


class NoisyEstimate(Savable):
    """The best sample is lucky, so the recommendation is measured with repeats of its own: at the
    end of the budget, on convergence, and when it may have reached the target.

    Between measurements, recent candidates stand in for it, and their spread for its error.
    """

    def __init__(self) -> None:
        self.measured: Verdict | None = None  # of the present recommendation
        self.kept: Verdict | None = None  # the best of earlier restarts
        self.anchor: Array = None  # under constraints: a feasible candidate close to the mean
        self._mean = math.nan
        self._variance = math.nan
        self._hopeful = math.inf
        self._next_check = 0
        self._lowest_mean = math.inf
        self.improved_at = 0

    def observe(self, generation: Generation, all_at_mean: bool, evaluations: int) -> None:
        self.measured = None
        usable = np.isfinite(generation.losses)
        losses = generation.losses[usable]
        if not len(losses):
            return
        mean, variance = _moments(losses)
        variance /= len(losses) if all_at_mean else 1
        self._hopeful = mean - math.sqrt(variance)
        if math.isfinite(self._mean + self._variance):
            shift = mean - self._mean
            variance = (self._variance + variance) / 2 + shift * shift / 4
            mean = self._mean + shift / 2
        self._mean, self._variance = mean, variance
        if mean < self._lowest_mean:
            self._lowest_mean, self.improved_at = mean, evaluations
        if generation.constraints is not None:
            feasible = usable & (generation.constraints <= 0).all(axis=1)
            if feasible.any():
                points = generation.points[: len(usable)]
                distances = ((points[feasible] - points.mean(0)) ** 2).sum(1)
                self.anchor = points[feasible][distances.argmin()]

    def verdict(self, row: Array, unfinished: Entry | None = None) -> Verdict:
        """The value of `row`. Until a generation is complete, what is told of one has to do."""
        mean, variance = self._mean, self._variance
        if math.isnan(mean) and unfinished is not None and self.kept is None:
            told = unfinished.losses[np.frombuffer(unfinished.told, dtype=bool)]
            if np.isfinite(told).any():
                mean, variance = _moments(told[np.isfinite(told)])
        now = self.measured or Verdict(row, mean, error=math.sqrt(variance))
        return now if self.kept is None or now.loss <= self.kept.loss else self.kept

    def repeats_wanted(
        self, asked: int, budget: float, next_size: int, goal: float | None, converged: bool
    ) -> int:
        """How many evaluations the recommendation should get before the next generation."""
        if self.measured is not None or math.isnan(self._mean):
            return 0
        left = budget - asked
        if budget < math.inf and left - next_size < min(max(budget // 20, 4), 200):
            return int(left)
        if converged or (goal is not None and self._hopeful <= goal and asked >= self._next_check):
            self._next_check = asked + max(5 * _CHECK_REPEATS, asked // 20)
            return int(min(_CHECK_REPEATS, left))
        return 0

    def measure(self, repeats: Entry) -> None:
        usable = np.isfinite(repeats.losses)
        count = int(usable.sum())
        if count >= 2:
            mean, variance = _moments(repeats.losses[usable])
            excess = float(violations(repeats.constraints, repeats.size)[usable].mean())
            row = repeats.draw.fresh_rows(0, 1)[0]
            self.measured = Verdict(row, mean, excess, math.sqrt(variance / count))

    def reached(self, goal: float) -> bool:
        """Two standard errors of room, because the test is repeated until it passes."""
        now = self.measured
        return now is not None and not now.violation and now.loss + 2 * (now.error or 0) <= goal

    def restart(self) -> None:
        if self.measured is not None:
            self.kept = self.verdict(self.measured.row)
        self.measured, self._mean = None, math.nan


def _moments(losses: np.ndarray) -> tuple[float, float]:
    with np.errstate(over="ignore", invalid="ignore"):
        return float(losses.mean()), float(losses.var(ddof=min(1, len(losses) - 1)))
