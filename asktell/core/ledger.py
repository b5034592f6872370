"""Which candidates are out, and what has come back."""

from typing import Any

import numpy as np

from asktell.arrays import Array, namespace
from asktell.storage import Savable

from .batch import Batch, Draw, Origin
from .result import best_of


class Generation(Savable):
    """Points and their results, as a method's `_update` gets them.

    `losses` are minimized, and NaN where an evaluation failed.
    """

    trajectories: Any = None
    constraints: Any = None
    foreign = False  # the points may come from earlier distributions (asynchronous mode)

    def __init__(self, points: Array, losses: np.ndarray) -> None:
        self.points = points
        self.losses = losses

    def head(self, count: int) -> "Generation":
        head = Generation(self.points[:count], self.losses[:count])
        head.constraints = None if self.constraints is None else self.constraints[:count]
        return head

    def best(self) -> tuple[int, float]:
        return best_of(self.losses, self.constraints)


class Entry(Generation):
    """A draw whose results are coming in."""

    def __init__(self, draw: Draw, points: Array, role: str) -> None:
        self.points = points
        self.draw = draw
        self.role = role
        self.size = self.missing = len(points)
        self.losses = np.empty(self.size)
        self.told = bytearray(self.size)
        self.asked = 0
        self.failures = 0

    def fill(
        self, start: int, stop: int, losses: np.ndarray, trajectories: Any, constraints: Any
    ) -> None:
        self.losses[start:stop] = losses
        self.told[start:stop] = b"\1" * (stop - start)
        self.missing -= stop - start
        if trajectories is not None:
            self.trajectories = self.trajectories or [None] * self.size
            self.trajectories[start:stop] = trajectories
        if constraints is not None:
            if self.constraints is None:
                self.constraints = np.full((self.size, constraints.shape[1]), np.nan)
            self.constraints[start:stop] = constraints


class Ledger(Savable):
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.asked = 0
        self.entries: dict[int, Entry] = {}

    def open(self, points: Array, role: str, generation: int, group: int) -> Entry:
        # A generation's seeds must not depend on how many surplus candidates came before it.
        stream = 2 * generation if role == "generation" else 2 * self.asked + 1
        draw = Draw(self.origin, self.asked, points, generation, stream, group)
        entry = self.entries[draw.key] = Entry(draw, points, role)
        return entry

    def hand_out(self, entry: Entry, most: float) -> tuple[Draw, int, int]:
        start = entry.asked
        entry.asked = int(min(entry.size, start + most))
        self.asked += entry.asked - start
        return entry.draw, start, entry.asked

    def abandon(self, entry: Entry) -> None:
        """Hand out no more of `entry`; it closes once what is out has come back."""
        entry.missing -= entry.size - entry.asked
        entry.size = entry.asked
        if not entry.missing:
            self.entries.pop(entry.draw.key, None)

    def check(self, batch: Batch) -> None:
        """Raise unless each candidate of `batch` is ours, is out, and stands in it once."""
        if not isinstance(batch, Batch):
            raise TypeError(
                f"tell needs the Batch that ask returned, or a part such as batch[2:5] or "
                f"batch[[i]]; got {type(batch).__name__}"
            )
        if batch.origin.token != self.origin.token:
            raise ValueError("this batch is foreign: it was asked from another optimizer")
        for draw, start, stop in batch.runs:
            entry = self.entries.get(draw.key)
            if draw.key + stop > self.asked:
                raise ValueError("this batch is foreign: it was asked after this state was saved")
            told = start if entry is None else entry.told.find(1, start, stop)
            if told >= 0:
                raise ValueError(f"the candidate with id {draw.key + told} was already told")
        if len(batch.runs) > 1 and len(set(batch.ids)) < len(batch):
            raise ValueError("a candidate stands twice in this batch; each is told once")

    def pending(self) -> Batch:
        runs = []
        for entry in self.entries.values():
            start = entry.told.find(0, 0, entry.asked)
            while start >= 0:
                stop = entry.told.find(1, start, entry.asked)
                stop = entry.asked if stop < 0 else stop
                runs.append((entry.draw, start, stop))
                start = entry.told.find(0, stop, entry.asked)
        return Batch(self.origin, tuple(runs))


class Arrivals(Savable):
    """Results in the order of their arrival, for the asynchronous mode."""

    def __init__(self) -> None:
        self._waiting: list[tuple[Array, float, Any]] = []
        self._oldest = 0

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, entry: Entry, start: int, stop: int) -> None:
        if entry.draw.generation >= self._oldest:
            table = entry.constraints
            rows = [None] * (stop - start) if table is None else table[start:stop]
            self._waiting += zip(entry.points[start:stop], entry.losses[start:stop], rows)

    def take(self, count: int) -> Generation:
        """The newest `count` results. Older ones are dropped, or the backlog would only grow."""
        points, losses, rows = zip(*self._waiting[-count:])
        self._waiting = self._waiting[:-count][-count:]
        generation = Generation(namespace(points[0]).stack(points), np.array(losses))
        generation.foreign = True
        told = [row for row in rows if row is not None]
        if told:
            generation.constraints = np.array([told[0] * np.nan if r is None else r for r in rows])
        return generation

    def drop_before(self, generation: int) -> None:
        """Results from before a restart would pull the new run back."""
        self._waiting, self._oldest = [], generation
