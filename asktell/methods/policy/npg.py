"""Natural policy gradient inside a KL trust region (Kakade 2001; Schulman et al. 2015)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from asktell.errors import check_choice, check_count, check_number, check_positive
from asktell.policies import Policy
from asktell.policies.policy import Decisions

from .advantages import Steps
from .policy_gradient import SurrogateMethod

_BACKTRACKS = 10


class NaturalPolicyGradient(SurrogateMethod):
    """Moves along `inverse(Fisher) @ gradient` as far as a mean KL divergence of `max_kl`.

    The move is shortened until it keeps to that limit and improves the surrogate objective.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        max_kl: float = 0.02,
        damping: float = 0.05,
        iterations: int = 10,
        step: str | None = "natural",
        **options: Any,
    ) -> None:
        super().__init__(policy, **options)
        self._moves = step is not None and check_choice("step", step, ["natural"]) == "natural"
        self.max_kl = check_positive("max_kl", max_kl)
        self.damping = check_number("damping", damping, 0, 1e6)
        self.iterations = check_count("iterations", iterations)

    def _improve(
        self, steps: Steps, old: Decisions, old_log_prob: np.ndarray, advantages: np.ndarray
    ) -> None:
        if not self._moves:
            return
        gradient = self._ascent.astype(np.float32)
        direction = conjugate_gradient(
            lambda v: old.fisher_product(v) + self.damping * v, gradient, self.iterations
        )
        curvature = float(direction @ old.fisher_product(direction))
        if not curvature > 0:
            return
        max_kl = self.max_kl * self._confidence(steps)
        move = direction.astype(float) * np.sqrt(2 * max_kl / curvature)
        for _ in range(_BACKTRACKS):
            new = self._decide(self._mean + move, steps.inputs)
            weights = new.importance_weights(steps.actions, old_log_prob)
            if old.kl(new) <= max_kl and (weights - 1) @ advantages > 0:
                self._mean = self._mean + move
                return
            move *= 0.8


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
