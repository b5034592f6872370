"""Gaussian-process regression, for `ModelSearch` and the search for fronts."""

import numpy as np

from asktell.methods.posterior import Posterior
from asktell.storage import Savable

# The mean and variance of the priors on logarithms. Shares are beside the smooth part's variance.
_LENGTH_VARIANCE = 1.0
_NOISE_SHARE, _ROUGH_SHARE = (-7.0, 12.0), (-1.2, 4.0)
_ROUGH_SHORTNESS = 4.0  # the smooth part's lengths over the rough part's


class GaussianProcess(Savable):
    """A Matern 5/2 kernel with a length for each coordinate, tuned by a few steps at each fit.

    While it `is_rough`, it adds a share of a shorter Matern 3/2 kernel, so that steps and ripples
    do not shorten the lengths of the trend. Its level is 0 unless it `fits_level`: many points in
    one good place then count as one, and do not make all unknown places look good.
    """

    state_version = 3
    is_rough = False

    def __init__(
        self, dim: int, lengths: np.ndarray | None = None, fits_level: bool = False
    ) -> None:
        lengths = np.full(dim, 2.5 * dim**0.5) if lengths is None else lengths
        means, variances = zip(_NOISE_SHARE, _ROUGH_SHARE)
        self._fits_level = fits_level
        self._prior = np.append(np.log(lengths), means)
        self._prior_variances = np.append(np.full(dim, _LENGTH_VARIANCE), variances)
        self._logs = self._prior.copy()  # of the lengths, then of the shares
        self._rates = np.full(len(self._logs), 0.2)
        self._last_signs = np.zeros(len(self._logs))
        self.is_fitted = False

    @property
    def lengths(self) -> np.ndarray:
        return np.exp(self._logs[:-2])

    @property
    def _noise(self) -> float:
        return np.exp(self._logs[-2])

    @property
    def _roughness(self) -> float:
        return np.exp(self._logs[-1]) if self.is_rough else 0.0

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> _Kernel:
        squares = np.vecdot(a, a)[:, None] + np.vecdot(b, b) - 2 * a @ b.T
        return _Kernel(np.sqrt(5 * np.maximum(squares, 0)), self._roughness)

    def fit(self, x: np.ndarray, y: np.ndarray, steps: int) -> np.ndarray:
        """Returns `y` with its noise removed."""
        for step in range(steps + 1):
            self._x = x / self.lengths
            kernel = self._kernel(self._x, self._x)
            covariance = kernel.values + (self._noise + 1e-9) * np.eye(len(y))
            self._posterior = Posterior(covariance)
            self._level = 0.0
            if self._fits_level:
                weights = self._posterior.weights(np.ones(len(y)))
                self._level = float(weights @ y / weights.sum())
            self._alpha = self._posterior.weights(y - self._level)
            self._variance = float((y - self._level) @ self._alpha) / len(y) + 1e-12
            if step < steps:
                self._climb(self._likelihood_slopes(kernel))
        self.is_fitted = True
        return y - self._noise * self._alpha

    def _likelihood_slopes(self, kernel: _Kernel) -> np.ndarray:
        surprise = self._posterior.surprise(self._alpha / self._variance**0.5)
        pull = surprise * kernel.slope_factor()
        slopes = pull.sum(1) @ self._x**2 - np.vecdot(self._x.T, (pull @ self._x).T)
        by_roughness = np.vdot(surprise, kernel.rough) / 2 if self.is_rough else 0.0
        return np.append(slopes, [self._noise * np.trace(surprise) / 2, by_roughness])

    def _climb(self, slopes: np.ndarray) -> None:
        """A step of Rprop, which needs no learning rate and no line search."""
        signs = np.sign(slopes - (self._logs - self._prior) / self._prior_variances)
        growth = np.where(signs == self._last_signs, 1.2, 0.5)
        self._rates = np.clip(self._rates * growth, 0.02, 0.4)
        self._logs, self._last_signs = np.clip(self._logs + self._rates * signs, -18, 7), signs

    def predict(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        kernel = self._kernel(self._x, x / self.lengths).values
        explained = self._posterior.whitened(kernel)
        unexplained = np.maximum(1 + self._roughness - (explained * explained).sum(axis=0), 1e-12)
        return self._level + self._alpha @ kernel, np.sqrt(self._variance * unexplained)


class _Kernel:
    """The `values` at distances `r`, which are in lengths over the root of 5."""

    def __init__(self, r: np.ndarray, roughness: float) -> None:
        self._r, self._decay = r, np.exp(-r)
        self.values = (1 + r + r * r / 3) * self._decay
        self._rough_decay: np.ndarray | float = 0.0
        if roughness:
            self._rough_decay = roughness * np.exp(-_ROUGH_SHORTNESS * r)
            self.rough = (1 + _ROUGH_SHORTNESS * r) * self._rough_decay
            self.values += self.rough

    def slope_factor(self) -> np.ndarray:
        """What the derivatives by the logarithms of all lengths share."""
        return 5 / 3 * (1 + self._r) * self._decay + 5 * _ROUGH_SHORTNESS**2 * self._rough_decay
