"""Gaussian-process regression, for `ModelSearch`."""

import numpy as np
from scipy.linalg import cho_solve, lapack, solve_triangular

from asktell.storage import Savable


class GaussianProcess(Savable):
    """A Matern 5/2 kernel with a length for each coordinate, tuned by a few steps at each fit."""

    def __init__(self, dim: int) -> None:
        self._prior = np.append(np.full(dim, np.log(2.5 * dim**0.5)), -7.0)
        self._logs = self._prior.copy()  # of the lengths, then of the noise's share of variance
        self._rates = np.full(dim + 1, 0.2)
        self._last_signs = np.zeros(dim + 1)
        self.is_fitted = False

    @property
    def lengths(self) -> np.ndarray:
        return np.exp(self._logs[:-1])

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The kernel, and the factor that its derivative by a log length shares."""
        squares = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T
        r = np.sqrt(5 * np.maximum(squares, 0))
        decay = np.exp(-r)
        return (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay

    def fit(self, x: np.ndarray, y: np.ndarray, steps: int) -> np.ndarray:
        """Returns `y` with its noise removed."""
        for step in range(steps + 1):
            self._x, noise = x / self.lengths, np.exp(self._logs[-1])
            kernel, shared = self._kernel(self._x, self._x)
            self._factor = lapack.dpotrf(kernel + (noise + 1e-9) * np.eye(len(y)), 1)[0]
            self._alpha = cho_solve((self._factor, True), y, check_finite=False)
            self._variance = float(y @ self._alpha) / len(y) + 1e-12
            if step == steps:
                break
            half = lapack.dpotri(self._factor, 1)[0]
            surprise = (
                np.outer(self._alpha, self._alpha / self._variance) - half - np.tril(half, -1).T
            )
            pull = surprise * shared
            slopes = pull.sum(1) @ self._x**2 - np.vecdot(self._x.T, (pull @ self._x).T)
            slopes = np.append(slopes, noise * np.trace(surprise) / 2)
            slopes -= (self._logs - self._prior) / np.append(np.ones(x.shape[1]), 12.0)
            signs = np.sign(slopes)  # Rprop: no learning rate, and no line search
            self._rates = np.clip(
                self._rates * np.where(signs == self._last_signs, 1.2, 0.5), 0.02, 0.4
            )
            self._logs, self._last_signs = np.clip(self._logs + self._rates * signs, -18, 7), signs
        self.is_fitted = True
        return y - noise * self._alpha

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kernel = self._kernel(self._x, x / self.lengths)[0]
        explained = solve_triangular(self._factor, kernel, lower=True, check_finite=False)
        unexplained = np.maximum(1 - (explained * explained).sum(axis=0), 1e-12)
        return self._alpha @ kernel, np.sqrt(self._variance * unexplained)
