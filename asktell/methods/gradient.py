"""What the gradient methods share."""

from typing import Any

from asktell.arrays import Array
from asktell.core.algorithm import Algorithm
from asktell.core.optimizer import Optimizer


class GradientAlgorithm(Algorithm):
    ascent: Array = None  # the latest estimate of the gradient of minus the loss
    only_estimates = False  # the user takes the steps, and would apply a stale gradient again

    def gradient_point(self) -> Array:
        """Where `ascent` was measured."""
        return self.mean

    def allows_repeats(self) -> bool:
        return not self.only_estimates


class GradientMethod(Optimizer):
    _algorithm: GradientAlgorithm

    @property
    def gradient(self) -> Any:
        """The latest estimate, shaped like `x0` and in your sign; `None` before the first."""
        ascent = self._algorithm.ascent
        if ascent is None:
            return None
        slopes = ascent if self.maximize else -ascent
        return self._space.gradient(slopes, self._algorithm.gradient_point())
