"""One generation, put together from the operators that the allocation has picked."""

import numpy as np

from asktell.storage import Savable

from .allocation import OPERATORS
from .exploration import Multistart, Sweep
from .model_step import ModelStep
from .surrogates import Surrogates
from .variation import Variation, scatter

_POINTS_A_FIT = 3
_MOST_FITS = 32  # for one generation; evolution fills the rest
_REPEATS_UNDER_NOISE = 0.15  # their share; they show how large the noise is
_MULTISTART_REACH = 5.0  # first step sizes, where there are no bounds
NO_OPERATOR = -1


class Proposal(Savable):
    """For each point, the point that it came from, and the index of its operator."""

    def __init__(self, points: np.ndarray, parents: np.ndarray, operators: np.ndarray) -> None:
        self.points, self.parents, self.operators = points, parents, operators
        self.is_own = np.ones(len(points), bool)

    def disown(self, is_replaced: np.ndarray) -> None:
        self.is_own = ~is_replaced


class Proposer:
    """`surrogates` has the Gaussian processes, then the Taylor models."""

    def __init__(
        self,
        variation: Variation,
        surrogates: list[Surrogates],
        noisy: bool,
        sweep: Sweep | None = None,
        multistart: Multistart | None = None,
    ) -> None:
        self._variation, self._surrogates, self._noisy = variation, surrogates, noisy
        self._sweep, self._multistart = sweep, multistart
        self._known, self._rng = variation.known, variation.rng
        self._front = self._known.scaled(self._known.front)  # with what the models expect to add
        self._parts: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []
        self._fits = 0

    def propose(self, size: int, shares: np.ndarray) -> Proposal:
        variation = self._variation
        repeats = self._rng.binomial(size, _REPEATS_UNDER_NOISE * self._noisy)
        if repeats:
            parents = variation.front_parents(repeats)
            self._add(NO_OPERATOR, self._known.points[parents], parents)
        for operator, count in enumerate(self._rng.multinomial(size - repeats, shares).tolist()):
            if count:
                self._propose_by(operator, count)
        if missing := size - sum(len(points) for points, _, _ in self._parts):
            self._add(OPERATORS.index("breed"), *variation.breed(missing))
        points, parents, operators = map(np.concatenate, zip(*self._parts))
        return Proposal(variation.space.project(points), self._known.points[parents], operators)

    def _add(self, operator: int, points: np.ndarray, parents: np.ndarray | int) -> None:
        count = len(points)
        self._parts.append((points, np.broadcast_to(parents, count), np.full(count, operator)))

    def _propose_by(self, operator: int, count: int) -> None:
        """At most `count` points."""
        name, variation = OPERATORS[operator], self._variation
        if name in ("process", "taylor"):
            while count > 0 and self._fits < _MOST_FITS:
                parent = int(variation.front_parents(1)[0])
                count -= self._step(operator, name == "taylor", parent, min(count, _POINTS_A_FIT))
        elif name == "sweep" and self._sweep is not None:
            self._add(operator, self._sweep.next_points(count), 0)
        elif name == "multistart" and self._multistart is not None:
            if (parent := self._multistart.row(self._known)) >= 0:
                self._step(operator, False, parent, 1)
            else:
                centre = self._known.points[variation.front_parents(1)[0]]
                reach = _MULTISTART_REACH * variation.sigma
                count = min(count, self._multistart.draws_left)
                self._add(operator, scatter(variation.space, centre, reach, count, self._rng), 0)
        else:
            self._add(operator, *getattr(variation, name)(count))

    def _step(self, operator: int, smooth: bool, parent: int, count: int) -> int:
        surrogates = self._surrogates[smooth]
        step = ModelStep(self._variation, surrogates, parent, self._front, self._noisy)
        points = step.best(count)
        self._add(operator, points, parent)
        self._front, self._fits = step.front, self._fits + 1
        return len(points)
