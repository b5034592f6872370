"""The choices of `Auto`: which algorithm runs next, from where, and on what scale."""

import math

import numpy as np

from asktell.core.algorithm import ONE_SEED_FOR_ALL, Algorithm, Setup, Summary
from asktell.core.generation import Generation, Points, Recipe
from asktell.core.restarts import fresh_start, population_growth
from asktell.core.trajectory import Trajectory
from asktell.errors import check_memory
from asktell.methods.cma.algorithm import CMA
from asktell.methods.local.coordinate_search import BrentStep
from asktell.methods.local.finite_difference import DifferenceDescent
from asktell.methods.model.model_search import MODEL_LIMIT, ExpectedImprovement
from asktell.storage import make_generator

from .stages import DescentStage, GlobalStage, Incumbent, ModelStage, Probe, Stage, StartStage

PARTS = ("descent", "coordinate", "surrogate", "model", "multistart", "handover")
_SETTLED = "converged: further searches found nothing better"
_SMALL_BUDGET = 400  # up to which a Gaussian process earns its cost
_DESCENT_NEEDS, _COORDINATE_SEARCH_NEEDS = 3, 8  # evaluations a variable
_FULL_COVARIANCE_NEEDS = 20  # evaluations for each of its entries
_SURROGATE_PAYS_UP_TO, _ACCELERATION_PAYS_UP_TO = 60, 100  # variables
_LOCAL_SHARE = 0.25  # of CMA-ES's evaluations, and more once local restarts have won
_FRUITLESS_SEARCHES = 2  # in a row end a run that has no budget
# Where descent failed, samples from all over the box rank at random and teach nothing.
_NARROWING_AFTER_DESCENT, _GROWTH_AFTER_DESCENT = 0.4, 1.5
_WIDENING_WHILE_ALL_FAILS = 3.0
_POINTS_HANDED_ON = 500
_LARGEST_PADDED_BATCH = 20  # rounds of the workers; in a larger one, idle workers hardly matter


class StagedSearch(Algorithm):
    first_noise_test = 40  # its probe has made one already
    reads_failures = True
    reads_constraints = True
    seed_group = 1  # until noise is known, a shared seed would hide it

    def __init__(self, setup: Setup, *, workers: int, without: list[str]) -> None:
        super().__init__(setup)
        check_memory(f"batches for {workers:,} workers", 64 * workers * (self.space.dim + 2))
        self.workers, self._without = workers, without
        self._asynchronous = setup.asynchronous
        self._stage: Stage | None = None
        self._probe: Probe | None = None  # interrupts the stage for one generation
        self._proposed = 0  # by the stage; the rest of a generation fills idle workers
        self._incumbent = Incumbent(self.mean)
        self._spent = self._local_spent = self._global_spent = 0
        self._local_wins = self._global_runs = self._fruitless = 0
        self._probed = self._must_adapt_to_noise = False
        self._ending: str | None = None
        self._known = Generation(np.empty((0, self.space.dim)), np.empty(0))
        self._has_constraints = self._plays_episodes = False
        self._shape: np.ndarray | None = None

    # The interface, which mostly passes through to the stage that is running.

    @property
    def learns_from_any(self) -> bool:  # type: ignore[override]
        stage = self._stage
        return (
            isinstance(stage, GlobalStage) and not self._probe and stage.algorithm.learns_from_any
        )

    def _sampler(self) -> Algorithm | None:
        """The running algorithm, if it has a distribution to draw from and an estimate."""
        stage = self._stage
        return stage.algorithm if isinstance(stage, GlobalStage | ModelStage) else None

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._ending, self._fruitless = None, 0
        self.move_to(mean)

    def move_to(self, mean: np.ndarray) -> None:
        self.mean, self._stage, self._probe = mean, None, None

    def estimate(self) -> np.ndarray:
        sampler = self._sampler()
        return sampler.estimate() if sampler and sampler.noisy else self.mean

    def step_size(self) -> float | None:
        return None if self._probe or not self._stage else self._stage.algorithm.step_size()

    def take_in(self, generation: Generation) -> None:
        self._see(generation)
        if sampler := self._sampler():
            sampler.take_in(generation)
        else:
            self._keep_for_a_model(generation)

    def expect_noise(self) -> None:
        super().expect_noise()
        self._must_adapt_to_noise, self._ending = True, None

    def set_budget(self, budget: float) -> None:
        super().set_budget(budget)
        self._ending = None

    def summary(self) -> Summary:
        sampler = self._sampler()
        learned = sampler.summary() if sampler else Summary(self.mean)
        return learned._replace(centre=self.estimate())

    def resume(self, summary: Summary) -> None:
        self.mean, self._probed = summary.centre, True
        if summary.popsize is not None:
            self._global_runs = 1
            self._begin_global("it was running", self.mean).algorithm.resume(summary)
        elif summary.known is not None:
            self._begin_model("it was running").algorithm.resume(summary)

    def propose(self) -> Points:
        if self._must_adapt_to_noise:
            self._search_under_noise()
        points = self._probe.points if self._probe else self._running().algorithm.propose()
        self._proposed = len(points)
        idle = -len(points) % self.workers
        if idle and len(points) < _LARGEST_PADDED_BATCH * self.workers and not self._asynchronous:
            sampler = None if self._probe else self._sampler()
            return np.concatenate([points[:], self.sample(idle, (sampler or self).rng)])
        return points

    def sample(self, count: int, rng: np.random.Generator) -> Points | None:
        if self._asynchronous and not self.learns_from_any:
            return None  # it would teach nothing, and hold a worker that the next step needs
        if not self._probe and (sampler := self._sampler()):
            return sampler.sample(count, rng)
        radii = 10 ** rng.uniform(-1.5, 0.2, (count, 1))
        noise = rng.standard_normal((count, self.space.dim))
        return self.space.snap(self.space.fold(self.mean + radii * self.sigma0 * noise))

    def update(self, generation: Generation) -> str | None:
        stage, probe = self._stage, self._probe
        assert stage is not None
        if self._must_adapt_to_noise:
            return None
        self._see(generation)
        is_local = probe or isinstance(stage, DescentStage | StartStage)
        if is_local and not isinstance(generation.points, Recipe):  # differences teach no model
            self._keep_for_a_model(generation)
        if self._proposed < len(generation.losses):
            generation = generation.part(0, self._proposed)
        if probe:
            self._after_probe(probe, generation, stage)
        elif isinstance(stage, StartStage):
            self._stage = None
        else:
            stage.update(generation, self._incumbent)
            self._after_update(stage)
        return self._ending

    def _see(self, generation: Generation) -> None:
        self._spent += len(generation.losses)
        self._has_constraints |= generation.constraints is not None
        if self._incumbent.see(generation):
            self.mean = self._incumbent.point

    def _keep_for_a_model(self, generation: Generation) -> None:
        if self.space.dim <= MODEL_LIMIT and not self._global_runs:
            points = np.concatenate([self._known.points, generation.points])
            losses = np.concatenate([self._known.losses, generation.losses])
            self._known = Generation(points[-_POINTS_HANDED_ON:], losses[-_POINTS_HANDED_ON:])

    def _hand_points_to(self, algorithm: Algorithm) -> None:
        """The points evaluated so far, once. Their losses say nothing about constraints."""
        known, self._known = self._known, self._known.part(0, 0)
        if len(known.losses) and not self._has_constraints and self._uses("handover"):
            algorithm.take_in(known)

    # The choices.

    def _uses(self, part: str) -> bool:
        return part not in self._without

    def _running(self) -> Stage:
        if self._stage is not None:
            return self._stage
        space = self.space
        if self.noisy:
            return self._search_under_noise()
        affordable = self.budget >= _DESCENT_NEEDS * space.dim
        if affordable and space.discrete is None and self._uses("descent"):
            return self._begin_descent(
                "it is the quickest where the objective is smooth", self.mean
            )
        if not self._spent:  # never do worse than the start
            self._stage = StartStage(self._setup_for_part(self.rng))
            return self._stage
        if space.discrete is None:
            return self._begin_global("gradients would cost too much", self.mean)
        if self._model_suits():
            return self._begin_model("the budget is small and some variables are discrete")
        return self._begin_global("some variables are discrete", self.mean)

    def _model_suits(self) -> bool:
        is_small = self.budget <= _SMALL_BUDGET and self.space.dim <= MODEL_LIMIT
        return is_small and self._uses("model")

    def _after_update(self, stage: Stage) -> None:
        can_probe = not (self._probed or self.noisy) and self._incumbent.loss < math.inf
        if can_probe and (stage.ending or stage.can_pause()):
            self._probe = Probe(self.space, self._incumbent, self._fresh_start())
        elif stage.ending:
            self._choose_next(stage)

    def _after_probe(self, probe: Probe, results: Generation, paused: Stage) -> None:
        self._probe, self._probed = None, True
        affordable = self.budget - self._spent >= _COORDINATE_SEARCH_NEEDS * self.space.dim
        if probe.shows_noise(results, self._incumbent):
            self.notes.append("the same point gave two values: the objective is noisy")
            self.expect_noise()
        elif isinstance(paused, ModelStage):
            self._hand_points_to(paused.algorithm)
        elif probe.shows_separability(results) and affordable and self._uses("coordinate"):
            self._choose_next(paused, separable=True)
        elif paused.ending:
            self._choose_next(paused)

    def _choose_next(self, done: Stage, separable: bool = False) -> None:
        if self._ending:
            return
        won, ending = self._incumbent.improved_since(done.rank_before), done.ending or ""
        self._account_for(done, won)
        if self.noisy or ending.startswith("diverged"):
            self._ending = ending
        elif self.budget == math.inf and self._fruitless >= _FRUITLESS_SEARCHES:
            self._ending = _SETTLED
        elif separable:
            search = BrentStep(self._setup_for_part())
            search.start(self.mean, self._scales(), 1)
            self._begin(Stage(search), "coordinate search", "the variables test as separable")
        elif isinstance(done, DescentStage) and done.began_flat and self._model_suits():
            self._begin_model("the objective has plateaus and the budget is small")
        elif won and not isinstance(done, DescentStage) and self._uses("descent"):
            why = f"it polishes the new best point ({ending})"
            self._begin_descent(why, self.mean, polishes=True)
        elif self._local_restart_is_due(done):
            self._begin_descent(f"another basin may be better ({ending})", self._fresh_start())
        else:
            # At first halfway to the best point: near what is good, but not tied to its basin.
            partner = self._fresh_start() if self._global_runs else self.mean
            start = (self._fresh_start() + partner) / 2
            self._begin_global(f"a wider search may find better ({ending})", start)

    def _account_for(self, done: Stage, won: bool) -> None:
        if isinstance(done, GlobalStage):
            self._global_spent += done.spent
            is_fruitless = not won and self._incumbent.loss < math.inf
            self._fruitless = self._fruitless + 1 if is_fruitless else 0
        elif isinstance(done, DescentStage):
            self._local_spent += done.spent
            self._local_wins += won and self._global_runs > 0
        if (won or isinstance(done, GlobalStage)) and (shape := done.shape()) is not None:
            self._shape = shape

    def _local_restart_is_due(self, done: Stage) -> bool:
        if done.misled or self._incumbent.loss == math.inf:
            return False
        if not (self._uses("descent") and self._uses("multistart")):
            return False
        share = _LOCAL_SHARE * (1 + min(self._local_wins, 3) / 2)
        return self._local_spent < share * self._global_spent

    def _scales(self) -> np.ndarray:
        """An open variable may have outgrown its start, or need to look beyond it."""
        if self._incumbent.loss == math.inf:
            widened = self.sigma0 * _WIDENING_WHILE_ALL_FAILS ** min(self._global_runs, 20)
        elif self._global_runs % 2:
            widened = self.sigma0
        else:
            widened = np.maximum(self.sigma0, np.abs(self.mean) / 2)
        return np.where(self.space.boxed, self.sigma0, widened)

    def _fresh_start(self) -> np.ndarray:
        """Anywhere between two bounds; otherwise around the start or the best point."""
        space = self.space
        centre = np.where(space.boxed | (self.rng.random() < 0.5), space.start, self.mean)
        sigma = np.where(space.boxed, (space.high - space.low) / 4, self._scales())
        return fresh_start(space, centre, sigma, self.rng)

    # The stages.

    def _setup_for_part(self, rng: np.random.Generator | None = None) -> Setup:
        rng = rng or make_generator(self.rng.integers(2**62, size=3).tolist()[0])
        return Setup(
            self.space, rng, self.mean, self.space.default_sigma(), self.noisy, self._asynchronous
        )

    def _begin(self, stage: Stage, name: str, why: str) -> Stage:
        stage.rank_before = self._incumbent.rank
        self._stage = stage
        self.notes.append(f"{name}, because {why}")
        return stage

    def _begin_descent(self, why: str, start: np.ndarray, polishes: bool = False) -> Stage:
        descent = DifferenceDescent(self._setup_for_part(), workers=self.workers)
        descent.start(start, self.sigma0 if self._stage is None else self._scales(), 1)
        return self._begin(DescentStage(descent, polishes), "quasi-Newton descent", why)

    def _begin_model(self, why: str) -> Stage:
        if isinstance(self._stage, ModelStage):
            model = self._stage.algorithm
            model.noisy = self.noisy
        else:
            setup = self._setup_for_part()._replace(sigma=self.sigma0)
            model = ExpectedImprovement(setup, workers=self.workers)
        self._hand_points_to(model)
        return self._begin(ModelStage(model), "Gaussian-process search", why)

    def _begin_global(self, why: str, start: np.ndarray) -> Stage:
        dim = self.space.dim
        surrogate = self._uses("surrogate") and dim <= _SURROGATE_PAYS_UP_TO
        is_large = dim > _ACCELERATION_PAYS_UP_TO
        is_brief = self.budget < _FULL_COVARIANCE_NEEDS * dim**2
        cma = CMA(
            self._setup_for_part(),
            covariance="diagonal" if is_large and is_brief else "auto",
            surrogate=surrogate and not self._has_constraints,
            accelerate=not (self.noisy or is_large),
            workers=self.workers,
        )
        sigma, growth = self.sigma0, population_growth(min(self._global_runs, 8))
        if self._stage is not None and not self.noisy:
            sigma = np.where(self.space.boxed, _NARROWING_AFTER_DESCENT, 1) * self._scales()
            growth *= _GROWTH_AFTER_DESCENT
        cma.start(start, sigma, growth)
        self._hand_points_to(cma)
        if self._shape is not None and self._uses("handover"):
            cma.assume_shape(self._shape)
        self._global_runs += 1
        name = f"{'surrogate ' * cma.surrogate}CMA-ES with population {cma.popsize}"
        return self._begin(GlobalStage(cma), name, why)

    def _search_under_noise(self) -> Stage:
        self._must_adapt_to_noise, self._probe = False, None
        self._global_runs, self._shape = 0, None
        if self._model_suits() and not self._plays_episodes:
            return self._begin_model("the objective is noisy, and the budget is small")
        self.seed_group = ONE_SEED_FOR_ALL
        return self._begin_global("the objective is noisy", self.mean)

    def check_trajectory(self, trajectory: Trajectory) -> None:
        self._plays_episodes = True
