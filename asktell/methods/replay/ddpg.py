"""Deep deterministic policy gradients (Lillicrap et al. 2016; Fujimoto et al. 2018)."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.options import RunOptions
from asktell.errors import check_number, check_positive
from asktell.policies import Gaussian, Policy
from asktell.steps import RateSchedule

from .actor_critic import ContinuousActorCritic, read_critic_options
from .memory import Transitions
from .off_policy import OffPolicyLearner

_NOISE_CLIP = 2.5  # deviations of the target noise, as in TD3


class DDPG(OffPolicyLearner):
    """Deep deterministic policy gradients, for continuous actions, with TD3's corrections.

    The original is `critics=1, policy_delay=1, target_noise=0, n_steps=1`.

    Args:
        noise: The deviation of the actions that explore. A policy with a fixed one keeps its own.
        target_noise: The deviation of the noise that smooths the actions in targets.
        critics: How many value functions to learn.
        critic_hidden: The widths of their hidden layers.
        pessimism: Where their joint value lies, from their mean at 0 to their least at 1.
        policy_delay: The critics' updates for each of the policy's.
        action_bound: The size beyond which the simulator clips actions; it may be infinite.

    Examples:
        >>> from asktell import LinearPolicy, Trajectory
        >>> from asktell.policies import Gaussian
        >>> policy, rng = LinearPolicy(1, Gaussian(1)), np.random.default_rng(0)
        >>> logged = rng.uniform(-1, 1, 600)  # actions, of which 0.5 is the best
        >>> opt = DDPG(policy, seed=0)
        >>> opt.add([Trajectory([0.0], [action], [-abs(action - 0.5)]) for action in logged])
        600
        >>> bool(abs(policy.act(opt.x, [0.0]) - 0.5) < 0.1)
        True
    """

    def __init__(
        self,
        policy: Policy,
        *,
        x0: Any = None,
        episodes: int = 1,
        gamma: float = 0.99,
        n_steps: int = 3,
        learning_rate: float = 0.002,
        schedule: RateSchedule | None = None,
        batch_size: int = 128,
        updates_per_step: float | None = None,
        warm_up: int = 500,
        memory: int | None = None,
        noise: float = 0.2,
        target_noise: float = 0.2,
        critics: int = 2,
        critic_hidden: int | Sequence[int] = (64, 64),
        pessimism: float = 1.0,
        policy_delay: int = 2,
        action_bound: float = 1.0,
        **options: Unpack[RunOptions],
    ) -> None:
        super().__init__(policy, x0=x0, **options)
        if not isinstance(policy.distribution, Gaussian):
            raise ValueError(
                "DDPG needs continuous actions; for discrete ones use QLearning or SAC"
            )
        self._use_replay(
            DeterministicActorCritic,
            x0=x0,
            episodes=episodes,
            gamma=gamma,
            n_steps=n_steps,
            learning_rate=learning_rate,
            schedule=schedule,
            batch_size=batch_size,
            updates_per_step=updates_per_step,
            warm_up=warm_up,
            memory=memory,
            noise=check_positive("noise", noise),
            target_noise=check_number("target_noise", target_noise, 0, 1e6),
            **read_critic_options(critics, critic_hidden, pessimism, policy_delay, action_bound),
        )


class DeterministicActorCritic(ContinuousActorCritic):
    def __init__(self, setup: Setup, *, noise: float, target_noise: float, **options: Any) -> None:
        super().__init__(setup, **options)
        self._noise, self._target_noise = noise, target_noise

    def _next_values(self, steps: Transitions) -> np.ndarray:
        """The averaged estimate serves as the lagging actor."""
        draws = self.rng.standard_normal(steps.actions.shape, np.float32)
        noise = self._target_noise * draws.clip(-_NOISE_CLIP, _NOISE_CLIP)
        return self._lagging_value(self.mean.astype(np.float32), steps.next_inputs, noise)

    def ascent(self, steps: Transitions) -> np.ndarray:
        by_model, _ = self.value_gradient(steps.inputs, 0.0)
        return np.concatenate([by_model, np.zeros_like(self.actor[by_model.size :])])

    def _after_move(self, steps: Transitions) -> None:
        self.actor[self.policy.model.size :] = math.log(self._noise)
