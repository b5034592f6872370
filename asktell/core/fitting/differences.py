"""One column of a Jacobian, from differences whose step is found by trial.

A model may be exact, rounded or noisy, and its residuals' digits do not show which. But a second
difference bounds the error of the first, whether that comes from noise or from curvature.
"""

import math

import numpy as np

from asktell.storage import Savable

_FINEST = 1e-9  # relative error that doubles can vouch for
_GOOD_ENOUGH = 1e-7
_VAGUE = 0.1  # a relative error at which the step is wrong by decades
_RUNG, _LEAP, _LEAP_IN_THE_DARK = 8.0, 64.0, 1000.0  # from one step to the next
_WORTH_GOING_ON = 2.0  # a ratio of errors
_CLEARLY_CURVED = 5.0  # a second difference beside the residuals, which hold the noise

# For the centre and two more points: their offsets in steps, and their weights in the first and
# the second difference.
_CENTRAL = np.array([[0, 1, -1], [0, 0.5, -0.5], [-2, 1, 1]])
_ONE_SIDED = np.array([[0, 1, 2], [-1.5, 2, -0.5], [1, -2, 1]])


class Column(Savable):
    """The best derivatives so far along one coordinate.

    Attributes:
        slopes: Of the residuals.
        other_slopes: Of whatever else is known at the points, such as the constraints.
        error: Of `slopes`, beside their norm; infinite until a step has changed a residual.
        step: The one behind `slopes`.
        is_settled: No other step is likely to do better.
    """

    def __init__(self, coordinate: int, first_step: float, longest_step: float) -> None:
        self.coordinate = coordinate
        self.slopes, self.other_slopes = np.empty(0), np.empty(0)
        self.error, self.is_settled = math.inf, False
        self.step = self._next_step = min(first_step, longest_step)
        self._longest = longest_step
        self._side = 0  # or the sign of both offsets, where the other side is closed
        self._heading = 0  # toward longer steps or shorter ones
        self._has_turned = False

    @property
    def is_measured(self) -> bool:
        return len(self.slopes) > 0

    @property
    def rise(self) -> float:
        """By how much `step` changes the residuals."""
        return float(np.linalg.norm(self.slopes)) * self.step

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
            self._side, self._next_step = 0, self._next_step / 3

    def take(self, changes: np.ndarray, other_changes: np.ndarray, misfit: float) -> None:
        """From the centre, where the residuals' norm is `misfit`, to each of the `offsets`."""
        _, first, second = self._stencil
        step, signed_step = self._next_step, self.offsets()[0]
        slopes, bend = (
            first[1:] @ changes / signed_step,
            float(np.linalg.norm(second[1:] @ changes)),
        )
        rise = float(np.linalg.norm(slopes)) * step
        noise_share = np.linalg.norm(first) / np.linalg.norm(second)
        error = max(noise_share * bend / rise, _FINEST) if rise else math.inf
        before = self.error
        if before < math.inf and rise:
            error = self._compare(slopes, error, bend / rise)
        if error <= self.error:
            self.slopes, self.error, self.step = slopes, error, step
            self.other_slopes = first[1:] @ other_changes / signed_step
        if not self._heading:
            self._heading = -1 if bend > _CLEARLY_CURVED * misfit else 1
        self._plan(has_gained=error * _WORTH_GOING_ON <= before or error < before > _VAGUE)

    def _compare(self, slopes: np.ndarray, error: float, bending: float) -> float:
        """Two steps that agree vouch for each other. Returns the error of the new `slopes`."""
        gap = max(
            float(np.linalg.norm(slopes - self.slopes) / np.linalg.norm(self.slopes)), _FINEST
        )
        if gap > _VAGUE:
            return error
        self.error, error = min(self.error, gap), min(error, gap)
        if self._next_step > self.step:  # less of the noise, and more of the third derivative
            error = min(error, self.error * self.step / self._next_step + bending**2 / 2)
        return max(error, _FINEST)

    def _plan(self, has_gained: bool) -> None:
        is_blind = self.error == math.inf
        if not (has_gained or is_blind) or (self._heading > 0 and self._next_step >= self._longest):
            self.is_settled = self._has_turned or is_blind or (has_gained and self.error < _VAGUE)
            self._heading, self._has_turned = -self._heading, True
        self.is_settled |= self.error < _GOOD_ENOUGH
        factor = _LEAP_IN_THE_DARK if is_blind else _LEAP if self.error > _VAGUE else _RUNG
        self._next_step = min(self.step * factor**self._heading, self._longest)
