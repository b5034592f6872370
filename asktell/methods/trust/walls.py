"""The linear limits on a step: those of the space, and one that keeps clear of failures."""

import numpy as np

from asktell.spaces.polytope import least_distance
from asktell.spaces.space import Space

from .region import Region
from .samples import Samples
from .subproblem import Walls

_NEARBY = 4.0  # radii
_FEWEST_FAILURES = 2  # a single one may be chance
_MOST_POINTS = 40  # of each kind


def walls_of_space(space: Space, region: Region) -> Walls:
    normals, room = space.walls_near(region.centre)
    normals = normals @ region.frame
    lengths = np.hypot.reduce(normals, axis=1, initial=0)
    with np.errstate(over="ignore"):
        return Walls(normals / lengths[:, None], np.maximum(room, 0) / lengths)


def wall_against_failures(samples: Samples, region: Region) -> Walls | None:
    """The plane midway between nearby failures and successes, if one separates them.

    A simulator that breaks down beyond some limit then acts like a constraint.
    """
    if len(samples.failures) < _FEWEST_FAILURES:
        return None
    bad, good = _nearby(samples.failures, region), _nearby(samples.points, region)
    if len(bad) < _FEWEST_FAILURES:
        return None
    good = np.vstack([good, np.zeros(len(region.centre))])
    gaps = (bad[:, None] - good).reshape(-1, len(region.centre))
    normal = least_distance(-gaps, np.full(len(gaps), -1.0))
    if normal is None:
        return None
    normal /= np.linalg.norm(normal)
    return Walls(normal[None], np.array([(bad @ normal).min() + (good @ normal).max()]) / 2)


def _nearby(points: np.ndarray, region: Region) -> np.ndarray:
    offsets = region.offsets(points)
    return offsets[np.abs(offsets).max(axis=1) < _NEARBY][-_MOST_POINTS:]
