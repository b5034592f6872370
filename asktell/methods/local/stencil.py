"""The points of one finite-difference gradient, and the slopes that their values give."""

import numpy as np
from scipy.linalg import lapack

from asktell.core.batch import Recipe
from asktell.spaces.space import Space


class Stencil(Recipe):
    """The iterate, then one or two points along each continuous coordinate, then the neighbours.

    A point that would leave the box goes to the other side instead.
    """

    skips_centre = False  # its value is already known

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
        self.neighbours = (
            space.neighbours(centre, reach) if not continuous.all() else centre[None][:0]
        )

    def __len__(self) -> int:
        return 1 + self._moved.size + len(self.neighbours) - self.skips_centre

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop = (i + self.skips_centre for i in rows.indices(len(self))[:2])
        points = np.empty((stop - start, len(self.centre)))
        points[:] = self.centre
        end = 1 + self._moved.size
        moves = np.arange(max(start, 1), min(stop, end)) - 1
        if len(moves):
            points[moves + 1 - start, self._axes[moves % len(self._axes)]] = self._moved.flat[moves]
        if stop > end:
            points[max(end - start, 0) :] = self.neighbours[max(start - end, 0) : stop - end]
        return points

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """Derivatives of each column of `values`, a row for each; failures are left out."""
        offsets = (self._moved - self.centre[self._axes])[..., None]
        values = np.where(np.abs(values) < 1e150, values, np.nan)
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
        slopes[:, self._axes] = np.where(np.abs(found) < 1e150, found, 0).T
        return slopes


class Frame(Stencil):
    """Differences along the rows of `steps`, which lie inside the box.

    Along directions that are conjugate for the Hessian, ill-conditioning costs no precision.
    """

    def __init__(self, centre: np.ndarray, steps: np.ndarray, central: bool) -> None:
        self.centre, self.neighbours = centre, steps[:0]
        self._points = centre + np.concatenate([0 * steps[:1], steps, *[-steps] * central])

    def __len__(self) -> int:
        return len(self._points) - self.skips_centre

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self._points[self.skips_centre :][rows].copy()

    def slopes(self, values: np.ndarray) -> np.ndarray:
        dim = len(self.centre)
        ahead, behind = slice(1, dim + 1), slice(dim + 1, None) if len(values) > dim + 1 else [0]
        with np.errstate(all="ignore"):
            rises = values[ahead] - values[behind]
            runs = self._points[ahead] - self._points[behind]
            slopes, singular = lapack.dgesv(runs, np.where(np.isfinite(rises), rises, 0))[2:]
        return np.where((np.abs(slopes.T) < 1e150) & (not singular), slopes.T, 0)


class RandomDirection(Stencil):
    """SPSA: all continuous coordinates move at once, by random signs."""

    def __init__(self, space: Space, centre: np.ndarray, steps: np.ndarray, reach: int) -> None:
        super().__init__(space, centre, np.abs(steps), False, reach)
        self._ends = np.tile(centre, (2, 1))
        self._ends[:, self._axes] = space.clip(centre + [[1], [-1]] * steps)[:, self._axes]

    def __len__(self) -> int:
        return 3 + len(self.neighbours) - self.skips_centre

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.concatenate([self.centre[None], self._ends, self.neighbours])[
            self.skips_centre :
        ][rows]

    def slopes(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            slopes = (values[1] - values[2])[:, None] / (self._ends[0] - self._ends[1])
        return np.where(np.abs(slopes) < 1e150, slopes, 0)


class AlongAxes(Recipe):
    """Copies of `centre`, each with one coordinate changed."""

    def __init__(self, centre: np.ndarray, axes: np.ndarray, values: np.ndarray) -> None:
        self._centre, self._axes, self._values = centre, axes, values

    def __len__(self) -> int:
        return len(self._axes)

    def __getitem__(self, rows: slice) -> np.ndarray:
        axes = self._axes[rows]
        points = np.empty((len(axes), len(self._centre)))
        points[:] = self._centre
        points[np.arange(len(axes)), axes] = self._values[rows]
        return points
