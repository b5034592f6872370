"""One optimizer at work on an environment, with its own policy and observation statistics."""

import copy
import math
from typing import Any

import numpy as np

from ...methods.cmaes import CMAES
from ...methods.for_policies import POLICY_GRADIENTS, create_for_policy
from ...storage import Savable
from ...trajectory import Trajectory
from .agent import Agent, Interface
from .arena import Arena
from .player import make_policy
from .rollout import Job

_WARM_UP_EPISODES, _WARM_UP_STEPS = 4, 100
_FIRST_HORIZON = 250
_HEAD_START = 10_000  # the steps of the scout's rival before the two are compared
_AVERAGING = 15  # generations after which a new iterate counts for half
_PATIENCE = 10  # generations without a new best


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
        self.levels = np.append(self.levels, _mean_of_finite(returns))

    def _full_return(self, episode: Trajectory) -> float:
        """The return; for an episode that was stopped early, as if it had gone on alike."""
        stopped = len(episode) == self.horizon and not episode.terminated
        return episode.total_reward * (self.max_steps / self.horizon if stopped else 1)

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


class Scout(Learner):
    """CMA-ES on a linear policy, set up to find a simple solution quickly if there is one.

    A generation shares one seed, so its ranking is told as free of noise. Episodes are short
    until that stops separating the candidates, and a stalled search starts again, wider.
    """

    def __init__(self, interface: Interface, seed: int, wave: int) -> None:
        self._wave, self.restarts = wave, 0
        super().__init__("cmaes", interface, (), seed, {})
        self.horizon = min(_FIRST_HORIZON, self.max_steps)
        self._record, self._stalled = -math.inf, 0

    def _create(self, seed: int, options: dict[str, Any]) -> Any:
        # Biases start small: without them a policy treats mirrored situations alike.
        sigma = np.ones(self.policy.x0.size)
        sigma[-self.policy.distribution.width :] = 0.1 if self.restarts % 2 == 0 else 1
        popsize = (4 + int(3 * math.log(sigma.size))) * 2 ** min(self.restarts // 2, 2)
        popsize = math.ceil(popsize / self._wave) * self._wave
        seed += self.restarts
        self._seed = seed
        return CMAES(self.policy.x0, sigma, popsize=popsize, seed=seed, maximize=True)

    def weight_against(self, rival: Learner) -> float:
        """The steps that the scout deserves for each of the rival's.

        They grow with the time that the rival would need to catch up at its present pace.
        """
        (level, own_pace), (rivals_level, pace) = self.progress(), rival.progress()
        lead, noise = level - rivals_level, float(np.std(rival.levels[-10:]))
        if np.ptp(rival.levels) == 0 and rival.best_return == rivals_level:  # it has seen no signal
            return 6.0 if lead > 0 and not self.restarts else 0.5
        if rival.steps < _HEAD_START:
            return 0.0
        if not lead > noise:
            return 0.1
        most = 0.5 if len(self.levels) < 2 else 1.0 if self.restarts or own_pace < 0 else 4.0
        return min(max(lead / (6 * pace * rival.steps), 0.1), most) if pace > 0 else most

    def _tell(self, batch: Any, episodes: list[Trajectory], returns: np.ndarray) -> None:
        totals = np.nan_to_num([episode.total_reward for episode in episodes], nan=-math.inf)
        order = np.lexsort(np.array([list(map(_tie_break, episodes)), totals]))
        self.champion = self.agent(batch[order[-1]])
        self.optimizer.tell(batch, np.argsort(order))
        # The better half is what the next mean is made of.
        level = _mean_of_finite(np.sort(returns)[len(returns) // 2 :])
        self.levels = np.append(self.levels, level)
        self._stalled = 0 if level > self._record + 0.01 * abs(level) else self._stalled + 1
        self._record = self._record if self._stalled else level
        stopped, winner = returns[[len(e) == self.horizon for e in episodes]], episodes[order[-1]]
        # A tie at the top, not one before any success.
        tied = np.sum(stopped == self.best_return) > len(returns) / 4
        tied &= self.best_return > self.levels[0]
        if self.horizon < self.max_steps and (tied or self._stalled >= _PATIENCE / 2):
            self.horizon = min(2 * self.horizon, self.max_steps)
            self._record, self._stalled = -math.inf, 0
        elif self._stalled >= _PATIENCE:
            self.restarts += 1
            self.optimizer = self._create(self._seed, {})
            self._record, self._stalled = -math.inf, 0
        elif len(stopped) > 1 and stopped.min() == stopped.max() < self.best_return:
            # A race to a goal: there is little to learn from those far behind the winner.
            self.horizon = min(max(3 * len(winner) // 2, _FIRST_HORIZON // 2), self.max_steps)


def _tie_break(episode: Trajectory) -> float:
    """Where lasting pays, the calmer of two equal episodes is safer. Where it does not, the one
    that roamed further is nearer to finding something."""
    roamed = float(np.mean(np.square(episode.observations - episode.observations[0], dtype=float)))
    return -roamed if episode.total_reward > 0 and not episode.terminated else roamed


def _mean_of_finite(returns: np.ndarray) -> float:
    finite = returns[np.isfinite(returns)]
    return float(finite.mean()) if finite.size else math.nan
