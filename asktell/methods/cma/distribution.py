"""The search distribution of CMA-ES and its update. Equation numbers follow Hansen's tutorial,
arXiv 1604.00772."""

import math

import numpy as np

from asktell.storage import Savable
from asktell.threads import one_thread

from .covariance import Full, Identity, LimitedMemory, learning_rates

_NARROWEST, _WIDEST = 1e-150, 1e120  # spreads whose squares floating point can hold


def _weights_and_rates(dim: int, popsize: int) -> tuple[np.ndarray, float, float, float]:
    """The positive and the negative weights of each rank, mu_eff, c_1 and c_mu."""
    raw = math.log((popsize + 1) / 2) - np.log(np.arange(1, popsize + 1))  # (49)
    good, bad = np.maximum(raw, 0), np.minimum(raw, 0)
    good, bad = good / good.sum(), bad / -bad.sum()
    mueff = float(1 / (good @ good))
    rank_one = 2 / ((dim + 1.3) ** 2 + mueff)  # (57)
    rank_mu = 2 * (0.25 + mueff + 1 / mueff - 2) / ((dim + 2) ** 2 + mueff)  # (58)
    rank_mu = min(rank_mu, 1 - rank_one)
    bad_total = min(  # (50) to (53)
        1 + rank_one / rank_mu,
        1 + 2 / (bad @ bad) / (mueff + 2),
        (1 - rank_one - rank_mu) / (dim * rank_mu),
    )
    return np.array([good, bad * bad_total]), mueff, rank_one, rank_mu


class SearchDistribution(Savable):
    """Points are `mean + sigma * scales * form.colour(z)`."""

    def __init__(
        self, mean: np.ndarray, scales: np.ndarray, popsize: int, form: str, learn_scales: bool
    ) -> None:
        dim = len(mean)
        self.mean, self.scales, self.sigma, self.popsize = mean, scales, 1.0, popsize
        self.rate = 1.0  # lowered under noise
        self.weights, mueff, rank_one, rank_mu = _weights_and_rates(dim, popsize)
        self.mueff = mueff
        self._sigma_memory = (mueff + 2) / (dim + mueff + 3)
        self._damping = 1 + 2 * max(0, math.sqrt((mueff - 1) / (dim + 1)) - 1) + self._sigma_memory
        path_memory = (4 + mueff / dim) / (dim + 4 + 2 * mueff / dim)  # (56)
        memory = np.repeat([[self._sigma_memory], [path_memory]], dim, axis=1)
        self._keep, self._gain = 1 - memory, np.sqrt(memory * (2 - memory) * mueff)
        self._paths = np.zeros((2, dim))  # for sigma, in z; for the covariance, in y
        self._expected_length = math.sqrt(dim) * (1 - 1 / (4 * dim) + 1 / (21 * dim**2))
        self.generations = 0

        self.form = Identity()
        if form == "full":
            self.form = Full(dim, popsize, rank_one, rank_mu, float(self.weights.sum()))
        elif form == "limited":
            self.form = LimitedMemory(dim, popsize, mueff)
        self._scale_rates = None
        if learn_scales or form == "diagonal":
            self._scale_rates = learning_rates(dim, dim, mueff, popsize)
            self._scale_path = np.zeros(dim)
        self._next = self._stock = 0

    @property
    def spread(self) -> np.ndarray:
        """Each coordinate's standard deviation."""
        return self.sigma * self.scales * np.sqrt(self.form.variances())

    @property
    def widest(self) -> float:
        variances = self.scales * self.scales * self.form.variances()
        return self.sigma * math.sqrt(variances.item(variances.argmax()))

    def covariance(self) -> np.ndarray | None:
        """Up to a factor; only the full form has one."""
        if not isinstance(self.form, Full):
            return None
        relative = self.scales / self.scales.max()
        return self.form.matrix * np.outer(relative, relative)

    @one_thread
    def assume_correlations(self, covariance: np.ndarray) -> None:
        if isinstance(self.form, Full):
            deviations = np.sqrt(np.abs(covariance.diagonal())) + _NARROWEST
            self.form.assume(covariance / np.outer(deviations, deviations))

    @one_thread
    def assume_halfway(self, covariance: np.ndarray) -> None:
        """Take the shape halfway between that of `covariance` and the present one."""
        relative = self.scales / self.scales.max()
        with np.errstate(all="ignore"):
            shape = covariance / np.outer(relative, relative)
        if isinstance(self.form, Full) and np.isfinite(shape).all() and shape.any():
            spectrum, axes = np.linalg.eigh(shape / np.abs(shape).max())
            spectrum = np.sqrt(np.maximum(spectrum, 1e-8))
            self.form.assume((axes * (spectrum / spectrum.mean())) @ axes.T)

    def whitening(self, rotate: bool) -> np.ndarray:
        """A lower triangular matrix that maps steps to unit variance."""
        if rotate and isinstance(self.form, Full):
            return self.form.inverse_factor() / (self.sigma * self.scales)
        return np.diag(1 / self.spread)

    @one_thread
    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points that take no part in the update."""
        z = rng.standard_normal((count, len(self.mean)))
        return self.mean + self.sigma * self.scales * self.form.colour(z)

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """The next generation."""
        if self._next == self._stock:
            self._restock(rng)
        rows = slice(self._next, self._next + self.popsize)
        self._next = rows.stop
        self._z, self._y, self._radii = self._all_z[rows], self._all_y[rows], self._all_radii[rows]
        self._reach = self.sigma * self.scales
        return self.mean + self._reach * self._y

    @one_thread
    def _restock(self, rng: np.random.Generator) -> None:
        dim = len(self.mean)
        # Only as many as the present factor will serve, also after a generation was skipped.
        count = self.popsize * (self.form.stretch - self.generations % self.form.stretch)
        self._all_z = rng.standard_normal((count, dim))
        self._all_y = self.form.colour(self._all_z)
        self._all_radii = dim / np.vecdot(self._all_z, self._all_z)  # (46)
        self._next, self._stock = 0, count

    @one_thread
    def inject(self, rows: np.ndarray | slice, points: np.ndarray) -> np.ndarray:
        """Replace points of the last draw, and return them with long steps cut (Hansen 2011)."""
        dim = len(self.mean)
        y = (points - self.mean) / self._reach
        z = self.form.whiten(y)
        length = np.sqrt(np.vecdot(z, z)) + 1e-100
        shrink = np.minimum(1, (math.sqrt(dim) + 2 * dim / (dim + 2)) / length)
        self._z, self._y, self._radii = self._z.copy(), self._y.copy(), self._radii.copy()
        self._z[rows], self._y[rows] = z * shrink[:, None], y * shrink[:, None]
        self._radii[rows] = dim / (length * shrink) ** 2
        return self.mean + self._reach * self._y[rows]

    def update(self, order: np.ndarray, ranked_weights: np.ndarray) -> None:
        weights = ranked_weights.take(order.argsort(), axis=1)
        good, bad = weights[0], weights[1]
        z_shift, y_shift = good.dot(self._z), good.dot(self._y)
        step = y_shift
        if self.rate < 1:  # in noise, the worse half says as much as the better
            step = self.rate * (good - bad / bad.sum()).dot(self._y) / 2
        self.mean = self.mean + self._reach * step  # (42)
        self.generations += 1

        before = self._keep * self._paths
        self._paths = before + self._gain * np.array([z_shift, y_shift])  # (43), (45)
        sigma_path = self._paths[0]
        length = math.sqrt(sigma_path.dot(sigma_path)) / self._expected_length
        warm = math.sqrt(1 - (1 - self._sigma_memory) ** (2 * self.generations))
        racing = length > warm * (1.4 + 2 / (len(self.mean) + 1))
        if racing:  # h_sigma = 0: sigma is still growing, and the matrix should not do its work
            self._paths[1] = before[1]
        change = self.rate * self._sigma_memory / self._damping * (length - 1)
        self.sigma *= math.exp(min(change, 1.0))  # (44)

        active = good + bad * self._radii
        if self._scale_rates is not None:
            self._learn_scales(active, y_shift, racing)
        moved = self.form.learn(self._y, active, self._paths[1], z_shift)  # (47)
        if self.generations % self.form.stretch == 0:
            self._next = self._stock
        if moved is not None:
            self._paths[1] /= moved
            if self._scale_rates is not None:
                self._scale_path = self._scale_path / moved
            self.rescale(moved)

    @one_thread
    def _learn_scales(self, weights: np.ndarray, y_shift: np.ndarray, racing: bool) -> None:
        """Diagonal acceleration (Akimoto and Hansen 2020)."""
        assert self._scale_rates is not None
        rank_one, rank_mu = self._scale_rates
        memory = math.sqrt(self.mueff * rank_one) / 2
        gain = 0 if racing else math.sqrt(memory * (2 - memory) * self.mueff)
        self._scale_path = (1 - memory) * self._scale_path + gain * y_shift
        path = self._scale_path[None]
        gradient = self.form.scale_gradient(
            [
                (self._z, self._y, rank_mu * weights),
                (self.form.whiten(path), path, np.array([rank_one])),
            ]
        )
        self.scales = self.scales * np.exp(np.minimum(np.maximum(self.rate * gradient, -1), 1))

    def rescale(self, factors: np.ndarray | float) -> None:
        """Widen the coordinates, within what floating point can hold."""
        self.scales = np.clip(self.sigma * self.scales * factors, _NARROWEST, _WIDEST)
        self.sigma = 1.0
