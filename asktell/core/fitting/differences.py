"""One column of a Jacobian, from differences whose step is found by trial.

A model may be exact or rounded, and its residuals' digits do not show which. But a second
difference bounds the error of the first, whether that comes from rounding or from curvature.
"""

import math
from typing import NamedTuple

import numpy as np

from asktell.storage import Savable

_FINEST = 1e-9  # relative error that doubles can vouch for
_GOOD_ENOUGH = 1e-7
_VAGUE = 0.1  # a relative error at which the step is wrong by decades
_RUNG, _LEAP, _LEAP_IN_THE_DARK = 8.0, 64.0, 1000.0  # from one step to the next
_RETREAT = 3.0  # from points that fail, or lie outside the space
_WORTH_GOING_ON = 2.0  # a ratio of errors
_CLEARLY_CURVED = 5.0  # a second difference beside the residuals, which hold the rounding
_TRUNCATION = 0.3  # the third derivative's error, over the square of the second's share
_AVERAGING = 4.0  # of noise over that error at the best step, as only noise averages out

# For the centre and two more points: their offsets in steps, and their weights in the first and
# the second difference.
_CENTRAL = np.array([[0, 1, -1], [0, 0.5, -0.5], [-2, 1, 1]])
_ONE_SIDED = np.array([[0, 1, 2], [-1.5, 2, -0.5], [1, -2, 1]])


class _Difference(NamedTuple):
    step: float
    slopes: np.ndarray
    bends: np.ndarray
    noise_share: float  # of the rounding in a first difference, beside that in a second

    def share_of(self, bends: np.ndarray) -> float:
        rise = float(np.linalg.norm(self.slopes)) * self.step
        return float(np.linalg.norm(bends)) / rise if rise else math.inf

    def error_by(self, bends: np.ndarray) -> float:
        """Of the slopes, if these second differences are all rounding."""
        return max(self.noise_share * self.share_of(bends), _FINEST)


def _errors_of_pair(
    short: _Difference, long: _Difference, of_short: float, of_long: float
) -> tuple[float, float]:
    """Tighter bounds for both: curvature grows with the step's square, and rounding does not."""
    gap = float(np.linalg.norm(long.slopes - short.slopes) / np.linalg.norm(short.slopes))
    if gap > _VAGUE:
        return of_short, of_long
    ratio = short.step / long.step
    rounding = min(short.error_by(short.bends - ratio**2 * long.bends), of_short)
    of_short = min(of_short, rounding + ratio**2 * gap)
    truncation = _TRUNCATION * long.share_of(long.bends) ** 2
    return of_short, max(min(of_long, gap + of_short, ratio * rounding + truncation), _FINEST)


class Column(Savable):
    """The best derivatives so far along one coordinate.

    Attributes:
        slopes: Of the residuals.
        other_slopes: Of whatever else is known at the points, such as the constraints.
        error: Of `slopes`, beside their norm; infinite until a step has changed a residual.
        step: The one behind `slopes`.
        is_settled: No other step is likely to do better.
        inflation: The square norm that known noise adds to `slopes` on average.
    """

    inflation = 0.0

    def __init__(self, coordinate: int, first_step: float, longest_step: float) -> None:
        self.coordinate = coordinate
        self.slopes, self.other_slopes = np.empty(0), np.empty(0)
        self.error, self.is_settled = math.inf, False
        self.step = self._next_step = min(first_step, longest_step)
        self._bends, self._noise_share = np.empty(0), 1.0
        self._longest = longest_step
        self._side = 0  # or the sign of both offsets, where the other side is closed
        self._heading = 0  # toward longer steps or shorter ones
        self._has_turned = False

    @property
    def is_measured(self) -> bool:
        return len(self.slopes) > 0

    @property
    def norm(self) -> float:
        return float(np.linalg.norm(self.slopes))

    @property
    def absolute_error(self) -> float:
        """Any number will do for a column of zeros."""
        return self.error * self.norm if self.norm else 1 / self.step

    @property
    def _stencil(self) -> np.ndarray:
        return _ONE_SIDED if self._side else _CENTRAL

    def offsets(self) -> np.ndarray:
        """Of the two points to evaluate next."""
        return self._stencil[0, 1:] * self._next_step * (self._side or 1)

    def avoid(self, is_bad: np.ndarray) -> None:
        """Some of the `offsets` failed, or lie outside the space."""
        if not self._side and not is_bad.all():
            self._side = 1 if is_bad[1] else -1
        else:
            self._side, self._next_step = 0, self._next_step / _RETREAT

    def _slopes_from(self, changes: np.ndarray) -> np.ndarray:
        return self._stencil[1, 1:] @ changes / self.offsets()[0]

    def _bends_from(self, changes: np.ndarray) -> np.ndarray:
        """The second differences."""
        return self._stencil[2, 1:] @ changes

    def take(self, changes: np.ndarray, other_changes: np.ndarray, scatter: float) -> None:
        """From the centre to each of the `offsets`. An evaluation is off by at most `scatter`."""
        first, second = np.linalg.norm(self._stencil[1:], axis=1).tolist()
        slopes, bends = self._slopes_from(changes), self._bends_from(changes)
        new = _Difference(self._next_step, slopes, bends, first / second)
        error, before = new.error_by(bends), self.error
        if before < math.inf and error < math.inf:
            old = _Difference(self.step, self.slopes, self._bends, self._noise_share)
            if new.step > old.step:
                self.error, error = _errors_of_pair(old, new, before, error)
            else:
                error, self.error = _errors_of_pair(new, old, error, before)
        has_gained = error * (1 if before > _VAGUE else _WORTH_GOING_ON) < self.error
        if error <= self.error:
            self.step, self.slopes, self._bends, self._noise_share = new
            self.other_slopes, self.error = self._slopes_from(other_changes), error
        is_curved = np.linalg.norm(bends) > _CLEARLY_CURVED * scatter
        self._heading = self._heading or (-1 if is_curved else 1)
        self._plan(has_gained)

    def _plan(self, has_gained: bool) -> None:
        """Go on while that pays, and then try the other way once."""
        is_blind = self.error == math.inf
        is_at_the_end = self._heading > 0 and self._next_step >= self._longest
        if is_at_the_end or not (has_gained or is_blind):
            self.is_settled = self._has_turned or is_blind or (has_gained and self.error < _VAGUE)
            self._heading, self._has_turned = -self._heading, True
        self.is_settled |= self.error < _GOOD_ENOUGH
        factor = _LEAP_IN_THE_DARK if is_blind else _LEAP if self.error > _VAGUE else _RUNG
        self._next_step = min(self.step * factor**self._heading, self._longest)


class NoisyColumn(Column):
    """The size of the noise is known, so the best step can be computed, and then repeated.

    Its mean effect is taken off later. What remains of it shrinks with the number of residuals.
    """

    _repeats = 0

    def take(self, changes: np.ndarray, other_changes: np.ndarray, scatter: float) -> None:
        slopes, step = self._slopes_from(changes), self._next_step
        first, second = scatter * np.linalg.norm(self._stencil[1:], axis=1)
        rise = max(float(np.linalg.norm(slopes)) * step, _FINEST * first, 1e-200)
        curving = math.sqrt(max(np.square(self._bends_from(changes)).sum() - 2 * second**2, 0))
        truncation = _TRUNCATION * min(curving / rise, 1e3) ** 2
        noise = first / rise * len(slopes) ** -0.25
        is_repeat = self.is_measured and step == self.step
        repeats = self._repeats + 1 if is_repeat else 1
        error = max(math.hypot(noise / repeats**0.5, truncation), _FINEST)
        if is_repeat:
            slopes = self.slopes + (slopes - self.slopes) / repeats
        if is_repeat or error <= self.error:
            self.slopes, self.other_slopes = slopes, self._slopes_from(other_changes)
            self.error, self.step, self._repeats = error, step, repeats
            self.inflation = (first / step) ** 2 / repeats
        factor = np.clip((noise / (_AVERAGING * truncation + 1e-300)) ** (1 / 3), 1 / _LEAP, _RUNG)
        best_step = min(step * float(factor), self._longest)
        is_settled = is_repeat or 1 / _WORTH_GOING_ON < best_step / self.step < _WORTH_GOING_ON
        self._next_step = self.step if is_settled else best_step
