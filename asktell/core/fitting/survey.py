"""The differences around one point that measure a fit's Jacobian, and the errors that follow."""

import math

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.core.generation import Generation
from asktell.spaces.space import Space
from asktell.storage import Savable

from .differences import Column
from .errors import FitErrors
from .linearized import PRECISE, Linearized, unit_rows
from .robust import RobustLoss

_FIRST_STEP, _FIRST_STEP_UNDER_NOISE = 1e-3, 0.03  # beside the coordinate's size
_LONGEST_STEP = 0.3  # beside its size or its first spread
_MOST_ROUNDS = 8
_MOST_SHORTENINGS = 30  # of a step that does not fit in the space
_TOUCHING = 0.1  # of the steps: a limit that is nearer holds the fit back
_NEGLIGIBLE_STEP = 1e-6  # beside a coordinate's size
_OPPOSITE = 1e-9  # the two sides of an equality
_LARGEST = 1e120  # residual; beyond it, squares overflow

UNFINISHED = "too few evaluations were left to measure the Jacobian"
_UNMEASURABLE = "the Jacobian could not be measured, as evaluations next to x fail"
_OFF_THE_MINIMUM = "x is more than a standard error from a minimum"


def continuous(space: Space) -> np.ndarray:
    return np.arange(space.dim) if space.discrete is None else np.flatnonzero(~space.discrete)


class Survey(Savable):
    """It asks for two points a continuous coordinate, and more until the errors are precise.

    After each round there are `errors`, or an `obstacle` to them.
    """

    def __init__(
        self, space: Space, robust: RobustLoss, row: Array, sigma: Array, noisy: bool
    ) -> None:
        self._space, self._robust, self._row = space, robust, row
        self._centre = space.encode(row[None])[0]
        sizes, sigma = np.abs(_numbers(self._centre)), _numbers(sigma)
        self._sizes = np.where(sizes > 0, sizes, sigma)
        firsts = self._sizes * (_FIRST_STEP_UNDER_NOISE if noisy else _FIRST_STEP)
        widths = _numbers(space.high) - _numbers(space.low)
        longest = _LONGEST_STEP * np.minimum(np.maximum(sizes, sigma), widths)
        self._columns = [Column(i, firsts[i], longest[i]) for i in continuous(space).tolist()]
        self._wanted = list(range(len(self._columns)))
        self._residuals: np.ndarray | None = None  # at the centre
        self._others = np.empty(0)  # its variables, and then its constraints
        self._asked: Array = None
        self._rounds = 0
        self.errors: FitErrors | None = None
        self.obstacle = UNFINISHED

    @property
    def cost(self) -> int:
        """Of the next round; 0 when it is done."""
        return 2 * len(self._wanted) + (self._residuals is None) if self._wanted else 0

    def next_rows(self) -> Array:
        rows = [self._row[None]] if self._residuals is None else []
        rows += [self._space.rows(self._points_for(self._columns[i])) for i in self._wanted]
        self._asked = arrays.namespace(self._row).concat(rows)
        return self._asked

    def _points_for(self, column: Column) -> Array:
        space, i = self._space, column.coordinate
        for _ in range(_MOST_SHORTENINGS):
            points = np.tile(_numbers(self._centre), (2, 1))
            points[:, i] += column.offsets()
            is_inside = (float(space.low[i]) <= points[:, i]) & (
                points[:, i] <= float(space.high[i])
            )
            if (is_inside := is_inside & space.admits(points)).all():
                break
            column.avoid(~is_inside)
        return arrays.like(points, self._centre)

    def take(self, results: Generation) -> None:
        """`results` hold the residuals as they were told."""
        self._rounds += 1
        # In a study, a candidate may have been run with other settings.
        is_moved = (_numbers(results.points) != _numbers(self._space.encode(self._asked))).any(
            axis=1
        )
        failed = is_moved | ~(results.losses < _LARGEST)
        others = _numbers(self._asked)
        if results.constraints is not None:
            others = np.hstack([others, results.constraints])
            failed |= ~np.isfinite(others).all(axis=1)
        first = int(self._residuals is None)
        if results.vectors is not None and not (first and failed[0]):
            if self._residuals is None:
                self._residuals, self._others = results.vectors[0].copy(), others[0]
            self._take_pairs(results.vectors[first:], others[first:], failed[first:])
            self._conclude(self._residuals)
        if self._rounds >= _MOST_ROUNDS:
            self._wanted = []
            self.obstacle = _UNMEASURABLE if self.obstacle == UNFINISHED else self.obstacle

    def _take_pairs(self, residuals: np.ndarray, others: np.ndarray, failed: np.ndarray) -> None:
        assert self._residuals is not None
        factors, misfit = self._robust.weigh(self._residuals)[0], np.linalg.norm(self._residuals)
        for position, i in enumerate(self._wanted):
            pair = slice(2 * position, 2 * position + 2)
            if failed[pair].any():
                self._columns[i].avoid(failed[pair])
            else:
                changes = factors * (residuals[pair] - self._residuals)
                self._columns[i].take(changes, others[pair] - self._others, float(misfit))

    def _conclude(self, residuals: np.ndarray) -> None:
        columns, size = self._columns, self._space.size
        self._wanted = [i for i, column in enumerate(columns) if not column.is_measured]
        if self._wanted:
            return
        slopes = np.column_stack([column.other_slopes for column in columns])
        steps = np.array([column.step for column in columns])
        is_active = self._others[size:] > -_TOUCHING * np.abs(slopes[size:]) @ steps
        active = slopes[size:][is_active]
        linear = Linearized(
            np.column_stack([column.slopes for column in columns]),
            np.array([c.error * c.rise / c.step if c.rise else 1 / c.step for c in columns]),
            self._robust.weigh(residuals)[1],
            held=_equalities(active * steps) / steps,
        )
        is_improvable = np.array([not column.is_settled for column in columns])
        if len(residuals) <= linear.rank:  # other directions are flat, however well measured
            is_improvable &= np.array([column.error > 1 / PRECISE for column in columns])
        self._wanted = np.flatnonzero(linear.blurred_columns() & is_improvable).tolist()
        if self._wanted and self._rounds < _MOST_ROUNDS and not linear.is_fairly_precise:
            return
        gain = linear.gain(np.vstack([active, self._touching_walls(steps)]))
        self.errors, self.obstacle = self._errors(linear, gain, slopes[:size]), _OFF_THE_MINIMUM
        if self.errors is None:
            self._wanted = []

    def _touching_walls(self, steps: np.ndarray) -> np.ndarray:
        if not (self._space.bounded or self._space.polytope):
            return np.empty((0, len(steps)))
        normals, room = self._space.walls_near(_numbers(self._centre))
        normals = normals[:, continuous(self._space)]
        return normals[room < _TOUCHING * np.abs(normals) @ steps]

    def _errors(self, linear: Linearized, gain: float, variables: np.ndarray) -> FitErrors | None:
        """None unless the centre is a minimum, for all that the data and the noise can tell."""
        assert self._residuals is not None
        columns, count = self._columns, len(self._residuals)
        loss, freedom = np.square(self._robust.soften(self._residuals)).sum(), count - linear.rank
        variance = loss / freedom if freedom else math.inf
        noise = min((2 * (c.error * c.rise) ** 2 / count for c in columns if c.rise), default=0)
        reach = 1 + 3 * linear.rank * min(noise / variance, 1) if variance else 1.0
        negligible = max(
            (_NEGLIGIBLE_STEP * c.rise * self._sizes[c.coordinate] / c.step) ** 2 for c in columns
        )
        if gain > max(reach * variance, negligible):
            return None
        if freedom and gain < min(variance, loss / 2):
            variance = (loss - gain) / freedom  # as at the minimum itself
        root, undetermined = variables @ linear.root, linear.undetermined(variables)
        with np.errstate(invalid="ignore"):
            covariance = np.where(root @ root.T == 0, 0, variance * root @ root.T)
        is_discrete = self._space.discrete_variables
        for unknown, filler in (undetermined, math.inf), (is_discrete, math.nan):
            covariance[unknown] = covariance[:, unknown] = filler
        lengths = np.linalg.norm(root, axis=1) + 1e-300
        metric = np.linalg.pinv(root / lengths[:, None]) / lengths * (lengths > 1e-300)
        steps = 2.01 * np.abs(variables) @ np.array([column.step for column in columns])
        row, reach = _numbers(self._row), math.sqrt(reach * variance)
        return FitErrors(row, covariance, undetermined, metric, reach, steps)


def _numbers(array: Array) -> np.ndarray:
    return arrays.to_numpy(array).astype(float)


def _equalities(normals: np.ndarray) -> np.ndarray:
    """An equality is told as two constraints with opposite normals."""
    normals = unit_rows(normals)
    return normals[(normals @ normals.T < _OPPOSITE - 1).any(axis=1)]
