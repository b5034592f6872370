"""The model of a sum of squares: each residual has its own, and their squares are added up."""

import numpy as np

from .model import Model, Variances
from .polynomial import Polynomials
from .region import Region
from .residual_samples import SKETCH_SIZE, ResidualSamples
from .samples import Samples
from .taylor import LENGTH_POWERS, NOISE

_STRAIGHTER = 0.01  # than a loss: a further factor on the variance from one power to the next
_NO_LIMIT = 1e60  # its square is finite
_COARSEST_ROUNDING = 1e-5  # beside what the variables contribute to the residuals
_MARGIN_FOR_NOISE = 10.0  # over the smallest singular value
_FEWEST_DIRECTIONS = 2  # beyond the variables, to tell noise by


class SharedVariances(Variances):
    """One set for all residuals, however many the points so far tell apart."""

    def recall(self, scales: np.ndarray, radius: float) -> np.ndarray:
        logs = super().recall(_total(scales), radius)
        if self._logs is None:
            logs[0, :NOISE] += np.log(_STRAIGHTER) * (LENGTH_POWERS[:NOISE] - 1)
        return np.tile(logs, (len(scales), 1))

    def store(self, logs: np.ndarray, scales: np.ndarray, radius: float) -> None:
        super().store(logs[:1], _total(scales), radius)


def _total(scales: np.ndarray) -> np.ndarray:
    return scales[:1] * len(scales) ** 0.5


class _Residuals(Model):
    """All outputs share one fit and one scale, so it does not matter how they are rotated."""

    _tunings_of_the_loss = 4  # many outputs show their variances clearly

    def __init__(
        self,
        samples: Samples,
        rows: np.ndarray,
        region: Region,
        memory: Variances,
        most_scatter: float,
        *,
        noisy: bool,
        suspects_noise: bool,
    ) -> None:
        self._most_scatter = most_scatter
        if len(rows) <= len(region.centre) + 1:  # they say nothing of curvature yet
            self._tunings_of_the_loss = 1
        super().__init__(samples, rows, region, memory, noisy=noisy, suspects_noise=suspects_noise)

    def _credible(self, variances: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        most = min(self._most_scatter / _total(self._scales)[0], _NO_LIMIT) ** 2
        limited = variances.copy()
        limited[NOISE:] = np.minimum(variances[NOISE:], most / (scatter[1:, 0] + 1 / _NO_LIMIT))
        return limited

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

    def select(self, outputs: np.ndarray) -> SumOfSquares:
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
        sizes: np.ndarray,
        *,
        noisy: bool,
        suspects_noise: bool,
    ) -> None:
        others = samples.with_outputs(np.column_stack([samples.rests, samples.outputs[:, 1:]]))
        noise = {"noisy": noisy, "suspects_noise": suspects_noise}
        super().__init__(others, rows, region, memories[0], **noise)
        rotated = _rotated(samples.sketches, rows)
        most = np.inf if noisy else _most_scatter(rotated[rows], samples, rows, sizes)
        self._residuals = _Residuals(
            samples.with_outputs(rotated), rows, region, memories[1], most, **noise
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
    coordinates = np.asarray(np.linalg.qr(spanning.T, mode="r")).T
    coordinates[1:] += coordinates[0]
    rotated = np.zeros((len(sketches), len(rows)))
    rotated[rows] = coordinates
    return rotated


def _most_scatter(
    residuals: np.ndarray, samples: ResidualSamples, rows: np.ndarray, sizes: np.ndarray
) -> float:
    """Without this limit, a model that fits badly is taken for noise, and the region only grows.

    Rounding is small. Noise may be large, but it points in a new direction at every evaluation,
    whereas a smooth model's changes span few.
    """
    changes = residuals[1:] - residuals[0]
    directions = min(len(changes), min(samples.residual_count, SKETCH_SIZE) // 2)
    if directions < len(sizes) + _FEWEST_DIRECTIONS:
        return np.inf
    moves = np.linalg.norm((samples.points[rows[1:]] - samples.points[rows[0]]) / sizes, axis=1)
    span = np.median(np.linalg.norm(changes, axis=1) / (moves + 1e-30))
    white = np.linalg.svdvals(changes[:directions])[-1]
    return float(max(_MARGIN_FOR_NOISE * white, _COARSEST_ROUNDING * span))
