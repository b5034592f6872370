"""An agent's returns on fresh episodes, and how far their mean can be trusted."""

import math
from collections.abc import Sequence

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.storage import Record, Recordable

from .agent import Agent
from .episodes import EpisodeJob, StepBudget, draw_seeds

SCORING_EPISODES = 20
FEWEST_EPISODES = 2  # that have a spread

# An outcome that one episode in a hundred has is among 300 of them with a chance of 95 %.
_FEWEST_RECENT, _MOST_RECENT = 300, 5000
# With two, two standard errors cover an outcome that happens to be absent 94 % of the time.
_IMAGINED_EXTREMES = 2
_STEPS_FOR_EXTREMES = 10_000  # further back, they are those of a much poorer policy


class Score(Recordable):
    """An agent's returns on episodes that it did not learn from. `evaluate` gives one.

    Attributes:
        agent: Who played.
        method: The method that trained it, if known.
        returns: The return of each episode.
        steps: The environment steps that they took.

    Examples:
        >>> from asktell.adapters.gymnasium import GymTask, evaluate
        >>> task = GymTask("MountainCar-v0")
        >>> evaluate(task.agent(task.x0), episodes=3, seed=0)
        Score(mean=-200, standard_error=0, episodes=3)
    """

    def __init__(
        self, agent: Agent, method: str = "", returns: Sequence[float] = (), steps: int = 0
    ) -> None:
        self.agent, self.method, self.returns, self.steps = agent, method, list(returns), steps

    def to_record(self) -> Record:
        played = {"returns": self.returns, "steps": self.steps}
        return {"agent": self.agent, "method": self.method, **played}

    def __repr__(self) -> str:
        mean = f"mean={self.mean:.5g}, standard_error={self.standard_error:.3g}"
        return f"Score({mean}, episodes={len(self.returns)})"

    @property
    def mean(self) -> float:
        """The mean return; NaN without episodes."""
        return sum(self.returns) / len(self.returns) if self.returns else math.nan

    @property
    def standard_error(self) -> float:
        """Of the mean, from the spread of `returns`; NaN with fewer than two."""
        if len(self.returns) < 2 or not math.isfinite(self.mean):
            return math.nan
        return float(np.std(self.returns, ddof=1)) / math.sqrt(len(self.returns))

    @property
    def episode_steps(self) -> float:
        """What an episode has cost on average."""
        return self.steps / len(self.returns) if self.returns else self.agent.interface.max_steps

    def lower_bound(self, standard_errors: float) -> float:
        """The mean less so many standard errors, as far as they are known."""
        return self.mean - standard_errors * float(np.nan_to_num(self.standard_error))

    def extend(self, episodes: int, budget: StepBudget) -> bool:
        """Play until there are `episodes` returns; false if the steps ran out first."""
        agent, runner, before = self.agent, budget.runner, budget.runner.steps
        seeds = draw_seeds(budget.rng, runner.whole_waves(max(episodes - len(self.returns), 0)))
        limit = agent.interface.max_steps
        job = EpisodeJob(
            agent.policy, agent.interface, agent.x[None], seeds, agent.stochastic, limit
        )
        self.returns += [episode.total_reward for episode in budget.play(job)]
        self.steps += runner.steps - before
        runner.checking_steps += runner.steps - before
        return len(self.returns) >= episodes


def merit(score: Score) -> float:
    """For choosing among agents. One that acts at random must be better by more than luck."""
    bound = score.lower_bound(1 if score.agent.stochastic else 0)
    return -math.inf if math.isnan(bound) else bound


class RecentReturns(Recordable):
    """The returns and lengths of a run's latest episodes, whoever played them.

    They show how badly or how well an episode can go, which an agent's own few may not.
    """

    def __init__(self, returns: Sequence[float] = (), lengths: Sequence[int] = ()) -> None:
        self._returns, self._lengths = np.array(returns, float), np.array(lengths, int)

    def to_record(self) -> Record:
        return {"returns": self._returns, "lengths": self._lengths}

    def add(self, job: EpisodeJob, episodes: list[Trajectory]) -> None:
        returns = np.array([episode.total_reward for episode in episodes])
        lengths = np.array([len(episode) for episode in episodes])
        finite = np.isfinite(returns)
        self._returns = np.append(self._returns, returns[finite])[-_MOST_RECENT:]
        self._lengths = np.append(self._lengths, lengths[finite])[-_MOST_RECENT:]

    def latest(self, steps: float) -> np.ndarray:
        """The last few hundred returns, or those of the last `steps` steps if they are more."""
        within = np.searchsorted(np.cumsum(self._lengths[::-1]), steps, side="right")
        return self._returns[-self.count_kept(int(within)) :]

    @staticmethod
    def count_kept(episodes: int) -> int:
        """How many returns `latest` gives, if its steps hold so many `episodes`."""
        return min(max(episodes, _FEWEST_RECENT), _MOST_RECENT)


def cautious_error(fresh: Score, earlier: Sequence[float], recent: RecentReturns) -> float:
    """The standard error of `fresh.mean`, allowing for outcomes that its episodes happen to lack.

    Twenty successes in a row have no spread, though one episode in thirty may fail. So the
    spread comes from the agent's `earlier` returns as well, and a few episodes are imagined at
    the extreme of the recent ones, much as in Agresti and Coull's interval for a proportion.
    """
    own = np.array([*earlier, *fresh.returns])
    own = own[np.isfinite(own)]
    if not math.isfinite(fresh.mean):
        return math.nan
    variance = float(own.var(ddof=1)) if len(own) > 1 else 0.0
    seen = np.append(recent.latest(_STEPS_FOR_EXTREMES), own)
    extreme = float(abs(seen - own.mean()).max())
    return math.sqrt(variance / len(fresh.returns) + _IMAGINED_EXTREMES * (extreme / len(own)) ** 2)
