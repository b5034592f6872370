"""The default method: it runs the other methods in turn, as what it observes suggests."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from asktell.core.batch import Recipe
from asktell.core.ledger import Generation
from asktell.core.optimizer import Optimizer
from asktell.core.restarts import fresh_start
from asktell.errors import check_choice, check_count
from asktell.methods.cma.cmaes import CMAES
from asktell.methods.local.coordinate_search import CoordinateSearch
from asktell.methods.local.finite_difference import FiniteDifference
from asktell.methods.model.model_search import MODEL_LIMIT, ModelSearch

from .stages import GlobalStage, LocalStage, ModelStage, ProbeStage, Stage, Standing

PARTS = ("descent", "coordinate", "surrogate", "model", "multistart", "handover")
_SMALL_BUDGET = 400
_SURROGATE_PAYS_UP_TO, _ACCELERATION_PAYS_UP_TO = 60, 100  # variables
_LOCAL_SHARE = 0.25  # of CMA-ES's evaluations, and more once local restarts have won
_POINTS_HANDED_ON = 500
_SETTLED = "converged: further searches found nothing better"


class Auto(Optimizer):
    """Quasi-Newton descent first. Then it tests for noise and separability, and goes on with a
    coordinate search, or with CMA-ES on growing populations between short local restarts.
    `result.notes` says what it chose and why. `without` leaves out any of `PARTS`.
    """

    _reads_failures = True
    _reads_constraints = True
    _seed_group = 1  # until noise is known, a shared seed would hide it

    def __init__(
        self, x0: Any, *, workers: int = 1, without: Iterable[str] = (), **options: Any
    ) -> None:
        super().__init__(x0, **options)
        self.workers = check_count("workers", workers)
        left_out = [without] if isinstance(without, str) else without
        self._without = [check_choice("part", part, PARTS) for part in left_out]
        self._stage: Stage | None = None
        self._standing = Standing(self._mean)
        self._local_spent = self._global_spent = 0
        self._local_wins = self._global_runs = self._fruitless = 0
        self._probed = self._told_episodes = False
        self._known = np.empty((0, self._space.dim)), np.empty(0)
        self._shape: np.ndarray | None = None
        self._stage_size = 0
        if self._guesses is None and not self.noisy and not self._begins_with_descent():
            self._guesses = self._space.snap(self._mean[None])  # never do worse than the start

    # The hooks pass through to the stage that is running.

    @property
    def _goal(self) -> float | None:
        """A value that may be luck does not count as reaching the target."""
        return super()._goal if self._probed or self.noisy else None

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._move_to(mean)

    def _move_to(self, mean: np.ndarray) -> None:
        self._mean = mean
        self._run(None)

    def _estimate(self) -> np.ndarray:
        if self.noisy and isinstance(self._stage, GlobalStage | ModelStage):
            return self._stage.part._estimate()
        return self._mean

    def _step_size(self) -> float | None:
        return None if self._stage is None else self._stage.step_size()

    def _remember(self, points: np.ndarray, losses: np.ndarray) -> None:
        if self._space.dim <= MODEL_LIMIT and not self._global_runs:
            old_points, old_losses = self._known
            self._known = (
                np.concatenate([old_points, points])[-_POINTS_HANDED_ON:],
                np.concatenate([old_losses, losses])[-_POINTS_HANDED_ON:],
            )

    def _expect_noise(self) -> None:
        self._told_episodes = True

    def _budget_changed(self) -> None:
        if self._converged == _SETTLED:
            self._converged = None
            self._stopped = None if self._stopped == _SETTLED else self._stopped

    def _propose(self) -> Any:
        points = (self._stage or self._first_stage()).propose()
        self._stage_size = len(points)
        idle = -len(points) % self.workers
        if idle and len(points) < 20 * self.workers and self._arrivals is None:
            return np.concatenate([points[:], self._sample(idle)])
        return points

    def _sample(self, n: int) -> Any:
        if self._arrivals is not None and not self._learns_from_any:
            return None  # it would teach nothing, and hold a worker that the next step needs
        if isinstance(self._stage, GlobalStage | ModelStage):
            return self._stage.part._sample(n)
        radii = 10 ** self._rng.uniform(-1.5, 0.2, (n, 1))
        noise = self._rng.standard_normal((n, self._space.dim))
        return self._space.snap(self._space.fold(self._mean + radii * self._sigma0 * noise))

    def _update(self, generation: Generation) -> None:
        stage = self._stage
        assert stage is not None
        if self._told_episodes:
            self._told_episodes = False
            self._search_under_noise("episodes are noisy")
            return
        if self._standing.see(generation):
            self._mean = self._standing.point
        if isinstance(stage, LocalStage | ProbeStage) and not isinstance(generation.points, Recipe):
            self._remember(generation.points, generation.losses)
        if self._stage_size < len(generation.losses):
            generation = generation.head(self._stage_size)
        stage.update(generation, self._standing)
        if isinstance(stage, ProbeStage):
            self._after_probe(stage)
        elif not (self._probed or self.noisy) and (stage.ending or stage.can_pause()):
            if self._standing.loss < math.inf:
                self._run(ProbeStage(self._space, self._standing, self._fresh_start(), stage))
            elif stage.ending:
                self._choose_next(stage, stage.ending)
        elif stage.ending:
            self._choose_next(stage, stage.ending)

    # The choices.

    def _first_stage(self) -> Stage:
        space = self._space
        if self.noisy:
            return self._search_under_noise("the objective is noisy")
        if self._begins_with_descent():
            return self._local("it is the quickest where the objective is smooth", self._mean)
        if space.discrete is None:
            return self._global("gradients would cost too much", self._mean)
        if self._model_suits():
            return self._model("the budget is small and some variables are discrete")
        return self._global("some variables are discrete", self._mean)

    def _begins_with_descent(self) -> bool:
        affordable = self._limits.budget >= 3 * self._space.dim
        return affordable and self._space.discrete is None and "descent" not in self._without

    def _model_suits(self) -> bool:
        small = self._limits.budget <= _SMALL_BUDGET and self._space.dim <= MODEL_LIMIT
        return small and "model" not in self._without

    def _after_probe(self, probe: ProbeStage) -> None:
        self._probed, paused = True, probe.paused
        self._run(paused)
        affordable = self.remaining >= 8 * self._space.dim
        if probe.noisy:
            self.noisy = True
            self._search_under_noise("the same point gave two values: it is noisy")
        elif isinstance(paused, ModelStage):
            paused.part._remember(*self._handed_on())
        elif probe.separable and affordable and "coordinate" not in self._without:
            self._choose_next(paused, paused.ending or "", separable=True)
        elif paused.ending:
            self._choose_next(paused, paused.ending)

    def _choose_next(self, done: Stage, ending: str, separable: bool = False) -> None:
        if self._converged:
            return
        won = self._standing.improved_since(done.rank_before)
        self._book(done, won)
        if self.noisy or ending.startswith("diverged"):
            self._converge(ending)
        elif self._limits.budget == math.inf and self._fruitless >= 2:
            self._converge(_SETTLED)
        elif separable:
            part = CoordinateSearch(self._space, seed=self._rng)
            part._start(self._mean, self._scales(), 1)
            self._begin(Stage(part), "coordinate search", "the variables test as separable")
        elif isinstance(done, LocalStage) and done.began_flat and self._model_suits():
            self._model("the objective has plateaus and the budget is small")
        elif won and not isinstance(done, LocalStage) and "descent" not in self._without:
            self._local(f"it polishes the new best point ({ending})", self._mean, polishes=True)
        elif self._local_restart_is_due(done):
            self._local(f"another basin may be better ({ending})", self._fresh_start())
        else:
            # At first halfway to the best point: near what is good, but not tied to its basin.
            partner = self._fresh_start() if self._global_runs else self._mean
            start = (self._fresh_start() + partner) / 2
            self._global(f"a wider search may find better ({ending})", start)

    def _book(self, done: Stage, won: bool) -> None:
        if isinstance(done, GlobalStage):
            self._global_spent += done.spent
            self._fruitless = 0 if won or self._standing.loss == math.inf else self._fruitless + 1
        elif isinstance(done, LocalStage):
            self._local_spent += done.spent
            self._local_wins += won and self._global_runs > 0
        if (won or isinstance(done, GlobalStage)) and (shape := done.shape()) is not None:
            self._shape = shape

    def _local_restart_is_due(self, done: Stage) -> bool:
        if done.misled or self._standing.loss == math.inf:
            return False
        if "descent" in self._without or "multistart" in self._without:
            return False
        share = _LOCAL_SHARE * (1 + min(self._local_wins, 3) / 2)
        return self._local_spent < share * self._global_spent

    def _scales(self) -> np.ndarray:
        """An open variable may have outgrown its start, or need to look beyond it."""
        if self._standing.loss == math.inf:
            widened = self._sigma0 * 3.0 ** min(self._global_runs, 20)
        elif self._global_runs % 2:
            widened = self._sigma0
        else:
            widened = np.maximum(self._sigma0, np.abs(self._mean) / 2)
        return np.where(self._space.boxed, self._sigma0, widened)

    def _fresh_start(self) -> np.ndarray:
        """Anywhere between two bounds; otherwise around the start or the best point."""
        space = self._space
        centre = np.where(space.boxed | (self._rng.random() < 0.5), space.start, self._mean)
        sigma = np.where(space.boxed, (space.high - space.low) / 4, self._scales())
        return fresh_start(space, centre, sigma, self._rng)

    # The stages.

    def _run(self, stage: Stage | None) -> None:
        self._stage = stage
        self._learns_from_any = isinstance(stage, GlobalStage) and stage.part._learns_from_any
        self._forget_late_results()

    def _begin(self, stage: Stage, name: str, why: str) -> Stage:
        stage.rank_before = self._standing.rank
        self._run(stage)
        self._note(f"{name}, because {why}")
        return stage

    def _handed_on(self) -> tuple[np.ndarray, np.ndarray]:
        """The points evaluated so far, once. Their losses say nothing about constraints."""
        points, losses = self._known
        self._known = points[:0], losses[:0]
        return (
            self._known
            if self._constraint_count or "handover" in self._without
            else (points, losses)
        )

    def _local(self, why: str, start: np.ndarray, polishes: bool = False) -> Stage:
        part = FiniteDifference(self._space, workers=self.workers, seed=self._rng)
        part._start(start, self._sigma0 if self._stage is None else self._scales(), 1)
        return self._begin(LocalStage(part, polishes), "quasi-Newton descent", why)

    def _model(self, why: str) -> Stage:
        if isinstance(self._stage, ModelStage):
            part = self._stage.part
        else:
            part = ModelSearch(self._space, workers=self.workers, seed=self._rng)
            part._mean, part._sigma0 = self._mean, self._sigma0
        part.noisy = self.noisy
        part._remember(*self._handed_on())
        return self._begin(ModelStage(part), "Gaussian-process search", why)

    def _global(self, why: str, start: np.ndarray) -> Stage:
        plain = self.noisy or self._constraint_count or "surrogate" in self._without
        surrogate = (
            not plain and self._arrivals is None and self._space.dim <= _SURROGATE_PAYS_UP_TO
        )
        options: dict[str, Any] = {
            "accelerate": not self.noisy,
            "noisy": self.noisy,
            "workers": self.workers,
        }
        if self._space.dim > _ACCELERATION_PAYS_UP_TO:
            # Learning all correlations takes many times their number in evaluations.
            soon_over = self._limits.budget < 20 * self._space.dim**2
            options |= {"accelerate": False, "covariance": "diagonal" if soon_over else "auto"}
        part = CMAES(self._space, surrogate=surrogate, seed=self._rng, **options)
        sigma, growth = self._sigma0, 2.0 ** min(self._global_runs, 8)
        if self._stage is not None and not self.noisy:
            # Where descent failed, samples from all over the box rank at random and teach nothing.
            sigma, growth = np.where(self._space.boxed, 0.4, 1) * self._scales(), 1.5 * growth
        part._start(start, sigma, growth)
        part._remember(*self._handed_on())
        if self._shape is not None and "handover" not in self._without:
            part._state.assume(self._shape)
        self._global_runs += 1
        name = f"{'surrogate ' * surrogate}CMA-ES with population {part.popsize}"
        return self._begin(GlobalStage(part), name, why)

    def _search_under_noise(self, why: str) -> Stage:
        self._global_runs, self._shape = 0, None
        if self._model_suits() and not self._takes_episodes:
            return self._model(f"{why}, and the budget is small")
        self._seed_group = CMAES._seed_group
        return self._global(why, self._mean)
