"""Points with their results, and the order in which results rank."""

import math
from collections.abc import Iterator

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.storage import Recordable, Savable

from .trajectory import Trajectory

Episodes = list[Trajectory | None]  # None where an evaluation failed


class Recipe(Recordable):
    """Points that are computed when a slice of them is read, and so need not fit in memory."""

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rows: slice) -> Array:
        raise NotImplementedError

    def pieces(self, position: int) -> Iterator[Array]:
        """One point in consecutive pieces, for a reader that has no room for all of it."""
        yield self[position : position + 1][0]


Points = Array  # one point a row, or a `Recipe`


class Generation(Savable):
    """Points and their results, as an algorithm gets them.

    Attributes:
        points: One point a row.
        losses: What to minimize; NaN where an evaluation failed.
        constraints: A row for each point, at most 0 where met; `None` without constraints.
        vectors: A row for each point, all NaN where it failed: its objectives, all minimized, or
            its residuals after the robust loss, whose squares sum to its loss. `None` for a scalar
            goal, and until the first residuals have come.
        trajectories: The episodes, for algorithms that learn from them.
        foreign: The points may come from earlier distributions, as in the asynchronous mode.
    """

    vectors: np.ndarray | None = None
    trajectories: Episodes | None = None
    foreign = False

    def __init__(
        self,
        points: Points,
        losses: np.ndarray,
        constraints: np.ndarray | None = None,
        vectors: np.ndarray | None = None,
    ) -> None:
        self.points, self.losses, self.constraints = points, losses, constraints
        self.vectors = vectors

    @property
    def all_failed(self) -> bool:
        return math.isnan(self.losses.item(0)) and bool(np.isnan(self.losses).all())

    def part(self, start: int, stop: int) -> Generation:
        constraints = None if self.constraints is None else self.constraints[start:stop]
        vectors = None if self.vectors is None else self.vectors[start:stop]
        return Generation(self.points[start:stop], self.losses[start:stop], constraints, vectors)

    def best(self) -> tuple[int, float]:
        return best_of(self.losses, self.constraints)

    def best_rank(self) -> tuple[float, float]:
        """The best point's violation and loss; infinite if all failed."""
        i, violation = self.best()
        loss = self.losses.item(i)
        return (violation, loss) if loss < math.inf else (math.inf, math.inf)


def violations(constraints: np.ndarray | None, count: int) -> np.ndarray:
    """By how much each candidate breaks its constraints, summed."""
    return np.zeros(count) if constraints is None else np.maximum(constraints, 0).sum(axis=1)


def best_of(losses: np.ndarray, constraints: np.ndarray | None) -> tuple[int, float]:
    """The best candidate's index and violation: feasible before infeasible, failures last."""
    i = int(losses.argmin())  # a NaN, if there is one
    if constraints is None and not math.isnan(losses[i]):
        return i, 0.0
    violation = violations(constraints, len(losses))
    i = int(np.lexsort((losses, violation, np.isnan(losses)))[0])
    return i, float(violation[i])


class BestPoint(Savable):
    """The best point so far. Its `rank` is its violation, then its loss."""

    def __init__(self, point: Array) -> None:
        self.point = point
        self.rank = (math.inf, math.inf)

    @property
    def loss(self) -> float:
        return self.rank[1]

    def see(self, generation: Generation) -> bool:
        """Whether `generation` holds a better point."""
        rank = generation.best_rank()
        if not rank < self.rank:
            return False
        i, _ = generation.best()
        self.rank, self.point = rank, arrays.copy(generation.points[i : i + 1][0])
        return True
