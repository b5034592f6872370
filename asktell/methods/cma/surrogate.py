"""A linear-to-quadratic model that ranks a generation, so that few of it are evaluated
(Hansen 2019, "A global surrogate assisted CMA-ES")."""

import math

import numpy as np
from scipy.linalg import blas, lapack

from asktell.storage import Savable
from asktell.threads import one_thread

from .distribution import SearchDistribution

SURROGATE_LIMIT = 200
_TRUSTED_AGREEMENT, _TRUSTED_AGREEMENT_IF_WARY = 0.85, 0.8
_POINTS_A_TERM, _POINTS_A_TERM_IF_WARY = 2, 8
_MOST_POINTS_IF_WARY = 600  # for the time that a fit takes
_LARGEST_LEVERAGE = 0.999
# After so many generations that a wary model misranked, so much of one comes before a fit.
_DOUBTFUL_GENERATIONS, _SHARE_IF_DOUBTED = 2, 0.45
_CROSS_TERMS_LIMIT = 25  # a fit with cross terms costs the sixth power of the dimension


class QuadraticModel(Savable):
    """Weighted least squares on the latest points, with as many terms as they can carry.

    With so many terms it can fit ripples, and then agrees with the results without knowing the
    trend. A `wary` one averages over more points, and predicts each from the others alone.
    """

    def __init__(self, dim: int, popsize: int, wary: bool) -> None:
        self.wary = wary
        self._pairs = np.triu_indices(dim if dim <= _CROSS_TERMS_LIMIT else 0, 1)
        self._orders = (dim + 1, 2 * dim + 1, 2 * dim + 1 + len(self._pairs[0]))
        terms = self._orders[-1]
        wanted = min(_POINTS_A_TERM_IF_WARY * terms, _MOST_POINTS_IF_WARY) if wary else 0
        self.capacity = max(_POINTS_A_TERM * terms, popsize, wanted)
        self.points, self.losses = np.empty((0, dim)), np.empty(0)
        self._coefficients: np.ndarray | None = None

    def add(self, points: np.ndarray, losses: np.ndarray) -> None:
        worst_first = losses.argsort()[::-1]  # so that the best stay longest
        usable = worst_first[np.abs(losses[worst_first]) < 1e150]
        self.points = np.concatenate([self.points, points[usable]])[-self.capacity :]
        self.losses = np.concatenate([self.losses, losses[usable]])[-self.capacity :]

    def _features(self, points: np.ndarray) -> np.ndarray:
        """One column for each point."""
        z = self._to_model @ (points - self._centre).T
        dim, terms = len(z), self._terms
        features = np.empty((terms, z.shape[1]))
        features[0] = 1
        features[1 : dim + 1] = z
        if terms > dim + 1:
            np.multiply(z, z, out=features[dim + 1 : 2 * dim + 1])
        if terms > 2 * dim + 1:
            first, second = self._pairs
            np.multiply(z.take(first, 0), z.take(second, 0), out=features[2 * dim + 1 :])
        return features

    @one_thread
    def fit(self, state: SearchDistribution, others: np.ndarray, recent: int) -> np.ndarray | None:
        """Refit. Returns predictions for the last `recent` points, followed by `others`."""
        count = len(self.losses)
        self._coefficients = None
        if count < 3:
            return None
        self._terms = max([self._orders[0], *(n for n in self._orders if count >= 1.1 * n)])
        kept = min(count, max(int(0.75 * count), int(1.1 * self._terms) + 1))
        order = self.losses.argsort()[:kept]
        self._centre = self.points[order[0]]
        # Cross terms fit in any frame, and the search's own keeps the equations well conditioned.
        self._to_model = state.whitening(self._terms == self._orders[2] or not len(self._pairs[0]))
        with np.errstate(all="ignore"):
            features = self._features(np.concatenate([self.points, others]))
            weights = 20 - np.arange(kept) * (19 / (kept - 1))
            design = features.take(order, 1)
            design *= weights
            gram = blas.dsyrk(1.0, design.T, 0.0, None, 1, 1)
            diagonal = gram.T.reshape(-1)[:: len(gram) + 1]
            diagonal *= 1 + 1e-13
            diagonal += 1e-100 if kept > self._terms else 1e-9 * diagonal.mean()
            rises, first = self.losses - self.losses[order[0]], max(count - recent, 0)
            target = design @ (rises[order] * weights)
            factor, coefficients, failed = lapack.dposv(gram, target, 1, 1, 1)
            predictions = coefficients @ features[:, first:]
            if self.wary and not failed:
                rows = order[order >= first]
                errors = rises[rows] - predictions[rows - first]
                predictions[rows - first] -= errors * _own_pull(factor, design[:, order >= first])
            if failed or not math.isfinite(predictions.sum()):
                return None
        self._coefficients = coefficients
        return predictions

    @one_thread
    def predict(self, points: np.ndarray) -> np.ndarray | None:
        if self._coefficients is None:
            return None
        with np.errstate(all="ignore"):
            return self._coefficients @ self._features(points)

    @one_thread
    def minimum(self) -> np.ndarray | None:
        """The model's optimum, or a point well down its slope if it has none."""
        coefficients, dim = self._coefficients, self.points.shape[1]
        if coefficients is None:
            return None
        slope, failed = coefficients[1 : dim + 1], True
        if self._terms > dim + 1:
            hessian = np.diag(2 * coefficients[dim + 1 : 2 * dim + 1])
            if self._terms > 2 * dim + 1:
                hessian[self._pairs] = coefficients[2 * dim + 1 :]
            _, step, failed = lapack.dposv(hessian, slope)
        if failed:
            step = slope * (2 * dim**0.5 / (math.hypot(*slope) or 1.0))
        point = self._centre - blas.dtrsv(self._to_model, step, lower=1)
        return point if np.abs(point).max() < 1e150 else None


def _own_pull(factor: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """How far each point has drawn the fit toward itself, in units of the error that is left.

    `factor` is the Cholesky factor of the normal equations, and `columns` are of their design.
    """
    whitened = blas.dtrsm(1.0, factor, columns, lower=1).T
    leverages = np.minimum(np.vecdot(whitened, whitened), _LARGEST_LEVERAGE)
    return leverages / (1 - leverages)


class Screening(Savable):
    """Evaluates a generation in growing portions, best predicted first, until the model ranks
    the latest results well enough to rank the rest.
    """

    def __init__(
        self, model: QuadraticModel, points: np.ndarray, portion: int, misranked: int
    ) -> None:
        self._model, self._points, self._portion = model, points, portion
        self.losses = np.full(len(points), np.nan)
        self._waiting = np.ones(len(points), bool)
        self._predicted = model.predict(points)
        self._wanted = max(1 + len(points) // 50, 4 - len(model.losses))
        if model.wary and misranked >= _DOUBTFUL_GENERATIONS:
            self._wanted = max(self._wanted, int(_SHARE_IF_DOUBTED * len(points)))
        self._done, self.is_trusted = 0, False

    def next_points(self) -> np.ndarray:
        waiting = np.flatnonzero(self._waiting)
        if self._predicted is not None:
            waiting = waiting[self._predicted[waiting].argsort()]
        portions = math.ceil((self._wanted - self._done) / self._portion)
        self._asked = waiting[: portions * self._portion]
        return self._points[self._asked]

    def evaluated(self) -> np.ndarray:
        return self.losses[~self._waiting]

    def take(self, losses: np.ndarray, state: SearchDistribution) -> np.ndarray | None:
        """Take in a portion. Returns what to rank the generation by, once that is settled."""
        model, size = self._model, len(self._points)
        self.losses[self._asked], self._waiting[self._asked] = losses, False
        self._done += len(losses)
        model.add(self._points[self._asked], losses)
        recent = min(int(max(15, min(1.2 * self._done, 0.75 * size))), len(model.losses))
        predicted = model.fit(state, self._points, recent)
        self._wanted = self._done + math.ceil(self._done / 2)
        if not np.isfinite(losses).all():  # the model cannot see where evaluations fail
            self._wanted = size
        elif predicted is not None:
            self._predicted = predicted[recent:]
            agreement = _kendall_tau(model.losses[-recent:], predicted[:recent])
            needed = _TRUSTED_AGREEMENT_IF_WARY if model.wary else _TRUSTED_AGREEMENT
            self.is_trusted = agreement >= needed
        if self._done == size:
            return self.losses
        return self._predicted if self.is_trusted else None


def _kendall_tau(a: np.ndarray, b: np.ndarray) -> float:
    order_a, order_b = np.sign(a[:, None] - a).ravel(), np.sign(b[:, None] - b).ravel()
    pairs = np.count_nonzero(order_a) * np.count_nonzero(order_b)
    return float(order_a @ order_b) / math.sqrt(pairs) if pairs else 0.0
