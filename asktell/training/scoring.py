"""An agent's returns on fresh episodes, and how far their mean can be trusted."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.trajectory import Trajectory
from asktell.storage import Record, Recordable

from .agent import Agent
from .episodes import EpisodeJob, StepBudget, draw_seeds

SCORING_EPISODES = 20
FEWEST_EPISODES = 2  # that have a spread
FIRST_LOOK = 2  # episodes of a check; with one, a second worker would wait

# An outcome that one episode in a hundred has is among 300 of them with a chance of 95 %.
_FEWEST_RECENT, _MOST_RECENT = 300, 5000
# With two, two standard errors cover an outcome that happens to be absent 94 % of the time.
_IMAGINED_EXTREMES = 2
# Further back, an extreme may be a much poorer policy's. It then counts for no more than the loss
# of the whole return.
_STEPS_FOR_EXTREMES = 10_000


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
    """A run's latest episodes, whoever played them: their returns and lengths, their policies'
    sizes, and whether their actions were sampled.

    They show how badly or how well an episode can go, which an agent's own few may not.
    """

    def __init__(
        self,
        returns: ArrayLike = (),
        lengths: ArrayLike = (),
        sizes: ArrayLike = (),
        sampled: ArrayLike = True,
    ) -> None:
        self._returns = np.array(returns, float)
        self._lengths, self._sizes = np.array(lengths, int), np.array(sizes, int)
        self._sampled = np.full(len(self._returns), sampled, bool)

    def to_record(self) -> Record:
        players = {"sizes": self._sizes, "sampled": self._sampled}
        return {"returns": self._returns, "lengths": self._lengths, **players}

    def add(self, job: EpisodeJob, episodes: list[Trajectory]) -> None:
        returns = job.full_returns(episodes)
        finite = np.isfinite(returns)
        lengths = np.array([len(episode) for episode in episodes])[finite]
        sizes = np.full(len(lengths), job.policy.x0.size)
        sampled = np.full(len(lengths), job.sample_actions)
        self._returns = np.append(self._returns, returns[finite])[-_MOST_RECENT:]
        self._lengths = np.append(self._lengths, lengths)[-_MOST_RECENT:]
        self._sizes = np.append(self._sizes, sizes)[-_MOST_RECENT:]
        self._sampled = np.append(self._sampled, sampled)[-_MOST_RECENT:]

    def akin_to(self, agent: Agent) -> RecentReturns:
        """Those played by policies of the agent's size: another learner's say little of it. Nor
        do greedy episodes, which may be stuck in a loop, of an agent that samples."""
        akin = self._sizes == agent.x.size
        if agent.stochastic:
            akin &= self._sampled
        columns = self._returns, self._lengths, self._sizes, self._sampled
        return RecentReturns(*(column[akin] for column in columns))

    def within(self, steps: float) -> np.ndarray:
        """The returns of the last `steps` steps."""
        count = np.searchsorted(np.cumsum(self._lengths[::-1]), steps, side="right")
        return self._returns[len(self._returns) - count :]

    def latest(self, steps: float = 0) -> np.ndarray:
        """The last few hundred returns, or those of the last `steps` steps if they are more."""
        return self._returns[-self.count_kept(len(self.within(steps))) :]

    @staticmethod
    def count_kept(episodes: int) -> int:
        """How many returns `latest` gives, if its steps hold so many `episodes`."""
        return min(max(episodes, _FEWEST_RECENT), _MOST_RECENT)


def cautious_error(fresh: Score, earlier: Sequence[Score], recent: RecentReturns) -> float:
    """The standard error of `fresh.mean`, allowing for outcomes that its episodes happen to lack.

    Twenty successes in a row have no spread, though one episode in thirty may fail. So the
    spread comes from its returns in `earlier` scores too, and a few episodes are imagined at
    the extreme of the recent ones, much as in Agresti and Coull's interval for a proportion.
    """
    own = np.concatenate([each.returns for each in (*earlier, fresh) if each.agent is fresh.agent])
    own = own[np.isfinite(own)]
    if not math.isfinite(fresh.mean):
        return math.nan
    variance = float(own.var(ddof=1)) if len(own) > 1 else 0.0
    akin = recent.akin_to(fresh.agent)
    near, far = (
        float(abs(np.append(returns, own) - own.mean()).max())
        for returns in (akin.within(_STEPS_FOR_EXTREMES), akin.latest())
    )
    extreme = max(near, min(far, abs(float(own.mean()))))
    return math.sqrt(variance / len(fresh.returns) + _IMAGINED_EXTREMES * (extreme / len(own)) ** 2)
