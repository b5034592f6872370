"""A global search along each coordinate, for separable problems."""

from typing import Unpack

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.generation import Generation, Points
from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.methods.reasons import UNBOUNDED

from .stencil import AlongAxes

_MOST_ROUNDS = 400  # each reads all earlier ones
_IDLE_ROUNDS_IF_RUGGED, _IDLE_ROUNDS_IF_UNIMODAL = 100, 8
_OPEN_REACH = 2.5  # sigmas
_OUTWARD_GROWTH = 3  # widths, while the best value is the outermost
_ROUNDS_A_HALVING = 5  # so that parabolas cannot keep the search in one dip
_FAILED = 1e100  # stands in for the loss of a failed evaluation
_RUNAWAY_LOSS = -1e90
_LEAST_GAP, _LEAST_GAP_IN_WHOLE_STEPS = 1e-11, 1.5  # the former is a share of the width
_LEAST_GAIN, _LEAST_PROGRESS = 1e-13, 1e-9  # of the loss: worth a trial, and worth more rounds
_IMAGINED_GAIN = 0.01  # of the typical excess: how far below the best STEP looks for a dip
_ROUNDING, _MOST_INTERACTION = 1e-12, 1e-3  # by which joined gains may differ from their sum


class CoordinateSearch(Optimizer):
    """A global search along each variable, for sums of one-variable terms.

    This is Brent-STEP (Baudis and Posik 2015). It stops as soon as variables prove to interact.
    An open variable ranges 2.5 `sigma` from `x0`, and farther while its best value is outermost.

    Examples:
        >>> import numpy as np
        >>> opt = CoordinateSearch([2.0, -2.5], bounds=(-3, 3), budget=200)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [np.sum(x**2 - np.cos(9 * x)) for x in batch])
        >>> round(opt.result.value, 6)
        -2.0
    """

    searches_orders = False

    def __init__(
        self, x0: Start = None, sigma: Sigma = None, **options: Unpack[SharedOptions]
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._use(BrentStep)


class BrentStep(Algorithm):
    """Each round tries one new value for every variable, and then joins the best values.

    The new value is the vertex of the most promising parabola or, failing that, the middle of the
    gap in which a better value is easiest to imagine.
    """

    reads_failures = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.start(self.mean, self.sigma0, 1)

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        super().start(mean, sigma, growth)
        self.mean = mean = self.space.snap(mean[None])[0]
        self._ends = self.space.snap(np.array(self.space.window(mean, _OPEN_REACH * sigma)))
        self._tried = mean[:, None]  # a sorted row for each coordinate
        self._excess = np.zeros((len(mean), 1))  # over the loss at the mean
        self._loss = self._expected = self._slack = np.nan
        self._rounds = self._idle_rounds = 0

    def propose(self) -> Points:
        if np.isnan(self._loss):
            return self.mean[None]
        values = np.where(self.space.one_hot, self.mean, self._next_values())
        self._next = self.space.snap(values[None])[0]
        self._is_new = (self._next[:, None] != self._tried).all(axis=1) & ~self.space.one_hot
        self._axes = np.flatnonzero(self._is_new) if self._is_new.any() else np.zeros(1, int)
        return AlongAxes(self.mean, self._axes, self._next[self._axes], self._other_options())

    def _other_options(self) -> np.ndarray:
        """Those of the choices are all tried in the first round."""
        one_hot = self.space.one_hot
        if self._rounds or not one_hot.any():
            return self.mean[None][:0]
        neighbours = np.where(one_hot, self.space.neighbours(self.mean), self.mean)
        return neighbours[(neighbours != self.mean).any(axis=1)]

    def _take_best_options(self, options: np.ndarray, excess: np.ndarray) -> list[float]:
        """Returns the gain of each choice that changes."""
        start, gains = self.mean, []
        for i in excess.argsort()[: np.count_nonzero(excess < 0)]:
            changed = options[i] != start
            if (self.mean == start)[changed].all():
                self.mean = np.where(changed, options[i], self.mean)
                gains.append(excess[i])
        return gains

    def _next_values(self) -> np.ndarray:
        x, f, space = self._tried, self._excess, self.space
        if self._rounds < 2:
            end = self._ends[self._rounds]
            return np.where(end == self.mean, self._ends.mean(axis=0), end)
        width, typical = x[:, -1] - x[:, 0], np.median(f, axis=1, keepdims=True)
        whole_steps = _LEAST_GAP_IN_WHOLE_STEPS * space.unit(self.mean)
        least_gap = np.maximum(_LEAST_GAP * width, whole_steps)[:, None]
        least_gain = _LEAST_GAIN * (abs(self._loss) + typical)
        with np.errstate(all="ignore"):  # gaps may be zero
            values = _easiest_middles(x, f + least_gain + _IMAGINED_GAIN * typical, least_gap)
            if self._rounds % _ROUNDS_A_HALVING:
                vertices = _best_vertices(x, f, least_gap, least_gain)
                values = np.where(np.isnan(vertices), values, vertices)
        outward = (self.mean == x[:, -1]) * 1.0 - (self.mean == x[:, 0])
        beyond = self.mean + _OUTWARD_GROWTH * outward * width
        beyond = space.clip(np.clip(beyond, -_FAILED, _FAILED))
        values = np.where(~space.boxed & (beyond != self.mean), beyond, values)
        return np.where(np.isnan(values), self.mean, values)

    def update(self, generation: Generation) -> str | None:
        losses = np.clip(generation.losses, -_FAILED, _FAILED)
        if np.isnan(self._loss):
            self._loss = float(losses[0])
            if self._rounds and not abs(self._loss - self._expected) <= self._slack:
                return "the variables interact, so they cannot be searched one by one"
            return None
        # A coordinate with nothing new to try repeats its last entry, which leaves a gap of zero.
        values, excess = self._tried[:, -1].copy(), self._excess[:, -1].copy()
        values[self._axes] = self._next[self._axes]
        rises = np.nan_to_num(losses, nan=_FAILED) - self._loss
        excess[self._axes] = rises[: len(self._axes)]
        gains = np.minimum(excess, 0)
        option_gains = self._take_best_options(self._other_options(), rises[len(self._axes) :])
        if self._rounds < _MOST_ROUNDS:
            tried = np.column_stack([self._tried, values])
            order = tried.argsort(axis=1)
            self._tried = np.take_along_axis(tried, order, 1)
            self._excess = np.take_along_axis(np.column_stack([self._excess, excess]), order, 1)
        self._excess -= gains[:, None]
        self.mean = np.where(gains < 0, values, self.mean)
        self._rounds += 1
        self._expect(np.append(gains, option_gains))
        if self._expected < _RUNAWAY_LOSS:
            return UNBOUNDED
        return "converged: no coordinate improves" if self._is_done() else None

    def _expect(self, gains: np.ndarray) -> None:
        """Predict the loss at the new mean. If several variables moved, it must be checked."""
        gain, size = gains.sum(), abs(self._loss)
        self._idle_rounds = 0 if gain < -_LEAST_PROGRESS * size else self._idle_rounds + 1
        self._expected = self._loss + gain
        self._slack = _ROUNDING * len(gains) * size - _MOST_INTERACTION * gain
        self._loss = np.nan if np.count_nonzero(gains) > 1 else self._expected

    def _is_done(self) -> bool:
        if self._rounds >= _MOST_ROUNDS or (self._rounds > 2 and not self._is_new.any()):
            return True
        if self._idle_rounds <= _IDLE_ROUNDS_IF_UNIMODAL:
            return False
        outward = np.sign(self._tried[:, 1:] / 2 + self._tried[:, :-1] / 2 - self.mean[:, None])
        rugged = (np.diff(self._excess) * outward < -_LEAST_PROGRESS * abs(self._expected)).any()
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
