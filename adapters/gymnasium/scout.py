"""The half of `method="auto"` that searches in parameter space."""

import math
from typing import Any

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.methods.cma.cmaes import CMAES

from .agent import Interface
from .learner import Learner, mean_of_finite

_FIRST_HORIZON = 250
_HEAD_START = 10_000  # the steps of the scout's rival before the two are compared
_PATIENCE = 10  # generations without a new best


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
        sigma[-self.policy.distribution.width :] = 0.01 if self.restarts % 2 == 0 else 1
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
        if len(self.levels) < 5:  # too early to judge
            return 2.0
        if not lead > noise:
            return 0.4 if lead > -noise else 0.1
        most = 1.0 if self.restarts else 2.0 if own_pace < 0 else 4.0
        return min(max(lead / (4 * pace * rival.steps), 0.1), most) if pace > 0 else most

    def _tell(self, batch: Any, episodes: list[Trajectory], returns: np.ndarray) -> None:
        order = np.lexsort(np.array([list(map(_tie_break, episodes)), returns]))
        self.champion = self.agent(batch[order[-1]])
        self.optimizer.tell(batch, np.argsort(order))
        # The best few are most of what the next mean is made of.
        level = mean_of_finite(np.sort(returns)[-len(returns) // 4 :])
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
