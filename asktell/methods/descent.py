"""One quasi-Newton descent: from each gradient to a direction, and along it to the next point."""

import numpy as np
from scipy.linalg import lapack

from ..space import Space
from ..storage import Savable
from ..threads import one_thread
from .line_search import LineSearch
from .quasi_newton import InverseHessian, constrained_step
from asktell._p import P

_LARGEST_FRAME = 300


class Descent(Savable):
    """Values come as rows of the loss followed by the constraints. With constraints this is
    sequential quadratic programming, whose line search minimizes an exact penalty.
    """

    def __init__(self, space: Space, scales: np.ndarray, first_length: float) -> None:
        self._space = space
        self._first_length = first_length
        self.search: LineSearch | None = None
        self.gain = 0.0  # of the last line search
        self._weights: np.ndarray | None = None
        self.forget(scales)

    def forget(self, scales: np.ndarray) -> None:
        self._scales = scales
        self.inverse = InverseHessian(scales**2)
        self._before: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None

    @one_thread
    def aim(self, x: np.ndarray, values: np.ndarray, slopes: np.ndarray, blur: np.ndarray) -> None:
        """Begin a line search from `x`, if any direction descends. Moves below `blur` are lost."""
        space, gradient = self._space, slopes[0]
        free = ~((x <= space.low) & (gradient > 0) | (x >= space.high) & (gradient < 0))
        if space.discrete is not None:
            free &= ~space.discrete
        constrained = len(values) > 1
        if self._before is not None:
            last_x, last_slopes, multipliers = self._before
            step, change = x - last_x, multipliers @ (slopes - last_slopes)
            self.inverse.update(step * free, change * free) if not constrained else self._damped(step, change)
        if self.inverse.updates == 0:
            length = float(np.abs(self.inverse.times(gradient * free) / self._scales).max())
            norm = np.linalg.norm(self.inverse.times(gradient * free) / self._scales / length) if length else 1
            self.inverse.scale(min(self._first_length * len(x) ** 0.5 * P["lt"] / (length * norm or 1.0), 1e100))

        multipliers = np.ones(1)
        if constrained:
            direction, multipliers = self._constrained_direction(x, values, slopes)
            slope = gradient @ direction - (self.merits(values[None])[0] - values[0])
        else:
            direction = -self.inverse.times(gradient * free) * free
            direction[(x <= space.low) & (direction < 0) | (x >= space.high) & (direction > 0)] = 0
            slope = gradient @ direction
        self._before = (x, slopes, multipliers)
        self._origin, self._direction, self.search = x, direction, None
        self.promise = -float(slope) / 2
        if not -1e300 < slope < 0 or not direction.any():
            return
        moving = direction != 0
        with np.errstate(over="ignore"):
            walls = (np.where(direction > 0, space.high, space.low) - x)[moving] / direction[moving]
            nearest = float((blur[moving] / np.abs(direction[moving])).min())
            size = float((np.abs(direction) / np.maximum(self._scales, np.abs(x))).max())
        first = min(1.0, 2 / size)
        if self.inverse.updates and self.gain > 0 and not constrained:
            first = min(first, 4 * self.gain / -slope)
        farthest = 1.0 if constrained and values[1:].max() > 0 else min(float(walls.max()), 1e30 / size)
        tolerance = 1.0 if constrained else P["tol"] if self.inverse.updates else 1e-6 if self.gain == 0 else P["tol"]
        start = float(self.merits(values[None])[0])
        self._start = start
        self.search = LineSearch(start, float(slope), first, (nearest, farthest), tolerance)

    @one_thread
    def conjugate_steps(self, x: np.ndarray, rounding: float, usual: np.ndarray) -> np.ndarray | None:
        """Difference steps that each raise the model well clear of `rounding`, if they fit."""
        space = self._space
        if not self.inverse.updates or space.dim > _LARGEST_FRAME or space.discrete is not None:
            return None
        factor, failed = lapack.dpotrf(self.inverse.times(np.eye(space.dim)))
        if failed:
            return None
        steps = factor * max(P.get("hr",4) * rounding**0.5, P.get("hg",1e-4) * self.gain**0.5)
        length = np.abs(steps / usual).max(axis=1, keepdims=True) + 1e-300
        steps *= np.clip(length, 1e-5, 1e4) / length
        reach = np.abs(steps).max(axis=0)
        return steps if ((x - reach >= space.low) & (x + reach <= space.high)).all() else None

    def _damped(self, step: np.ndarray, change: np.ndarray) -> None:
        """A Lagrangian may curve downward, so the step is blended as in Powell's damping."""
        image = self.inverse.times(change)
        expected, found = float(change @ image), float(change @ step)
        if found < 0.02 * expected and self.inverse.updates:
            share = 0.98 * expected / (expected - found)
            step = share * step + (1 - share) * image
        self.inverse.update(step, change)

    def _constrained_direction(
        self, x: np.ndarray, values: np.ndarray, slopes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        space, count = self._space, len(values) - 1
        # A hair inside, so that rounding does not leave the last iterate infeasible.
        inset = 1e-13 * np.abs(slopes[1:]) @ np.maximum(np.abs(x), self._scales)
        normals, gaps = slopes[1:], values[1:] + inset
        held = np.zeros(len(x), bool)
        while True:  # bounds join the constraints as the step runs into them
            direction, multipliers = constrained_step(self.inverse, slopes[0], normals, gaps)
            beyond = np.flatnonzero((space.clip(x + direction) != x + direction) & ~held)
            if not len(beyond) or len(gaps) + len(beyond) > count + 500:
                break
            held[beyond] = True
            rows = np.sign(direction[beyond])[:, None] * (np.arange(len(x)) == beyond[:, None])
            distances = -np.abs(space.clip(x + direction) - x)[beyond]
            normals, gaps = np.concatenate([normals, rows]), np.concatenate([gaps, distances])
        wanted = 1.5 * multipliers[:count]
        previous = wanted if self._weights is None else self._weights
        self._weights = np.maximum(wanted, (wanted + previous) / 2)
        return space.clip(x + direction) - x, np.concatenate([[1.0], multipliers[:count]])

    def merits(self, values: np.ndarray) -> np.ndarray:
        if self._weights is None or values.shape[1] == 1:
            return values[:, 0]
        return values[:, 0] + np.clip(values[:, 1:], 0, 1e150) @ self._weights

    def trials(self, count: int) -> np.ndarray:
        assert self.search is not None
        self._lengths = self.search.trials(count)
        return self._space.clip(self._origin + np.multiply.outer(self._lengths, self._direction))

    def take(self, values: np.ndarray) -> int | None:
        """Take in the trials' values. Returns the index of a trial that is the best so far."""
        search = self.search
        assert search is not None
        search.add(self._lengths, self.merits(values).tolist())
        if search.next is None:
            self.search, self.gain = None, self._start - search.lowest
        return self._lengths.index(search.best) if search.best in self._lengths else None
