"""Two ways out of a front that is only the best one nearby."""

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.generation import Generation
from asktell.methods.local.coordinate_search import BrentStep
from asktell.storage import Savable

from .evaluated import Evaluated
from .variation import Variation

_MOST_SETBACKS = 3
_FIRST_ROUNDS, _PATIENT_ROUNDS = 12, 40  # enough for a smooth function, and between two dips
_WORTHWHILE = 0.01  # a gain beside the front's range
_OPENING_ROUNDS = 5  # which show whether the gains of several coordinates add up
_OPENING_SHARE, _TRIAL_SHARE, _PROVEN_SHARE = 0.3, 0.1, 0.5  # of the evaluations
_FULL_SHARES_FROM = 6  # coordinates; with fewer, other operators find the same dips
_MULTISTART_SHARE, _RAMP = 0.4, 50  # reached after so many evaluations times the dimension squared
_DESCENTS_REMEMBERED = 4
_LEAST_STARTS, _MOST_MISSES, _SHORTEST_STEP = 4, 4, 0.02


class Sweep(Savable):
    """A global search along each coordinate from a point of the front, for one that dominates it.

    It pays off late or never, so it claims its share of the evaluations before it has earned it.
    """

    def __init__(self, variation: Variation, number: int) -> None:
        known, parent = variation.known, variation.front_parents(1)[0]
        setup = Setup(variation.space, variation.rng, known.points[parent], variation.sigma)
        self._search = BrentStep(setup)
        self._values, self._span = known.outputs[parent, : known.objectives], known.span
        self.number = number  # of sweeps so far
        self._loss = self._lowest = 0.0  # at the search's mean, and anywhere
        self._rounds = self._gained_at = self._setbacks = 0
        self.is_over = self._is_separable = False
        self._search.update(Generation(self._search.propose(), np.zeros(1)))
        self._begin_round()

    def _begin_round(self) -> None:
        self._round = self._search.propose()[:]
        self._results = np.empty((0, len(self._span)))

    @property
    def claim(self) -> float:
        if self._setbacks or self._rounds > self._gained_at + _PATIENT_ROUNDS:
            return 0.0
        share = (_OPENING_SHARE if self._rounds < _OPENING_ROUNDS else _TRIAL_SHARE) / self.number
        if self._gained_at > (0 if self._is_separable else _FIRST_ROUNDS):
            share = _PROVEN_SHARE
        return share * min(self._round.shape[1] / _FULL_SHARES_FROM, 1) ** 2

    def next_points(self, count: int) -> np.ndarray:
        return self._round[len(self._results) :][:count]

    def take(self, outputs: np.ndarray) -> None:
        """The outputs at the next points; NaN where they failed."""
        values, constraints = np.hsplit(outputs, [len(self._span)])
        values = np.where((constraints > 0).any(axis=1, keepdims=True), np.nan, values)
        self._results = np.vstack([self._results, values])
        if len(self._results) == len(self._round):
            self._end_round()
            self._begin_round()

    def _end_round(self) -> None:
        rises = (self._results - self._values) / self._span
        sums, worst = rises.sum(axis=1), rises.max(axis=1)
        losses = self._loss + np.where(worst > 0, np.maximum(sums, worst), sums)
        joins_gains = (self._round == self._search.mean).all()
        reason = self._search.update(Generation(self._round, losses))
        lowest = float(np.nan_to_num(losses, nan=np.inf).min())
        self._rounds += not joins_gains
        if joins_gains:
            self._is_separable = reason is None
        if lowest < self._lowest - _WORTHWHILE:
            self._gained_at = self._rounds
        # Variables that interact a little do no harm, as long as their joined gains are a gain.
        self._setbacks += bool(joins_gains and lowest > self._lowest)
        self._lowest = min(self._lowest, lowest)
        for row in np.flatnonzero((self._round == self._search.mean).all(axis=1)):
            self._values, self._loss = self._results[row], float(losses[row])
        is_lost = np.isnan(self._loss) or self._setbacks >= _MOST_SETBACKS
        self.is_over = is_lost or bool(reason and not joins_gains)


class Multistart(Savable):
    """Draws points anywhere, and takes model steps from the best until it is stuck or has arrived.

    `point` is where it stands, once it has drawn enough.
    """

    def __init__(self, dim: int) -> None:
        self._wanted = _LEAST_STARTS + dim
        self.point: np.ndarray | None = None
        self._drawn = 0
        self._stuck = 0.5  # the share of recent descents that did not reach the front

    def claim(self, told: int, dim: int) -> float:
        """Its share of the evaluations, which is worth most with few variables and many dips."""
        return _MULTISTART_SHARE * self._stuck * min(told / (_RAMP * dim**2), 1)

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
            self._stuck += (float(not has_arrived) - self._stuck) / _DESCENTS_REMEMBERED
