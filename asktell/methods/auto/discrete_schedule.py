"""The choices of `Auto` where orders, bits or choices make up much of the space."""

import math

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.generation import Generation, Points
from asktell.methods.discrete.search import IteratedSearch
from asktell.methods.local.finite_difference import DifferenceDescent
from asktell.methods.model.model_search import MODEL_LIMIT
from asktell.methods.trust.search import TrustSearch, first_noise_test
from asktell.spaces.named import NamedSpace
from asktell.spaces.space import Space

from .findings import Findings
from .schedule import Schedule
from .stages import GlobalStage, Stage

_FEWEST_CHOICES = 8  # or bits, for the discrete search to pay
_LEAST_SHARE = 1 / 3  # of all variables
_MOST_FOR_ONE_MODEL = 30  # coordinates of a mixed space: a model of all sees how they interact
_MOST_FOR_A_MODEL, _MOST_FOR_DESCENT = 15, 1000  # continuous variables
_FIRST_TURN = 6  # evaluations for each of those
_POLISHING_LEAD = 20  # evaluations a coordinate, beyond those of CMA-ES
_FIRST_SWEEPS = 0.5  # of the discrete moves, without a gain
_MOST_DOUBLINGS = 8


def suits_discrete_search(space: Space) -> bool:
    if not isinstance(space, NamedSpace) or space.permuted.any():
        return bool(space.permuted.any())
    counts = space.columns.counts
    choices, varying = (space.columns.is_unordered | (counts == 2)).sum(), (counts > 1).sum()
    largest = MODEL_LIMIT if space.is_conditional else _MOST_FOR_ONE_MODEL * (choices < varying)
    if space.dim <= largest:
        return False
    return choices >= max(_FEWEST_CHOICES, _LEAST_SHARE * varying)


class ContinuousPart(Algorithm):
    """Runs `inner` on the coordinates in `part`, while the others stay where they are."""

    reads_constraints = True
    reads_failures = True

    def __init__(self, setup: Setup, part: np.ndarray, inner: Algorithm) -> None:
        super().__init__(setup)
        self._part, self._inner = part, inner
        self._proposal: Points = None

    def propose(self) -> np.ndarray:
        self._proposal = self._inner.propose()
        points = np.tile(self.mean, (len(self._proposal), 1))
        points[:, self._part] = self._inner.space.rows(self._proposal[:])
        return points

    def update(self, generation: Generation) -> str | None:
        own = Generation(self._proposal, generation.losses, generation.constraints)
        return self._inner.update(own) if self._inner.prepare(own) else None

    def set_workers(self, workers: int) -> None:
        self._inner.set_workers(workers)


class ContinuousStage(Stage):
    """It ends after `turn` evaluations."""

    turn = 0.0

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        return "its turn is over" if self.spent >= self.turn else None


class DiscreteStage(Stage):
    """It ends once it has gained nothing in `patience` sweeps of its moves."""

    algorithm: IteratedSearch
    is_sampler = True
    patience = math.inf

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        search = self.algorithm
        search.set_budget(findings.budget)
        idle = min(search.idle_sweeps, self.spent / search.breadth)
        return "it has stalled" if idle > self.patience else None


class DiscreteSchedule(Schedule):
    """The discrete search and a local search on the continuous variables take turns.

    Turns grow longer. When both fail, CMA-ES moves all variables at once, unless there are orders.
    """

    _search: IteratedSearch | None = None
    _continuous: ContinuousStage | None = None  # unfinished
    _is_polished = False  # the continuous variables of the best point
    _polish_spent = _fruitless_rounds = 0

    @property
    def first_noise_test(self) -> int:
        return first_noise_test(self.workers)

    def first(self) -> Stage:
        self._search = self._continuous = None
        return self._discrete("it suits orders, bits and choices")

    def under_noise(self, running: Stage | None) -> Stage:
        if self._part_is_searched_apart and not self._space.permuted.any():
            return super().under_noise(running)
        return self.first()

    def after(self, done: Stage) -> Stage:
        findings = self._findings
        self._account_for(done)
        if findings.noisy:
            return self._go_on_under_noise(done)
        if not self._part_is_searched_apart:
            self.ending = done.ending
            return done.again()
        if isinstance(done, ContinuousStage):
            self._polish_spent += done.spent
            self._is_polished = not (done.won and done.spent >= done.turn)
            self._continuous = None if self._is_polished else done
            return self._discrete(f"the continuous variables have moved ({done.ending})")
        if done.won:
            self._continuous, self._is_polished, self._fruitless_rounds = None, False, 0
        is_due = self._polish_spent <= _POLISHING_LEAD * self._space.dim + self._effort.global_spent
        is_due |= done.won or bool(self._space.permuted.any())
        if is_due and not self._is_polished and (stage := self._polish(done)):
            return stage
        if isinstance(done, GlobalStage):
            return self._discrete(f"other discrete values may be better ({done.ending})")
        self._fruitless_rounds += 1
        if not self._space.permuted.any():
            return self._next_global(done.ending)
        if (done.ending or "").startswith("converged"):
            self.ending = done.ending
        return self._discrete(f"other discrete values may be better ({done.ending})")

    @property
    def _part_is_searched_apart(self) -> bool:
        space = self._space
        assert space.discrete is not None
        return 0 < (~space.discrete).sum() <= _MOST_FOR_DESCENT and space.polytope is None

    def _discrete(self, why: str) -> Stage:
        findings = self._findings
        takes_turns = self._part_is_searched_apart and not findings.noisy
        workers = 1 if self._asynchronous else self.workers
        if self._search is None:
            self._search = IteratedSearch(
                self._setup(self._starts.sigma0), holds_continuous=takes_turns
            )
            self._hand_points_to(self._search)
        elif findings.any_succeeded:
            self._search.take_in(findings.incumbent.as_generation())
        self._search.set_workers(workers)
        stage = DiscreteStage(self._search)
        if takes_turns:
            stage.patience = _FIRST_SWEEPS * 2 ** min(self._fruitless_rounds, _MOST_DOUBLINGS)
        return self._begin(stage, "discrete search", why)

    def _polish(self, done: Stage) -> Stage | None:
        space, findings = self._space, self._findings
        centre = space.evaluated(findings.centre[None])[0]
        assert space.discrete is not None
        if not (part := ~space.discrete & space.active(centre[None])[0]).any():
            return None
        stage = self._continuous or ContinuousStage(self._search_part(centre, part))
        stage.turn = max(2 * stage.turn, _FIRST_TURN * (part.sum() + 1) * self.workers**0.5)
        why = f"the discrete ones have settled ({done.ending})"
        return self._begin(stage.again(), "local search of the continuous variables", why)

    def _search_part(self, centre: np.ndarray, part: np.ndarray) -> Algorithm:
        space, findings = self._space, self._findings
        whole = self._setup(self._starts.sigma0, centre)
        own = Space(centre[part], np.column_stack([space.low[part], space.high[part]]))
        scales = own.lengths(findings.local_scales[part])
        setup = whole._replace(space=own, mean=own.start, sigma=scales)
        workers = 1 if self._asynchronous else self.workers
        if own.dim <= _MOST_FOR_A_MODEL and self._uses("trust"):
            return ContinuousPart(whole, part, TrustSearch(setup, workers=workers))
        descent = DifferenceDescent(setup, workers=workers, rounding=findings.rounding)
        return ContinuousPart(whole, part, descent)
