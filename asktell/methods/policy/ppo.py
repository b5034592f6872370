"""Proximal policy optimization (Schulman et al. 2017)."""

import math
from typing import Any, Unpack

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.options import RunOptions
from asktell.errors import check_count, check_number, check_positive
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.steps import Adam, RateSchedule, Step, StepRule, read_step, with_rate

from .advantages import Steps
from .policy_gradient import PolicyGradient, SurrogateAscent

_RATE = 0.07  # of the model's own, since a generation takes many steps


class PPO(PolicyGradient):
    """Proximal policy optimization: reuses each generation, with clipped importance weights.

    Args:
        entropy: The weight of the policy's entropy, beside advantages of deviation 1.
        clip: Weights stop pulling beyond `1 ± clip`.
        epochs: Passes over a generation.
        minibatches: Steps in each pass.
        step: A step rule, its name or an SGD rate, or `None` to only estimate. `"auto"` is Adam.
        learning_rate: The step rule's rate, in place of its own.

    Examples:
        >>> from asktell.adapters.rps import RockPaperScissors
        >>> game = RockPaperScissors("cycle", rounds=20)
        >>> opt = PPO(game.policy, episodes=16, budget=480, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, game(batch))
        >>> game.expected_return(opt.result.x) > 10
        True
    """

    default_hidden = (32, 32)

    def __init__(
        self,
        policy: Policy,
        *,
        x0: Any = None,
        episodes: int | None = None,
        gamma: float = 0.995,
        gae_lambda: float = 0.85,
        entropy: float = 0.02,
        clip: float = 0.2,
        epochs: int = 10,
        minibatches: int = 8,
        step: Step = "auto",
        learning_rate: float | None = None,
        schedule: RateSchedule | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        super().__init__(policy, x0=x0, **options)
        rule = Adam(_RATE * policy.model.rate) if step == "auto" else read_step(step)
        self._use_ascent(
            ClippedAscent,
            episodes,
            gamma,
            gae_lambda,
            schedule,
            entropy=check_number("entropy", entropy, 0, 1e6),
            clip=check_positive("clip", clip),
            epochs=check_count("epochs", epochs),
            minibatches=check_count("minibatches", minibatches),
            step=with_rate(rule, learning_rate),
        )


class ClippedAscent(SurrogateAscent):
    def __init__(
        self,
        setup: Setup,
        *,
        clip: float,
        epochs: int,
        minibatches: int,
        step: StepRule | None,
        **options: Any,
    ) -> None:
        super().__init__(setup, **options)
        self.clip, self.epochs, self.minibatches, self._step = clip, epochs, minibatches, step

    def _improve(
        self, steps: Steps, old: Decisions, old_log_prob: np.ndarray, advantages: np.ndarray
    ) -> None:
        if self._step is None:
            return
        x, share = self.mean.copy(), self._scheduled_share()
        for _ in range(math.ceil(self.epochs * self._confidence(steps))):
            for chosen in steps.minibatches(
                self.minibatches, self.rng, self.policy.model.recurrent
            ):
                new = self._decide(x, steps, chosen)
                actions = steps.actions[chosen]
                weights = new.importance_weights(actions, old_log_prob[chosen])
                slopes = clipped_slopes(weights, advantages[chosen], self.clip)
                x += share * self._step(new.score(actions, slopes / len(chosen)))
        self.mean = x


def clipped_slopes(weights: np.ndarray, advantages: np.ndarray, clip: float) -> np.ndarray:
    """The derivative of equation 7's terms by the log probabilities."""
    return np.where((weights - 1) * np.sign(advantages) > clip, 0, weights * advantages)
