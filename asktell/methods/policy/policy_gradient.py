"""What the policy-gradient methods share: every candidate is the current policy."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from asktell.core.algorithm import Setup, Summary
from asktell.core.generation import Generation
from asktell.errors import check_count, check_number
from asktell.methods.gradient import GradientAlgorithm, GradientMethod
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.steps import RateSchedule, StepRule, read_schedule, with_rate
from asktell.threads import one_thread

from .advantages import Steps
from .critic import Critic
from .policy_method import PolicyAlgorithm, PolicyMethod, is_finite

_STEPS_A_GENERATION = 1000
_SHARE_OF_RUN = 0.015
_FEWEST_EPISODES, _MOST_EPISODES = 2, 1000


class PolicyGradient(PolicyMethod, GradientMethod):
    """A method whose every candidate is the current policy.

    Args:
        episodes: A generation. `None` takes as many as should add up to 1,000 steps, or to 1.5 %
            of the steps so far if that is more.
        gae_lambda: For generalized advantage estimation; below 1 it trades bias for variance.
        schedule: A `RateSchedule` that scales the learning rate, or the trust region's `max_kl`.
    """

    _algorithm: PolicyAscent

    def _use_ascent(
        self,
        make: Callable[..., PolicyAscent],
        episodes: int | None,
        gamma: float,
        gae_lambda: float,
        schedule: RateSchedule | None,
        **options: Any,
    ) -> None:
        self._algorithm = self._use(
            make,
            policy=self.policy,
            episodes=None if episodes is None else check_count("episodes", episodes),
            gamma=check_number("gamma", gamma, 0, 1),
            gae_lambda=check_number("gae_lambda", gae_lambda, 0, 1),
            schedule=read_schedule(schedule),
            **options,
        )

    @property
    def learning_rate(self) -> float | None:
        """The step rule's rate, before any schedule. It can be set."""
        rule = self._algorithm.summary().step
        return None if rule is None else rule.rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        with_rate(self._algorithm.summary().step, rate)

    def catch_up(self) -> None:
        """Fit the value function now, as while workers play, instead of in the next `tell`.

        The run is the same either way.
        """
        self._algorithm.catch_up()


class PolicyAscent(PolicyAlgorithm, GradientAlgorithm):
    """A subclass supplies `_learn_from`.

    Without `episodes`, generations grow with the run: late progress needs more precise gradients.
    """

    state_version = 2
    _step: StepRule | None = None
    _precision: ClassVar[type[np.floating]] = np.float64

    def __init__(
        self,
        setup: Setup,
        *,
        policy: Policy,
        episodes: int | None,
        gamma: float,
        gae_lambda: float,
        schedule: RateSchedule | None,
    ) -> None:
        first = episodes or _FEWEST_EPISODES
        super().__init__(setup, policy=policy, episodes=first, gamma=gamma, schedule=schedule)
        self.gae_lambda = gae_lambda
        self._fixed_episodes = episodes is not None
        self._critic: Critic | None = None

    def summary(self) -> Summary:
        return Summary(
            self.mean, popsize=self.episodes, step=self._step, visited=self.scheduled_steps
        )

    def resume(self, summary: Summary) -> None:
        self.mean, self._step = summary.centre, summary.step
        self.episodes = summary.popsize or self.episodes
        self.scheduled_steps = summary.visited

    @one_thread
    def update(self, generation: Generation) -> None:
        self.diagnostics = {}
        usable = [e for e in generation.trajectories or () if e is not None and is_finite(e)]
        if not any(map(len, usable)):
            return
        steps = Steps(self.policy, usable)
        before, old = self.mean, self._decide(self.mean, steps)
        self._learn_from(steps, old)
        kl = 0.0 if self.mean is before else old.kl(self._decide(self.mean, steps))
        self.diagnostics |= {"entropy": old.entropy(), "kl": kl}
        if self._step is not None:
            self.diagnostics["learning_rate"] = self._step.rate * self._scheduled_share()
        self.scheduled_steps += len(steps)
        if not self._fixed_episodes:
            self._steps_seen += len(steps)
            size = max(_STEPS_A_GENERATION, _SHARE_OF_RUN * self._steps_seen)
            wanted = math.ceil(size * steps.episodes / len(steps))
            wanted += wanted % 2  # or one of two workers would wait for a whole episode
            self.episodes = min(max(wanted, _FEWEST_EPISODES), _MOST_EPISODES)

    @one_thread
    def catch_up(self) -> None:
        if self._critic is not None:
            self._critic.catch_up(self.rng)

    def _learn_from(self, steps: Steps, old: Decisions) -> None:
        """Replace `mean`, whose decisions on `steps` are `old`."""
        raise NotImplementedError

    def _decide(
        self, x: np.ndarray, steps: Steps, chosen: np.ndarray | slice = slice(None)
    ) -> Decisions:
        return steps.decisions(self.policy, x.astype(self._precision, copy=False), chosen)

    def _critic_advantages(self, steps: Steps) -> np.ndarray:
        """GAE from the critic as earlier generations left it; later it learns from this one."""
        self.catch_up()
        if self._critic is None:
            model, seed = self.policy.model.value_model(steps.inputs), self.rng.integers(2**63)
            self._critic = Critic(model, self.gamma, self.gae_lambda, int(seed))
        advantages, _ = self._critic.advantages(steps)
        self.diagnostics["value_loss"] = float(np.mean(advantages**2))
        self._critic.remember(steps)
        return advantages


class SurrogateAscent(PolicyAscent):
    """Improves the surrogate `mean(importance weight * advantage)`, in single precision.

    Advantages are standardized, so the unit of reward does not matter. `entropy` adds that
    multiple of the policy's entropy to the surrogate, which delays commitment to one action.
    """

    _precision = np.float32

    def __init__(self, setup: Setup, *, entropy: float, **options: Any) -> None:
        super().__init__(setup, **options)
        self._entropy = entropy

    def _learn_from(self, steps: Steps, old: Decisions) -> None:
        log_prob = old.log_prob(steps.actions)
        advantages = self._critic_advantages(steps)
        advantages = (advantages - advantages.mean()) / (advantages.std() or 1.0)
        advantages = (advantages - self._entropy * (log_prob - log_prob.mean())).astype(np.float32)
        self.ascent = old.score(steps.actions, advantages / len(steps)).astype(float)
        self._improve(steps, old, log_prob, advantages)

    def _confidence(self, steps: Steps) -> float:
        """Below 1 if the episodes turned out shorter than planned, and so support less change."""
        return 1.0 if self._fixed_episodes else min(len(steps) / (0.75 * _STEPS_A_GENERATION), 1.0)

    def _improve(
        self, steps: Steps, old: Decisions, old_log_prob: np.ndarray, advantages: np.ndarray
    ) -> None:
        raise NotImplementedError
