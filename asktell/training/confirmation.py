"""The sequential test of whether an agent's mean return reaches the target.

It is a test by betting (Waudby-Smith and Ramdas 2024). Each episode multiplies a wealth by
`1 + stake * (return - target)`. If the mean misses the target, the wealth ever reaches `1 / risk`
with a chance of at most `risk` (Ville's inequality), however skewed the returns are and however
often one looks. That needs a floor under the returns, for which the worst recent episode stands.
"""

import math

import numpy as np

from .episodes import StepBudget
from .scoring import FIRST_LOOK, SCORING_EPISODES, RecentReturns, Score

FALSE_CONFIRMATIONS = 0.05  # the risks of all of a run's tests add up to this

# Episodes, and the standard errors by which their mean must then clear the target. Screening
# proves nothing and risks nothing: it keeps tests, which get stricter, for likely agents.
_SCREENS = {FIRST_LOOK: 0.0, 4: 0.0, 10: 0.75}
_LAST_SCREEN = 2.0
_SCREENED_SHARE = 0.25  # of the fewest episodes that confirm
_GROWTH = 1.5  # of the episodes from one look to the next

_LARGEST_LOSS = 0.98  # the share of the wealth that an episode at the floor may cost
_RAREST_OUTCOME = 0.005  # looked for even if no episode has shown it, where episodes are short
_CHEAP_STEPS, _CHEAP_SHARE = 20_000, 0.25  # of the run's limit; the lesser is always affordable
_MEMORY_STEPS, _MEMORY_SHARE = 50_000, 0.5  # the lesser: how long a bad episode sets the floor
# A test that needs more than both of these is left until training has widened the margin.
_AFFORDABLE_EPISODES, _AFFORDABLE_SHARE = 150, 0.5  # of the time spent on learning
_MOST_CHEAP_FACTOR = 3  # for a learner whose steps are dear
_PERSISTENCE = 2  # a test that has begun may cost this many times more
_RANGE_AT_A_CEILING = 0.02  # of the margin: returns that differ less are as good as they get


def risk_of_test(number: int) -> float:
    """The risk of a run's test `number`, from 1. Most runs need one, so it gets the most."""
    return FALSE_CONFIRMATIONS * (number**-1.5 - (number + 1) ** -1.5)


class TargetTest:
    """Plays an agent until `target` is confirmed, unlikely, or too close to settle cheaply.

    `step_cost` is the steps of a test that take as long as one of the learner's. Where that is
    more than one, a longer test is worth its time.
    """

    def __init__(
        self,
        score: Score,
        target: float,
        risk: float,
        recent: RecentReturns,
        budget: StepBudget,
        step_cost: float = 1,
    ) -> None:
        self._score, self._target, self._recent, self._budget = score, target, recent, budget
        self._cheap_steps = min(_CHEAP_STEPS, _CHEAP_SHARE * budget.limit)
        self._memory = min(_MEMORY_STEPS, _MEMORY_SHARE * budget.limit)
        self._step_cost = step_cost
        self._needed = -math.log(risk)
        self._log_wealth = 0.0

    def screen(self) -> bool:
        """Whether the agent is worth a test."""
        score = self._score
        for episodes, standard_errors in _SCREENS.items():
            if not (self._play(episodes) and score.lower_bound(standard_errors) >= self._target):
                return False
        while self._is_affordable(1):
            enough = len(score.returns) >= _SCREENED_SHARE * self._fewest_episodes()
            if enough and score.lower_bound(_LAST_SCREEN) >= self._target:
                return True
            if not self._play(math.ceil(_GROWTH * len(score.returns))):
                break
        return False

    def confirm(self) -> bool:
        """The test itself. Only episodes from here on are evidence."""
        returns = self._score.returns
        while missing := self._episodes_missing():
            if not self._is_affordable(_PERSISTENCE):
                return False
            stake, seen = self._stake(), len(returns)  # the stake is fixed before its episodes
            if not self._play(math.ceil(min(seen + missing, _GROWTH * seen))):
                return False
            self._log_wealth += self._log_gains(stake, returns[seen:]).sum()
        return True

    def _play(self, episodes: int) -> bool:
        return self._score.extend(episodes, self._budget)

    def _stake(self) -> float:
        """About the stake that makes wealth grow fastest, short of ruin by one episode."""
        gains = np.array(self._score.returns) - self._target
        if not gains.mean() > 0:
            return 0.0
        stake = float(gains.mean() / np.mean(gains**2))
        floor = min(self._recent.latest(self._memory).min(), *self._score.returns)
        return min(stake, _LARGEST_LOSS / (self._target - floor)) if floor < self._target else stake

    def _log_gains(self, stake: float, returns: list[float]) -> np.ndarray:
        factors = 1 + stake * (np.array(returns) - self._target)
        with np.errstate(divide="ignore"):  # an episode far below the floor ends the test
            return np.log(np.maximum(factors, 0))

    def _fewest_episodes(self) -> int:
        to_see_the_rarest = self._needed / _RAREST_OUTCOME
        cheap = self._cheap_steps / self._score.episode_steps
        return max(math.ceil(min(to_see_the_rarest, cheap)), SCORING_EPISODES)

    def _episodes_missing(self) -> float:
        """A forecast of the episodes still to play; 0 once the target is confirmed."""
        score = self._score
        if not self._target <= score.mean < math.inf:
            return math.inf
        evidence = min(self._missing_for_wealth(), self._missing_for_floor())
        return max(evidence, self._fewest_episodes() - len(score.returns))

    def _missing_for_wealth(self) -> float:
        if self._log_wealth >= self._needed:
            return 0
        growth = self._log_gains(self._stake(), self._score.returns).mean()
        return (self._needed - self._log_wealth) / growth if growth > 0 else math.inf

    def _missing_for_floor(self) -> float:
        """Until no recent episode falls short: a target at the best possible return wins no bet."""
        if min(self._score.returns) < self._target:
            return math.inf
        reached = self._recent.latest(self._memory)[::-1] >= self._target
        if reached.all():
            return 0
        kept = self._recent.count_kept(int(self._memory / self._score.episode_steps))
        return max(kept - int(reached.argmin()), 1)

    def _is_affordable(self, persistence: float) -> bool:
        score, budget = self._score, self._budget
        steps = self._episodes_missing() * score.episode_steps
        if not steps <= budget.steps_left:
            return False
        if np.ptp(score.returns) <= _RANGE_AT_A_CEILING * (score.mean - self._target):
            return True  # training would widen no margin
        allowance = max(
            self._cheap_steps * min(self._step_cost, _MOST_CHEAP_FACTOR),
            _AFFORDABLE_EPISODES * score.episode_steps,
            _AFFORDABLE_SHARE * self._step_cost * budget.runner.learning_steps,
        )
        # Steps already played count, or one hopeful forecast after another would never end.
        return steps <= persistence * allowance and score.steps + steps <= _PERSISTENCE * allowance
