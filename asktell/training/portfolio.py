"""The state of a training run: its learners, which of them plays next, and its learning curve."""

from collections.abc import Mapping, Sequence

import numpy as np

from asktell.storage import Record, Recordable, make_generator

from .checker import Checker
from .episodes import EpisodeRunner, EpisodeSource, StepBudget, draw_seeds
from .final_score import reserved_steps
from .learner import Learner, start_learner
from .linear_search import LinearSearch
from .references import ReferenceEpisodes
from .result import CurvePoint
from .sharing import opening_steps, search_share

_MOST_SEARCH_PARAMETERS = 400  # with more, CMA-ES needs too many episodes to be worth a try
_TABLE_ENTROPY = 0.1  # a table cannot generalize, so it must keep exploring


class Portfolio(Recordable):
    """One learner for a named method. For "auto", two, with most steps to the one that is ahead.

    `steps` and `checking_steps` are the counts at the end of the latest generation.
    """

    def __init__(self, learners: list[Learner], rng: np.random.Generator) -> None:
        self.learners, self.rng = learners, rng
        self.checker = Checker()
        self.references = ReferenceEpisodes()
        self.steps = self.checking_steps = 0
        self._curve = np.zeros((0, 3))  # steps, learner, level: an array saves quickly
        self._search_allowance = 0.0  # the linear search's steps beyond its opening

    def to_record(self) -> Record:
        return {
            "learners": self.learners,
            "rng": self.rng,
            "checker": self.checker,
            "references": self.references,
            "steps": self.steps,
            "checking_steps": self.checking_steps,
            "curve": self._curve,
        }

    @classmethod
    def from_record(cls, record: Record) -> "Portfolio":
        self = cls(record["learners"], record["rng"])
        self.checker, self.references = record["checker"], record["references"]
        self.steps, self.checking_steps = record["steps"], record["checking_steps"]
        self._curve = record["curve"]
        if search := self._search:
            self._search_allowance = max(search.steps - opening_steps(search, None), 0)
        return self

    @property
    def history(self) -> list[CurvePoint]:
        return [self._point(row) for row in self._curve]

    @property
    def latest(self) -> CurvePoint:
        return self._point(self._curve[-1])

    def _point(self, row: np.ndarray) -> CurvePoint:
        steps, learner, level = row
        return CurvePoint(int(steps), self.learners[int(learner)].method, float(level))

    @property
    def _search(self) -> LinearSearch | None:
        last = self.learners[-1]
        return last if isinstance(last, LinearSearch) else None

    def advance(self, runner: EpisodeRunner, target: float | None, limit: int) -> bool:
        """One generation, and a check if one is due; false if the steps ran out first.

        Without a `target`, the source's threshold is one for as long as it holds.
        """
        reserve = reserved_steps(self.learners, self.checker, runner, limit)
        budget = StepBudget(runner, self.rng, limit - reserve, limit)
        learner, search = self._next_learner(runner.target(target)), self._search
        before = learner.steps
        if not learner.advance(budget):
            return False
        row = runner.steps, self.learners.index(learner), learner.levels[-1]
        self._curve = np.vstack([self._curve, row])
        if search and learner is not search:
            self._search_allowance += (learner.steps - before) * search_share(search, learner)
        self.checker.check(learner, runner.target(target), budget)
        self.steps, self.checking_steps = runner.steps, runner.checking_steps
        return True

    def _next_learner(self, target: float | None) -> Learner:
        search = self._search
        if search and search.steps < opening_steps(search, target) + self._search_allowance:
            return search
        return self.learners[0]


def start_portfolio(
    source: EpisodeSource,
    method: str,
    hidden: Sequence[int] | None,
    seed: int | None,
    options: Mapping[str, object],
) -> Portfolio:
    rng = make_generator(seed)
    main_seed, search_seed = draw_seeds(rng, 2)
    interface = source.interface(as_index=not hidden)
    if method != "auto":
        return Portfolio([start_learner(method, interface, hidden, main_seed, options)], rng)

    is_discrete, is_table = interface.actions.choices is not None, interface.observations.states
    options = {"entropy": _TABLE_ENTROPY} if is_table and is_discrete else {}
    main = start_learner("ppo" if is_discrete else "npg", interface, hidden, main_seed, options)
    if is_table or hidden or interface.make_policy(()).x0.size > _MOST_SEARCH_PARAMETERS:
        return Portfolio([main], rng)
    search = LinearSearch(source.interface(as_index=False), search_seed, source.wave)
    return Portfolio([main, search], rng)
