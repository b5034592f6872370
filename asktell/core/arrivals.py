"""The asynchronous mode, in which a generation is whichever results come in first."""

import numpy as np

from asktell.arrays import Array, namespace
from asktell.storage import Savable

from .generation import Generation


class Arrivals(Savable):
    """Results in the order of their arrival."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Array, float, np.ndarray | None]] = []
        self._oldest = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, results: Generation, drawn_in: int) -> None:
        if drawn_in >= self._oldest:
            table = results.constraints
            rows = [None] * len(results.losses) if table is None else list(table)
            self._waiting += zip(results.points, results.losses, rows)

    def take(self, count: int) -> Generation:
        """The newest `count` results. Older ones are dropped, or the backlog would only grow."""
        points, losses, rows = zip(*self._waiting[-count:])
        self._waiting = self._waiting[:-count][-count:]
        generation = Generation(namespace(points[0]).stack(points), np.array(losses))
        generation.foreign = True
        told = [row for row in rows if row is not None]
        if told:
            unknown = told[0] * np.nan
            generation.constraints = np.array([unknown if row is None else row for row in rows])
        return generation

    def drop_before(self, generation: int) -> None:
        """Results from before a restart would pull the new search back."""
        self._waiting, self._oldest = [], generation
