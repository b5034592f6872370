"""Learning networks from minibatches of the memory."""

import math
from typing import Any

import numpy as np

from asktell.core.algorithm import Setup

from .action_values import ActionValues
from .memory import Transitions
from .off_policy import ReplayAlgorithm

UPDATES_A_ROUND = 8  # they share one draw and one computation of targets, which saves time
_CATCH_UP = 0.2  # of the lagging values, in a round
_AVERAGED_SHARE = 0.1  # of all rounds, while that is fewer than `_averaged_rounds`
_ROUNDS_AT_FULL_RATE = 2500  # then the rate falls by their root, for precision
# Values that were just begun would undo a trained policy, so it is kept until they have caught up.
_ROUNDS_TO_VALUE_A_START = 400


class MinibatchAlgorithm(ReplayAlgorithm):
    """Makes updates in rounds. A subclass supplies the five hooks below."""

    values: ActionValues
    _averaged_rounds = 25  # behind the estimate: an iterate circles around a good policy
    _value_rate_gain = 1.0

    def __init__(self, setup: Setup, **options: Any) -> None:
        super().__init__(setup, **options)
        self._rounds = 0
        self._rounds_to_wait = 0  # before the policy may change

    def _begin(self, steps: Transitions) -> None:
        """Make `values`, before the first round."""
        raise NotImplementedError

    def _next_values(self, steps: Transitions) -> np.ndarray:
        """Of `next_inputs`, by the lagging values."""
        raise NotImplementedError

    def _questions(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        """The inputs and the readout for which `values` gives the value of each step's action."""
        raise NotImplementedError

    def _improve(self, steps: Transitions, update: int) -> None:
        """Adjust the policy to the values, which have just had their `update` of the round."""
        raise NotImplementedError

    def _average(self, weight: float) -> None:
        """Replace `mean` with one that is nearer to the latest iterate by `weight`."""
        raise NotImplementedError

    def move_to(self, mean: np.ndarray) -> None:
        self.mean = mean
        self._rounds_to_wait = -1  # to be settled by the first steps that are drawn

    def _spend(self, updates: int, favour_recent: bool) -> int:
        rounds = updates // UPDATES_A_ROUND
        if not rounds or not self._reward_scale:  # without any reward there is nothing to learn
            return updates if rounds else 0
        before, size = self._behaviour(), UPDATES_A_ROUND * self.batch_size
        for _ in range(rounds):
            steps = self.memory.draw(self.rng, size, self._scaling, favour_recent)
            loss = self._make_round(steps)
        loss *= self._reward_scale * self._reward_scale
        self._diagnose(before, steps.rows(slice(self.batch_size)), loss)
        return rounds * UPDATES_A_ROUND

    def _make_round(self, steps: Transitions) -> float:
        """Returns the mean squared error of its last update."""
        if not self._rounds:
            self._begin(steps)
        if self._rounds_to_wait < 0:
            self._rounds_to_wait = _ROUNDS_TO_VALUE_A_START * self._has_preferences(steps)
        targets = steps.returns / self._reward_scale + steps.discounts * self._next_values(steps)
        targets = targets.astype(np.float32)
        inputs, readout = self._questions(steps)
        rate = self._value_rate_gain * self._rate()
        for update in range(UPDATES_A_ROUND):
            rows = slice(update * self.batch_size, (update + 1) * self.batch_size)
            errors = self.values.fit(inputs[rows], readout[rows], targets[rows], rate)
            if not self._rounds_to_wait:
                self._improve(steps.rows(rows), update)
        self.values.catch_up(_CATCH_UP)
        self._rounds += 1
        if self._rounds_to_wait:
            self._rounds_to_wait -= 1
        else:
            self._average(1 / min(1 + _AVERAGED_SHARE * self._rounds, self._averaged_rounds))
        return float(np.mean(errors**2))

    def _has_preferences(self, steps: Transitions) -> bool:
        """Whether `mean` is other than a neutral start, whose outputs are all zero."""
        model = self.policy.model
        return bool(model.forward(self.mean[: model.size], steps.inputs)[0].any())

    def _rate(self) -> float:
        return super()._rate() / math.sqrt(1 + self._rounds / _ROUNDS_AT_FULL_RATE)
