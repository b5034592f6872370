"""The results at the points of a finite space, so that none is evaluated twice."""

import numpy as np

from asktell.core.generation import Generation
from asktell.spaces.space import Space
from asktell.storage import Savable, make_generator

_MOST_POINTS = 20_000  # the oldest are forgotten
_ATTEMPTS = 12  # at a new point nearby, each reaching twice as far, before the space is listed


class Visited(Savable):
    """A point is known by a 64-bit hash of its row. `outputs` are its loss and constraints."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._keys, self._outputs = np.empty(0, np.uint64), np.empty((0, 1))
        self._factors = make_generator(0).integers(2**64, size=space.size, dtype=np.uint64) | 1

    @staticmethod
    def suits(space: Space) -> bool:
        return space.discrete is not None and bool(space.discrete.all())

    def _keys_of(self, points: np.ndarray) -> np.ndarray:
        return self._space.rows(points).astype(np.int64).astype(np.uint64) @ self._factors

    def add(self, generation: Generation) -> None:
        outputs = generation.losses[:, None]
        if generation.constraints is not None:
            outputs = np.hstack([outputs, generation.constraints])
        width = max(outputs.shape[1], self._outputs.shape[1])  # failures come without constraints
        outputs = np.vstack([_widened(self._outputs, width), _widened(outputs, width)])
        keys = np.append(self._keys, self._keys_of(generation.points[:]))
        kept = max(_MOST_POINTS, 2 * len(generation.losses))
        self._keys, self._outputs = keys[-kept:], outputs[-kept:]

    def recall(self, points: np.ndarray) -> Generation:
        """A point for which another was run in its place counts as failed."""
        matches = self._keys_of(points)[:, None] == self._keys
        outputs = np.where(
            matches.any(axis=1)[:, None], self._outputs[matches.argmax(axis=1)], np.nan
        )
        return Generation(points, outputs[:, 0], outputs[:, 1:] if outputs.shape[1] > 1 else None)

    def new_among(self, points: np.ndarray) -> np.ndarray:
        return points[self._is_new(points)]

    def _is_new(self, points: np.ndarray, taken: np.ndarray | None = None) -> np.ndarray:
        """Of equal points, only the first is."""
        known = self._keys if taken is None else np.append(self._keys, self._keys_of(taken))
        keys, is_first = self._keys_of(points), np.zeros(len(points), bool)
        is_first[np.unique(keys, return_index=True)[1]] = True
        return is_first & ~np.isin(keys, known)

    def replace_known(
        self, points: np.ndarray, rng: np.random.Generator, taken: np.ndarray | None = None
    ) -> np.ndarray:
        """`points`, with new ones for those that are known or `taken`, while any are left."""
        space, points = self._space, points.copy()
        for attempt in range(_ATTEMPTS):
            known = np.flatnonzero(~self._is_new(points, taken))
            if not len(known):
                return points
            reach = 2.0**attempt / space.dim**0.5 * space.unit(points[known[0]])
            moves = reach * rng.standard_normal((len(known), space.dim))
            points[known] = space.evaluated(points[known] + moves)
        if (every := self._every_point()) is not None:
            known = np.flatnonzero(~self._is_new(points, taken))
            out = points if taken is None else np.vstack([points, taken])
            left = rng.permutation(every[self._is_new(every, out)])[: len(known)]
            points[known[: len(left)]] = left
        return points

    def _every_point(self) -> np.ndarray | None:
        space = self._space
        if space.point_count > _MOST_POINTS:
            return None
        every = space.every_point()
        return every[space.admits(every)]

    @property
    def is_complete(self) -> bool:
        space = self._space
        if space.polytope is None:
            return (
                len(self._keys) >= space.point_count
                and len(np.unique(self._keys)) >= space.point_count
            )
        every = self._every_point()
        return every is not None and not self._is_new(every).any()


def _widened(outputs: np.ndarray, width: int) -> np.ndarray:
    missing = width - outputs.shape[1]
    return np.pad(outputs, ((0, 0), (0, missing)), constant_values=np.nan) if missing else outputs
