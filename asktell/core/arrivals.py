"""The asynchronous mode, in which a generation is whichever results come in first."""

from collections.abc import Sequence

import numpy as np

from asktell.arrays import Array, namespace
from asktell.storage import Savable

from .generation import Generation


class Arrivals(Savable):
    """Results in the order of their arrival."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Array, float, np.ndarray | None, np.ndarray | None]] = []
        self._oldest = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, results: Generation, drawn_in: int) -> None:
        if drawn_in >= self._oldest:
            absent = [None] * len(results.losses)
            constraints = absent if results.constraints is None else results.constraints
            vectors = absent if results.vectors is None else results.vectors
            self._waiting += zip(results.points, results.losses, constraints, vectors)

    def take(self, count: int) -> Generation:
        """The newest `count` results. Older ones are dropped, or the backlog would only grow."""
        points, losses, constraints, vectors = zip(*self._waiting[-count:])
        self._waiting = self._waiting[:-count][-count:]
        stacked = namespace(points[0]).stack(points)
        generation = Generation(stacked, np.array(losses), _table(constraints), _table(vectors))
        generation.foreign = True
        return generation

    def drop_before(self, generation: int) -> None:
        """Results from before a restart would pull the new search back."""
        self._waiting, self._oldest = [], generation


def _table(rows: Sequence[np.ndarray | None]) -> np.ndarray | None:
    told = next((row for row in rows if row is not None), None)
    if told is None:
        return None
    unknown = np.full(len(told), np.nan)
    return np.array([unknown if row is None else row for row in rows])
