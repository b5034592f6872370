"""CMA-ES within bounds, on whole numbers, under noise and with a surrogate."""

import numpy as np

from asktell.core.algorithm import Algorithm, Setup, Summary
from asktell.core.generation import Generation
from asktell.errors import check_memory
from asktell.methods.sampling.convergence import Convergence
from asktell.methods.sampling.ranking import (
    by_rank,
    default_popsize,
    grown,
    least_spread,
    widest_spread,
)
from asktell.spaces.bounds import SoftWalls

from .covariance import FULL_LIMIT
from .distribution import SearchDistribution
from .noise_adaptation import NoiseAdaptation
from .surrogate import SURROGATE_LIMIT, QuadraticModel, Screening

FORMS = ("auto", "full", "limited", "diagonal")
_FULL_BY_DEFAULT = 1000  # variables
_PLATEAU_WIDENING = 1.3  # each generation, until some value differs
_COPIES_OF_A_POPULATION = 6


class CMA(Algorithm):
    state_version = 2

    def __init__(
        self,
        setup: Setup,
        *,
        popsize: int | None = None,
        covariance: str = "auto",
        surrogate: bool = False,
        wary: bool = False,
        accelerate: bool = False,
        workers: int = 1,
    ) -> None:
        super().__init__(setup)
        space = self.space
        if surrogate and space.dim > SURROGATE_LIMIT:
            raise ValueError(
                f"the surrogate is limited to {SURROGATE_LIMIT} variables; got {space.dim:,}"
            )
        self.form = _pick_form(covariance, space.dim)
        self.surrogate = surrogate and not (setup.noisy or setup.asynchronous)
        self.workers = workers
        self._accelerate, self._wary = accelerate, wary
        self._first_popsize = popsize or default_popsize(space.dim)
        self._multiple = 1 if popsize else workers
        self._walls = SoftWalls(space.low, space.high, self.sigma0) if space.bounded else None
        self.start(setup.mean, setup.sigma, 1)

    @property
    def popsize(self) -> int:
        return self._distribution.popsize

    @property
    def spread(self) -> np.ndarray:
        return self._distribution.spread

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        super().start(mean, sigma, growth)
        dim, popsize = len(mean), grown(self._first_popsize, growth)
        popsize += -popsize % self._multiple
        needed = 8 * _COPIES_OF_A_POPULATION * popsize * (dim + 2)
        check_memory(f"a population of {popsize:,} with {dim:,} variables", needed)
        self._distribution = SearchDistribution(mean, sigma, popsize, self.form, self._accelerate)
        self.move_to(mean)
        self.convergence = Convergence(self.sigma0, popsize)
        self._noise = NoiseAdaptation(dim, popsize)
        self._set_model(QuadraticModel(dim, popsize, self._wary) if self.surrogate else None)
        self.last_losses: np.ndarray | None = None  # of a generation that the last update ended
        self._repeated = self._has_converged = False

    def _set_model(self, model: QuadraticModel | None) -> None:
        self._model = model
        self._screening: Screening | None = None
        self.misranked = 0  # the generations in a row that the model could not rank
        # The model works on raw results for the very points that it chose.
        self.surrogate = self.reads_failures = self.reads_constraints = model is not None
        self.learns_from_any = model is None

    def move_to(self, mean: np.ndarray) -> None:
        self._distribution.mean = mean if self._walls is None else self._walls.unbend(mean)
        self._screening = None

    def assume_shape(self, shape: np.ndarray) -> None:
        """Start halfway between the present shape and one that another search has learned."""
        self._distribution.assume_halfway(shape)

    def _inside(self, points: np.ndarray) -> np.ndarray:
        return points if self._walls is None else self._walls.bend(points)

    def propose(self) -> np.ndarray:
        if self._model is not None:
            self._screening = self._screening or self._begin_screening(self._model)
            return self._screening.next_points()
        points = self._distribution.draw(self.rng)
        self._repeated = self.noisy and self._noise.wants_repeat()
        if self._repeated:
            points[-1] = points[0]
            self._distribution.inject(slice(-1, None), points[:1])
        return self._inside(points)

    def _begin_screening(self, model: QuadraticModel) -> Screening:
        points = self._distribution.draw(self.rng)
        if (optimum := model.minimum()) is not None:
            points[:1] = self._inject(slice(1), self.space.clip(optimum[None]))
        self._drawn = self._inside(points)
        points = self.space.settle(self.space.snap(self._drawn))
        return Screening(model, points, self.workers, self.misranked)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._inside(self._distribution.sample(count, rng))

    def estimate(self) -> np.ndarray:
        noise = self._noise
        return self._inside(noise.average if noise.averaging else self._distribution.mean)

    def step_size(self) -> float:
        return self._distribution.widest

    def take_in(self, generation: Generation) -> None:
        if self._model is not None and generation.constraints is None:
            self._model.add(generation.points, generation.losses)

    def summary(self) -> Summary:
        known = (self._model.points, self._model.losses, None) if self._model else None
        shape = self._distribution.covariance()
        return Summary(self.estimate(), self.spread, shape, self.popsize, known=known)

    def resume(self, summary: Summary) -> None:
        self.start(summary.centre, summary.spread, (summary.popsize or 0) / self._first_popsize)
        if summary.shape is not None:
            self._distribution.assume_correlations(summary.shape)
        if summary.known is not None:
            self.take_in(Generation(*summary.known))

    def update(self, generation: Generation) -> str | None:
        screening, losses = self._screening, generation.losses
        if screening is None:
            if generation.foreign:
                self._inject(slice(None), generation.points)
                self._repeated = False
            return self._adapt(generation.points, losses, losses)
        self.last_losses = None
        if self.noisy or generation.constraints is not None:
            self._set_model(None)
        elif (ranking := screening.take(losses, self._distribution)) is not None:
            self._screening = None
            self.misranked = 0 if screening.is_trusted else self.misranked + 1
            return self._adapt(self._drawn, ranking, screening.evaluated())
        return None

    def _adapt(self, points: np.ndarray, ranking: np.ndarray, losses: np.ndarray) -> str | None:
        """`ranking` has a number for each of `points`; `losses` are those really evaluated."""
        distribution, space = self._distribution, self.space
        order, weights, tied = by_rank(ranking, distribution.weights)
        if not tied:
            if space.discrete is not None:
                self._centre_changed_integers(points, order[: len(order) // 2])
            distribution.update(order, weights)
            if self._walls is not None:
                distribution.mean = self._walls.hold(distribution.mean)
        elif not (self.convergence.seen_difference or self._has_converged):
            distribution.rescale(_PLATEAU_WIDENING)
        if space.discrete is not None:
            least = least_spread(space, distribution.mean, len(order))
            distribution.rescale(np.maximum(1, least / distribution.spread))
        if self.noisy:
            self._adapt_to_noise(losses)
        self.last_losses = losses
        if self.convergence.add(losses, order if losses is ranking else losses.argsort(), tied):
            return self._judge_window()
        return None

    def _adapt_to_noise(self, losses: np.ndarray) -> None:
        distribution = self._distribution
        widening = self._noise.update(losses, self._repeated, distribution.mean)
        if (distribution.spread < self.sigma0).any():
            distribution.sigma *= widening
        distribution.rate, self._repeated = self._noise.rate, False

    def _judge_window(self) -> str | None:
        distribution, narrowing = self._distribution, 1.0
        if self._walls is not None:
            narrowing = 1 / np.maximum(1, self.spread / widest_spread(self.space, self.sigma0))
        distribution.rescale(narrowing)
        reason = self.convergence.verdict(distribution.mean, distribution.spread, self.noisy)
        self._has_converged |= reason is not None
        return reason

    def _centre_changed_integers(self, points: np.ndarray, parents: np.ndarray) -> None:
        """A sample that just crosses into a better whole number pulls the mean all the way."""
        space = self.space
        snapped = space.snap(points[parents])
        changed = space.discrete & (snapped != space.snap(self.estimate()[None]))
        rows = changed.any(axis=1)
        if rows.any():
            self._inject(parents[rows], np.where(changed, snapped, points[parents])[rows])

    def _inject(self, rows: np.ndarray | slice, points: np.ndarray) -> np.ndarray:
        if self._walls is not None:
            points = self._walls.unbend(points)
        return self._distribution.inject(rows, points)


def _pick_form(covariance: str, dim: int) -> str:
    if covariance == "full" and dim > FULL_LIMIT:
        raise ValueError(
            f"a full covariance for {dim:,} variables needs {16 * dim**2 / 1e9:,.1f} GB, and the "
            f"limit is {FULL_LIMIT:,} variables; use covariance='limited' or 'diagonal'"
        )
    if covariance != "auto":
        return covariance
    return "full" if dim <= _FULL_BY_DEFAULT else "diagonal"
