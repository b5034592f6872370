"""Moving an estimate of the optimum inside the constraints, which recent samples map out."""

import numpy as np
lazy from scipy.optimize import nnls

from asktell import arrays
from asktell.arrays import Array
from asktell.core.generation import Generation
from asktell.spaces.space import Space
from asktell.storage import Savable
from asktell.threads import one_thread

from .detection import differs

_SAMPLES_A_COORDINATE, _FEWEST_SAMPLES = 6, 60
_MOST_NUMBERS = 2**20  # in the samples that are kept
_MOST_CONSTRAINTS = 50  # in one projection; the nearest are taken
_RIDGE = 1e-8  # makes a compromise of limits that contradict each other, as an equality's do
_OVERSHOOT = 0.2  # of the violation: a curved boundary would only be approached from outside
_MOST_EXACT_TRIES, _MOST_NOISY_TRIES = 8, 3
_AIM, _ACCEPTED = 2.5, 1.5  # standard errors inside a noisy constraint
_HUGE = 1e100


class RecentSamples(Savable):
    """The latest points with their constraints' values, and a linear model of those."""

    def __init__(self, space: Space) -> None:
        self._space = space
        wanted = max(_SAMPLES_A_COORDINATE * space.dim, _FEWEST_SAMPLES)
        self._capacity = max(min(wanted, _MOST_NUMBERS // max(space.dim, 1)), 2)
        self._points, self._values = np.empty((0, space.dim)), np.empty((0, 0))
        self._unfitted = 0
        self._clear_slopes: tuple[np.ndarray, np.ndarray] | None = None

    def see(self, generation: Generation) -> None:
        recent = generation.part(0, min(len(generation.losses), self._capacity))
        assert recent.constraints is not None
        usable = np.isfinite(recent.losses) & (np.abs(recent.constraints) < _HUGE).all(axis=1)
        points = self._space.snap(arrays.to_numpy(self._space.fold(recent.points)))[usable]
        earlier = self._values.reshape(len(self._points), recent.constraints.shape[1])
        self._points = np.concatenate([self._points, points])[-self._capacity :]
        self._values = np.concatenate([earlier, recent.constraints[usable]])[-self._capacity :]
        self._unfitted += len(points)
        if self._unfitted >= self._capacity // 2:
            self._unfitted, self._clear_slopes = 0, self.slopes()

    def slopes(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each constraint's slopes by some scales, and those scales.

        Once samples lie so close that noise hides a slope, the last one that showed is kept.
        """
        if (model := self._model()) is None:
            return None
        (slopes, fitted), scales = model, self._scales()
        is_hidden = fitted.var(axis=0) < (self._values - fitted).var(axis=0)
        if self._clear_slopes is None or not is_hidden.any():
            return slopes, scales
        earlier, earlier_scales = self._clear_slopes
        wider = np.maximum(scales, earlier_scales)
        return np.where(
            is_hidden[:, None], earlier / earlier_scales, slopes / scales
        ) * wider, wider

    def _scales(self) -> np.ndarray:
        spread = self._points.std(axis=0)
        return np.where(spread > 0, spread, 1.0)

    @one_thread
    def _model(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each constraint's slopes by `_scales`, and each sample's values as the model has them."""
        if len(self._points) < self._space.dim + 2:
            return None
        offsets = (self._points - self._points.mean(axis=0)) / self._scales()
        centre = self._values.mean(axis=0)
        slopes = np.linalg.lstsq(offsets, self._values - centre, rcond=1e-9)[0]
        return slopes.T, centre + offsets @ slopes

    def feasible_near(self, point: Array) -> tuple[Array, np.ndarray] | None:
        """The nearest sample that the model too holds feasible, with its constraints' values."""
        feasible = (self._values <= 0).all(axis=1)
        if feasible.any() and (model := self._model()) is not None:
            doubt = (self._values - model[1]).std(axis=0) / 2
            feasible &= (model[1] + doubt <= 0).all(axis=1)
        if not feasible.any():
            return None
        distances = (((self._points - arrays.to_numpy(point)) / self._scales()) ** 2).sum(axis=1)
        nearest = np.where(feasible, distances, np.inf).argmin()
        return arrays.like(self._points[nearest], point), self._values[nearest]


class Projection(Savable):
    """Evaluates `point`, and moves it inside by Newton steps until repeats show it feasible.

    `report_size` is the number of repeats that will afterwards have to agree.
    """

    def __init__(
        self, space: Space, point: Array, samples: RecentSamples, report_size: int
    ) -> None:
        self._space, self._report_size = space, report_size
        self.point = space.fold(point[None])[0]
        self.is_feasible = False
        self.constraints_are_noisy: bool | None = None
        self._tries = 0
        self._slopes = None
        if (model := samples.slopes()) is not None:
            slopes, self._scales = model
            self._slopes = slopes * (True if space.discrete is None else ~space.discrete)
        self._last: tuple[np.ndarray, np.ndarray] | None = None  # the step, and the values before

    @property
    def repeats(self) -> int:
        if self.constraints_are_noisy is None:
            return 2
        return max(self._report_size // 3, 4) if self.constraints_are_noisy else 1

    def take(self, repeats: Generation) -> bool:
        """Whether it has ended, with or without success."""
        self._tries += 1
        most = _MOST_NOISY_TRIES + 1 if self.constraints_are_noisy else _MOST_EXACT_TRIES
        usable = ~np.isnan(repeats.losses)
        if repeats.constraints is None or not usable.any():
            return self._tries >= most
        table = np.clip(repeats.constraints[usable], -_HUGE, _HUGE)
        if self.constraints_are_noisy is None and len(table) > 1:
            self.constraints_are_noisy = differs(table[0], table[1:], np.inf)
            if self.constraints_are_noisy:
                return False
        values = table.mean(axis=0)
        error = np.zeros(len(values))
        if self.constraints_are_noisy and len(table) > 1:
            error = table.std(axis=0, ddof=1) * (1 / len(table) + 1 / self._report_size) ** 0.5
        self.is_feasible = bool((values + _ACCEPTED * error <= 0).all())
        if self.is_feasible or self._slopes is None:
            return True
        self._step_inside(self._slopes, values, _AIM * error)
        return self._tries >= most

    @one_thread
    def _step_inside(self, slopes: np.ndarray, values: np.ndarray, margins: np.ndarray) -> None:
        if self._last is not None and not self.constraints_are_noisy:  # Broyden's update
            step, before = self._last
            slopes += np.outer(values - before - slopes @ step, step / (step @ step or 1.0))
        space, point = self._space, arrays.to_numpy(self.point)
        lengths = np.linalg.norm(slopes, axis=1)
        movable = lengths > 0
        normals = slopes[movable] / lengths[movable, None]
        depths = (values + margins)[movable] / lengths[movable]
        depths += _OVERSHOOT * depths.max(initial=0)
        for side, wall in (1, space.high), (-1, space.low):
            depth = side * (point - arrays.to_numpy(wall)) / self._scales
            near = np.flatnonzero(depth > -_HUGE)
            normals = np.concatenate([normals, side * np.eye(len(point))[near]])
            depths = np.concatenate([depths, depth[near]])
        moved = point + self._scales * _shortest_step(normals, depths)
        self.point = space.clip(arrays.like(moved, self.point))
        self._last = (arrays.to_numpy(self.point) - point) / self._scales, values


def _shortest_step(normals: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """The shortest step with `depths + normals @ step <= 0`, from the dual problem."""
    deepest = np.argsort(-depths)[:_MOST_CONSTRAINTS]
    normals, depths = normals[deepest], depths[deepest]
    size = depths.max(initial=0)
    if not size > 0:
        return np.zeros(normals.shape[1])
    system = np.concatenate([normals.T, _RIDGE**0.5 * np.eye(len(depths))])
    wanted = np.maximum(depths / size, -1 / _RIDGE**0.5) / _RIDGE**0.5
    multipliers = nnls(system, np.concatenate([np.zeros(normals.shape[1]), wanted]), maxiter=5000)
    return -size * multipliers[0] @ normals
