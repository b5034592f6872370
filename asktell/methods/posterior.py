"""The algebra that all Gaussian processes share, whatever their kernel."""

import numpy as np
from scipy.linalg import lapack

from asktell.storage import Savable

# Of the diagonal, for the rounding of the factorization; the first that works is taken.
_JITTERS = 1e-14 * 100.0 ** np.arange(9)


class Posterior(Savable):
    """A Gaussian with a mean of 0, after some of its values have been seen.

    `covariance` is of those values. A prediction is its covariance with them times `weights`.
    """

    def __init__(self, covariance: np.ndarray) -> None:
        self._whitening = _inverse_factor(covariance)

    def weights(self, values: np.ndarray) -> np.ndarray:
        """`values` is a vector, or has a column for each of several outputs."""
        return self._whitening.T @ (self._whitening @ values)

    def whitened(self, columns: np.ndarray) -> np.ndarray:
        """For covariances with the values, the products of these are what the values explain."""
        return self._whitening @ columns

    def precision(self) -> np.ndarray:
        return self._whitening.T @ self._whitening

    def misses(self, weights: np.ndarray) -> np.ndarray:
        """By how much a fit to all the other values would miss each."""
        return (weights.T / np.vecdot(self._whitening.T, self._whitening.T)).T

    def log_likelihood(self, values: np.ndarray) -> float:
        """For each output, up to a constant."""
        whitened = self.whitened(values).T
        misfit = np.vecdot(whitened, whitened).mean()
        return float(np.log(self._whitening.diagonal()).sum() - misfit / 2)

    def surprise(self, weights: np.ndarray) -> np.ndarray:
        """Twice the gradient of one output's log likelihood by the covariance."""
        return np.outer(weights, weights) - self.precision()


def _inverse_factor(covariance: np.ndarray) -> np.ndarray:
    """The inverse Cholesky factor. Scaling first lets near and far points share a matrix."""
    count = len(covariance)
    scales = covariance.diagonal() ** -0.5
    correlation = covariance * scales * scales[:, None]
    for jitter in _JITTERS:
        correlation.flat[:: count + 1] = 1 + jitter * count**0.5
        factor, failed = lapack.dpotrf(correlation.T, lower=1)
        if not failed:
            break
    return lapack.dtrtri(factor, lower=1, overwrite_c=1)[0] * scales
