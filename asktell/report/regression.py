"""A Gaussian process that learns how far the value carries along each variable.

`ModelSearch`'s own holds all lengths near one long prior, which suits a search. Here they must be
free to become short, or endless for a variable that does nothing.
"""

import numpy as np
from scipy.optimize import minimize

from asktell.methods.posterior import Posterior

_MOST_ITERATIONS = 60
# Of the logarithms of: a variable's weight in the squared distance, the signal, the noise.
_WEIGHT_BOUNDS, _SIGNAL_BOUNDS, _NOISE_BOUNDS = (-14.0, 6.0), (-3.0, 7.0), (-10.0, 1.0)
_FIRST_NOISE = 0.1
_SPARSITY = 0.1  # an exponential prior on each inverse length, against fitting noise


def _matern(squared_distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The correlations, and their slopes. A smoother kernel swings wildly beyond a kink."""
    r = np.sqrt(3 * squared_distances)
    decay = np.exp(-r)
    return (1 + r) * decay, -3 / 2 * decay


class Regression:
    """A Matern 3/2 kernel, fitted by marginal likelihood (Rasmussen and Williams, 5.9).

    Points run from 0 to 1, except for choices: any two options are a distance of 1 apart.
    """

    def __init__(self, points: np.ndarray, values: np.ndarray, is_choice: np.ndarray) -> None:
        self._points, self._is_choice = points, is_choice
        self._mean, self._scale = values.mean(), values.std() or 1.0
        self._targets = (values - self._mean) / self._scale
        count = points.shape[1]
        self._squares = np.array([self._squared_steps(points, i) for i in range(count)])
        start = np.log([*[2 / count] * count, 1.0, _FIRST_NOISE])
        bounds = [*[_WEIGHT_BOUNDS] * count, _SIGNAL_BOUNDS, _NOISE_BOUNDS]
        options = {"maxiter": _MOST_ITERATIONS}
        fitted = minimize(self._cost, start, jac=True, bounds=bounds, options=options).x
        self._weights, (self._signal, noise) = np.split(np.exp(fitted), [count])
        correlations, _ = _matern(np.tensordot(self._weights, self._squares, 1))
        covariance = self._signal * correlations + noise * np.eye(len(points))
        self._coefficients = Posterior(covariance).weights(self._targets)

    def predict(self, points: np.ndarray) -> np.ndarray:
        distances = np.zeros((len(points), len(self._points)))
        for variable, weight in enumerate(self._weights):
            distances += weight * self._squared_steps(points, variable)
        standardized = self._signal * _matern(distances)[0] @ self._coefficients
        return self._mean + self._scale * standardized

    def _squared_steps(self, points: np.ndarray, variable: int) -> np.ndarray:
        steps = points[:, [variable]] - self._points[:, variable]
        return (steps != 0).astype(float) if self._is_choice[variable] else steps**2

    def _cost(self, logarithms: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative logarithm of the posterior, and its gradient."""
        weights, (signal, noise) = np.split(np.exp(logarithms), [-2])
        correlations, slopes = _matern(np.tensordot(weights, self._squares, 1))
        kernel = signal * correlations
        posterior = Posterior(kernel + noise * np.eye(len(kernel)))
        prior = _SPARSITY * np.sqrt(weights)
        cost = prior.sum() - posterior.log_likelihood(self._targets)
        by_entry = -posterior.surprise(posterior.weights(self._targets)) / 2
        by_weight = prior / 2 + signal * weights * np.tensordot(self._squares, by_entry * slopes)
        return cost, np.r_[by_weight, np.sum(by_entry * kernel), noise * np.trace(by_entry)]
