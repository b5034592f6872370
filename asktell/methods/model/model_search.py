"""A Gaussian-process search inside a trust region, for budgets of a few hundred."""

import numpy as np
import scipy  # loads its parts when they are first used

from asktell.core.algorithm import Algorithm, Setup, Summary
from asktell.core.generation import Generation, violations
from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start, Unpack
from asktell.errors import check_count, check_memory
from asktell.threads import one_thread

from .gaussian_process import GaussianProcess

MODEL_LIMIT = 100
_MOST_POINTS = 150  # a fit costs their cube; the nearest to the best are kept
_MOST_FIRST_POINTS = 10  # drawn at random before the first fit
_RANDOM_OPTIONS, _REFINED_OPTIONS, _OPTIONS_KEPT = 200, 60, 4
_REFINING_RADII = (0.3, 0.1, 0.03, 0)  # of the trust region's
_SHRINK, _GROW, _LEAST_RADIUS = 0.97, 1.1, 1e-6  # shrinking counts for each failed candidate


class ModelSearch(Optimizer):
    """Evaluates the point of greatest expected improvement under a Gaussian process.

    It takes milliseconds a candidate, and suits a few hundred evaluations of an expensive
    objective with whole numbers, choices, plateaus or noise. At most 100 coordinates.

    Args:
        workers: The size of a batch.

    Examples:
        >>> from asktell import Int
        >>> opt = ModelSearch({"a": Int(0, 20), "b": Int(0, 20)}, budget=40, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [abs(x["a"] - 3) + abs(x["b"] - 15) for x in batch])
        >>> opt.result.x
        {'a': 3, 'b': 15}
    """

    def __init__(
        self,
        x0: Start = None,
        sigma: Sigma = None,
        *,
        workers: int = 1,
        **options: Unpack[SharedOptions],
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._use(ExpectedImprovement, workers=check_count("workers", workers))


class ExpectedImprovement(Algorithm):
    reads_failures = True
    reads_constraints = True
    learns_from_surplus = True

    def __init__(self, setup: Setup, *, workers: int = 1) -> None:
        super().__init__(setup)
        dim = self.space.dim
        if dim > MODEL_LIMIT:
            raise ValueError(f"ModelSearch is limited to {MODEL_LIMIT} variables; got {dim:,}")
        check_memory(f"a model for {workers:,} workers", 8 * 6 * workers**2)
        self.workers = workers
        self._points, self._losses, self._excess = np.empty((0, dim)), np.empty(0), np.empty(0)
        self._process = GaussianProcess(dim)
        self.start(self.mean, self.sigma0, 1)

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self.mean, self._radius, self._exhausted = mean, 1.0, False

    def propose(self) -> np.ndarray:
        space = self.space
        missing = min(space.size + 3, _MOST_FIRST_POINTS) - len(self._losses)
        if missing > 0 or len(np.unique(self._scores())) < 2:
            points = self.sample(-(-max(missing, 1) // self.workers) * self.workers, self.rng)
            if not len(self._losses):
                points[0] = space.snap(self.mean[None])[0]
            return points
        return self._most_promising()

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._vary(self.mean[None], count, 1.5 * self._radius, 1.0, rng)

    def _vary(
        self,
        parents: np.ndarray,
        count: int,
        radius: np.ndarray | float,
        share: np.ndarray | float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Copies of `parents` in which about `share` of the coordinates are perturbed."""
        space = self.space
        points = parents[rng.integers(len(parents), size=count)]
        reach = np.maximum(radius * self.sigma0, 0.7 * space.unit(self.mean))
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
        points, scores = self._points, self._scores()
        scores = (scores - scores.mean()) / scores.std()
        origin = self.mean
        for worker in range(self.workers):
            tuning_steps = 0 if worker else 1 + 40 // len(scores)
            fitted = self._process.fit((points - origin) / self.sigma0, scores, tuning_steps)
            if self.noisy and not worker:  # the best score is luck; the model sees through it
                self.mean = points[fitted.argmin()]
            point, predicted = self._maximize_improvement(points, fitted, origin)
            # Believing the prediction sends the next worker elsewhere.
            points, scores = np.concatenate([points, point[None]]), np.append(scores, predicted)
        return points[-self.workers :]

    def _maximize_improvement(
        self, points: np.ndarray, fitted: np.ndarray, origin: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """The best of random variations of the best points, refined in ever smaller circles."""
        rng, dim = self.rng, self.space.dim
        parents = points[fitted.argsort()[[0, 0, 1, 2]]]
        radii = self._radius * 10 ** rng.uniform(-1, 0.4, (_RANDOM_OPTIONS, 1))
        shares = rng.uniform(1 / dim, 1, (_RANDOM_OPTIONS, 1))
        options = self._vary(parents, _RANDOM_OPTIONS, radii, shares, rng)
        options = np.concatenate([options, self.space.neighbours(self.mean)])
        seen = set() if self.noisy else {point.tobytes() for point in points + 0.0}
        for radius in _REFINING_RADII:
            mean, deviation = self._process.predict((options - origin) / self.sigma0)
            z = (fitted.min() - mean) / deviation
            gain = deviation * (z * scipy.special.ndtr(z) + np.exp(-z * z / 2) / (2 * np.pi) ** 0.5)
            gain[[option.tobytes() in seen for option in options + 0.0]] = -1
            top = np.argsort(-gain)[:_OPTIONS_KEPT]
            options = options[top]
            if radius:
                share = max(0.3, 1 / dim)
                varied = self._vary(options, _REFINED_OPTIONS, radius * self._radius, share, rng)
                options = np.concatenate([options, varied])
        self._exhausted = bool(gain[top[0]] < 0)
        return options[0], mean[top[0]]

    def take_in(self, generation: Generation) -> None:
        excess = violations(generation.constraints, len(generation.losses))
        self._points = np.concatenate([self._points, generation.points[:]])
        self._losses = np.concatenate([self._losses, generation.losses])
        self._excess = np.concatenate([self._excess, excess])
        if not np.isnan(self._losses).all() and not (self.noisy and self._process.is_fitted):
            self.mean = self._points[self._scores().argmin()]
        if len(self._losses) > _MOST_POINTS:
            offsets = (self._points - self.mean) / (self.sigma0 * self._process.lengths)
            kept = np.sort(np.vecdot(offsets, offsets).argsort()[:_MOST_POINTS])
            self._points, self._losses = self._points[kept], self._losses[kept]
            self._excess = self._excess[kept]

    def update(self, generation: Generation) -> str | None:
        before = self.mean
        self.take_in(generation)
        factor = _SHRINK ** len(generation.losses) if (before == self.mean).all() else _GROW
        if not self.noisy:  # near samples would show nothing but noise
            self._radius = min(1.0, self._radius * factor)
        if self._exhausted or self._radius < _LEAST_RADIUS:
            return "converged: nothing near the best point is left to try"
        return None

    def step_size(self) -> float:
        return float(self._radius * self.sigma0.max())

    def summary(self) -> Summary:
        known = self._points, self._losses, self._excess[:, None]
        return Summary(self.mean, self._radius * self.sigma0, known=known)

    def resume(self, summary: Summary) -> None:
        super().resume(summary)
        self.mean, self._radius = summary.centre, min(float((summary.spread / self.sigma0)[0]), 1)
