"""Proximal policy optimization (Schulman et al. 2017)."""

import math
from typing import Any

import numpy as np

from asktell.errors import check_count, check_positive
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.steps import Adam, StepRule, read_step

from .advantages import Steps
from .policy_gradient import SurrogateMethod


class PPO(SurrogateMethod):
    """Reuses each generation for `epochs` passes, with importance weights clipped at 1 ± `clip`."""

    def __init__(
        self,
        policy: Policy,
        *,
        clip: float = 0.2,
        epochs: int = 10,
        minibatches: int = 8,
        step: StepRule | str | float | None = "auto",
        **options: Any,
    ) -> None:
        super().__init__(policy, **options)
        self.clip = check_positive("clip", clip)
        self.epochs = check_count("epochs", epochs)
        self.minibatches = check_count("minibatches", minibatches)
        self._step = Adam(0.07 * policy.model.rate) if step == "auto" else read_step(step)

    def _improve(
        self, steps: Steps, old: Decisions, old_log_prob: np.ndarray, advantages: np.ndarray
    ) -> None:
        if self._step is None:
            return
        x = self._mean.copy()
        for _ in range(math.ceil(self.epochs * self._confidence(steps))):
            order = self._rng.permutation(len(steps))
            for chosen in np.array_split(order, min(self.minibatches, len(steps))):
                new = self._decide(x, steps.inputs[chosen])
                actions = steps.actions[chosen]
                weights = new.importance_weights(actions, old_log_prob[chosen])
                slopes = clipped_slopes(weights, advantages[chosen], self.clip)
                x += self._step(new.score(actions, slopes / len(chosen)))
        self._mean = x


def clipped_slopes(weights: np.ndarray, advantages: np.ndarray, clip: float) -> np.ndarray:
    """The derivative of equation 7's terms by the log probabilities."""
    return np.where((weights - 1) * np.sign(advantages) > clip, 0, weights * advantages)
