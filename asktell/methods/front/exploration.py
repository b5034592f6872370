"""Two ways out of a front that is only the best one nearby."""

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.generation import Generation
from asktell.methods.local.coordinate_search import BrentStep
from asktell.storage import Savable

from .evaluated import Evaluated
from .variation import Variation

_SUM_WEIGHT = 0.1  # beside the worst objective's, so that a gain in one alone counts too
_MOST_SETBACKS = 3
_LEAST_STARTS, _MOST_MISSES, _SHORTEST_STEP = 4, 4, 0.02


class Sweep(Savable):
    """A global search along each coordinate, for a point that dominates one of the front."""

    def __init__(self, variation: Variation) -> None:
        known, parent = variation.known, variation.front_parents(1)[0]
        setup = Setup(variation.space, variation.rng, known.points[parent], variation.sigma)
        self._search = BrentStep(setup)
        self._origin, self._span = known.outputs[parent, : known.objectives], known.span
        self._best, self._setbacks = 0.0, 0
        self.is_over = False
        self._search.update(Generation(self._search.propose(), np.zeros(1)))
        self._begin_round()

    def _begin_round(self) -> None:
        self._round, self._losses = self._search.propose()[:], np.empty(0)

    def next_points(self, count: int) -> np.ndarray:
        return self._round[len(self._losses) :][:count]

    def take(self, outputs: np.ndarray) -> None:
        """The outputs at the next points; NaN where they failed."""
        rises = (outputs[:, : len(self._span)] - self._origin) / self._span
        losses = rises.max(axis=1) + _SUM_WEIGHT * rises.sum(axis=1)
        losses[(outputs[:, len(self._span) :] > 0).any(axis=1)] = np.nan
        self._losses = np.append(self._losses, losses)
        if len(self._losses) < len(self._round):
            return
        reason = self._search.update(Generation(self._round, self._losses))
        # Variables that interact a little do no harm, as long as their joined gains are a gain.
        is_joined = len(self._round) == 1
        lowest = float(np.nan_to_num(self._losses, nan=np.inf).min())
        self._setbacks += is_joined and lowest > self._best
        self._best = min(self._best, lowest)
        self.is_over = self._setbacks >= _MOST_SETBACKS or bool(reason and not is_joined)
        self._begin_round()


class Multistart(Savable):
    """Draws points anywhere, and takes model steps from the best until it is stuck or has arrived.

    `point` is where it stands, once it has drawn enough.
    """

    def __init__(self, dim: int) -> None:
        self._wanted = _LEAST_STARTS + dim
        self.point: np.ndarray | None = None
        self._drawn = 0

    @property
    def draws_left(self) -> int:
        return max(self._wanted - self._drawn, 1)

    def row(self, known: Evaluated) -> int:
        """Of the point to step from, or -1 if it is time to draw."""
        if self.point is None or self._drawn < self._wanted:
            return -1
        return int(known.find(self.point[None])[0])

    def take(self, known: Evaluated, child: int, length: float) -> None:
        """`child` is -1 if it failed."""
        row = -1 if self.point is None else int(known.find(self.point[None])[0])
        is_better = child >= 0 and (row < 0 or known.closeness(np.array([row, child])).argmax())
        if is_better:
            self.point = known.points[child]
        self._drawn += 1
        if self._drawn <= self._wanted:
            return
        if row >= 0:
            known.judge_step(row, child, length, bool(is_better))
        if is_better:
            known.misses[child], row = known.misses[row], child
        has_arrived = row >= 0 and known.closeness(np.array([row]))[0] >= 0
        is_stuck = row < 0 or known.misses[row] >= _MOST_MISSES or known.steps[row] < _SHORTEST_STEP
        if has_arrived or is_stuck:
            self.point, self._drawn = None, 0
