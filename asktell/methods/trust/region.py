"""The trust region: an ellipsoid whose shape follows the curvature."""

import numpy as np
from scipy.linalg import lapack

from asktell.storage import Savable

_GOOD, _POOR = 0.7, 0.1  # shares of the predicted gain that a step achieves
_GROWTH, _SHRINKAGE = 2.0, 0.45
_LONGEST_LEAD = 6.0  # of the radius over the last step's length
_FASTEST_SHRINKAGE = 0.3
_DRIFT = 0.25  # the share of the way to the model's curvature that the axes go in one step
_LARGEST_PULL = 30.0  # a curvature that differs more from the mean is not believed
_SLOPE_AS_CURVATURE = 0.1  # where the slope dominates, curvature says little about the shape
_WORST_CONDITION = 1e7
_WIDEST = 1e110


class Region(Savable):
    """The points `centre + frame @ u` with `|u| <= 1`, where `frame` is `radius * axes`."""

    def __init__(self, centre: np.ndarray, widths: np.ndarray) -> None:
        self.centre, self.radius = centre, 1.0
        self.axes, self._inverse_axes = np.diag(widths), np.diag(1 / widths)

    @property
    def frame(self) -> np.ndarray:
        return self.radius * self.axes

    @property
    def widths(self) -> np.ndarray:
        """How far each coordinate can move."""
        return self.radius * np.hypot.reduce(self.axes, axis=1, initial=0)

    def offsets(self, points: np.ndarray) -> np.ndarray:
        return (points - self.centre) @ self._inverse_axes.T / self.radius

    def points(self, offsets: np.ndarray) -> np.ndarray:
        return self.centre + offsets @ self.frame.T

    def by_coordinate(self, gradients: np.ndarray) -> np.ndarray:
        """Gradients by the offset, as gradients by the coordinates."""
        return gradients @ self._inverse_axes / self.radius

    def variables(self) -> np.ndarray:
        """Turns an offset into each coordinate's change, over the room that it has alone."""
        return self.axes * np.hypot.reduce(self._inverse_axes, axis=0, initial=0)[:, None]

    def stretch(self, coordinate: int, factor: float) -> None:
        self.axes[coordinate] *= factor
        self._inverse_axes[:, coordinate] /= factor

    def scale(self, factor: float) -> None:
        if factor < 1 or self.widths.max() < _WIDEST:
            self.radius = max(self.radius * factor, 1 / _WIDEST)

    def judge(self, length: float, ratio: float) -> bool:
        """Resize after a step of `length` achieved `ratio` of its promise. Was it good enough?"""
        factor = min(max(_LONGEST_LEAD * length, _FASTEST_SHRINKAGE), 1.0)
        if ratio > _GOOD:
            factor = max(factor, _GROWTH * length)
        elif not ratio > _POOR:
            factor *= _SHRINKAGE
        self.scale(factor)
        return ratio > _POOR

    def follow_curvature(self, slope: np.ndarray, hessian: np.ndarray) -> None:
        """Lengthen the flat directions and shorten the steep ones, keeping the volume."""
        curvatures, directions, failed = lapack.dsyevd(hessian)
        floor = _SLOPE_AS_CURVATURE * np.linalg.norm(slope) + 1e-300
        logs = np.log(np.abs(curvatures) + floor)
        logs = np.clip(logs - logs.mean(), -np.log(_LARGEST_PULL), np.log(_LARGEST_PULL))
        factors = np.exp(-_DRIFT / 2 * (logs - logs.mean()))
        axes = self.axes @ (directions * factors) @ directions.T
        inverse = (directions / factors) @ directions.T @ self._inverse_axes
        condition = np.hypot.reduce(axes, axis=1) * np.hypot.reduce(inverse, axis=0)
        if not failed and np.abs(condition).max() < _WORST_CONDITION:
            self.axes, self._inverse_axes = axes, inverse
