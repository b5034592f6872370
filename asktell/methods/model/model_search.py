"""A Gaussian-process search inside a trust region, for budgets of a few hundred."""

from typing import Unpack

import numpy as np

from asktell.core.algorithm import Algorithm, Setup, Summary
from asktell.core.generation import Generation, violations
from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_count, check_memory
from asktell.threads import one_thread

from .acquisition import Acquisition, Step
from .design import covering, stratified

MODEL_LIMIT = 100
_MOST_POINTS = 150  # a fit costs their cube; the nearest to the best are kept
_MOST_FIRST_POINTS = 10  # before the first fit
_FIRST_POINTS_WITH_BRANCHES = 5  # others follow while branches are left untried
_MOST_COVERING_POINTS, _COVERING_SHARE = 30, 0.1  # for those; and of the budget
_MOST_MODELLED_SURPLUS = 64  # of more candidates at once, the rest are random
_SHRINK, _GROW, _LEAST_RADIUS = 0.97, 1.1, 1e-6  # shrinking counts for each failed candidate
# Candidates without a gain, at which wide steps begin and at which they have their full share.
_SMOOTH_PATIENCE, _ROUGH_PATIENCE = (2, 12), (0, 4)
_WIDE_SHARE, _WIDE_SHARE_UNDER_NOISE = 0.85, 0.7
_TIE_WEIGHT = 3  # a value that is known already shows a plateau, and counts as so many candidates
# Fewer ties may come from symmetry, or from a variable that does nothing.
_LEAST_PLATEAUS, _LEAST_TIED_SHARE = 2, 0.25


class ModelSearch(Optimizer):
    """Evaluates the point of greatest expected improvement under a Gaussian process.

    It takes milliseconds a candidate, and suits a few hundred evaluations of an expensive
    objective with whole numbers, choices, conditions, plateaus or noise. At most 100 coordinates.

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
    state_version = 2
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
        self._acquisition = Acquisition(self.space, self.sigma0)
        self._acquisition.is_rough = self.space.is_conditional  # as tuning problems mostly are
        self.start(self.mean, self.sigma0, 1)

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self.mean, self._radius, self._exhausted, self._stall = mean, 1.0, False, 0

    def propose(self) -> np.ndarray:
        most = _FIRST_POINTS_WITH_BRANCHES if self.space.is_conditional else _MOST_FIRST_POINTS
        missing = min(self.space.size + 3, most) - len(self._losses)
        if missing > 0:
            return self._filled(self._first_design(missing))
        if len(np.unique(self._scores())) < 2:
            return self._scattered(self.workers, self.rng)
        return self._most_promising()

    def _first_design(self, count: int) -> np.ndarray:
        space = self.space
        points = np.empty((0, space.dim)) if len(self._losses) else space.snap(self.mean[None])
        spread = stratified(space, self.mean, self.sigma0, count - len(points), self.rng)
        points = np.concatenate([points, spread])
        if not space.is_conditional:
            return points
        most = int(min(_MOST_COVERING_POINTS, _COVERING_SHARE * self.budget))
        known = np.concatenate([self._points, points])
        return np.concatenate([points, covering(space, known, self.sigma0, most, self.rng)])

    def _filled(self, points: np.ndarray) -> np.ndarray:
        return np.concatenate([points, self._scattered(-len(points) % self.workers, self.rng)])

    def _scattered(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._acquisition.vary(self.mean[None], count, 1.5 * self._radius, 1.0, rng)

    @one_thread
    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        modelled = min(count, _MOST_MODELLED_SURPLUS) if self._acquisition.is_fitted else 0
        points = [self._acquisition.good(self._step(rng), rng) for _ in range(modelled)]
        return np.vstack([*points, self._scattered(count - modelled, rng)])

    def _scores(self) -> np.ndarray:
        """Losses with failures and infeasible points worst, and a long upper tail compressed."""
        good = (np.abs(self._losses) < 1e150) & (self._excess == 0)
        scores = np.zeros(len(good))
        if good.any():
            above = self._losses[good] - self._losses[good].min()
            scores[good] = np.log1p(above / (np.median(np.unique(above)) or 1.0))
        breach = np.nan_to_num(1 - 1 / (1 + self._excess[~good]), nan=1.0)
        scores[~good] = scores.max(initial=0) + 0.1 + breach
        return scores

    @one_thread
    def _most_promising(self) -> np.ndarray:
        points, scores = self._points, self._scores()
        scores = (scores - scores.mean()) / scores.std()
        for worker in range(self.workers):
            tuning_steps = 0 if worker else 1 + 40 // len(scores)
            ranked = self._acquisition.fit(points, scores, tuning_steps, self.noisy)
            if self.noisy and not worker:
                self.mean = points[ranked.argmin()]
            pick = self._acquisition.best(self._step(self.rng), self.rng)
            self._exhausted = not pick.is_new
            # Believing the prediction sends the next worker elsewhere.
            points, scores = np.vstack([points, pick.point]), np.append(scores, pick.predicted)
        return points[-self.workers :]

    def _step(self, rng: np.random.Generator) -> Step:
        """The longer nothing has been gained, the likelier a wide one is."""
        patience = _ROUGH_PATIENCE if self._acquisition.is_rough else _SMOOTH_PATIENCE
        wide_share = np.interp(self._stall, patience, [0, _WIDE_SHARE])
        if rng.random() < (_WIDE_SHARE_UNDER_NOISE if self.noisy else wide_share):
            return self._acquisition.wide_step(self._radius, rng)
        return self._acquisition.close_step(self._radius)

    def take_in(self, generation: Generation) -> None:
        before = self.mean
        excess = violations(generation.constraints, len(generation.losses))
        self._points = np.concatenate([self._points, generation.points[:]])
        self._losses = np.concatenate([self._losses, generation.losses])
        self._excess = np.concatenate([self._excess, excess])
        self._acquisition.is_rough |= _has_plateaus(self._points, self._losses)
        if not np.isnan(self._losses).all() and not (self.noisy and self._acquisition.is_fitted):
            self.mean = self._points[self._scores().argmin()]
        if (before != self.mean).any():
            self._stall = 0
        if len(self._losses) > _MOST_POINTS:
            distances = self._acquisition.squared_distances(self._points, self.mean)
            kept = np.sort(distances.argsort()[:_MOST_POINTS])
            self._points, self._losses = self._points[kept], self._losses[kept]
            self._excess = self._excess[kept]

    def update(self, generation: Generation) -> str | None:
        is_tie = (generation.losses[:, None] == self._losses).any(axis=1)
        self._stall += int(np.where(is_tie, _TIE_WEIGHT, 1).sum())
        self.take_in(generation)
        factor = _SHRINK ** len(generation.losses) if self._stall else _GROW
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


def _has_plateaus(points: np.ndarray, losses: np.ndarray) -> bool:
    """Whether, in the better half, many values have come from more than one point."""
    order = losses.argsort()[: len(losses) // 2]
    is_tie = (losses[order[1:]] == losses[order[:-1]]) & np.diff(points[order], axis=0).any(axis=1)
    tied = losses[order[1:]][is_tie]
    return len(np.unique(tied)) >= _LEAST_PLATEAUS and len(tied) >= _LEAST_TIED_SHARE * len(order)
