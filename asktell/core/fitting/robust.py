"""SciPy's robust losses, as a change of the residuals that leaves a plain sum of squares."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asktell.errors import check_choice, check_positive
from asktell.storage import Savable

_LARGEST = 1e70  # residual beside the scale; its fourth power stays finite
_LEAST_CURVATURE = 1e-14  # for outliers, on which a loss is straight or concave

OfSquares = Callable[[np.ndarray], np.ndarray]


class _Rho(NamedTuple):
    """Functions of `z`, a residual's square in units of the scale."""

    value: OfSquares
    slope: OfSquares
    curvature: OfSquares  # by the residual, and halved: rho' + 2 z rho''


_ROBUST = {
    "soft_l1": _Rho(
        lambda z: 2 * z / (np.sqrt(1 + z) + 1), lambda z: (1 + z) ** -0.5, lambda z: (1 + z) ** -1.5
    ),
    "huber": _Rho(
        lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
        lambda z: np.maximum(z, 1) ** -0.5,
        lambda z: 1.0 * (z <= 1),
    ),
    "cauchy": _Rho(np.log1p, lambda z: 1 / (1 + z), lambda z: (1 - z) / (1 + z) ** 2),
    "arctan": _Rho(
        np.arctan, lambda z: 1 / (1 + z**2), lambda z: (4 / (1 + z**2) - 3) / (1 + z**2)
    ),
}
LOSSES = ("linear", *_ROBUST)


class RobustLoss(Savable):
    """A residual `r` costs `scale**2 * rho((r / scale)**2)`."""

    def __init__(self, name: str = "linear", scale: float = 1.0) -> None:
        self.name = check_choice("loss", name, LOSSES)
        self.scale = check_positive("f_scale", scale)

    def _squares(self, residuals: np.ndarray) -> np.ndarray:
        return (np.minimum(np.abs(residuals), _LARGEST * self.scale) / self.scale) ** 2

    def soften(self, residuals: np.ndarray) -> np.ndarray:
        """The residuals, with their signs, whose squares are the costs of `residuals`."""
        if self.name == "linear":
            return residuals
        costs = _ROBUST[self.name].value(self._squares(residuals))
        return np.where(
            np.isinf(residuals), residuals, self.scale * np.sqrt(costs) * np.sign(residuals)
        )

    def weigh(self, residuals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Factors for the Jacobian's rows, and the residuals to go with them, such that a plain sum
        of squares has the slope and the curvature of this loss."""
        if self.name == "linear":
            return np.ones(len(residuals)), residuals
        rho, squares = _ROBUST[self.name], self._squares(residuals)
        factors = np.sqrt(np.maximum(rho.curvature(squares), _LEAST_CURVATURE))
        return factors, rho.slope(squares) * residuals / factors
