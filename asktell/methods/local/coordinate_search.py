"""A global search along each coordinate, for separable problems."""

from typing import Any

import numpy as np

from asktell.core.ledger import Generation
from asktell.core.optimizer import Optimizer

from .stencil import AlongAxes

_MOST_ROUNDS = 400
_IDLE_ROUNDS_IF_RUGGED, _IDLE_ROUNDS_IF_UNIMODAL = 100, 8
_FAILED = 1e100


class CoordinateSearch(Optimizer):
    """Brent-STEP (Baudis and Posik 2015). Each round tries one new value for every variable, and
    then joins the best values. It stops when the joined point shows that variables interact.

    The new value is the vertex of the most promising parabola or, failing that, the middle of the
    gap in which a better value is easiest to imagine. An open variable ranges 2.5 `sigma` from
    `x0`, and farther while its best value is the outermost.
    """

    _reads_failures = True

    def __init__(self, x0: Any, sigma: Any = None, **options: Any) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._start(self._mean, self._sigma0, 1)

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._mean = mean = self._space.snap(mean[None])[0]
        self._ends = self._space.snap(np.array(self._space.window(mean, 2.5 * sigma)))
        self._tried = mean[:, None]  # a sorted row for each coordinate
        self._excess = np.zeros((len(mean), 1))  # over the loss at the mean
        self._loss = self._expected = self._slack = np.nan
        self._rounds = self._idle_rounds = 0

    def _propose(self) -> Any:
        if np.isnan(self._loss):
            return self._mean[None]
        self._next = self._space.snap(self._next_values()[None])[0]
        self._is_new = (self._next[:, None] != self._tried).all(axis=1)
        self._axes = np.flatnonzero(self._is_new) if self._is_new.any() else np.zeros(1, int)
        return AlongAxes(self._mean, self._axes, self._next[self._axes])

    def _next_values(self) -> np.ndarray:
        x, f, space = self._tried, self._excess, self._space
        if self._rounds < 2:
            end = self._ends[self._rounds]
            return np.where(end == self._mean, self._ends.mean(axis=0), end)
        width, typical = x[:, -1] - x[:, 0], np.median(f, axis=1, keepdims=True)
        least_gap = np.maximum(1e-11 * width, 1.5 * space.unit(self._mean))[:, None]
        least_gain = 1e-13 * (abs(self._loss) + typical)
        with np.errstate(all="ignore"):  # gaps may be zero
            values = _easiest_middles(x, f + least_gain + 0.01 * typical, least_gap)
            if self._rounds % 5:
                vertices = _best_vertices(x, f, least_gap, least_gain)
                values = np.where(np.isnan(vertices), values, vertices)
        outward = (self._mean == x[:, -1]) * 1.0 - (self._mean == x[:, 0])
        beyond = space.clip(np.clip(self._mean + 3 * outward * width, -_FAILED, _FAILED))
        values = np.where(~space.boxed & (beyond != self._mean), beyond, values)
        return np.where(np.isnan(values), self._mean, values)

    def _update(self, generation: Generation) -> None:
        losses = np.clip(generation.losses, -_FAILED, _FAILED)
        if np.isnan(self._loss):
            self._loss = float(losses[0])
            if self._rounds and not abs(self._loss - self._expected) <= self._slack:
                self._converge("the variables interact, so they cannot be searched one by one")
            return
        # A coordinate with nothing new to try repeats its last entry, which leaves a gap of zero.
        values, excess = self._tried[:, -1].copy(), self._excess[:, -1].copy()
        values[self._axes] = self._next[self._axes]
        excess[self._axes] = np.nan_to_num(losses, nan=_FAILED) - self._loss
        gains = np.minimum(excess, 0)
        if self._rounds < _MOST_ROUNDS:
            tried = np.column_stack([self._tried, values])
            order = tried.argsort(axis=1)
            self._tried = np.take_along_axis(tried, order, 1)
            self._excess = np.take_along_axis(np.column_stack([self._excess, excess]), order, 1)
        self._excess -= gains[:, None]
        self._mean = np.where(gains < 0, values, self._mean)
        self._rounds += 1
        self._idle_rounds = 0 if gains.sum() < -1e-9 * abs(self._loss) else self._idle_rounds + 1
        self._expected = self._loss + gains.sum()
        self._slack = 1e-12 * len(gains) * abs(self._loss) - 1e-3 * gains.sum()
        self._loss = np.nan if np.count_nonzero(gains) > 1 else self._expected
        if self._expected < -_FAILED / 1e10:
            self._converge("diverged: the objective seems to have no bound")
        elif self._is_done():
            self._converge("converged: no coordinate improves")

    def _is_done(self) -> bool:
        if self._rounds >= _MOST_ROUNDS or (self._rounds > 2 and not self._is_new.any()):
            return True
        if self._idle_rounds <= _IDLE_ROUNDS_IF_UNIMODAL:
            return False
        outward = np.sign(self._tried[:, 1:] / 2 + self._tried[:, :-1] / 2 - self._mean[:, None])
        rugged = (np.diff(self._excess) * outward < -1e-9 * abs(self._expected)).any()
        return not rugged or self._idle_rounds > _IDLE_ROUNDS_IF_RUGGED


def _easiest_middles(x: np.ndarray, heights: np.ndarray, least_gap: np.ndarray) -> np.ndarray:
    """STEP: in each row, halve the gap where the flattest parabola would dip to height zero."""
    roots, gaps, rows = np.sqrt(heights), np.diff(x), np.arange(len(x))
    difficulty = np.where(gaps > least_gap, (roots[:, 1:] + roots[:, :-1]) / gaps, np.inf)
    easiest = rows, difficulty.argmin(axis=1)
    return np.where(np.isfinite(difficulty[easiest]), x[easiest] + gaps[easiest] / 2, np.nan)


def _best_vertices(
    x: np.ndarray, f: np.ndarray, least_gap: np.ndarray, least_gain: np.ndarray
) -> np.ndarray:
    """In each row, the lowest vertex of a parabola through a dip; NaN if none promises a gain."""
    gaps = np.diff(x)
    chords = np.diff(f) / gaps
    curvature = np.diff(chords) / (gaps[:, 1:] + gaps[:, :-1])
    slope = chords[:, :-1] + curvature * gaps[:, :-1]
    shift = -slope / (2 * curvature)
    lowest = f[:, 1:-1] + slope * shift / 2
    dips = (chords[:, :-1] <= 0) & (chords[:, 1:] >= 0)
    promising = dips & (lowest < -least_gain) & (np.abs(shift) > least_gap / 3)
    best = np.arange(len(x)), np.where(promising, lowest, np.inf).argmin(axis=1)
    return np.where(promising[best], x[:, 1:-1][best] + shift[best], np.nan)
