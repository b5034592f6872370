"""A Gaussian-process search inside a trust region, for budgets of a few hundred."""

from typing import Any

import numpy as np
from scipy.special import ndtr

from asktell.core.ledger import Generation
from asktell.core.optimizer import Optimizer
from asktell.core.result import violations
from asktell.errors import check_count
from asktell.threads import one_thread

from .gaussian_process import GaussianProcess

MODEL_LIMIT = 100
_MOST_POINTS = 150  # a fit costs their cube; the nearest to the best are kept


class ModelSearch(Optimizer):
    """Evaluates the point of greatest expected improvement among variations of the best ones.

    It takes milliseconds a candidate, and suits expensive objectives with whole numbers, choices
    or plateaus.
    """

    _reads_failures = True
    _reads_constraints = True

    def __init__(self, x0: Any, sigma: Any = None, *, workers: int = 1, **options: Any) -> None:
        super().__init__(x0, sigma=sigma, **options)
        dim = self._space.dim
        if dim > MODEL_LIMIT:
            raise ValueError(f"ModelSearch is limited to {MODEL_LIMIT} variables; got {dim:,}")
        self.workers = check_count("workers", workers)
        self._points, self._losses, self._excess = np.empty((0, dim)), np.empty(0), np.empty(0)
        self._process = GaussianProcess(dim)
        self._start(self._mean, self._sigma0, 1)

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._mean, self._radius, self._exhausted = mean, 1.0, False

    def _propose(self) -> np.ndarray:
        space = self._space
        missing = min(space.size + 3, 10) - len(self._losses)
        if missing > 0 or len(np.unique(self._scores())) < 2:
            points = self._sample(-(-max(missing, 1) // self.workers) * self.workers)
            if not len(self._losses):
                points[0] = space.snap(self._mean[None])[0]
            return points
        return self._most_promising()

    def _sample(self, n: int) -> np.ndarray:
        return self._vary(self._mean[None], n, 1.5 * self._radius, 1.0)

    def _vary(self, parents: np.ndarray, count: int, radius: Any, share: Any) -> np.ndarray:
        """Copies of `parents` in which about `share` of the coordinates are perturbed."""
        space, rng = self._space, self._rng
        points = parents[rng.integers(len(parents), size=count)]
        reach = np.maximum(radius * self._sigma0, 0.7 * space.unit(self._mean))
        moved = rng.random(points.shape) < share
        return space.snap(space.fold(points + moved * reach * rng.standard_normal(points.shape)))

    def _scores(self) -> np.ndarray:
        """Losses with failures and infeasible points worst, and a long upper tail compressed."""
        good = (np.abs(self._losses) < 1e150) & (self._excess == 0)
        scores = np.zeros(len(good))
        if good.any():
            above = self._losses[good] - self._losses[good].min()
            scores[good] = np.log1p(above / (np.median(above) or above.max() or 1.0))
        worst = scores.max(initial=0)
        scores[~good] = worst + 0.1 + np.nan_to_num(1 - 1 / (1 + self._excess[~good]), nan=1.0)
        return scores

    @one_thread
    def _most_promising(self) -> np.ndarray:
        process, rng, dim = self._process, self._rng, self._space.dim
        points, scores = self._points, self._scores()
        scores = (scores - scores.mean()) / scores.std()
        origin = self._mean
        chosen: list[np.ndarray] = []
        for _ in range(self.workers):
            tuning_steps = 0 if chosen else 1 + 40 // len(scores)
            fitted = process.fit((points - origin) / self._sigma0, scores, tuning_steps)
            if self.noisy and not chosen:  # the best score is luck; the model sees through it
                self._mean = points[fitted.argmin()]
            parents = points[fitted.argsort()[[0, 0, 1, 2]]]
            radii = self._radius * 10 ** rng.uniform(-1, 0.4, (200, 1))
            options = self._vary(parents, 200, radii, rng.uniform(1 / dim, 1, (200, 1)))
            if self._space.discrete is not None:
                options = np.concatenate([options, self._space.neighbours(self._mean)])
            seen = set() if self.noisy else {point.tobytes() for point in points + 0.0}
            for radius in (0.3, 0.1, 0.03, 0):
                mean, deviation = process.predict((options - origin) / self._sigma0)
                z = (fitted.min() - mean) / deviation
                gain = deviation * (z * ndtr(z) + np.exp(-z * z / 2) / (2 * np.pi) ** 0.5)
                gain[[option.tobytes() in seen for option in options + 0.0]] = -1
                top = np.argsort(-gain)[:4]
                options, believed = options[top], mean[top[0]]
                if radius:
                    varied = self._vary(options, 60, radius * self._radius, max(0.3, 1 / dim))
                    options = np.concatenate([options, varied])
            chosen.append(options[0])
            # Believing the prediction sends the next worker elsewhere.
            points, scores = np.concatenate([points, options[:1]]), np.append(scores, believed)
        self._exhausted = bool(gain[top[0]] < 0)
        return np.array(chosen)

    def _remember(self, points: np.ndarray, losses: np.ndarray, excess: Any = 0.0) -> None:
        self._points = np.concatenate([self._points, points])
        self._losses = np.concatenate([self._losses, losses])
        self._excess = np.concatenate([self._excess, np.broadcast_to(excess, losses.shape)])
        if not np.isnan(self._losses).all() and not (self.noisy and self._process.is_fitted):
            self._mean = self._points[self._scores().argmin()]
        if len(self._losses) > _MOST_POINTS:
            offsets = (self._points - self._mean) / (self._sigma0 * self._process.lengths)
            kept = np.sort(np.vecdot(offsets, offsets).argsort()[:_MOST_POINTS])
            self._points, self._losses, self._excess = (
                self._points[kept],
                self._losses[kept],
                self._excess[kept],
            )

    def _update(self, generation: Generation) -> None:
        before, table = self._mean, generation.constraints
        self._remember(
            generation.points, generation.losses, violations(table, len(generation.losses))
        )
        factor = 0.97 ** len(generation.losses) if (before == self._mean).all() else 1.1
        if not self.noisy:  # near samples would show nothing but noise
            self._radius = min(1.0, self._radius * factor)
        if self._exhausted or self._radius < 1e-6:
            self._converge("converged: nothing near the best point is left to try")

    def _step_size(self) -> float:
        return float(self._radius * self._sigma0.max())
