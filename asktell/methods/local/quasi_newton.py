"""The quasi-Newton step rule: BFGS directions within bounds and constraints."""

import numpy as np

from asktell.arrays import TINY, Array
from asktell.spaces.polytope import nonnegative_least_squares
from asktell.steps import StepRule
from asktell.storage import Savable

_PAIRS_KEPT = 20
_MOST_NUMBERS = 2**22  # held by the inverse Hessian, which starts afresh beyond this
_LEAST_CURVATURE = 0.02  # of the expected, under constraints
_CURVATURE_RANGE, _SURPRISE_RANGE = 1e200, 1e100  # an update beyond either would overflow
_LEAST_OPTIMISM, _OPTIMISM_IN_ONE_VARIABLE, _MOST_OPTIMISM = 10, 1e5, 1e6  # see `_rebuild`
_RIDGE = 1e-13
_SPARE_CONSTRAINTS, _MOST_PORTIONS = 40, 8  # a portion has one for each variable, and these


class QuasiNewton(StepRule):
    """BFGS with a line search: the default step of `FiniteDifference`, and for it alone.

    Args:
        rate: Scales the first trial step, which is in proportion to `sigma`.

    Examples:
        >>> import asktell
        >>> result = asktell.minimize(lambda x: x @ x, [3, 4], method="fd", step=QuasiNewton(0.1))
        >>> result.value < 1e-12
        True
    """

    def __init__(self, rate: float = 1.0) -> None:
        super().__init__(rate)

    def __call__(self, direction: Array) -> Array:
        raise TypeError("QuasiNewton searches along a line, which only FiniteDifference can do")


class InverseHessian(Savable):
    """`diag(diagonal) + left.T @ right`. Updates add two rows until dense is smaller."""

    def __init__(self, diagonal: np.ndarray) -> None:
        self.diagonal = diagonal
        self._left = self._right = np.empty((0, len(diagonal)))
        self._pairs: list[tuple[np.ndarray, np.ndarray]] = []
        self.updates = 0

    def times(self, vectors: np.ndarray) -> np.ndarray:
        return vectors * self.diagonal + (vectors @ self._left.T) @ self._right

    def scale(self, factor: float) -> None:
        self.diagonal, self._right = self.diagonal * factor, self._right * factor

    def dense(self) -> np.ndarray:
        return np.diag(self.diagonal) + self._left.T @ self._right

    def update(self, step: np.ndarray, change: np.ndarray, constrained: bool) -> None:
        """Make `times(change)` equal `step`, unless the curvature along it is not positive."""
        if self._left.size > _MOST_NUMBERS:
            self._left = self._right = self._left[:0]
        image = self.times(change)
        expected, curvature = float(change @ image), float(step @ change)
        if constrained and self.updates and curvature < _LEAST_CURVATURE * expected:
            # A Lagrangian may curve downward, so the step is blended as in Powell's damping.
            share = (1 - _LEAST_CURVATURE) * expected / (expected - curvature)
            step, curvature = share * step + (1 - share) * image, _LEAST_CURVATURE * expected
        if not 1 / _CURVATURE_RANGE < curvature < _CURVATURE_RANGE:
            return
        if not 1 / _SURPRISE_RANGE < expected / curvature < _SURPRISE_RANGE:
            return
        if constrained or self.updates >= min(len(step), _PAIRS_KEPT):
            self.scale(max(1.0 if self.updates else 0.0, curvature / expected))
            self._apply(step, change)
        else:
            self._rebuild(step, change)
        self.updates += 1

    def _rebuild(self, step: np.ndarray, change: np.ndarray) -> None:
        """Choose anew how flat the unexplored directions are taken to be, and replay the updates.

        BFGS soon shrinks an inverse that is too large, but is slow to grow a small one. So the
        more the curvatures seen so far differ, the flatter the guess. A wrong guess costs
        up to an iteration for each variable, so it is bolder with few.
        """
        self._pairs.append((step, change))
        flatness = [(s @ y) / (y * self.diagonal @ y + TINY) for s, y in self._pairs]
        least = max(_LEAST_OPTIMISM, _OPTIMISM_IN_ONE_VARIABLE / len(step) ** 3)
        optimism = min(least * max(flatness) / min(flatness), _MOST_OPTIMISM)
        self.diagonal = self.diagonal * (max(flatness) * optimism)
        self._left = self._right = self._left[:0]
        for pair in self._pairs:
            self._apply(*pair)

    def _apply(self, step: np.ndarray, change: np.ndarray) -> None:
        image, curvature = self.times(change), float(step @ change)
        unit = step / curvature
        half = (curvature + float(change @ image)) / 2 * unit - image
        self._left = np.concatenate([self._left, [unit, half]])
        self._right = np.concatenate([self._right, [half, unit]])
        if len(self._left) > 2 * len(step):
            self._left, self._right = np.eye(len(step)), self._left.T @ self._right


def constrained_step(
    inverse: InverseHessian, gradient: np.ndarray, normals: np.ndarray, values: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minimize the quadratic model subject to `values + normals @ step <= 0`.

    Returns the step and the multipliers. Of many constraints, only those that a step breaks most
    enter the problem, so that the cost is linear in their number.
    """
    images = inverse.times(normals)
    lengths = np.sqrt(np.abs(np.vecdot(images, normals)))
    lengths[lengths == 0] = np.inf  # a constraint without a slope cannot be helped here
    portion, multipliers = len(gradient) + _SPARE_CONSTRAINTS, np.zeros(len(values))
    step, working = -inverse.times(gradient), np.zeros(len(values), bool)
    for _ in range(_MOST_PORTIONS):
        excess = np.where(working, -np.inf, (values + normals @ step) / lengths)
        if not (excess > 0).any():
            break
        working[np.argsort(-excess)[:portion]] = True
        rows = normals[working], images[working], lengths[working], values[working]
        multipliers[working] = _multipliers(gradient, *rows)
        step = -inverse.times(gradient + multipliers @ normals)
    return step, multipliers


def _multipliers(
    gradient: np.ndarray,
    normals: np.ndarray,
    images: np.ndarray,
    lengths: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """Solve the dual problem. A ridge makes a compromise of constraints that contradict."""
    gram = (images / lengths[:, None]) @ (normals / lengths[:, None]).T
    spectrum, axes = np.linalg.eigh(gram)
    root = np.sqrt(np.maximum(spectrum, 0) + _RIDGE)
    wanted = ((values - images @ gradient) / lengths) @ axes / root
    return nonnegative_least_squares(root[:, None] * axes.T, wanted) / lengths
