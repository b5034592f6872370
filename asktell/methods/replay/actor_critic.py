"""What DDPG and SAC share: critics of the policy's actions, and an actor that climbs them."""

import math
from typing import Any

import numpy as np

from asktell.core.algorithm import Setup
from asktell.errors import check_count, check_number, check_positive
from asktell.policies import Categorical
from asktell.policies.network import NormalizedNetwork
from asktell.steps import Adam

from .action_values import ActionValues
from .error_sizes import ErrorSizes
from .memory import Transitions
from .minibatches import UPDATES_A_ROUND, MinibatchAlgorithm

_NETWORK_RATE = 0.01  # the `rate` of the models that `learning_rate` is meant for
_ACTION_GAIN = 2.5  # in the critics' inputs, where a few actions compete with many observations


def read_critic_options(
    critics: int, critic_hidden: Any, pessimism: float, policy_delay: int, action_bound: float
) -> dict[str, Any]:
    """The options of `ActorCritic`, checked."""
    if action_bound != math.inf:
        action_bound = check_positive("action_bound", action_bound)
    widths = np.ravel(critic_hidden).tolist()
    return {
        "critics": check_count("critics", critics),
        "critic_hidden": [check_count("a layer's width", width) for width in widths],
        "pessimism": check_number("pessimism", pessimism, 0, 1),
        "policy_delay": check_count("policy_delay", policy_delay),
        "action_bound": action_bound,
    }


class ActorCritic(MinibatchAlgorithm):
    """`actor` is the latest iterate of the policy's parameters. A subclass supplies `ascent`.

    The critics are made when the first steps show the size of an observation.
    """

    def __init__(
        self,
        setup: Setup,
        *,
        critics: int,
        critic_hidden: list[int],
        pessimism: float,
        policy_delay: int,
        action_bound: float,
        **options: Any,
    ) -> None:
        super().__init__(setup, **options)
        self._critics, self._critic_hidden, self._pessimism = critics, critic_hidden, pessimism
        self._policy_delay, self.action_bound = policy_delay, action_bound
        self._indices = 0  # of a table, which the critics see one-hot
        self.actor, self._step = setup.mean.astype(np.float32), Adam(1.0)

    def move_to(self, mean: np.ndarray) -> None:
        super().move_to(mean)
        self.actor, self._step = mean.astype(np.float32), Adam(1.0)

    def _behaviour(self) -> np.ndarray:
        return self.actor.astype(float)

    def _average(self, weight: float) -> None:
        self.mean = self.mean + weight * (self.actor - self.mean)

    def _begin(self, steps: Transitions) -> None:
        distribution = self.policy.distribution
        self._indices = getattr(self.policy.model, "states", 0)
        inputs, outputs = self.features(steps.inputs[:1]).size + distribution.width, 1
        if isinstance(distribution, Categorical):
            inputs, outputs = inputs - distribution.width, distribution.width
        self.network = NormalizedNetwork([inputs, *self._critic_hidden, outputs])
        seeds = self.rng.integers(2**63, size=self._critics).tolist()
        starts = [self.network.start(seed, gain=0.0) for seed in seeds]
        self.values = ActionValues(self.network, np.stack(starts))

    def _weigh_errors(self, steps: Transitions) -> None:
        """From now on."""
        width = self.features(steps.inputs[:1]).size
        self.values.error_sizes = ErrorSizes(width, int(self.rng.integers(2**63)))

    def features(self, inputs: np.ndarray) -> np.ndarray:
        """What the critics see of observations."""
        if self._indices:
            return (inputs[:, None] == np.arange(self._indices)).astype(np.float32)
        return inputs.reshape(len(inputs), -1).astype(self.actor.dtype, copy=False)

    def blend(self, values: np.ndarray) -> np.ndarray:
        """The critics' mean, lowered by `pessimism` toward their least."""
        share = (1 - self._pessimism) / len(values)
        return share * values.sum(0) + self._pessimism * values.min(0)

    def _blend_weights(self, values: np.ndarray) -> np.ndarray:
        """The derivative of `blend`."""
        is_least = (values == values.min(0)).astype(values.dtype)
        return (1 - self._pessimism) / len(values) + self._pessimism * is_least / is_least.sum(0)

    def ascent(self, steps: Transitions) -> np.ndarray:
        """The direction in which `actor` should move."""
        raise NotImplementedError

    def _improve(self, steps: Transitions, update: int) -> None:
        if (self._rounds * UPDATES_A_ROUND + update + 1) % self._policy_delay == 0:
            self._step.rate = self._rate() * self.policy.model.rate / _NETWORK_RATE
            self.actor += self._step(self.ascent(steps))
            self._after_move(steps)

    def _after_move(self, steps: Transitions) -> None:
        """Adjust whatever goes with the actor."""


class ContinuousActorCritic(ActorCritic):
    """Actions act as if clipped to `action_bound`, so the critics see them clipped."""

    _averaged_rounds = 100  # single iterates stumble where their average does not
    _value_rate_gain = 1.7  # the actor climbs the critics' errors unless they keep ahead of it

    def _make_round(self, steps: Transitions) -> float:
        loss = super()._make_round(steps)
        # Only then: with even rewards, the largest errors are the lessons on how not to fall.
        if self._rewards_have_spikes and self.values.error_sizes is None:
            self._weigh_errors(steps)
        return loss

    def _questions(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        return self.pairs(steps.inputs, steps.actions), np.ones((len(steps.inputs), 1), np.float32)

    def pairs(self, inputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The critics' inputs."""
        clipped = _ACTION_GAIN * actions.clip(-self.action_bound, self.action_bound)
        return np.concatenate([self.features(inputs), clipped], axis=1, dtype=self.actor.dtype)

    def _lagging_value(self, x: np.ndarray, inputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        means, _ = self.policy.model.forward(x[: self.policy.model.size], inputs)
        pairs = self.pairs(inputs, means + noise)
        return self.blend(self.values.lagging_values(pairs, np.ones((1, 1), np.float32)))

    def value_gradient(
        self, inputs: np.ndarray, noise: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray]:
        """The gradient of the summed blended values of `means + noise`: by the model's parameters,
        and by each action, where it is within the bound."""
        model = self.policy.model
        means, actor_tape = model.forward(self.actor[: model.size], inputs)
        actions = means + noise
        outputs, tape = self.values.outputs(self.pairs(inputs, actions))
        weights = _ACTION_GAIN * self._blend_weights(outputs + self.values.offset[..., None])
        slopes = self.network.input_gradient(tape, weights, slice(-means.shape[1], None)).sum(0)
        # Clipping has no gradient that would bring a mean back. So a push outward fades toward
        # the bound, and beyond it is reversed (Hausknecht and Stone 2016).
        room = np.maximum(1 - abs(means) / self.action_bound, -1)
        by_means = np.where(slopes * means > 0, slopes * room, slopes)
        return model.backward(actor_tape, by_means), slopes * (abs(actions) < self.action_bound)
