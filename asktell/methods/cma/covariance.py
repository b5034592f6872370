"""The forms of CMA-ES's covariance. Each maps standard normal draws `z` to steps `y`."""

import math

import numpy as np
from scipy.linalg import blas, lapack

from asktell.storage import Savable
from asktell.threads import one_thread

FULL_LIMIT = 10_000
Samples = tuple[np.ndarray, np.ndarray, np.ndarray]  # z, y and their weights


def learning_rates(freedom: float, dim: int, mueff: float, popsize: int) -> tuple[float, float]:
    """c1 and cmu for a model with `freedom` parameters (Akimoto and Hansen 2020)."""
    rank_one = 1 / (2 * (freedom / dim + 1) * (dim + 1) ** 0.75 + mueff / 2)
    effective = mueff + 1 / mueff - 2 + popsize / (2 * (popsize + 5))
    return rank_one, min(effective * rank_one, 1 - rank_one)


class Identity(Savable):
    """No correlations: the diagonal form, whose scales CMA-ES holds itself."""

    stretch = 1  # generations that can be drawn at once

    def colour(self, z: np.ndarray) -> np.ndarray:
        return z

    def whiten(self, y: np.ndarray) -> np.ndarray:
        return y

    def variances(self) -> np.ndarray | float:
        return 1.0

    def scale_gradient(self, samples: list[Samples]) -> np.ndarray:
        """The natural gradient of the weighted log-likelihood by each coordinate's log scale."""
        return np.add(*(weights @ (z * z) - weights.sum() for z, _, weights in samples)) / 2

    def learn(
        self, y: np.ndarray, weights: np.ndarray, path: np.ndarray, shift: np.ndarray
    ) -> np.ndarray | None:
        """Take in one generation. May return factors that have moved out into the scales."""
        return None


class Full(Identity):
    """Keeps a Cholesky factor and no eigenvectors. The matrix changes so slowly that the steps
    of a whole stretch of generations are drawn with one product and applied with another.
    """

    def __init__(
        self, dim: int, popsize: int, rank_one: float, rank_mu: float, total: float
    ) -> None:
        self.matrix = np.eye(dim, order="F")
        self.factor = self.matrix.copy(order="F")
        self._rank_one, self._rank_mu = rank_one, rank_mu
        self._fading = rank_one + rank_mu * total
        # Below 1 / (dim (c1 + cmu)) generations, negative weights cannot break positivity.
        self.stretch = max(
            1, min(int(0.99 / (dim * (rank_one + rank_mu))), 2**21 // (dim * popsize))
        )
        self._steps: list[np.ndarray] = []
        self._weights: list[np.ndarray] = []
        self._paths: list[np.ndarray] = []
        self._refactorings = 0

    def colour(self, z: np.ndarray) -> np.ndarray:
        return blas.dtrmm(1.0, self.factor, z.T, 0, 1).T

    def whiten(self, y: np.ndarray) -> np.ndarray:
        return blas.dtrsm(1.0, self.factor, y.T, 0, 1).T

    def inverse_factor(self) -> np.ndarray:
        return lapack.dtrtri(self.factor, 1)[0]

    def variances(self) -> np.ndarray:
        return self.matrix.diagonal()

    def scale_gradient(self, samples: list[Samples]) -> np.ndarray:
        """The Fisher matrix damps the scales just as far as correlations make them risky."""
        inverse = self.inverse_factor()
        slopes = np.add(*(w @ (y * (z @ inverse)) - w.sum() for z, y, w in samples))
        fisher = (inverse.T @ inverse) * (self.factor @ self.factor.T)
        fisher.flat[:: len(fisher) + 1] += 1
        _, gradient, failed = lapack.dposv(fisher, slopes)
        # The overall size is sigma's to adapt. The root guards against second-order effects.
        damping = math.sqrt(max(1, fisher.diagonal().max() / 4))
        return (
            np.zeros(len(fisher)) if failed else (gradient - gradient.sum() / len(fisher)) / damping
        )

    def learn(
        self, y: np.ndarray, weights: np.ndarray, path: np.ndarray, shift: np.ndarray
    ) -> np.ndarray | None:
        self._steps.append(y)
        self._weights.append(weights)
        self._paths.append(path[None])
        return self._refactor() if len(self._steps) == self.stretch else None

    @one_thread
    def _refactor(self) -> np.ndarray | None:
        count = len(self._steps)
        steps = np.concatenate(self._steps + self._paths)
        weights = np.concatenate([*self._weights, [self._rank_one / self._rank_mu] * count])
        self._steps, self._weights, self._paths = [], [], []
        decay = (1 - self._fading) ** count
        weighted = steps.T * weights
        self.matrix = blas.dgemm(self._rank_mu, weighted, steps.T, decay, self.matrix, 0, 1, 1)
        self._refactorings += 1
        moved = None
        if self._refactorings % 16 == 0:  # keeps the entries near 1 however long the run
            moved = np.sqrt(np.abs(self.matrix.diagonal())) + 1e-100
            self.matrix /= np.outer(moved, moved)
        self._factorize()
        return moved

    def _factorize(self) -> None:
        self.factor, failed = lapack.dpotrf(self.matrix, 1)
        ridge = 1e-15
        while failed:  # rounding, at condition numbers near 1e16
            ridge *= 10
            self.matrix += np.diag(ridge * np.abs(self.matrix.diagonal()) + 1e-100)
            self.factor, failed = lapack.dpotrf(self.matrix, 1)

    def assume(self, correlations: np.ndarray) -> None:
        self.matrix = np.asfortranarray(correlations)
        self._factorize()


class LimitedMemory(Identity):
    """LM-MA-ES (Loshchilov, Glasmachers and Beyer 2019): a few dozen paths, each averaged over
    its own time scale, stretch the draws. Their product is kept as `a I + paths.T @ core @ paths`.
    """

    def __init__(self, dim: int, popsize: int, mueff: float) -> None:
        count = 4 + int(3 * math.log(dim))
        self._paths = np.zeros((count, dim))
        self._pull = 1 / (1.5 ** np.arange(count) * max(dim, 10))
        self._memory = np.minimum(popsize / (4.0 ** np.arange(count) * dim), 0.5)[:, None]
        self._gain = np.sqrt(mueff * self._memory * (2 - self._memory))
        self._shrink = float(np.prod(1 - self._pull))
        self._core = self._gram = np.zeros((count, count))

    def colour(self, z: np.ndarray) -> np.ndarray:
        return self._shrink * (z + z @ self._paths.T @ self._core @ self._paths)

    def whiten(self, y: np.ndarray) -> np.ndarray:
        woodbury = np.linalg.solve(np.eye(len(self._core)) + self._core @ self._gram, self._core)
        return (y - y @ self._paths.T @ woodbury @ self._paths) / self._shrink

    @one_thread
    def learn(
        self, y: np.ndarray, weights: np.ndarray, path: np.ndarray, shift: np.ndarray
    ) -> None:
        self._paths *= 1 - self._memory
        self._paths += self._gain * shift
        self._gram = self._paths @ self._paths.T
        system = np.diag((1 - self._pull) / self._pull) - np.triu(self._gram, 1)
        self._core = lapack.dtrtri(system)[0]
