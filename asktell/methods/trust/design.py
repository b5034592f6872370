"""The first points of a search: one step along each coordinate."""

import numpy as np

from asktell.spaces.space import Space
from asktell.storage import Savable

from .region import Region
from .samples import Samples

_JITTER = 0.1  # of a step; at round points, exact values would look rounded
_MOST_FAILURES = 4  # along one coordinate, each of which halves its step and turns it round
_FAINT = 1e-4  # a rise beside the largest, below which a step was too short for its variable
_VISIBLE = 30.0  # times the rounding
_STRETCH = 100.0


class Design(Savable):
    """It also corrects the region's width along coordinates whose first step says little."""

    def __init__(self, space: Space, centre: np.ndarray) -> None:
        self._space = space
        self._waiting = list(range(space.dim))
        self._asked: list[int] = []
        above, below = space.high - centre, centre - space.low
        goes_up = np.where(above == below, centre <= 0, above > below)  # inward, or else toward 0
        self._signs = np.where(goes_up, 1.0, -1.0)
        self._failures = np.zeros(space.dim, int)
        self._rises: dict[int, np.ndarray] = {}

    def propose(self, region: Region, count: int, rng: np.random.Generator) -> np.ndarray:
        points: list[np.ndarray] = []
        self._asked = []
        while self._waiting and len(points) < count:
            point = self._step_along(self._waiting[0], region, rng)
            coordinate = self._waiting.pop(0)
            if (point != region.centre).any():  # it is the centre's own option of a choice
                points.append(point)
                self._asked.append(coordinate)
        return np.reshape(points, (-1, self._space.dim))

    def _step_along(self, coordinate: int, region: Region, rng: np.random.Generator) -> np.ndarray:
        """To the side that has room."""
        space, centre = self._space, region.centre
        if space.one_hot[coordinate]:
            options = space.neighbours(centre)
            return next(iter(options[options[:, coordinate] > centre[coordinate]]), centre)
        length = region.widths[coordinate] * rng.uniform(1 - _JITTER, 1 + _JITTER)
        length = max(length, space.unit(centre)[coordinate]) * self._signs[coordinate]
        ends = np.tile(centre, (2, 1))
        ends[:, coordinate] += length, -length
        ends = space.project(ends)
        ahead, behind = np.abs(ends[:, coordinate] - centre[coordinate])
        return ends[int(ahead < (1 - _JITTER) * behind)]

    def update(self, rises: np.ndarray, region: Region, samples: Samples) -> None:
        """`rises` are the outputs at the proposed points, less those at the centre."""
        for coordinate, rise in zip(self._asked, rises):
            if not np.isnan(rise).any():
                self._rises[coordinate] = np.abs(rise)
            elif self._failures[coordinate] < _MOST_FAILURES:
                self._failures[coordinate] += 1
                self._signs[coordinate] *= -1
                self._waiting.append(coordinate)
                if self._failures[coordinate] > 1:
                    region.stretch(coordinate, 1 / 2)
        if self._rises and not self._waiting:
            self._stretch_faint(region, samples)

    def _stretch_faint(self, region: Region, samples: Samples) -> None:
        """A variable that starts far below 1 may just be far too small."""
        space, rises = self._space, np.array(list(self._rises.values()))
        rounding = samples.rounding.relative * np.abs(samples.outputs[0])
        faint = np.maximum(_FAINT * rises.max(axis=0), _VISIBLE * rounding)
        room = np.minimum(1.0, space.high / 5 - space.low / 5) / region.widths
        for coordinate, rise in zip(self._rises, rises):
            if (rise <= faint).all() and room[coordinate] > 10 and not self._failures[coordinate]:
                region.stretch(coordinate, min(_STRETCH, room[coordinate]))
                self._waiting.append(coordinate)
