"""One optimizer at work on a source of episodes, with its own policy and observation statistics."""

import copy
import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer
from asktell.core.trajectory import Trajectory
from asktell.methods.policy.for_policies import create_for_policy, optimizer_class
from asktell.methods.policy.policy_gradient import PolicyGradient
from asktell.policies import Policy
from asktell.storage import Record, Recordable

from .agent import Agent, Interface
from .episodes import EpisodeJob, StepBudget, draw_seeds
from .start import Start

_WARM_UP_EPISODES, _WARM_UP_STEPS = 4, 100  # enough for the observations' orders of magnitude
_AVERAGING = 15  # generations after which a new iterate counts for half
_LEAST_WEIGHT = 0.15  # of a new iterate, so that the average keeps up with learning
_FAILED_GENERATIONS = 10  # in a row, after which the environment is taken to be broken
_NEWS_WEIGHT = 0.3  # of the latest check in `greedy_lead`


class Learner(Recordable):
    """Plays generations for `optimizer`, and offers agents for checking.

    `levels` and `marks` hold the mean return and the steps so far, a generation at a time.
    """

    state_version = 2
    step_cost = 1.0  # the time to play a step and learn from it, over that to play it

    def __init__(
        self, method: str, interface: Interface, policy: Policy, optimizer: Optimizer
    ) -> None:
        self.method, self.interface = method, interface
        self.policy, self.optimizer = policy, optimizer
        self.estimate: np.ndarray = optimizer.x
        self.levels, self.marks = np.zeros(0), np.zeros(0)
        self.horizon = interface.max_steps  # of training episodes
        self.charged_steps = 0  # of checks, as far as they count against its share
        self.checked_at = 0  # its steps at the latest check
        self.episode_steps = 0.0  # the latest mean length
        self.best_return = -math.inf  # in the latest generation
        self.champion: Agent | None = None  # who earned it, if it is not the estimate
        self.greedy_lead: float | None = None  # of the most likely actions over sampled ones

    def to_record(self) -> Record:
        return {
            "method": self.method,
            "interface": self.interface,
            "policy": self.policy,
            "optimizer": self.optimizer,
            "estimate": self.estimate,
            "levels": self.levels,
            "marks": self.marks,
        }

    @classmethod
    def from_record(cls, record: Record) -> Learner:
        self = cls(record["method"], record["interface"], record["policy"], record["optimizer"])
        self.estimate = record["estimate"]
        self.levels, self.marks = record["levels"], record["marks"]
        return self

    @property
    def steps(self) -> int:
        return int(self.marks[-1]) if self.marks.size else 0

    @property
    def samples_actions(self) -> bool:
        return self.optimizer.learns_from_episodes

    @property
    def diagnostics(self) -> dict[str, float]:
        """Of the latest generation, by their names in the history."""
        return {"episode_length": self.episode_steps, **getattr(self.optimizer, "diagnostics", {})}

    def agent(self, x: ArrayLike | None = None, stochastic: bool = False) -> Agent:
        parameters = np.array(self.estimate if x is None else x, dtype=float)
        return Agent(self.policy, parameters, copy.deepcopy(self.interface), stochastic)

    def advance(self, budget: StepBudget) -> bool:
        """Play and learn from one generation; false if the steps ran out first."""
        runner, before = budget.runner, budget.runner.steps
        normalizer = self.interface.normalizer
        lacks_scales = not self.steps and normalizer and not normalizer.has_statistics
        if lacks_scales and not self._warm_up(budget):
            return False
        if isinstance(self.optimizer, PolicyGradient):
            self.optimizer.episodes = runner.whole_waves(self.optimizer.episodes)
            self.optimizer.scheduled_steps = before  # checks count, as they do toward the limit
            runner.chores.append(self.optimizer.catch_up)
        batch = self.optimizer.pending or self.optimizer.ask()
        xs, sample = np.asarray(batch), self.samples_actions
        job = EpisodeJob(self.policy, self.interface, xs, batch.seeds, sample, self.horizon)
        episodes = budget.play(job)
        if not episodes or len(episodes) < len(batch):
            return False

        returns = self._note_generation(job, episodes, runner.steps - before)
        self._tell(batch, self.interface.absorb(episodes), returns)
        self.interface.refresh()
        self._update_estimate()
        self._refuse_endless_failure()
        return True

    def _note_generation(
        self, job: EpisodeJob, episodes: list[Trajectory], steps: int
    ) -> np.ndarray:
        """Their returns, with `-inf` for a failure."""
        returns = job.full_returns(episodes)
        returns[np.isnan(returns)] = -math.inf
        self.best_return = float(returns.max())
        self.episode_steps = sum(map(len, episodes)) / len(episodes)
        self.marks = np.append(self.marks, self.steps + steps)
        return returns

    def _refuse_endless_failure(self) -> None:
        latest = self.levels[-_FAILED_GENERATIONS:]
        if len(latest) == _FAILED_GENERATIONS and np.isnan(latest).all():
            raise ValueError("no episode succeeded: the environment's rewards are NaN or infinite")

    def _tell(self, batch: Batch, episodes: list[Trajectory], returns: np.ndarray) -> None:
        if not self.samples_actions:
            self.champion = self.agent(batch[int(returns.argmax())])
        self.optimizer.tell(batch, episodes)
        self.levels = np.append(self.levels, mean_of_finite(returns))

    def _update_estimate(self) -> None:
        """A policy gradient circles around a good policy; its recent average lies nearer."""
        weight = 1.0
        if self.samples_actions:
            weight = max(1 / (1 + len(self.levels) / _AVERAGING), _LEAST_WEIGHT)
        self.estimate = self.estimate + weight * (self.optimizer.x - self.estimate)

    def _warm_up(self, budget: StepBudget) -> bool:
        """Learn the observations' scales from random actions, before any parameter moves."""
        seeds = draw_seeds(budget.rng, _WARM_UP_EPISODES)
        steps = min(_WARM_UP_STEPS, self.interface.max_steps)
        job = EpisodeJob(self.policy, self.interface, self.policy.x0[None], seeds, True, steps)
        if episodes := budget.play(job):
            self.interface.absorb(episodes)
            self.interface.refresh()
        return bool(episodes)

    def note_greedy_return(self, mean: float) -> None:
        """Compare a check of the most likely actions with training, where they are sampled."""
        lead = mean - float(self.levels[-1])
        if math.isfinite(lead):
            earlier = lead if self.greedy_lead is None else self.greedy_lead
            self.greedy_lead = earlier + _NEWS_WEIGHT * (lead - earlier)

    @property
    def may_sample_better(self) -> bool:
        """Whether sampled actions may earn more than the most likely ones."""
        return self.samples_actions and (self.greedy_lead is None or self.greedy_lead < 0)

    def is_promising(self, target: float | None) -> bool:
        return target is not None and self.best_return >= target

    def progress(self) -> tuple[float, float]:
        """The level of late, and its gain a step over the second half of the run."""
        quarter = max(len(self.levels) // 4, 1)
        now = float(np.mean(self.levels[-quarter:]))
        if len(self.levels) < 3:
            return now, 0.0
        middle = len(self.levels) // 2
        then = float(np.mean(self.levels[middle - quarter : middle]))
        return now, (now - then) / float(self.marks[-1] - self.marks[middle - 1])


def start_learner(
    method: str,
    interface: Interface,
    hidden: Sequence[int] | None,
    seed: int,
    options: Mapping[str, object],
    start: Start | None = None,
) -> Learner:
    """A learner for a named method. Without `hidden` or `start`, it chooses its policy's layers."""
    cls = optimizer_class(method)
    if start:
        policy = start.policy(learn_std=cls.learns_from_episodes)
        optimizer = create_for_policy(method, policy, start.spread, seed=seed, **options)
        return Learner(method, interface, policy, optimizer)
    if hidden is None:
        hidden = cls.default_hidden if issubclass(cls, PolicyGradient) else ()
    policy = interface.make_policy(hidden, learn_std=cls.learns_from_episodes, seed=seed)
    optimizer = create_for_policy(method, policy, seed=seed, **options)
    return Learner(method, interface, policy, optimizer)


def mean_of_finite(returns: np.ndarray) -> float:
    finite = returns[np.isfinite(returns)]
    return float(finite.mean()) if finite.size else math.nan
