"""One quasi-Newton descent: from each gradient to a direction, and along it to the next point."""

import math

import numpy as np
from scipy.linalg import lapack

from asktell.arrays import HUGE, TINY
from asktell.spaces.space import Space
from asktell.storage import Savable
from asktell.threads import one_thread

from .line_search import LineSearch
from .quasi_newton import InverseHessian, constrained_step

_LARGEST_FRAME = 300  # variables; conjugate steps cost their cube
_MOST_BOUNDS_AS_CONSTRAINTS = 500
_FIRST_STEP = 0.3  # of each variable's scale, before anything is known of the curvature
_FLATTEST = 1e-100  # a shorter gradient is not scaled up to that
_INSET = 1e-13  # relative; rounding must not leave the last iterate infeasible
_PENALTY_MARGIN = 1.5  # a penalty is exact only if its weight exceeds the multiplier

# A line search's moves, relative to each variable's size.
_SHORTEST_MOVE, _LONGEST_FIRST_MOVE, _LONGEST_MOVE = 1e-14, 2, 1e30
_FINER_NEAR_ZERO = 100  # than the variable's scale, for the shortest move
_MOST_GROWTH_OF_GAIN = 4  # that a first trial may expect, over the last search's

# The share of its gain that a line search may leave. Under constraints, any descent will do.
_EXACT, _LOOSE, _ANY_DESCENT = 1e-6, 0.05, 1.0

# Conjugate differences, as the root of what they raise the model by, and over the usual steps.
_ABOVE_ROUNDING, _BESIDE_GAIN = 4, 1e-4
_NARROWEST_DIFFERENCE, _WIDEST_DIFFERENCE = 1e-5, 1e4


class Descent(Savable):
    """Values come as rows of the loss followed by the constraints. With constraints this is
    sequential quadratic programming, whose line search minimizes an exact penalty.
    """

    def __init__(self, space: Space, scales: np.ndarray, first_length: float) -> None:
        self._space = space
        self._first_length = first_length
        self.search: LineSearch | None = None
        self.gain = 0.0  # of the last line search
        self._penalties: np.ndarray | None = None
        self._feasible_trial: np.ndarray | None = None
        self.forget(scales)

    def forget(self, scales: np.ndarray) -> None:
        self._scales = scales
        self.inverse = InverseHessian(scales**2)
        self._previous: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @one_thread
    def aim(self, x: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> None:
        """Begin a line search from `x`, if any direction descends."""
        space, gradient, constrained = self._space, slopes[0], len(values) > 1
        free = np.ones(len(x), bool) if constrained else ~self._blocked(x, -gradient)
        if space.discrete is not None:
            free &= ~space.discrete
        with np.errstate(over="ignore", invalid="ignore"):  # an overflow ends in a refused slope
            self._learn_curvature(x, slopes, free)
            if constrained:
                direction, multipliers = self._constrained_direction(x, values, slopes)
            else:
                direction, multipliers = -self.inverse.times(gradient * free) * free, np.ones(1)
                direction[self._blocked(x, direction)] = 0
            start = float(self._merits(values[None])[0])
            slope = float(gradient @ direction) - (start - float(values[0]))
            self._previous = (x, slopes, multipliers)
            self._origin, self._direction, self.search = x, direction, None
            if constrained and values[1:].max() > 0:
                self._feasible_trial = self._feasible_nearby(x, values, slopes)
                slope = min(slope, -TINY)
            if -1 / TINY < slope < 0 and direction.any():
                self._begin_search(start, slope, values, slopes)

    def _blocked(self, x: np.ndarray, direction: np.ndarray) -> np.ndarray:
        return (x <= self._space.low) & (direction < 0) | (x >= self._space.high) & (direction > 0)

    def _learn_curvature(self, x: np.ndarray, slopes: np.ndarray, free: np.ndarray) -> None:
        inverse = self.inverse
        if self._previous is not None:
            last_x, last_slopes, multipliers = self._previous
            change = multipliers @ (slopes - last_slopes)
            inverse.update((x - last_x) * free, change * free, constrained=len(slopes) > 1)
        if not inverse.updates:
            length = math.hypot(*inverse.times(slopes[0] * free) / self._scales)
            if _FLATTEST < length < math.inf:
                inverse.scale(_FIRST_STEP * self._first_length * math.sqrt(len(x)) / length)

    def _begin_search(
        self, start: float, slope: float, values: np.ndarray, slopes: np.ndarray
    ) -> None:
        x, direction, space = self._origin, self._direction, self._space
        moving = direction != 0
        walls = (np.where(direction > 0, space.high, space.low) - x)[moving] / direction[moving]
        size = self._relative_length(self._scales)
        nearest = _SHORTEST_MOVE / self._relative_length(self._scales / _FINER_NEAR_ZERO)
        first = min(1.0, _LONGEST_FIRST_MOVE / size)
        farthest = min(float(walls.max()), _LONGEST_MOVE / size)
        tolerance = _LOOSE if self.gain else _EXACT  # a round quadratic ends in the first search
        if len(values) > 1:
            tolerance = _ANY_DESCENT
            rises = slopes[1:] @ direction  # the whole step meets the linearized constraints
            room = (-values[1:][rises > 0] / rises[rises > 0]).min(initial=math.inf)
            farthest = 1.0 if values[1:].max() > 0 else min(farthest, max(room, 1.0))
        elif self.inverse.updates and self.gain:
            first = min(first, _MOST_GROWTH_OF_GAIN * self.gain / -slope)
        self._start_merit = start
        self.search = LineSearch(start, slope, first, (nearest, farthest), tolerance)

    def _relative_length(self, least_sizes: np.ndarray) -> float:
        """The largest move of any variable along the direction, over that variable's size."""
        sizes = np.maximum(least_sizes, np.abs(self._origin))
        return float((np.abs(self._direction) / sizes).max()) + TINY

    @one_thread
    def conjugate_steps(
        self, x: np.ndarray, rounding: float, usual: np.ndarray
    ) -> np.ndarray | None:
        """Difference steps that each raise the model well clear of `rounding`, if they fit."""
        space = self._space
        if not self.inverse.updates or space.dim > _LARGEST_FRAME or space.discrete is not None:
            return None
        factor, failed = lapack.dpotrf(self.inverse.dense())
        if failed or not np.isfinite(factor).all():
            return None
        length = np.abs(factor / usual).max(axis=1, keepdims=True)
        wanted = max(_ABOVE_ROUNDING * rounding**0.5, _BESIDE_GAIN * self.gain**0.5)
        steps = factor * np.clip(
            wanted, _NARROWEST_DIFFERENCE / length, _WIDEST_DIFFERENCE / length
        )
        reach = np.abs(steps).max(axis=0)
        return steps if ((x - reach >= space.low) & (x + reach <= space.high)).all() else None

    def _constrained_direction(
        self, x: np.ndarray, values: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        space, count = self._space, len(values) - 1
        inset = _INSET * np.abs(slopes[1:]) @ np.maximum(np.abs(x), self._scales)
        normals, gaps = slopes[1:], values[1:] + inset
        held = np.zeros(len(x), bool)
        while True:  # bounds join the constraints as the step runs into them
            direction, multipliers = constrained_step(self.inverse, slopes[0], normals, gaps)
            end = space.clip(x + direction)
            beyond = np.flatnonzero((end != x + direction) & ~held)
            if not len(beyond) or held.sum() + len(beyond) > _MOST_BOUNDS_AS_CONSTRAINTS:
                break
            held[beyond] = True
            rows = np.sign(direction[beyond])[:, None] * (np.arange(len(x)) == beyond[:, None])
            normals = np.concatenate([normals, rows])
            gaps = np.concatenate([gaps, -np.abs(end - x)[beyond]])
        wanted = _PENALTY_MARGIN * multipliers[:count]
        previous = wanted if self._penalties is None else self._penalties
        self._penalties = np.maximum(wanted, (wanted + previous) / 2)
        return end - x, np.concatenate([[1.0], multipliers[:count]])

    def _feasible_nearby(self, x: np.ndarray, values: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """Iterates approach a curved boundary from outside, so none could be recommended. This
        point lies as far inside the constraints as `x` lies outside.
        """
        normals = slopes[1:] * ~self._blocked(x, -slopes[1 + values[1:].argmax()])
        lengths = np.linalg.norm(normals * self._scales, axis=1)
        depth = np.divide(values[1:], lengths, out=np.zeros(len(lengths)), where=lengths > 0).max()
        gaps = values[1:] + (depth + _INSET) * lengths
        step = constrained_step(InverseHessian(self._scales**2), 0 * x, normals, gaps)[0]
        return (x + np.nan_to_num(step))[None]

    def _merits(self, values: np.ndarray) -> np.ndarray:
        if self._penalties is None:
            return values[:, 0]
        return values[:, 0] + np.clip(values[:, 1:], 0, HUGE) @ self._penalties

    def trials(self, count: int) -> np.ndarray:
        assert self.search is not None
        self._lengths = self.search.trials(count)
        points = self._origin + np.multiply.outer(self._lengths, self._direction)
        if self._feasible_trial is not None:
            points, self._feasible_trial = np.concatenate([points, self._feasible_trial]), None
        return self._space.clip(np.minimum(np.maximum(points, -HUGE), HUGE))

    def take(self, values: np.ndarray) -> int | None:
        """Take in the trials' values. Returns the index of a trial that is the best so far."""
        search = self.search
        assert search is not None
        values = values[: len(self._lengths)]
        # Beyond the full step, a falling loss could outrun the penalty.
        strays = (np.array(self._lengths) > 1) & (values[:, 1:] > 0).any(axis=1)
        search.add(self._lengths, np.where(strays, np.inf, self._merits(values)).tolist())
        if search.next is None:
            self.search, self.gain = None, self._start_merit - search.lowest
        return self._lengths.index(search.best) if search.best in self._lengths else None
