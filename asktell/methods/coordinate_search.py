"""A global search along each coordinate, for separable problems."""

from typing import Any

import numpy as np

from ..ledger import Generation
from ..optimizer import Optimizer
from .stencil import AlongAxes
from asktell._p import P

_MOST_ROUNDS = 400


class CoordinateSearch(Optimizer):
    """Brent-STEP (Baudis and Posik 2015). Each round tries one new value for every variable, and
    then joins the best values. It stops when the joined point shows that variables interact.

    The new value is the vertex of the most promising parabola or, failing that, the middle of the
    gap in which a better value is easiest to imagine. Open variables range 2.5 `sigma` from `x0`.
    """

    _reads_failures = True

    def __init__(self, x0: Any, sigma: Any = None, **options: Any) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._start(self._mean, self._sigma0, 1)

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        space = self._space
        self._mean = mean = space.snap(mean[None])[0]
        boxed = space.high - space.low < 1e18
        low = np.where(boxed, space.low, np.maximum(space.low, mean - 2.5 * sigma))
        high = np.where(boxed, space.high, np.minimum(space.high, mean + 2.5 * sigma))
        self._ends = np.array([low, high])
        self._tried = mean[:, None]  # a sorted row for each coordinate
        self._excess = np.zeros((len(mean), 1))  # over the loss at the mean
        self._loss: float | None = None
        self._expected = self._slack = np.nan
        self.rounds = self.idle_rounds = 0

    def _propose(self) -> Any:
        if self._loss is None:
            return self._mean[None]
        self._next = self._next_values()
        self._axes = np.flatnonzero((self._next[:, None] != self._tried).all(axis=1))
        if not len(self._axes):
            self._axes = np.zeros(1, int)
        return AlongAxes(self._mean, self._axes, self._next[self._axes])

    def _next_values(self) -> np.ndarray:
        x, f, space = self._tried, self._excess, self._space
        if self.rounds < 2:
            end = space.snap(self._ends)[self.rounds]
            return np.where(end == self._mean, space.snap(self._ends.mean(0)[None])[0], end)
        assert self._loss is not None
        rows, gaps = np.arange(len(x)), np.diff(x)
        least = np.maximum(1e-11 * (self._ends[1] - self._ends[0]), 1.5 * space.unit(self._mean))
        gain = 1e-13 * abs(self._loss) + 1e-13 * np.median(f, axis=1, keepdims=True)
        with np.errstate(all="ignore"):
            roots = np.sqrt(f + gain + P.get("eps", 1e-3) * np.median(f, axis=1, keepdims=True))
            difficulty = np.where(gaps > least[:, None], (roots[:, 1:] + roots[:, :-1]) / gaps, np.inf)
            easiest = difficulty.argmin(axis=1)
            middle = x[rows, easiest] + gaps[rows, easiest] / 2
            middle = np.where(np.isfinite(difficulty[rows, easiest]), middle, self._mean)
            chords = np.diff(f) / gaps
            curvature = np.diff(chords) / (gaps[:, 1:] + gaps[:, :-1])
            slope = chords[:, :-1] + curvature * gaps[:, :-1]
            shift = -slope / (2 * curvature)
            lowest = f[:, 1:-1] + slope * shift / 2
            far_enough = np.abs(shift) > least[:, None] / 3
            promising = (chords[:, :-1] <= 0) & (chords[:, 1:] >= 0) & (lowest < -gain) & far_enough
            best = np.where(promising, lowest, np.inf).argmin(axis=1)
            vertex = x[rows, best + 1] + shift[rows, best]
        use_vertex = promising[rows, best] & (self.rounds % P.get("k", 5) != 0)
        return space.snap(np.where(use_vertex, vertex, middle)[None])[0]

    def _update(self, generation: Generation) -> None:
        losses = np.nan_to_num(np.clip(generation.losses, -1e100, 1e100), nan=1e100)
        if self._loss is None:
            if not np.isnan(generation.losses[0]):
                self._loss = float(losses[0])
                if abs(self._loss - self._expected) > self._slack:
                    self._converge("the variables interact, so they cannot be searched one by one")
            elif self.rounds:
                self._converge("the variables interact: the best values fail together")
            return
        if np.isnan(generation.losses).all() and self.rounds >= _MOST_ROUNDS:
            return
        # A coordinate with nothing new to try repeats its last entry, which leaves a gap of zero.
        values, excess = self._tried[:, -1].copy(), self._excess[:, -1].copy()
        values[self._axes], excess[self._axes] = self._next[self._axes], losses - self._loss
        gains = np.minimum(excess, 0)
        if self.rounds < _MOST_ROUNDS:
            tried = np.column_stack([self._tried, values])
            order = tried.argsort(axis=1)
            self._tried = np.take_along_axis(tried, order, 1)
            self._excess = np.take_along_axis(np.column_stack([self._excess, excess]), order, 1)
        self._excess -= gains[:, None]
        self.rounds += 1
        self.idle_rounds = 0 if gains.sum() < -1e-9 * abs(self._loss) else self.idle_rounds + 1
        self._mean = np.where(gains < 0, values, self._mean)
        self._expected = self._loss + gains.sum()
        self._slack = 1e-12 * len(gains) * abs(self._loss) - 1e-3 * gains.sum()
        self._loss = None if np.count_nonzero(gains) > 1 else self._expected
        if self.rounds >= _MOST_ROUNDS or self.idle_rounds > P.get("idle", 100) or (values == self._tried[:, -1]).all() and self.rounds > 2:
            self._converge("converged: no coordinate improves")
