"""An off-policy method at work on a source of episodes: it learns while they are played."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from asktell.core.batch import Batch
from asktell.core.trajectory import Trajectory
from asktell.methods import create
from asktell.methods.policy.for_policies import optimizer_class
from asktell.methods.policy.policy_method import is_usable
from asktell.methods.replay.off_policy import OffPolicyLearner
from asktell.methods.replay.sac import SAC
from asktell.policies import Policy
from asktell.policies.network import NormalizedNetwork
from asktell.storage import Record

from .agent import Interface
from .episodes import EpisodeJob, StepBudget, draw_seeds
from .learner import Learner, mean_of_finite
from .start import Start

_STEPS_A_GENERATION = 200
_SHARE_OF_RUN = 0.03  # if that is more: a checkpoint writes the whole memory each generation
_ENOUGH, _MOST_OVERRUN = 0.5, 3  # of those steps
_MOST_EPISODES = 1000
_SPARSE_REWARDS = 2  # distinct ones, at most
_HORIZON_SHARE = 0.25  # of the time limit: how far the discount looks ahead
_SHORTEST_HORIZON, _LONGEST_HORIZON = 20, 100
_TABLE_HORIZON = 250  # its values cost no more for looking far
_HORIZON_A_REWARD, _HORIZON_A_REWARD_IF_DISCRETE = 40, 20  # for each that a target sums
_MOST_REWARDS_A_TARGET = 5
_FURTHER_IF_ENDING = 2  # a rush pays until the fall that it causes


class ReplayLearner(Learner):
    """A generation is a few whole episodes, of which the optimizer is told a part at a time.

    So nothing of an environment's state need be kept between generations, or saved.
    """

    state_version = 3
    _transient = ("_batch",)
    _batch: Batch | None = None
    optimizer: OffPolicyLearner
    step_cost = 10.0
    options_if_ending: Mapping[str, float] = {}  # the optimizer's, once an episode has terminated
    _has_seen_termination = False
    _longest_episode = 1
    _rewards_studied = np.zeros(0)  # a few distinct ones

    @property
    def has_studied_sparse_rewards(self) -> bool:
        """Whether they only counted steps or marked an end."""
        return 0 < len(self._rewards_studied) <= _SPARSE_REWARDS

    @property
    def may_sample_better(self) -> bool:
        return isinstance(self.optimizer, SAC) and super().may_sample_better

    def advance(self, budget: StepBudget) -> bool:
        runner, before = budget.runner, budget.runner.steps
        wanted = max(_STEPS_A_GENERATION, _SHARE_OF_RUN * self.steps)
        self.optimizer.scheduled_steps = before  # checks count, as they do toward the limit
        episodes: list[Trajectory] = []
        while (played := runner.steps - before) < _ENOUGH * wanted:
            count = self._episodes_for(wanted - played, _MOST_OVERRUN * wanted - played)
            seeds, xs = draw_seeds(budget.rng, runner.whole_waves(count)), self.estimate[None]
            job = EpisodeJob(self.policy, self.interface, xs, seeds, True, self.horizon, coach=self)
            if len(more := budget.play(job)) < len(seeds):
                return False
            episodes += more
            self._longest_episode = max(self._longest_episode, *map(len, more))
        returns = self._note_generation(job, episodes, runner.steps - before)
        self.levels = np.append(self.levels, mean_of_finite(returns))
        self._refuse_endless_failure()
        return True

    def _episodes_for(self, usual_steps: float, most_steps: float) -> int:
        """Episodes may grow long all at once, and no check could come until they have ended."""
        if not self.episode_steps:
            return 1
        usual = usual_steps / self.episode_steps
        return math.ceil(min(usual, most_steps / self._longest_episode, _MOST_EPISODES))

    def parameters(self, episodes: int) -> np.ndarray:
        self._batch = self.optimizer.ask(episodes)
        return self._batch[0]

    def explore(self, noise: np.ndarray) -> np.ndarray:
        """Lasting pushes also lead into dead ends, which waste an episode that nothing ends."""
        is_continuous = self.interface.actions.choices is None
        return _pink(noise) if is_continuous and self._has_seen_termination else noise

    def take(self, parts: list[Trajectory]) -> None:
        assert self._batch is not None
        self.optimizer.tell(self._batch, self._absorb(parts))
        self.interface.refresh()
        self.estimate = self.optimizer.x

    def study(self, episodes: list[Trajectory]) -> None:
        """Learn from what a search has played, before it has normalized them.

        Its policies hold one discrete action for long, and so misrepresent what each is worth.
        """
        if copies := [replace(episode) for episode in episodes if is_usable(episode)]:
            if self.interface.actions.choices is None:
                self.optimizer.remember(self._absorb(copies))
            rewards = np.concatenate([self._rewards_studied, *(each.rewards for each in copies)])
            self._rewards_studied = np.unique(rewards)[: _SPARSE_REWARDS + 1]

    def _absorb(self, episodes: list[Trajectory]) -> list[Trajectory]:
        if any(episode.terminated for episode in episodes):
            self._has_seen_termination = True
            for name, value in self.options_if_ending.items():
                setattr(self.optimizer, name, value)
        return self.interface.absorb(episodes)

    def to_record(self) -> Record:
        return super().to_record() | {"options_if_ending": self.options_if_ending}

    @classmethod
    def from_record(cls, record: Record) -> ReplayLearner:
        self = super().from_record(record)
        assert isinstance(self, ReplayLearner)
        self.options_if_ending = record["options_if_ending"]
        return self


def start_replay_learner(
    method: str,
    interface: Interface,
    hidden: Sequence[int] | None,
    seed: int,
    options: Mapping[str, object],
    start: Start | None = None,
) -> ReplayLearner:
    cls = optimizer_class(method)
    assert issubclass(cls, OffPolicyLearner)
    if start:
        policy = start.policy(learn_std=True)
    else:
        policy = _new_policy(interface, cls.default_hidden if hidden is None else hidden, seed)
    x0 = {"x0": policy.x0} if start and start.is_trained else {}
    optimizer = create(cls, policy, seed=seed, **{**_foresight(interface), **x0, **options})
    learner = ReplayLearner(method, interface, policy, optimizer)
    further = _foresight(interface, _FURTHER_IF_ENDING)
    learner.options_if_ending = {name: further[name] for name in further if name not in options}
    return learner


def _pink(noise: np.ndarray) -> np.ndarray:
    """With the same deviations, and a power that falls as the frequency (Eberhard et al. 2023).

    Independent pushes on a heavy body cancel before they have moved it.
    """
    steps = len(noise)
    power = 1 / np.maximum(abs(np.fft.fftfreq(steps, 1 / steps)), 1)
    gains = np.sqrt(power / power.mean())
    return np.fft.ifft(np.fft.fft(noise, axis=0) * gains[:, None], axis=0).real


def _new_policy(interface: Interface, hidden: Sequence[int], seed: int) -> Policy:
    if interface.observations.states or not hidden:
        return interface.make_policy(())
    actions = interface.actions.distribution(learn_std=True)
    widths = [interface.observations.width, *hidden, actions.width]
    return Policy(NormalizedNetwork(widths), actions, seed)


def _foresight(interface: Interface, reach: float = 1) -> dict[str, float]:
    """Short episodes need less of it, and values that look less far are learned sooner."""
    if interface.observations.states:
        return {"gamma": 1 - 1 / _TABLE_HORIZON}
    horizon = min(max(_HORIZON_SHARE * interface.max_steps, _SHORTEST_HORIZON), _LONGEST_HORIZON)
    horizon *= reach
    is_discrete = interface.actions.choices is not None
    each = _HORIZON_A_REWARD_IF_DISCRETE if is_discrete else _HORIZON_A_REWARD
    n_steps = min(math.ceil(horizon / each), _MOST_REWARDS_A_TARGET)
    return {"gamma": 1 - 1 / horizon, "n_steps": n_steps}
