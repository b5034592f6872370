"""Natural policy gradient inside a KL trust region (Kakade 2001; Schulman et al. 2015)."""

from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.options import RunOptions
from asktell.errors import check_choice, check_count, check_number, check_positive
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.steps import RateSchedule

from .advantages import Steps
from .policy_gradient import PolicyGradient, SurrogateAscent

_BACKTRACKS, _SHRINK = 10, 0.8


class NaturalPolicyGradient(PolicyGradient):
    """Moves along `inverse(Fisher) @ gradient`, within a trust region. This is TRPO's update.

    The move is shortened until it keeps to that region and improves the surrogate objective.

    Args:
        entropy: The weight of the policy's entropy, beside advantages of deviation 1.
        max_kl: The trust region, as a mean KL divergence between the action distributions.
        damping: Added to the Fisher matrix's diagonal.
        iterations: Of conjugate gradients.
        step: `"natural"`, or `None` to only estimate.

    Examples:
        >>> from asktell.adapters.rps import RockPaperScissors
        >>> game = RockPaperScissors("cycle", rounds=20)
        >>> opt = NaturalPolicyGradient(game.policy, episodes=16, budget=480, seed=0)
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
        max_kl: float = 0.02,
        damping: float = 0.05,
        iterations: int = 10,
        step: str | None = "natural",
        schedule: RateSchedule | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        if "learning_rate" in options:
            raise TypeError("NaturalPolicyGradient has no learning_rate: max_kl sizes its steps")
        super().__init__(policy, x0=x0, **options)
        self._use_ascent(
            NaturalAscent,
            episodes,
            gamma,
            gae_lambda,
            schedule,
            entropy=check_number("entropy", entropy, 0, 1e6),
            max_kl=check_positive("max_kl", max_kl),
            damping=check_number("damping", damping, 0, 1e6),
            iterations=check_count("iterations", iterations),
            step=None if step is None else check_choice("step", step, ["natural"]),
        )


class NaturalAscent(SurrogateAscent):
    def __init__(
        self,
        setup: Setup,
        *,
        max_kl: float,
        damping: float,
        iterations: int,
        step: str | None,
        **options: Any,
    ) -> None:
        super().__init__(setup, **options)
        self.max_kl, self.damping, self.iterations = max_kl, damping, iterations
        self.only_estimates = step is None

    def _improve(
        self, steps: Steps, old: Decisions, old_log_prob: np.ndarray, advantages: np.ndarray
    ) -> None:
        if self.only_estimates:
            return
        gradient = self.ascent.astype(np.float32)
        direction = conjugate_gradient(
            lambda v: old.fisher_product(v) + self.damping * v, gradient, self.iterations
        )
        curvature = float(direction @ old.fisher_product(direction))
        if not curvature > 0:
            return
        max_kl = self.max_kl * self._confidence(steps) * self._scheduled_share()
        move = direction.astype(float) * np.sqrt(2 * max_kl / curvature)
        for _ in range(_BACKTRACKS):
            new = self._decide(self.mean + move, steps)
            weights = new.importance_weights(steps.actions, old_log_prob)
            if old.kl(new) <= max_kl and (weights - 1) @ advantages > 0:
                self.mean = self.mean + move
                return
            move *= _SHRINK


def conjugate_gradient(
    product: Callable[[np.ndarray], np.ndarray], target: np.ndarray, iterations: int
) -> np.ndarray:
    """Approximately solve `product(x) = target`. SciPy's takes longer to import than a run."""
    solution, residual, direction = np.zeros_like(target), target.copy(), target.copy()
    error = first_error = float(residual @ residual)
    for _ in range(iterations):
        image = product(direction)
        curvature = float(direction @ image)
        if error <= 1e-10 * first_error or not curvature > 0:
            break
        solution += error / curvature * direction
        residual -= error / curvature * image
        error, previous = float(residual @ residual), error
        direction = residual + error / previous * direction
    return solution
