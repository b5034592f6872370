"""The mean of a fitted `TaylorProcess`, in a form that is quick to evaluate."""

import numpy as np

from .taylor import BOWL, CURVATURE, DEGREE, SEPARABLE, SLOPE, TaylorKernel

_HIGHER_POWERS = np.arange(3.0, DEGREE + 1)[:, None, None]


class Polynomials:
    """One for each output, of the offset `u` from the centre:
    `values + slopes u + u' hessians u / 2`, plus `higher` times powers of `offsets u`.
    """

    def __init__(
        self,
        values: np.ndarray,
        slopes: np.ndarray,
        hessians: np.ndarray,
        higher: np.ndarray,
        offsets: np.ndarray,
    ) -> None:
        self.values, self.slopes, self.hessians = values, slopes, hessians
        self._higher, self._offsets = higher, offsets
        self._last: tuple[bytes, np.ndarray, np.ndarray] | None = None

    @classmethod
    def from_posterior(
        cls, kernel: TaylorKernel, values: np.ndarray, weights: np.ndarray, variances: np.ndarray
    ) -> Polynomials:
        """`weights` and `variances` have a row for each output."""
        offsets, dim = kernel.offsets, kernel.offsets.shape[1]
        by_term = variances.T[:, :, None]
        slopes = by_term[SLOPE] * weights @ offsets
        halves = by_term[CURVATURE] * weights @ _outer_products(offsets)
        halves += (
            by_term[SEPARABLE] * (weights @ kernel.squares) @ _outer_products(kernel.variables)
        )
        halves[:, :: dim + 1] += by_term[BOWL] * (weights @ kernel.norms[:, None])
        higher = by_term[CURVATURE + 1 : DEGREE] * weights
        return cls(values, slopes, 2 * halves.reshape(-1, dim, dim), higher, offsets)

    def select(self, outputs: np.ndarray) -> Polynomials:
        parts = self.values[outputs], self.slopes[outputs], self.hessians[outputs]
        return Polynomials(*parts, self._higher[:, outputs], self._offsets)

    def sizes(self, reach: float = 1.0) -> np.ndarray:
        """About how much each output changes within `reach` radii; never 0."""
        bends = np.linalg.norm(self.hessians, axis=(1, 2)) / (2 * self.slopes.shape[1] ** 0.5)
        return reach * np.linalg.norm(self.slopes, axis=1) + reach**2 * bends + 1e-300

    def expand(self, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each output's rise from the centre, and its gradient. Solvers ask twice at a point."""
        if self._last is None or self._last[0] != offset.tobytes():
            products, bends = self._offsets @ offset, self.hessians @ offset
            powers = np.empty((DEGREE - 2, 1, len(products)))
            powers[:] = products
            powers[0] *= products
            terms = self._higher * powers.cumprod(axis=0)
            rises = (self.slopes + bends / 2) @ offset + terms.sum(axis=0) @ products
            gradients = self.slopes + bends + (terms * _HIGHER_POWERS).sum(axis=0) @ self._offsets
            self._last = offset.tobytes(), rises, gradients
        return self._last[1:]

    def at(self, offset: np.ndarray) -> np.ndarray:
        return self.values + self.expand(offset)[0]


def _outer_products(rows: np.ndarray) -> np.ndarray:
    return (rows[:, :, None] * rows[:, None, :]).reshape(len(rows), -1)
