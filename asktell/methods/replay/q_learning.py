"""Q-learning (Watkins 1989), and with a network its double form (van Hasselt et al. 2016)."""

import math
from typing import Any, Unpack

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.options import RunOptions
from asktell.errors import check_number
from asktell.policies import Categorical, Policy
from asktell.policies.distributions import masked
from asktell.policies.models import Perceptron, Table
from asktell.steps import RateSchedule

from .action_values import ActionValues, one_hot, readout_of
from .memory import Transitions
from .minibatches import UPDATES_A_ROUND, MinibatchAlgorithm
from .off_policy import OffPolicyLearner
from .q_table import QTable

_TABLE_DEFAULTS = {"n_steps": 1, "learning_rate": 1.0, "warm_up": 0, "exploration": 0.1}
_NETWORK_DEFAULTS = {"n_steps": 3, "learning_rate": 0.002, "warm_up": 500, "exploration": 0.02}
_FIRST_TEMPERATURE = 1.0  # of the rewards' root mean square
_TEMPERATURE_RATE = 0.05  # its largest relative change in a round
_COLDEST, _HOTTEST = 1e-6, 1e3
_SHARPENING = 100  # of the estimate's logits, beyond those that explore


class QLearning(OffPolicyLearner):
    """Q-learning, for discrete actions: in a table, or as double Q-learning with a network.

    The policy's own table or network holds the values. `x` gives logits that all but always
    choose the best action.

    Args:
        n_steps: The rewards that a target sums before it turns to a learned value. By default 1
            for a table and 3 for a network.
        learning_rate: By default 1 for a table, where it is the share of the way to the mean
            target. For a network it is Adam's, by default 0.002.
        warm_up: The steps to remember before the first update; by default 500 for a network.
        exploration: About how often a candidate takes another action than its best. By default 0.1
            for a table, and 0.02 for a network, whose errors explore too.

    Examples:
        >>> from asktell import SoftmaxTable, Trajectory
        >>> opt = QLearning(SoftmaxTable(states=2, actions=2), gamma=0.5)
        >>> opt.add([Trajectory([0, 1], [1, 0], [0.0, 8.0]), Trajectory([0], [0], [3.0])])
        3
        >>> opt.action_values([0]), opt.policy.act(opt.x, 0)
        (array([[3., 4.]]), 1)
    """

    _algorithm: QTable | QNetwork

    def __init__(
        self,
        policy: Policy,
        *,
        x0: Any = None,
        episodes: int = 1,
        gamma: float = 0.99,
        n_steps: int | None = None,
        learning_rate: float | None = None,
        schedule: RateSchedule | None = None,
        batch_size: int = 128,
        updates_per_step: float | None = None,
        warm_up: int | None = None,
        memory: int | None = None,
        exploration: float | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        super().__init__(policy, x0=x0, **options)
        if not isinstance(policy.distribution, Categorical):
            raise ValueError(
                "QLearning needs discrete actions; for continuous ones use SAC or DDPG"
            )
        if not isinstance(policy.model, Table | Perceptron):
            raise ValueError(
                "QLearning rescales its policy's last layer, so it needs a SoftmaxTable, a "
                "LinearPolicy or an MLPPolicy; SAC takes any policy"
            )
        is_table = isinstance(policy.model, Table)
        given = {"n_steps": n_steps, "learning_rate": learning_rate, "warm_up": warm_up}
        if exploration is not None:
            given["exploration"] = check_number("exploration", exploration, 0, 1)
        chosen: dict[str, Any] = dict(_TABLE_DEFAULTS if is_table else _NETWORK_DEFAULTS)
        chosen |= {name: value for name, value in given.items() if value is not None}
        self._use_replay(
            QTable if is_table else QNetwork,
            x0=x0,
            episodes=episodes,
            gamma=gamma,
            schedule=schedule,
            batch_size=batch_size,
            updates_per_step=updates_per_step,
            memory=memory,
            **chosen,
        )

    def action_values(self, observations: Any) -> np.ndarray:
        """The learned discounted return of each action.

        Args:
            observations: As the policy sees them, one for each row of the result.

        Returns:
            A row for each observation; NaN for what has not been tried, or before any update.
        """
        return self._algorithm.action_values(self.policy.model.read(np.asarray(observations)))


class QNetwork(MinibatchAlgorithm):
    """Candidates draw from a softmax of the values, at a temperature that follows `exploration`.

    So they try actions that are nearly as good, in whatever unit rewards come.
    """

    def __init__(self, setup: Setup, *, exploration: float, **options: Any) -> None:
        super().__init__(setup, **options)
        assert isinstance(self.policy.model, Perceptron)
        assert isinstance(self.policy.distribution, Categorical)
        self._model, self._choices = self.policy.model, self.policy.distribution
        self._exploration, self._temperature = exploration, _FIRST_TEMPERATURE
        self._averaged: np.ndarray | None = None  # the values' parameters, once they are the policy

    def move_to(self, mean: np.ndarray) -> None:
        super().move_to(mean)
        self._averaged = None

    def _behaviour(self) -> np.ndarray:
        if self._averaged is None:
            return self.mean
        return self._model.amplified(self.values.x, 1 / self._temperature)

    def _average(self, weight: float) -> None:
        earlier = self.values.x if self._averaged is None else self._averaged
        self._averaged = earlier + weight * (self.values.x - earlier)
        self.mean = self._model.amplified(self._averaged, _SHARPENING / self._temperature)

    def _begin(self, steps: Transitions) -> None:
        self.values = ActionValues(self._model, self._model.amplified(self.mean, 0.0))

    def _questions(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        return steps.inputs, readout_of(one_hot(self._choices, steps.actions))

    def _next_values(self, steps: Transitions) -> np.ndarray:
        """The latest network chooses the action, and the lagging one values it."""
        outputs, _ = self.values.outputs(steps.next_inputs)
        best = one_hot(self._choices, self._choices.mode(masked(outputs, steps.next_masks)))
        return self.values.lagging_values(steps.next_inputs, readout_of(best))

    def _improve(self, steps: Transitions, update: int) -> None:
        if update < UPDATES_A_ROUND - 1:
            return
        logits = masked(self.values.outputs(steps.inputs)[0] / self._temperature, steps.masks)
        best = self._choices.read(self._choices.mode(logits))
        explored = 1 - float(np.exp(self._choices.log_prob(logits, best)).mean())
        lack = (self._exploration - explored) / (max(self._exploration, explored) or 1.0)
        steered = self._temperature * math.exp(_TEMPERATURE_RATE * lack)
        self._temperature = min(max(steered, _COLDEST), _HOTTEST)

    def action_values(self, inputs: np.ndarray) -> np.ndarray:
        width = self._choices.width
        if not self._rounds:
            return np.full((len(inputs), width), np.nan)
        values = self.values.outputs(inputs)[0] @ readout_of(np.eye(width)).T + self.values.offset
        return self._reward_scale * values
