"""Soft actor-critic (Haarnoja et al. 2018), and its form for discrete actions."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.options import RunOptions
from asktell.errors import check_number, check_positive
from asktell.policies import Categorical, Gaussian, Policy
from asktell.policies.distributions import masked
from asktell.policies.models import Tape
from asktell.steps import RateSchedule

from .action_values import one_hot, readout_of
from .actor_critic import ActorCritic, ContinuousActorCritic, read_critic_options
from .memory import Transitions
from .off_policy import OffPolicyLearner

_FIRST_TEMPERATURE = 0.1  # of the rewards' root mean square
_TEMPERATURE_RATE = 0.003  # its largest relative change at a move of the actor
_COLDEST, _HOTTEST = 1e-5, 100.0  # where a target that cannot be met leaves it
_ENTROPY_A_NUMBER = -0.6  # of a continuous action; with the paper's -1, more runs settle early
# Of the most that the allowed discrete actions can have: exploring pays first, and then precision.
_FIRST_ENTROPY_SHARE, _LAST_ENTROPY_SHARE = 0.35, 0.1
_ROUNDS_TO_HALFWAY = 3000
_LEAST_LOG_STD = -5.0


class SAC(OffPolicyLearner):
    """Soft actor-critic: maximizes the return plus a multiple of the policy's entropy.

    Continuous actions are the policy's own Gaussian ones, which are clipped and not squashed.

    Args:
        target_entropy: The entropy that the temperature steers toward. By default -0.6 for each
            number of a continuous action. For discrete actions it falls from 0.35 to 0.1 of the
            most that they can have, and is halfway after 24,000 updates.
        temperature: The reward for a unit of entropy. If given, it is not steered.
        critics: How many value functions to learn.
        critic_hidden: The widths of their hidden layers.
        pessimism: Where their joint value lies, from their mean at 0 to their least at 1.
        policy_delay: The critics' updates for each of the policy's.
        action_bound: The size beyond which the simulator clips actions; it may be infinite.

    Examples:
        >>> from asktell.adapters.rps import RockPaperScissors
        >>> game = RockPaperScissors("cycle", rounds=20)
        >>> opt = SAC(game.policy, budget=60, seed=0)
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
        episodes: int = 1,
        gamma: float = 0.99,
        n_steps: int = 3,
        learning_rate: float = 0.002,
        schedule: RateSchedule | None = None,
        batch_size: int = 128,
        updates_per_step: float | None = None,
        warm_up: int = 500,
        memory: int | None = None,
        target_entropy: float | None = None,
        temperature: float | None = None,
        critics: int = 2,
        critic_hidden: int | Sequence[int] = (64, 64),
        pessimism: float = 0.3,
        policy_delay: int = 2,
        action_bound: float = 1.0,
        **options: Unpack[RunOptions],
    ) -> None:
        super().__init__(policy, x0=x0, **options)
        if target_entropy is not None and temperature is not None:
            raise ValueError("give either target_entropy or a fixed temperature, not both")
        if target_entropy is not None:
            target_entropy = check_number("target_entropy", target_entropy, -1e6, 1e6)
        self._use_replay(
            GaussianSoftActorCritic
            if isinstance(policy.distribution, Gaussian)
            else DiscreteSoftActorCritic,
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
            target_entropy=target_entropy,
            temperature=None if temperature is None else check_positive("temperature", temperature),
            **read_critic_options(critics, critic_hidden, pessimism, policy_delay, action_bound),
        )


class SoftActorCritic(ActorCritic):
    def __init__(
        self,
        setup: Setup,
        *,
        target_entropy: float | None,
        temperature: float | None,
        **options: Any,
    ) -> None:
        super().__init__(setup, **options)
        self._target_entropy, self._fixed_temperature = target_entropy, temperature
        self._steered_temperature = _FIRST_TEMPERATURE

    @property
    def temperature(self) -> float:
        """In the critics' units."""
        fixed = self._fixed_temperature
        return self._steered_temperature if fixed is None else fixed / self._reward_scale

    def _steer(self, entropy: float, usual_target: float, actions: int) -> None:
        target = usual_target if self._target_entropy is None else self._target_entropy
        lack = min(max((target - entropy) / actions, -1), 1)
        steered = self._steered_temperature * math.exp(_TEMPERATURE_RATE * lack)
        self._steered_temperature = min(max(steered, _COLDEST), _HOTTEST)


class GaussianSoftActorCritic(SoftActorCritic, ContinuousActorCritic):
    @property
    def _log_stds(self) -> np.ndarray:
        """A view; empty if the policy's deviation is fixed."""
        return self.actor[self.policy.model.size :]

    def _noise(self, count: int) -> np.ndarray:
        noise = self.policy.distribution.noise(self._log_stds, self.rng, count)
        return noise.astype(self.actor.dtype)

    def _entropy(self) -> float:
        """0 for a fixed deviation, which no temperature would change."""
        return float(self._log_stds.sum()) + self._log_stds.size * math.log(math.tau * math.e) / 2

    def _next_values(self, steps: Transitions) -> np.ndarray:
        noise = self._noise(len(steps.inputs))
        values = self._lagging_value(self.actor, steps.next_inputs, noise)
        return values + self.temperature * self._entropy()

    def ascent(self, steps: Transitions) -> np.ndarray:
        noise = self._noise(len(steps.inputs))
        by_model, by_actions = self.value_gradient(steps.inputs, noise)
        by_log_stds = (by_actions * noise).sum(0) + self.temperature * len(noise)
        return np.concatenate([by_model, by_log_stds[: self._log_stds.size]])

    def _after_move(self, steps: Transitions) -> None:
        if size := self._log_stds.size:
            self._log_stds.clip(_LEAST_LOG_STD, math.log(self.action_bound), out=self._log_stds)
            self._steer(self._entropy(), _ENTROPY_A_NUMBER * size, size)


class DiscreteSoftActorCritic(SoftActorCritic):
    """The critics value every action at once, so means over actions are exact."""

    _latest_entropy = 0.0
    _steps_at_full_rate = 1500  # an update teaches more, as it has no sampled action in it

    @property
    def _choices(self) -> Categorical:
        assert isinstance(self.policy.distribution, Categorical)
        return self.policy.distribution

    def _begin(self, steps: Transitions) -> None:
        super()._begin(steps)
        self._weigh_errors(steps)

    def _questions(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        return self.features(steps.inputs), readout_of(one_hot(self._choices, steps.actions))

    def _decide(self, inputs: np.ndarray, masks: np.ndarray) -> tuple[np.ndarray, np.ndarray, Tape]:
        """The actions' chances, and minus their logarithms, with 0 for a forbidden action."""
        logits, tape = self.policy.model.forward(self.actor, inputs)
        logs = self._choices.log_probabilities(masked(logits, masks))
        return np.exp(logs), -np.where(masks, logs, 0), tape

    def _next_values(self, steps: Transitions) -> np.ndarray:
        chances, surprises, _ = self._decide(steps.next_inputs, steps.next_masks)
        values = self.values.lagging_values(self.features(steps.next_inputs), readout_of(chances))
        return self.blend(values) + self.temperature * np.vecdot(chances, surprises)

    def ascent(self, steps: Transitions) -> np.ndarray:
        """Of the critics' mean, since they are blended by state and not by action."""
        chances, surprises, tape = self._decide(steps.inputs, steps.masks)
        outputs, _ = self.values.outputs(self.features(steps.inputs))
        gains = outputs.mean(0) + self.temperature * surprises
        self._latest_entropy = float(np.vecdot(chances, surprises).mean())
        # A softmax's Fisher matrix is also its Jacobian.
        by_logits = self._choices.fisher(masked(-surprises, steps.masks), gains)
        return self.policy.model.backward(tape, by_logits)

    def _after_move(self, steps: Transitions) -> None:
        uniform = masked(np.zeros(steps.masks.shape), steps.masks)
        most = float(self._choices.entropy(uniform).mean())
        left = 1 / (1 + self._rounds / _ROUNDS_TO_HALFWAY)
        usual = (left * _FIRST_ENTROPY_SHARE + (1 - left) * _LAST_ENTROPY_SHARE) * most
        self._steer(self._latest_entropy, usual, len(self._choices.choices))
