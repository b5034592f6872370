"""The half of `method="auto"` that searches in parameter space."""

import math

import numpy as np

from asktell.core.batch import Batch
from asktell.core.restarts import population_growth
from asktell.core.trajectory import Trajectory
from asktell.methods.cma.cmaes import CMAES
from asktell.methods.sampling.convergence import Stall
from asktell.methods.sampling.ranking import default_popsize
from asktell.policies import Policy
from asktell.storage import Record

from .agent import Interface
from .learner import Learner, mean_of_finite
from .start import Start

_FIRST_HORIZON = 250  # steps that tell most gaits and balances apart
_RACE_MARGIN = 1.5  # the horizon of a race to a goal, in lengths of the winner's episode
_PATIENCE = 10  # generations without progress before a restart; half of them lengthen episodes
_LEAST_PROGRESS = 0.01  # relative
_ELITE_DIVISOR = 4  # the best quarter is most of what the next mean is made of
_SMALL_BIAS = 0.01  # without biases, a policy treats mirrored situations alike
_MOST_DOUBLINGS = 2  # of the population; larger ones cost more steps than the rival needs


class LinearSearch(Learner):
    """CMA-ES on a linear policy, set up to find a simple solution quickly if there is one.

    A generation shares one seed, so its ranking is told as free of noise. Episodes are short
    until that stops separating the candidates, and a stalled search starts again, wider.
    """

    opens = True  # whether it plays first

    def __init__(
        self, interface: Interface, seed: int, wave: int, start: Start | None = None
    ) -> None:
        if start:
            policy, spread = start.policy(learn_std=False), start.spread
        else:
            policy, spread = interface.make_policy((), learn_std=False, seed=seed), 1.0
        super().__init__("cmaes", interface, policy, _new_search(policy, seed, wave, 0, spread))
        self._seed, self._wave, self.restarts = seed, wave, 0
        self.horizon = min(_FIRST_HORIZON, interface.max_steps)
        self._stall = Stall()

    def to_record(self) -> Record:
        own = {"seed": self._seed, "wave": self._wave}
        return super().to_record() | own | {"restarts": self.restarts, "horizon": self.horizon}

    @classmethod
    def from_record(cls, record: Record) -> LinearSearch:
        self = cls(record["interface"], record["seed"], record["wave"])
        self.policy = record["policy"]
        self.optimizer, self.estimate = record["optimizer"], record["estimate"]
        self.levels, self.marks = record["levels"], record["marks"]
        self.restarts, self.horizon = record["restarts"], record["horizon"]
        return self

    def _tell(self, batch: Batch, episodes: list[Trajectory], returns: np.ndarray) -> None:
        order = np.lexsort(np.array([list(map(_tie_break, episodes)), returns]))
        winner = int(order[-1])
        self.champion = self.agent(batch[winner])
        self.optimizer.tell(batch, np.argsort(order))
        level = mean_of_finite(np.sort(returns)[-len(returns) // _ELITE_DIVISOR :])
        self.levels = np.append(self.levels, level)
        stalled = self._stall.add(-level, _LEAST_PROGRESS * abs(level))
        cut_returns = returns[[len(episode) == self.horizon for episode in episodes]]
        self._adapt(stalled, cut_returns, len(returns), len(episodes[winner]))

    def _adapt(
        self, stalled: int, cut_returns: np.ndarray, popsize: int, winners_length: int
    ) -> None:
        """Change the horizon or start again. `cut_returns` are of episodes that reached it."""
        max_steps, best = self.interface.max_steps, self.best_return
        has_succeeded = best > self.levels[0]
        tied_at_top = has_succeeded and np.sum(cut_returns == best) > popsize / _ELITE_DIVISOR
        is_race = len(cut_returns) > 1 and cut_returns.min() == cut_returns.max() < best
        if self.horizon < max_steps and (tied_at_top or stalled >= _PATIENCE / 2):
            self.horizon = min(2 * self.horizon, max_steps)
            self._stall = Stall()
        elif stalled >= _PATIENCE:
            self.restarts += 1
            self._seed += self.restarts
            self.optimizer = _new_search(self.policy, self._seed, self._wave, self.restarts)
            self._stall = Stall()
        elif is_race:  # there is little to learn from those far behind the winner
            wanted = max(int(_RACE_MARGIN * winners_length), _FIRST_HORIZON // 2)
            self.horizon = min(wanted, max_steps)


def _new_search(policy: Policy, seed: int, wave: int, restarts: int, spread: float = 1.0) -> CMAES:
    """Each size of population is tried with small biases, then with large ones."""
    doublings, large_biases = divmod(restarts, 2)
    sigma = np.ones(policy.x0.size)
    sigma[-policy.distribution.width :] = 1 if large_biases else _SMALL_BIAS
    wanted = default_popsize(sigma.size) * population_growth(min(doublings, _MOST_DOUBLINGS))
    popsize = math.ceil(wanted / wave) * wave
    return CMAES(policy.x0, spread * sigma, popsize=popsize, seed=seed, maximize=True)


def _tie_break(episode: Trajectory) -> float:
    """Where lasting pays, the calmer of two equal episodes is safer. Where it does not, the one
    that roamed further is nearer to finding something."""
    roamed = float(np.mean(np.square(episode.observations - episode.observations[0], dtype=float)))
    return -roamed if episode.total_reward > 0 and not episode.terminated else roamed
