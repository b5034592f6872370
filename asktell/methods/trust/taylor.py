"""A Gaussian process whose prior is a Taylor series about the centre of the trust region.

It is fitted to differences from the centre's value. The covariance is a sum of terms, and each
term's variance is learned from the data. A point's share of the series' remainder grows with its
distance, so far points say what they can without spoiling the fit nearby.
"""

import numpy as np

from asktell.methods.posterior import Posterior

DEGREE = 6
# The terms. First come the powers of `u . v`, from 1 to DEGREE.
SLOPE, CURVATURE = 0, 1
BOWL = DEGREE  # equal curvature in all directions, which the region's axes work toward
SEPARABLE = DEGREE + 1  # curvature along the user's own variables
REMAINDER = DEGREE + 2  # from here on, the terms are independent from point to point
NOISE = DEGREE + 3
RELATIVE_NOISE = DEGREE + 4

# How each term's deviation changes with the units of length and of value.
LENGTH_POWERS = np.array([*range(1, DEGREE + 1), 2, 2, DEGREE + 1, 0, 0])
VALUE_POWERS = np.array([1] * (DEGREE + 3) + [1, 0])

_FIRST_DECAY = 0.1  # of the variance from one power to the next, until data say otherwise
_DAMPING = 0.3  # degrees of freedom that side with a variance's last value
_LARGEST_CHANGE = 30.0  # of a variance in one step
_LEAST_FREEDOM = 1e-2  # that each term keeps, so that it can come back when it is needed
_LEAST_NOISE_FREEDOM = 1e-3  # once noise is known to be there
_NOISE_PREJUDICE = 1.0  # degrees of freedom that noise must explain beyond its due
_SMOOTHING = 0.1  # the pull of the powers' variances toward a geometric series
_LEAST_CURVATURE = 1e-4  # variance beside the bowl's, as no function is exactly round

_SERIES = [*range(CURVATURE, DEGREE), REMAINDER]
_BENDS = np.diff(np.eye(len(_SERIES)), 2, axis=0)
_ROUGHNESS = _BENDS.T @ _BENDS


def first_variances() -> np.ndarray:
    """For values of order one over the region."""
    variances = _FIRST_DECAY ** (LENGTH_POWERS - 1.0)
    variances[NOISE:] = 1e-100
    return variances


class TaylorKernel:
    """The smooth terms at `offsets` from the centre, which are in units of the region.

    `variables` turns an offset into changes of the user's variables, each of order one.
    """

    def __init__(self, offsets: np.ndarray, variables: np.ndarray) -> None:
        self.offsets, self.variables = offsets, variables
        self.norms = np.vecdot(offsets, offsets)  # squared
        self.squares = (offsets @ variables.T) ** 2
        self.terms = self.terms_with(offsets)

    def terms_with(self, others: np.ndarray) -> np.ndarray:
        """For each smooth term, a matrix with a row for each of `others`."""
        terms = np.empty((REMAINDER, len(others), len(self.offsets)))
        products = np.matmul(others, self.offsets.T, out=terms[SLOPE])
        for power in range(1, DEGREE):
            np.multiply(terms[power - 1], products, out=terms[power])
        np.outer(np.vecdot(others, others), self.norms, out=terms[BOWL])
        np.matmul((others @ self.variables.T) ** 2, self.squares.T, out=terms[SEPARABLE])
        return terms

    def prior_at(self, offset: np.ndarray) -> np.ndarray:
        """The variance of each term up to the remainder, at one offset."""
        prior = (offset @ offset) ** LENGTH_POWERS[:NOISE]
        prior[SEPARABLE] = ((self.variables @ offset) ** 4).sum()
        return prior


class TaylorProcess:
    """The posterior for outputs that share their variances. `rises` has a column for each.

    `scatter` has a row for each independent term: its variance at the centre, then at each offset.
    The centre's error is part of every difference.
    """

    def __init__(
        self, kernel: TaylorKernel, rises: np.ndarray, scatter: np.ndarray, variances: np.ndarray
    ) -> None:
        self._kernel, self._scatter, self.variances = kernel, scatter, variances
        count = len(rises)
        independent = variances[REMAINDER:] @ scatter
        self.noise_variance = float(independent[0])
        covariance = variances[:REMAINDER] @ kernel.terms.reshape(REMAINDER, -1)
        covariance += self.noise_variance
        covariance[:: count + 1] += independent[1:]
        self._posterior, self._rises = Posterior(covariance.reshape(count, count)), rises
        self.weights = self._posterior.weights(rises)

    def log_likelihood(self) -> float:
        return self._posterior.log_likelihood(self._rises)

    def misses(self) -> np.ndarray:
        """For each point, the mean square by which a fit to all the others would miss it."""
        return (self._posterior.misses(self.weights) ** 2).mean(axis=1)

    def centre_errors(self) -> np.ndarray:
        """By how much each output's value at the centre is estimated to be too high."""
        return -self.noise_variance * self.weights.sum(axis=0)

    def slope_covariance(self) -> np.ndarray:
        offsets, prior = self._kernel.offsets, self.variances[SLOPE]
        explained = self._posterior.whitened(offsets) * prior
        return prior * np.eye(offsets.shape[1]) - explained.T @ explained

    def deviation_at(self, offset: np.ndarray) -> float:
        """Of an evaluation at `offset` from its prediction."""
        kernel, variances = self._kernel, self.variances
        cross = variances[:REMAINDER] @ kernel.terms_with(offset[None])[:, 0]
        explained = self._posterior.whitened(cross)
        doubt = variances[:NOISE] @ kernel.prior_at(offset) - explained @ explained
        return float(np.sqrt(max(doubt, 0.0) + self.noise_variance))

    def likelier_variances(self, noisy: bool) -> np.ndarray:
        """One step of MacKay's iteration: each variance moves by the ratio of what its term
        explains to the degrees of freedom that it takes.

        With few points, noise explains anything. So it must earn more than its due, and unless
        the outputs are known to be `noisy`, it may die out.
        """
        explained, freedom = self._evidence()
        damping = _DAMPING * np.minimum(freedom, 1)
        factors = (explained + damping) / (freedom + damping)
        factors[NOISE:] = explained[NOISE:] / (freedom[NOISE:] + _NOISE_PREJUDICE)
        factors[:NOISE] = np.maximum(factors[:NOISE], _LEAST_FREEDOM / freedom[:NOISE])
        if noisy:
            factors[NOISE:] = np.maximum(factors[NOISE:], _LEAST_NOISE_FREEDOM / freedom[NOISE:])
        variances = self.variances * np.clip(factors, 1 / _LARGEST_CHANGE, _LARGEST_CHANGE)
        return _keep_plausible(variances, freedom)

    def _evidence(self) -> tuple[np.ndarray, np.ndarray]:
        inverse = self._posterior.precision()
        outer = self.weights @ self.weights.T / self.weights.shape[1]
        return self._traces_with(outer), self._traces_with(inverse) + 1e-30

    def _traces_with(self, matrix: np.ndarray) -> np.ndarray:
        """The trace of `matrix` times each term's covariance."""
        smooth = self._kernel.terms.reshape(REMAINDER, -1) @ matrix.ravel()
        independent = self._scatter @ np.append(matrix.sum(), matrix.diagonal())
        return np.maximum(np.append(smooth, independent), 0) * self.variances


def _keep_plausible(variances: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Likelihood alone switches off terms of which the points so far show little."""
    support = freedom[_SERIES] + 0.1
    smoothing = np.diag(support) + _SMOOTHING * _ROUGHNESS
    variances[_SERIES] = np.exp(np.linalg.solve(smoothing, support * np.log(variances[_SERIES])))
    # A slope that is believed small is never measured again, and the search stalls.
    variances[SLOPE] = max(variances[SLOPE], variances[CURVATURE:REMAINDER].sum())
    variances[CURVATURE] = max(variances[CURVATURE], _LEAST_CURVATURE * variances[BOWL])
    return variances
