"""One optimizer at work on an environment, with its own policy and observation statistics."""

import copy
import math
from typing import Any

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.methods.policy.for_policies import POLICY_GRADIENTS, create_for_policy
from asktell.storage import Savable

from .agent import Agent, Interface
from .arena import Arena
from .player import make_policy
from .rollout import Job

_WARM_UP_EPISODES, _WARM_UP_STEPS = 4, 100
_AVERAGING = 15  # generations after which a new iterate counts for half


class Learner(Savable):
    """`levels` and `marks` record the mean return and the steps so far, a generation at a time."""

    def __init__(
        self,
        method: str,
        interface: Interface,
        hidden: Any,
        seed: int,
        options: dict[str, Any],
    ) -> None:
        self.method, self.interface, self.max_steps = method, interface, interface.max_steps
        self.samples_actions = method in POLICY_GRADIENTS
        self.policy = make_policy(interface, hidden, self.samples_actions, seed)
        self.optimizer = self._create(seed, options)
        self.estimate = self.optimizer.x
        self.horizon = self.max_steps  # of training episodes
        self.steps = self.check_steps = 0
        self.levels, self.marks = np.zeros(0), np.zeros(0)
        self.episode_steps = 0.0  # the latest mean length
        self.best_return = -math.inf  # in the latest generation
        self.champion: Agent | None = None  # who earned it, if it is not the estimate

    def _create(self, seed: int, options: dict[str, Any]) -> Any:
        return create_for_policy(self.method, self.policy, seed=seed, **options)

    def agent(self, x: Any = None) -> Agent:
        x = self.estimate if x is None else x
        return Agent(self.policy, np.array(x, dtype=float), copy.deepcopy(self.interface))

    def advance(self, arena: Arena, rng: np.random.Generator, until: int) -> bool:
        """Play and learn from one generation; false if the steps ran out first."""
        before = arena.steps
        if not self.steps and self.interface.normalizer and not self._warm_up(arena, rng, until):
            return False
        if self.samples_actions:
            self.optimizer.episodes = arena.whole_waves(self.optimizer.episodes)
        batch = self.optimizer.ask()
        xs = np.asarray(batch)
        job = Job(self.policy, self.interface, xs, batch.seeds, self.samples_actions, self.horizon)
        episodes = arena.play(job, until)
        if not episodes or len(episodes) < len(batch):
            return False
        self.steps += arena.steps - before
        returns = np.array([self._full_return(episode) for episode in episodes])
        returns[np.isnan(returns)] = -math.inf
        self.best_return = float(returns.max())
        self.episode_steps = sum(map(len, episodes)) / len(episodes)
        self.marks = np.append(self.marks, self.steps)
        self._tell(batch, self.interface.absorb(episodes), returns)
        self.interface.refresh()
        # Noisy updates circle around a good policy; their recent average lies nearer to it.
        weight = max(1 / (1 + len(self.levels) / _AVERAGING), 0.15) if self.samples_actions else 1
        self.estimate = self.estimate + weight * (self.optimizer.x - self.estimate)
        return True

    def _tell(self, batch: Any, episodes: list[Trajectory], returns: np.ndarray) -> None:
        if not self.samples_actions:
            self.champion = self.agent(batch[returns.argmax()])
        self.optimizer.tell(batch, episodes)
        self.levels = np.append(self.levels, mean_of_finite(returns))

    def _full_return(self, episode: Trajectory) -> float:
        """The return. An episode that was stopped early is taken to go on as it did after its
        first third, since a start often pays in ways that do not last."""
        if len(episode) < self.horizon or episode.terminated or self.horizon == self.max_steps:
            return episode.total_reward
        pace = float(episode.rewards[self.horizon // 3 :].mean())
        return episode.total_reward + pace * (self.max_steps - self.horizon)

    def _warm_up(self, arena: Arena, rng: np.random.Generator, until: int) -> bool:
        """Learn the observations' scales from random actions, before any parameter moves."""
        seeds = rng.integers(2**31, size=_WARM_UP_EPISODES).tolist()
        steps = min(_WARM_UP_STEPS, self.max_steps)
        job = Job(self.policy, self.interface, self.policy.x0[None], seeds, True, steps)
        if episodes := arena.play(job, until):
            self.interface.absorb(episodes)
            self.interface.refresh()
        return bool(episodes)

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


def mean_of_finite(returns: np.ndarray) -> float:
    finite = returns[np.isfinite(returns)]
    return float(finite.mean()) if finite.size else math.nan
