"""The points of one finite-difference gradient, and the slopes that their values give."""

import numpy as np
from scipy.linalg import lapack

from asktell.arrays import HUGE
from asktell.core.generation import Recipe
from asktell.spaces.space import Space
from asktell.storage import Record, Savable


class AlongAxes(Recipe):
    """Copies of `centre`, each with one coordinate set to a value, and then the points `others`."""

    def __init__(
        self, centre: np.ndarray, axes: np.ndarray, values: np.ndarray, others: np.ndarray
    ) -> None:
        self.centre, self.axes, self.values, self.others = centre, axes, values, others

    def to_record(self) -> Record:
        return dict(vars(self))

    def __len__(self) -> int:
        return len(self.axes) + len(self.others)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        axes, moved = self.axes[start:stop], len(self.axes)
        points = np.empty((stop - start, len(self.centre)))
        points[: len(axes)] = self.centre
        points[np.arange(len(axes)), axes] = self.values[start:stop]
        if stop > moved:
            points[len(axes) :] = self.others[max(start - moved, 0) : stop - moved]
        return points


class Stencil(Savable):
    """The iterate, then one or two points along each continuous coordinate, then the neighbours.

    A point that would leave the box goes to the other side instead.
    """

    def __init__(
        self, space: Space, centre: np.ndarray, steps: np.ndarray, central: bool, reach: int
    ) -> None:
        self.centre = centre
        continuous = np.ones(space.dim, bool) if space.discrete is None else ~space.discrete
        self._axes = np.flatnonzero(continuous)
        above, below = space.high - centre, centre - space.low
        steps = np.minimum(steps, np.maximum(above, below) / 2)
        first = np.where(steps <= above, steps, -steps)
        offsets = [first]
        if central:
            offsets.append(np.where((steps <= above) & (steps <= below), -first, 2 * first))
        self._moved = space.clip(centre + np.array(offsets))[:, self._axes]
        self.neighbours = space.neighbours(centre, reach)

    def points(self, with_centre: bool) -> AlongAxes:
        # The centre is the copy whose first coordinate is set to what it was.
        axes = [np.zeros(int(with_centre), int), *[self._axes] * len(self._moved)]
        values = np.concatenate([self.centre[: int(with_centre)], *self._moved])
        return AlongAxes(self.centre, np.concatenate(axes), values, self.neighbours)

    def _listed(self, points: np.ndarray) -> AlongAxes:
        return AlongAxes(self.centre, np.zeros(0, int), np.zeros(0), points)

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """Derivatives of each column of `values`, a row for each; failures are left out."""
        offsets = (self._moved - self.centre[self._axes])[..., None]
        values = np.where(np.abs(values) < HUGE, values, np.nan)
        around = values[1 : 1 + self._moved.size].reshape(*self._moved.shape, values.shape[1])
        with np.errstate(all="ignore"):
            chords = (around - values[0]) / offsets
            found = chords[0]
            if len(chords) == 2:
                a, b = offsets
                found = (b * chords[0] - a * chords[1]) / (b - a)
                for partial in (around[0] - around[1]) / (a - b), chords[0], chords[1]:
                    found = np.where(np.isfinite(found), found, partial)
        slopes = np.zeros((values.shape[1], len(self.centre)))
        slopes[:, self._axes] = np.where(np.abs(found) < HUGE, found, 0).T
        return slopes


class Frame(Stencil):
    """Differences along the rows of `steps`, which lie inside the box.

    Along directions that are conjugate for the Hessian, ill-conditioning costs no precision.
    """

    def __init__(self, centre: np.ndarray, steps: np.ndarray, central: bool) -> None:
        self.centre, self.neighbours = centre, steps[:0]
        self._points = centre + np.concatenate([0 * steps[:1], steps, *[-steps] * central])

    def points(self, with_centre: bool) -> AlongAxes:
        return self._listed(self._points[0 if with_centre else 1 :])

    def slopes(self, values: np.ndarray) -> np.ndarray:
        dim = len(self.centre)
        ahead = slice(1, dim + 1)
        behind = slice(dim + 1, None) if len(values) > dim + 1 else slice(1)
        with np.errstate(all="ignore"):
            rises = values[ahead] - values[behind]
            runs = self._points[ahead] - self._points[behind]
            slopes, singular = lapack.dgesv(runs, np.where(np.isfinite(rises), rises, 0))[2:]
        return np.where((np.abs(slopes.T) < HUGE) & (not singular), slopes.T, 0)


class RandomDirection(Stencil):
    """SPSA: all continuous coordinates move at once, by random signs."""

    def __init__(self, space: Space, centre: np.ndarray, steps: np.ndarray, reach: int) -> None:
        super().__init__(space, centre, np.abs(steps), False, reach)
        self._ends = np.tile(centre, (2, 1))
        self._ends[:, self._axes] = space.clip(centre + [[1], [-1]] * steps)[:, self._axes]

    def points(self, with_centre: bool) -> AlongAxes:
        centre = self.centre[None][: int(with_centre)]
        return self._listed(np.concatenate([centre, self._ends, self.neighbours]))

    def slopes(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            slopes = (values[1] - values[2])[:, None] / (self._ends[0] - self._ends[1])
        return np.where(np.abs(slopes) < HUGE, slopes, 0)
