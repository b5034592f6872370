"""REINFORCE (Williams 1992)."""

from typing import Any, Unpack

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.options import RunOptions
from asktell.errors import check_choice, check_flag
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.steps import Adam, RateSchedule, Step, StepRule, read_step, with_rate

from .advantages import Steps
from .policy_gradient import PolicyAscent, PolicyGradient

_ONLINE_RATE = 0.02  # of the usual rate, since an episode takes many steps


class Reinforce(PolicyGradient):
    """REINFORCE: follows an unbiased estimate of the gradient of `E[sum(gamma**t * reward[t])]`.

    Args:
        gae_lambda: Below 1, generalized advantage estimation. It needs `baseline="value"`.
        baseline: `"leave-one-out"`, `"value"` for a critic fitted to earlier generations, or
            `"none"`.
        online: Step once for each time step, as in the textbook. This is biased.
        step: A step rule, its name or an SGD rate, or `None` to only estimate. `"auto"` is Adam.
        learning_rate: The step rule's rate, in place of its own.

    Examples:
        >>> from asktell.adapters.rps import RockPaperScissors
        >>> game = RockPaperScissors("cycle", rounds=20)
        >>> opt = Reinforce(game.policy, episodes=16, budget=480, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, game(batch))
        >>> game.expected_return(opt.result.x) > 10
        True
    """

    def __init__(
        self,
        policy: Policy,
        *,
        x0: Any = None,
        episodes: int | None = 16,
        gamma: float = 1.0,
        baseline: str | None = "leave-one-out",
        gae_lambda: float = 1.0,
        online: bool = False,
        step: Step = "auto",
        learning_rate: float | None = None,
        schedule: RateSchedule | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        super().__init__(policy, x0=x0, **options)
        baseline = check_choice("baseline", baseline or "none", ["leave-one-out", "value", "none"])
        online = check_flag("online", online)
        rate = policy.model.rate * (_ONLINE_RATE if online else 1)
        rule = Adam(rate) if step == "auto" else read_step(step)
        own = {"baseline": baseline, "online": online, "step": with_rate(rule, learning_rate)}
        self._use_ascent(ReinforceAscent, episodes, gamma, gae_lambda, schedule, **own)


class ReinforceAscent(PolicyAscent):
    def __init__(
        self, setup: Setup, *, baseline: str, online: bool, step: StepRule | None, **options: Any
    ) -> None:
        super().__init__(setup, **options)
        if self.gae_lambda < 1 and baseline != "value":
            raise ValueError('gae_lambda below 1 needs a value function: pass baseline="value"')
        self.baseline, self.online, self._step = baseline, online, step

    def _weights(self, steps: Steps) -> np.ndarray:
        """What each step's score is multiplied by."""
        if self.baseline == "value":
            advantages = self._critic_advantages(steps)
        else:
            advantages = steps.discounted_sums(steps.rewards, self.gamma)
            if self.baseline == "leave-one-out":
                advantages -= steps.leave_one_out(advantages)
        return self.gamma**steps.times * advantages

    def _learn_from(self, steps: Steps, old: Decisions) -> None:
        weights, share = self._weights(steps), self._scheduled_share()
        self.ascent = old.score(steps.actions, weights / steps.episodes)
        if self._step is None:
            return
        if not self.online:
            self.mean = self.mean + share * self._step(self.ascent)
            return
        for now in range(len(steps)):
            earlier = int(steps.times[now]) if self.policy.model.recurrent else 0  # to be replayed
            seen = slice(now - earlier, now + 1)
            only_now = np.append(np.zeros(earlier), weights[now])
            score = self._decide(self.mean, steps, seen).score(steps.actions[seen], only_now)
            self.mean = self.mean + share * self._step(score)
