"""What a run with several objectives reports."""

import math

import numpy as np

from asktell.core.algorithm import Algorithm
from asktell.core.goals import ScalarGoal
from asktell.core.tally import Verdict
from asktell.spaces.space import Space
from asktell.storage import Savable

from . import measures
from .archive import FrontArchive
from .points import Front, FrontTable


class FrontBooks(Savable):
    """The front is that of the results, or under noise that of the algorithm's estimates."""

    def __init__(self, space: Space, goal: ScalarGoal) -> None:
        self._space, self._signs = space, goal.turned(np.ones(goal.objectives))
        self.archive = FrontArchive(space.size, goal.objectives)

    def _table(self, algorithm: Algorithm) -> FrontTable:
        estimated = algorithm.estimated_front() if algorithm.noisy else None
        if estimated is None or estimated.vectors is None:
            return self.archive.table
        vectors, constraints = estimated.vectors, estimated.constraints
        constraints = vectors[:, :0] if constraints is None else constraints
        return FrontTable(self._space.rows(estimated.points), vectors, constraints)

    def so_far(self, algorithm: Algorithm) -> Front:
        return Front(self._table(algorithm), self._space, self._signs)

    def verdict(self, verified: Verdict, best: Verdict, algorithm: Algorithm) -> Verdict:
        """The compromise. `verified` is that already if it has been measured under noise."""
        if verified.errors is not None:
            return verified
        table = self._table(algorithm)
        if not len(table.rows):
            return best
        row, vector, constraints = (column[measures.compromise(table.vectors)] for column in table)
        violation = float(np.maximum(constraints, 0).sum())
        at_row = constraints if len(constraints) else None
        verdict = Verdict(row, float(vector[0]), violation, at_row, vector=vector)
        if algorithm.noisy:
            verdict.error, verdict.errors = math.inf, np.full(len(vector), math.inf)
        return verdict
