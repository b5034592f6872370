"""The state of a training run: its learners, which of them plays next, and its learning curve."""

import contextlib
import copy
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from asktell.methods.policy.for_policies import optimizer_class
from asktell.methods.replay.off_policy import OffPolicyLearner
from asktell.policies.models import Perceptron, Table
from asktell.policies.network import NormalizedNetwork
from asktell.storage import Record, Recordable, make_generator

from .agent import Agent, Interface
from .checker import Checker
from .episodes import EpisodeRunner, EpisodeSource, StepBudget, draw_seeds
from .final_score import reserved_steps
from .layout import BoxActions
from .learner import Learner, start_learner
from .linear_search import LinearSearch
from .references import ReferenceEpisodes
from .replay_learner import ReplayLearner, start_replay_learner
from .result import DIAGNOSTICS, CurvePoint
from .sharing import opening_steps, search_share, share_beside_replay
from .start import Start

_MOST_SEARCH_PARAMETERS = 400  # with more, CMA-ES needs too many episodes to be worth a try
_MOST_OPENING_PARAMETERS = 60  # with more, it will not be done before an off-policy learner is
_MOST_REPLAY_INPUTS = 1000  # with more, as in an image, updates are slow and the memory short
_TABLE_ENTROPY = 0.1  # a table cannot generalize, so it must keep exploring
_CURVE_WIDTH = 3 + len(DIAGNOSTICS)  # after the steps, the learner and its level


class Portfolio(Recordable):
    """One learner for a named method. For "auto", a main one and then its rivals.

    `steps` and `checking_steps` are the counts at the end of the latest generation.
    """

    state_version = 3

    def __init__(self, learners: list[Learner], rng: np.random.Generator) -> None:
        self.learners, self.rng = learners, rng
        self.checker = Checker()
        self.references = ReferenceEpisodes()
        self.steps = self.checking_steps = 0
        self._curve = np.zeros((0, _CURVE_WIDTH))  # an array saves quickly
        self._allowances = np.zeros(len(learners))  # each rival's steps, beyond any opening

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
    def from_record(cls, record: Record) -> Portfolio:
        self = cls(record["learners"], record["rng"])
        self.checker, self.references = record["checker"], record["references"]
        self.steps, self.checking_steps = record["steps"], record["checking_steps"]
        absent = _CURVE_WIDTH - record["curve"].shape[1]
        self._curve = np.pad(record["curve"], [(0, 0), (0, absent)], constant_values=math.nan)
        used = [learner.steps - _opening(learner, None) for learner in self.learners]
        self._allowances = np.maximum(used, 0.0)
        return self

    @property
    def history(self) -> list[CurvePoint]:
        return [self._point(row) for row in self._curve]

    @property
    def latest(self) -> CurvePoint:
        return self._point(self._curve[-1])

    def _point(self, row: np.ndarray) -> CurvePoint:
        steps, learner, level, *diagnostics = row.tolist()
        point = CurvePoint(int(steps), self.learners[int(learner)].method, level)
        vars(point).update(zip(DIAGNOSTICS, diagnostics))
        return point

    @property
    def _main(self) -> Learner:
        """Where rewards are sparse, the search and the policy gradient are several times quicker
        than an off-policy learner, which then never plays."""
        first = self.learners[0]
        if isinstance(first, ReplayLearner) and len(self.learners) > 1 and not first.steps:
            return self.learners[bool(first.has_studied_sparse_rewards or self.learners[1].steps)]
        return first

    def advance(self, runner: EpisodeRunner, target: float | None, limit: int) -> bool:
        """One generation, and a check if one is due; false if the steps ran out first.

        Without a `target`, the source's threshold is one for as long as it holds.
        """
        budget = self._budget(runner, limit)
        learner, main = self._next_learner(runner.target(target)), self._main
        before = learner.steps
        with self._studied_if_opening(learner, runner):
            if not learner.advance(budget):
                return False
        diagnostics = [learner.diagnostics.get(name, math.nan) for name in DIAGNOSTICS]
        row = runner.steps, self.learners.index(learner), learner.levels[-1], *diagnostics
        self._curve = np.vstack([self._curve, row])
        if learner is main:
            shares = [_share(each, main, runner.target(target)) for each in self.learners]
            self._allowances += (main.steps - before) * np.array(shares)
        self.checker.check(learner, runner.target(target), budget)
        self.steps, self.checking_steps = runner.steps, runner.checking_steps
        return True

    def check_start(
        self, agent: Agent, runner: EpisodeRunner, target: float | None, limit: int
    ) -> None:
        """Score the agent that the run goes on from, so that only a better one replaces it."""
        self.checker.check_given(agent, runner.target(target), self._budget(runner, limit))
        self.steps, self.checking_steps = runner.steps, runner.checking_steps

    def _budget(self, runner: EpisodeRunner, limit: int) -> StepBudget:
        reserve = reserved_steps(self.learners, self.checker, runner, limit)
        return StepBudget(runner, self.rng, limit - reserve, limit)

    def _next_learner(self, target: float | None) -> Learner:
        for rival, allowance in zip(self.learners[:0:-1], self._allowances[:0:-1]):
            if rival.steps < _opening(rival, target) + allowance:
                return rival
        return self._main

    @contextlib.contextmanager
    def _studied_if_opening(self, learner: Learner, runner: EpisodeRunner) -> Iterator[None]:
        """An off-policy learner that has yet to play begins with the steps of the opening."""
        first, listeners = self.learners[0], runner.listeners
        is_opening = isinstance(learner, LinearSearch) and not self._main.steps
        if is_opening and isinstance(first, ReplayLearner):
            runner.listeners = [*listeners, lambda _, episodes: first.study(episodes)]
        try:
            yield
        finally:
            runner.listeners = listeners


def _opening(learner: Learner, target: float | None) -> int:
    opens = isinstance(learner, LinearSearch) and learner.opens
    return opening_steps(learner, target) if opens else 0


def _share(rival: Learner, main: Learner, target: float | None) -> float:
    if isinstance(main, ReplayLearner) and rival is not main:
        return share_beside_replay(rival, main, target)
    return search_share(rival, main) if isinstance(rival, LinearSearch) else 0.0


def start_portfolio(
    source: EpisodeSource,
    method: str,
    hidden: Sequence[int] | None,
    seed: int | None,
    options: Mapping[str, object],
    start: Start | None = None,
) -> Portfolio:
    rng = make_generator(seed)
    seed, search_seed = draw_seeds(rng, 2)

    def new_interface() -> Interface:
        return copy.deepcopy(start.agent.interface) if start else source.interface(not hidden)

    interface = new_interface()
    if method != "auto":
        replays = issubclass(optimizer_class(method), OffPolicyLearner)
        begin = start_replay_learner if replays else start_learner
        return Portfolio([begin(method, interface, hidden, seed, options, start)], rng)

    is_discrete, is_table = interface.actions.choices is not None, interface.observations.states
    may_be_linear = not (is_table or hidden) and (start is None or _is_trained_linear(start))
    searches = may_be_linear and interface.make_policy(()).x0.size <= _MOST_SEARCH_PARAMETERS
    # A linear agent goes on in the search, beside a new network.
    own_start = None if searches else start
    options = {"entropy": _TABLE_ENTROPY} if is_table and is_discrete else {}
    method = "ppo" if is_discrete else "npg"
    learners = [start_learner(method, interface, hidden, seed, options, own_start)]
    if _replay_pays(source, interface, hidden, own_start):
        # SAC's networks learn sooner, but could not soften the logits of an agent from Q-learning.
        method = "q" if is_discrete and (is_table or own_start) else "sac"
        learners.insert(
            0, start_replay_learner(method, new_interface(), hidden, seed, {}, own_start)
        )
    if searches:
        search = LinearSearch(new_interface(), search_seed, source.wave, start)
        is_small = search.estimate.size <= _MOST_OPENING_PARAMETERS
        search.opens = is_small or start is not None or len(learners) == 1
        learners.append(search)
    return Portfolio(learners, rng)


def _replay_pays(
    source: EpisodeSource, interface: Interface, hidden: Sequence[int] | None, start: Start | None
) -> bool:
    """Not where steps come cheaply in waves, nor for a policy that was not made for it."""
    observations, actions = interface.observations, interface.actions
    if source.wave > 1 or observations.width > _MOST_REPLAY_INPUTS:
        return False
    if isinstance(actions, BoxActions) and (observations.states or not actions.is_bounded):
        return False
    if start:
        return start.is_trained and isinstance(start.agent.policy.model, NormalizedNetwork | Table)
    return hidden is None or bool(hidden) or bool(observations.states)


def _is_trained_linear(start: Start) -> bool:
    model = start.agent.policy.model
    return start.is_trained and isinstance(model, Perceptron) and len(model.widths) == 2
