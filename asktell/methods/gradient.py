"""What the gradient methods share."""

from typing import Any

from asktell.arrays import Array
from asktell.core.optimizer import Optimizer


class GradientMethod(Optimizer):
    """A subclass sets `_ascent`: its latest estimate of the gradient of minus the loss."""

    _ascent: Array = None

    @property
    def gradient(self) -> Any:
        """The latest estimate, shaped like `x0` and in the user's sign; `None` before the first."""
        if self._ascent is None:
            return None
        return self._space.gradient(-self._sign * self._ascent, self._gradient_point())

    def _gradient_point(self) -> Array:
        return self._mean
