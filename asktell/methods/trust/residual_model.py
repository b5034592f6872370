"""The model of a sum of squares: each residual has its own, and their squares are added up."""

import numpy as np

from .model import Model, Variances
from .polynomial import Polynomials
from .region import Region
from .residual_samples import ResidualSamples


class SharedVariances(Variances):
    """One set for all residuals, however many the points so far tell apart."""

    def recall(self, scales: np.ndarray, radius: float) -> np.ndarray:
        return np.tile(super().recall(_total(scales), radius), (len(scales), 1))

    def store(self, logs: np.ndarray, scales: np.ndarray, radius: float) -> None:
        super().store(logs[:1], _total(scales), radius)


def _total(scales: np.ndarray) -> np.ndarray:
    return scales[:1] * len(scales) ** 0.5


class _Residuals(Model):
    """All outputs share one fit and one scale, so it does not matter how they are rotated."""

    _tunings_of_the_loss = 4  # many outputs show their variances clearly

    def _typical_rises(self) -> np.ndarray:
        count = self._rises.shape[1]
        lengths = np.linalg.norm(self._rises, axis=1, keepdims=True) / count**0.5
        return np.repeat(self._typical(lengths), count)

    def _groups(self) -> list[np.ndarray]:
        self.mirrors = np.arange(len(self._scales))
        return [self.mirrors]


class SumOfSquares(Polynomials):
    """`others`, with the squares of `residuals` added to the first output."""

    def __init__(self, others: Polynomials, residuals: Polynomials, scatter: float) -> None:
        self._others, self._residuals, self._scatter = others, residuals, scatter
        at_centre, jacobian = residuals.values, residuals.slopes
        self.values, self.slopes = others.values.copy(), others.slopes.copy()
        self.hessians = others.hessians.copy()
        self.values[0] += at_centre @ at_centre + scatter
        self.slopes[0] += 2 * at_centre @ jacobian
        self.hessians[0] += 2 * (
            jacobian.T @ jacobian + np.tensordot(at_centre, residuals.hessians, 1)
        )

    def select(self, outputs: np.ndarray) -> "SumOfSquares":
        return SumOfSquares(self._others.select(outputs), self._residuals, self._scatter)

    def expand(self, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rises, gradients = (part.copy() for part in self._others.expand(offset))
        changes, jacobian = self._residuals.expand(offset)
        residuals = self._residuals.values + changes
        rises[0] += changes @ (residuals + self._residuals.values)
        gradients[0] += 2 * residuals @ jacobian
        return rises, gradients


class SquaresModel(Model):
    """What it inherits models the constraints, and the part of the loss that the sketch misses.

    `scatter` is the norm by which noise and rounding move the residuals.
    """

    def __init__(
        self,
        samples: ResidualSamples,
        rows: np.ndarray,
        region: Region,
        memories: tuple[Variances, SharedVariances],
        *,
        noisy: bool,
        suspects_noise: bool,
    ) -> None:
        others = samples.with_outputs(np.column_stack([samples.rests, samples.outputs[:, 1:]]))
        noise = {"noisy": noisy, "suspects_noise": suspects_noise}
        super().__init__(others, rows, region, memories[0], **noise)
        rotated = _rotated(samples.sketches, rows)
        self._residuals = _Residuals(
            samples.with_outputs(rotated), rows, region, memories[1], **noise
        )
        residuals = self._residuals.mean
        self.jacobian = residuals.slopes  # up to a rotation of the residuals
        self._size = float(np.linalg.norm(residuals.values))
        self.scatter = self._residuals.noise(np.ones(rotated.shape[1]))
        self._count = samples.residual_count
        self.mean = SumOfSquares(self.mean, residuals, self.scatter**2 * samples.counts[rows[0]])

    def noise(self, factors: np.ndarray) -> float:
        """Of a sum of squares whose terms have equal, independent errors."""
        of_squares = self.scatter * (4 * self._size**2 + 2 * self.scatter**2) ** 0.5
        return float(np.hypot(super().noise(factors), of_squares / self._count**0.5))

    def slope_covariance(self, factors: np.ndarray) -> np.ndarray:
        of_squares = self._residuals.slope_covariance(2 * self._residuals.mean.values)
        return super().slope_covariance(factors) + of_squares


def _rotated(sketches: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Coordinates in which `rows` keep their distances, and have no more columns than rows."""
    if sketches.shape[1] <= len(rows):
        return sketches
    spanning = sketches[rows]
    spanning[1:] -= spanning[0]
    coordinates = np.linalg.qr(spanning.T, mode="r").T
    coordinates[1:] += coordinates[0]
    rotated = np.zeros((len(sketches), len(rows)))
    rotated[rows] = coordinates
    return rotated
