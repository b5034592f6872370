"""REINFORCE (Williams 1992)."""

from typing import Any

import numpy as np

from asktell.errors import check_choice
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.steps import Adam, StepRule, read_step

from .advantages import Steps
from .policy_gradient import PolicyGradient


class Reinforce(PolicyGradient):
    """Follows an unbiased estimate of the gradient of `E[sum(gamma**t * reward[t])]`.

    `baseline` is "leave-one-out", "value" (a critic fitted to earlier generations) or "none".
    Two options trade bias for speed: `gae_lambda` below 1, and `online`, which steps once for
    each time step.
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
        step: StepRule | str | float | None = "auto",
        **options: Any,
    ) -> None:
        super().__init__(
            policy, x0=x0, episodes=episodes, gamma=gamma, gae_lambda=gae_lambda, **options
        )
        self.baseline = check_choice(
            "baseline", "none" if baseline is None else baseline, ["leave-one-out", "value", "none"]
        )
        if self.gae_lambda < 1 and self.baseline != "value":
            raise ValueError('gae_lambda below 1 needs a value function: pass baseline="value"')
        self.online = online
        rate = policy.model.rate * (0.02 if online else 1)
        self._step = Adam(rate) if step == "auto" else read_step(step)

    def _weights(self, steps: Steps) -> np.ndarray:
        """What each step's score is multiplied by."""
        if self.baseline == "value":
            advantages = self._critic_advantages(steps)
        else:
            advantages = steps.discounted_sums(steps.rewards, self.gamma)
            if self.baseline == "leave-one-out":
                advantages -= steps.leave_one_out(advantages)
        return self.gamma**steps.times * advantages

    def _learn_from(self, steps: Steps) -> None:
        weights = self._weights(steps)
        decisions = Decisions(self.policy, self._mean, steps.inputs)
        self._ascent = decisions.score(steps.actions, weights / steps.episodes)
        if self._step is None:
            return
        if not self.online:
            self._mean = self._mean + self._step(self._ascent)
            return
        for time in range(len(steps)):
            now = slice(time, time + 1)
            decision = Decisions(self.policy, self._mean, steps.inputs[now])
            self._mean = self._mean + self._step(decision.score(steps.actions[now], weights[now]))
