"""CMA-ES."""

from typing import Any

import numpy as np

from asktell.core.ledger import Generation
from asktell.core.optimizer import Optimizer
from asktell.errors import check_choice, check_count
from asktell.methods.sampling.convergence import Convergence
from asktell.methods.sampling.ranking import by_rank, default_popsize, least_spread
from asktell.spaces.bounds import SoftWalls

from .covariance import FULL_LIMIT
from .distribution import SearchDistribution
from .noise_adaptation import Pace
from .surrogate import SURROGATE_LIMIT, QuadraticModel, Screening


class CMAES(Optimizer):
    """The covariance matrix adaptation evolution strategy, with active updates.

    With `surrogate`, a model ranks each generation and `ask` gives only the few candidates that
    are needed to check it, in multiples of `workers`. Noise, constraints and the asynchronous
    mode turn the model off.
    """

    def __init__(
        self,
        x0: Any,
        sigma: Any = None,
        *,
        popsize: int | None = None,
        covariance: str = "auto",
        surrogate: bool = False,
        accelerate: bool | None = None,
        workers: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        space = self._space
        self.covariance = _pick_form(covariance, space.dim)
        if surrogate and space.dim > SURROGATE_LIMIT:
            raise ValueError(
                f"the surrogate is limited to {SURROGATE_LIMIT} variables; got {space.dim:,}"
            )
        self.surrogate = bool(surrogate) and not self.noisy and self._arrivals is None
        self.accelerate = bool(surrogate if accelerate is None else accelerate)
        self.workers = check_count("workers", workers)
        if popsize is None:
            popsize = -(-default_popsize(space.dim) // self.workers) * self.workers
        self._first_popsize = check_count("popsize", popsize, 2)
        self._walls = SoftWalls(space.low, space.high, self._sigma0) if space.bounded else None
        self._start(self._mean, self._sigma0, 1)

    @property
    def popsize(self) -> int:
        return self._state.popsize

    @property
    def sigma(self) -> Any:
        """The present standard deviation of each variable."""
        return self._space.gradient(self._state.spread, self._mean, per_log=False)

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        popsize = int(self._first_popsize * growth)
        self._state = SearchDistribution(mean, sigma, popsize, self.covariance, self.accelerate)
        self._move_to(mean)
        self._watch = Convergence(len(mean), popsize)
        self._pace = Pace(len(mean), popsize)
        self._set_model(QuadraticModel(len(mean), popsize) if self.surrogate else None)
        self._last_losses = np.empty(0)
        self._repeated = False

    def _set_model(self, model: QuadraticModel | None) -> None:
        self._model = model
        self._screening: Screening | None = None
        self.surrogate = self._reads_failures = self._reads_constraints = model is not None
        self._learns_from_any = model is None

    def _move_to(self, mean: np.ndarray) -> None:
        self._state.mean = mean if self._walls is None else self._walls.unbend(mean)
        self._screening = None

    def _inside(self, points: np.ndarray) -> np.ndarray:
        return points if self._walls is None else self._walls.bend(points)

    def _propose(self) -> np.ndarray:
        if self._model is None:
            points = self._state.draw(self._rng)
            self._repeated = self.noisy and len(points) > 3 and self._pace.wants_repeat()
            if self._repeated:
                points[-1] = points[0]
                self._state.inject(slice(-1, None), points[:1])
            return self._inside(points)
        if self._screening is None:
            points = self._state.draw(self._rng)
            if (optimum := self._model.minimum()) is not None:
                points[:1] = self._inject(slice(1), self._space.clip(optimum[None]))
            self._drawn = self._inside(points)
            self._screening = Screening(self._model, self._space.snap(self._drawn), self.workers)
        return self._screening.next_points()

    def _sample(self, n: int) -> np.ndarray:
        return self._inside(self._state.sample(n, self._rng))

    def _estimate(self) -> np.ndarray:
        return self._inside(self._pace.average if self._pace.averaging else self._state.mean)

    def _step_size(self) -> float:
        return self._state.widest

    def _remember(self, points: np.ndarray, losses: np.ndarray) -> None:
        if self._model is not None:
            self._model.add(points, losses)

    def _update(self, generation: Generation) -> None:
        screening, losses = self._screening, generation.losses
        if screening is None:
            if generation.foreign:
                self._inject(slice(None), generation.points)
                self._repeated = False
            self._adapt(generation.points, losses, losses)
        elif self.noisy or generation.constraints is not None:
            self._set_model(None)
        elif (ranking := screening.take(losses, self._state)) is not None:
            self._screening = None
            self._adapt(self._drawn, ranking, screening.evaluated())

    def _adapt(self, points: np.ndarray, ranking: np.ndarray, losses: np.ndarray) -> None:
        state, space = self._state, self._space
        order, weights, tied = by_rank(ranking, state.weights)
        if space.discrete is not None and not tied:
            self._centre_changed_integers(points, order[: len(order) // 2])
        if not tied:
            state.update(order, weights)
            if self._walls is not None:
                state.mean = self._walls.hold(state.mean)
        elif not self._watch.seen_difference and self._converged is None:
            state.rescale(1.3)  # a plateau: look farther
        if space.discrete is not None:
            state.rescale(np.maximum(1, least_spread(space, state.mean, len(order)) / state.spread))
        if self.noisy:
            widening = self._pace.update(losses, self._repeated, state.mean)
            state.sigma *= widening if (state.spread < self._sigma0).any() else 1
            state.rate, self._repeated = self._pace.rate, False
        self._last_losses = losses
        if self._watch.add(losses, order if losses is ranking else losses.argsort(), tied):
            state.rescale(self._room())
            if reason := self._watch.verdict(state.mean, state.spread, self.noisy):
                self._converge(reason)

    def _room(self) -> np.ndarray | float:
        """Factors that keep the spread within the box, beyond which samples are just random."""
        if self._walls is None:
            return 1.0
        widest = np.maximum((self._space.high - self._space.low) / 3, self._sigma0)
        return 1 / np.maximum(1, self._state.spread / widest)

    def _centre_changed_integers(self, points: np.ndarray, parents: np.ndarray) -> None:
        """A sample that just crosses into a better whole number pulls the mean all the way."""
        space = self._space
        snapped = space.snap(points[parents])
        changed = space.discrete & (snapped != space.snap(self._estimate()[None]))
        rows = changed.any(axis=1)
        if rows.any():
            self._inject(parents[rows], np.where(changed, snapped, points[parents])[rows])

    def _inject(self, rows: Any, points: np.ndarray) -> np.ndarray:
        if self._walls is not None:
            points = self._walls.unbend(points)
        return self._state.inject(rows, points)


def _pick_form(covariance: str, dim: int) -> str:
    check_choice("covariance", covariance, ("auto", "full", "limited", "diagonal"))
    if covariance == "full" and dim > FULL_LIMIT:
        raise ValueError(
            f"a full covariance for {dim:,} variables needs {16 * dim**2 / 1e9:,.1f} GB, and the "
            f"limit is {FULL_LIMIT:,} variables; use covariance='limited' or 'diagonal'"
        )
    if covariance != "auto":
        return covariance
    return "full" if dim <= 1000 else "diagonal"
