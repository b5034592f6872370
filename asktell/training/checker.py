"""Checks of agents during a run: the best so far, and whether it has confirmed the target."""

from typing import NamedTuple

from asktell.storage import Record, Recordable

from .agent import Agent
from .confirmation import TargetTest, risk_of_test
from .episodes import StepBudget
from .learner import Learner
from .scoring import FEWEST_EPISODES, FIRST_LOOK, RecentReturns, Score, merit

_EPISODES_FOR_A_NEW_BEST = 4  # one lucky episode proves little
# Only this share of a failed test is charged, or it would hold up the next for long.
_CHARGED_SHARE_OF_TESTS = 0.25
_HELD_OUT_STEPS, _HELD_OUT_SHARE = 200, 0.05  # of the limit; the lesser, for each new best agent
_LARGEST_SHARE_OF_A_CHECK = 0.1  # of the limit, where there is no target to confirm
_GIVEN = "given agent"  # in place of a method's name
_GIVEN_SHARE = 0.25  # of the limit, at most, for checking it: the run is there to learn


class _Allowance(NamedTuple):
    """What a learner's checks may cost: a share of its steps, and some whole episodes more."""

    share: float
    episodes: int


_USUAL = _Allowance(0.1, 3)
_PROMISING = _Allowance(0.3, 20)  # some training episodes reach the target
_ON_TARGET = _Allowance(0.5, 20)  # their mean does
_MOST_FACTOR_FOR_DEAR_STEPS = 2  # on those
_LONGEST_PAUSE = 1.2  # the factor by which such a learner's steps may grow without a check


class Checker(Recordable):
    """Keeps the `best` agent's score, and the target that it has `confirmed`, if any.

    That score chose the agent, and so flatters it. `held_out` holds a few more of its episodes,
    which decide nothing: a run that ends abruptly reports these. `tests` counts those begun.
    """

    def __init__(
        self,
        best: Score | None = None,
        held_out: Score | None = None,
        confirmed: float | None = None,
        tests: int = 0,
        recent: RecentReturns | None = None,
    ) -> None:
        self.best, self.held_out, self.confirmed, self.tests = best, held_out, confirmed, tests
        self.recent = recent or RecentReturns()

    def to_record(self) -> Record:
        verdict = {"best": self.best, "held_out": self.held_out, "confirmed": self.confirmed}
        return verdict | {"tests": self.tests, "recent": self.recent}

    def confirms(self, target: float | None) -> bool:
        return target is not None and self.confirmed is not None and self.confirmed >= target

    def check(self, learner: Learner, target: float | None, budget: StepBudget) -> None:
        """Check the learner's agents, as far as its allowance goes."""
        if not (_may_check(learner, target) or _is_overdue(learner)):
            return
        if target is None and _crowds_out(learner, budget):
            return
        learner.checked_at = learner.steps
        greedy = self._score(learner.agent(), learner, target, budget)
        learner.note_greedy_return(greedy.mean)
        if self.confirms(target):
            return
        if learner.may_sample_better:
            self._score(learner.agent(stochastic=True), learner, target, budget)
        elif learner.champion and learner.is_promising(target) and _may_check(learner, target):
            self._score(learner.champion, learner, target, budget)

    def check_given(self, agent: Agent, target: float | None, budget: StepBudget) -> None:
        """Check an agent that no learner of this run has trained."""
        self._judge(Score(agent, _GIVEN), target, budget.at_most(int(_GIVEN_SHARE * budget.limit)))

    def _score(
        self, agent: Agent, learner: Learner, target: float | None, budget: StepBudget
    ) -> Score:
        score = Score(agent, learner.method)
        learner.charged_steps += self._judge(score, target, budget, learner.step_cost)
        return score

    def _judge(
        self, score: Score, target: float | None, budget: StepBudget, step_cost: float = 1
    ) -> int:
        """Play `score`'s agent, and keep it if it is the best. Returns the steps to charge."""
        confirmed = None
        if target is None:
            if score.extend(FIRST_LOOK, budget) and self._is_best(score):
                score.extend(_EPISODES_FOR_A_NEW_BEST, budget)
            charged = score.steps
        else:
            is_confirmed, charged = self._test(score, target, budget, step_cost)
            confirmed = target if is_confirmed else None
        if confirmed is not None or self._is_best(score):
            held_out = _hold_out(score, budget)
            charged += held_out.steps
            self.best, self.held_out, self.confirmed = score, held_out, confirmed
        return charged

    def _test(
        self, score: Score, target: float, budget: StepBudget, step_cost: float
    ) -> tuple[bool, int]:
        """Whether `target` is confirmed, and the steps to charge."""
        test = TargetTest(
            score, target, risk_of_test(self.tests + 1), self.recent, budget, step_cost
        )
        is_likely = test.screen()
        screening_steps = score.steps
        if not is_likely:
            return False, screening_steps
        self.tests += 1
        is_confirmed = test.confirm()
        testing_steps = score.steps - screening_steps
        return is_confirmed, screening_steps + int(_CHARGED_SHARE_OF_TESTS * testing_steps)

    def _is_best(self, score: Score) -> bool:
        return self.best is None or merit(score) > merit(self.best)


def _hold_out(score: Score, budget: StepBudget) -> Score:
    steps = min(_HELD_OUT_STEPS, _HELD_OUT_SHARE * budget.limit)
    held_out = Score(score.agent, score.method)
    held_out.extend(max(int(steps / score.episode_steps), FEWEST_EPISODES), budget)
    return held_out


def _crowds_out(learner: Learner, budget: StepBudget) -> bool:
    """Whether the run is so short that finding its best agent would leave no steps to learn."""
    cost = (_EPISODES_FOR_A_NEW_BEST + FEWEST_EPISODES) * learner.episode_steps
    return cost > _LARGEST_SHARE_OF_A_CHECK * budget.limit


def _is_overdue(learner: Learner) -> bool:
    """Exploring may hide that the agent is good, long after a lucky spell used up the allowance."""
    return learner.step_cost > 1 and learner.steps > _LONGEST_PAUSE * learner.checked_at


def _may_check(learner: Learner, target: float | None) -> bool:
    allowance = _PROMISING if learner.is_promising(target) else _USUAL
    if target is not None and learner.levels[-1] >= target:
        allowance = _ON_TARGET
    steps = allowance.share * learner.steps + allowance.episodes * learner.interface.max_steps
    return learner.charged_steps <= min(learner.step_cost, _MOST_FACTOR_FOR_DEAR_STEPS) * steps
