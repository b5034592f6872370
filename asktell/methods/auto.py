"""The default method: it runs the other methods in turn, as what it observes suggests."""

import math
from typing import Any

import numpy as np

from ..errors import check_count
from ..ledger import Generation
from ..optimizer import Optimizer
from ..restarts import fresh_start
from ..result import violations
from .cmaes import CMAES
from .coordinate_search import CoordinateSearch
from .finite_difference import FiniteDifference
from .model_search import MODEL_LIMIT, ModelSearch
from .stages import CoordinateStage, GlobalStage, LocalStage, ModelStage, ProbeStage, Stage, Standing
from asktell._p import P

_SMALL_BUDGET = 400
_SURROGATE_PAYS_UP_TO = 60


class Auto(Optimizer):
    """Quasi-Newton descent first. Then it tests for noise and separability, and goes on with a
    coordinate search, or with CMA-ES on growing populations between short local restarts.
    `result.notes` says what it chose and why.
    """

    _reads_failures = True
    _seed_group = 1  # until noise is known, a shared seed would hide it

    def __init__(self, x0: Any, *, workers: int = 1, **options: Any) -> None:
        super().__init__(x0, **options)
        self.workers = check_count("workers", workers)
        self._stage: Stage | None = None
        self._paused: Stage | None = None
        self._standing = Standing(self._mean)
        self._spent = {"local": 0, "global": 0}
        self._local_wins = 0
        self._global_runs = 0
        self._fruitless = 0
        self._separable: bool | None = None
        self._noise_tested = False
        self._constrained = False
        self._known: tuple[np.ndarray, np.ndarray] = (np.empty((0, self._space.dim)), np.empty(0))
        self._own = 0

    # The hooks pass through to the stage that is running.

    @property
    def _reads_constraints(self) -> bool:  # type: ignore[override]
        return True

    @property
    def _learns_from_any(self) -> bool:  # type: ignore[override]
        return isinstance(self._stage, GlobalStage) and self._stage.part._learns_from_any

    @property
    def _goal(self) -> float | None:
        """A value that may be luck does not count as reaching the target."""
        return super()._goal if self._noise_tested or self.noisy else None

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._mean, self._stage = mean, None

    def _move_to(self, mean: np.ndarray) -> None:
        self._start(mean, self._sigma0, 1)

    def _estimate(self) -> np.ndarray:
        if self.noisy and isinstance(self._stage, GlobalStage):
            return self._stage.part._estimate()
        return self._mean

    def _step_size(self) -> float | None:
        return None if self._stage is None else self._stage.step_size()

    def _remember(self, points: np.ndarray, losses: np.ndarray) -> None:
        if self._space.dim <= MODEL_LIMIT:
            old_points, old_losses = self._known
            self._known = (np.concatenate([old_points, points])[-500:], np.concatenate([old_losses, losses])[-500:])

    def _expect_noise(self) -> None:
        self._noise_is_news = True

    _noise_is_news = False

    def _propose(self) -> Any:
        if self._stage is None:
            self._first_stage()
        assert self._stage is not None
        points = self._stage.propose()
        self._own = len(points)
        idle = -self._own % self.workers
        if idle and self._own < 20 * self.workers and not self._learns_from_any:
            return np.concatenate([points[:], self._sample(idle)])
        return points

    def _sample(self, n: int) -> np.ndarray:
        if isinstance(self._stage, GlobalStage | ModelStage):
            return self._stage.part._sample(n)
        radii = 10 ** self._rng.uniform(-1.5, 0.2, (n, 1))
        noise = self._rng.standard_normal((n, self._space.dim))
        return self._space.snap(self._space.fold(self._mean + radii * self._sigma0 * noise))

    def _update(self, generation: Generation) -> None:
        stage = self._stage
        assert stage is not None
        self._constrained |= generation.constraints is not None
        if self._noise_is_news:
            self._noise_is_news = False
            return self._search_under_noise("episodes are noisy")
        if self._standing.see(generation):
            self._mean = self._standing.point
        if self._own < len(generation.losses):
            generation = generation.head(self._own)
        if not self.noisy and len(generation.losses) < self._space.dim and isinstance(stage, LocalStage) and P.get("feed", 1):
            self._remember(generation.points[:], generation.losses)
        ending = stage.update(generation, self._standing)
        if stage.kind in self._spent:
            self._spent[stage.kind] += len(generation.losses)
        if isinstance(stage, ProbeStage):
            self._after_probe(stage)
        elif ending is not None:
            self._choose_next(stage, ending)
        elif not self._noise_tested and not self.noisy and stage.has_moved():
            self._paused, self._stage = stage, self._probe()

    # The choices.

    def _first_stage(self) -> None:
        space, budget = self._space, self._limits.budget
        if self.noisy:
            self._search_under_noise("the objective is noisy")
        elif space.discrete is not None and self._model_suits():
            self._model("the budget is small and some variables are discrete")
        elif space.discrete is not None:
            self._global("some variables are discrete", self._mean, self._sigma0)
        elif budget < 3 * space.dim:
            self._global("the budget is too small for gradients", self._mean, self._sigma0)
        else:
            self._local("it is the quickest where the objective is smooth", self._mean)

    def _model_suits(self) -> bool:
        return self._limits.budget <= _SMALL_BUDGET and self._space.dim <= MODEL_LIMIT

    def _after_probe(self, probe: ProbeStage) -> None:
        self._noise_tested = True
        if probe.noisy:
            self.noisy = True
            return self._search_under_noise("the same point gave two values, so the objective is noisy")
        if self._separable is None:
            self._separable = probe.separable and not self._constrained
        paused, self._paused = self._paused, None
        assert paused is not None
        self._remember(probe._points[:3], probe.losses[:3])
        if self._separable and P.get("early", 0) and paused.ending is None:
            self._choose_next(paused, "the variables are separable")
        elif paused.ending is not None:
            self._choose_next(paused, paused.ending)
        else:
            self._stage = paused

    def _choose_next(self, done: Stage, ending: str) -> None:
        standing, space = self._standing, self._space
        if self.noisy:
            return self._converge(ending)
        if not self._noise_tested:
            self._paused, self._stage = done, self._probe()
            return
        won = standing.improved_since(done.standing_before)
        if ending.startswith("diverged"):
            return self._converge(ending)
        if done.kind == "global":
            self._fruitless = 0 if won else self._fruitless + 1
            if self._limits.budget == math.inf and self._fruitless >= 2:
                return self._converge("converged: further searches found nothing better")
        elif done.kind == "local" and won and self._global_runs:
            self._local_wins += 1

        if self._separable:
            self._separable = False
            part = CoordinateSearch(space, seed=self._rng)
            part._start(self._mean, np.maximum(self._sigma0, np.abs(self._mean) / 2), 1)
            self._begin(CoordinateStage(part), "coordinate search", "the variables test as separable")
        elif done.kind == "local" and done.saw_plateau() and self._model_suits():
            self._model("the objective has plateaus and the budget is small")
        elif done.kind != "local" and won and P.get("polish", 1):
            self._local(f"it polishes the new best point ({ending})", self._mean, done)
        elif self._local_restart_is_due(done):
            self._local(f"another basin may be better ({ending})", self._fresh_start())
        else:
            first = self._global_runs == 0
            start = self._mean if first and P.get("frombest",1) else self._fresh_start()
            if P.get("avg") and len(self._known[1]): start = (start + self._fresh_start()) / 2
            self._global(f"local search has not settled it ({ending})", start, self._scales(), done if first else None)

    def _local_restart_is_due(self, done: Stage) -> bool:
        if self._standing.loss == math.inf or done.saw_plateau() or getattr(done, "rugged", 0):
            return False
        share = P["share"] * (1 + min(self._local_wins, 3) * P.get("win2", .5))
        if self._global_runs == 0:
            return self._spent["local"] < P.get("pre", 0) * self._space.dim
        return self._spent["local"] < share * self._spent["global"]

    def _scales(self) -> np.ndarray:
        """Open variables may have moved far from the size of their start."""
        boxed = self._space.high - self._space.low < 1e18
        if self._standing.loss == math.inf:
            return np.where(boxed, self._sigma0, self._sigma0 * 3.0 ** min(self._global_runs, 20))
        return np.where(boxed | (self._global_runs % 2 == 1), self._sigma0, np.maximum(self._sigma0, np.abs(self._mean) / 2))

    def _fresh_start(self) -> np.ndarray:
        boxed = self._space.high - self._space.low < 1e18
        centre = np.where(boxed | (self._rng.random() < 0.5), self._space.start, self._mean)
        reach = np.where(boxed, (self._space.high - self._space.low) / 4, self._scales())
        return fresh_start(self._space, centre, reach, self._rng)

    # The stages.

    def _begin(self, stage: Stage, name: str, why: str) -> None:
        self._stage, stage.standing_before = stage, self._standing.rank
        self._forget_late_results()
        self._note(f"{name}, because {why}")

    def _probe(self) -> ProbeStage:
        return ProbeStage(self._space, self._standing, self._fresh_start())

    def _local(self, why: str, start: np.ndarray, before: Stage | None = None) -> None:
        part = FiniteDifference(self._space, workers=self.workers, seed=self._rng)
        part._start(start, self._scales(), 1)
        self._begin(LocalStage(part, before), "quasi-Newton descent", why)

    def _model(self, why: str) -> None:
        part = ModelSearch(self._space, workers=self.workers, seed=self._rng)
        part._mean, part._sigma0 = self._mean, self._sigma0
        if not self._constrained:
            part._remember(*self._known)
        self._begin(ModelStage(part), "Gaussian-process search", why)

    def _global(self, why: str, start: np.ndarray, sigma: np.ndarray, before: Stage | None = None) -> None:
        plain = self.noisy or self._constrained or self._arrivals is not None
        surrogate = not plain and self._space.dim <= _SURROGATE_PAYS_UP_TO
        part = CMAES(
            self._space, surrogate=surrogate, accelerate=not self.noisy, noisy=self.noisy,
            workers=self.workers, seed=self._rng,
        )
        part._start(start, sigma * P["s1"], min(P["pop0"] * P["grow"] ** self._global_runs, 256))
        if not self._global_runs:
            part._remember(*self._known)
        self._global_runs += 1
        name = f"{'surrogate ' * surrogate}CMA-ES with population {part.popsize}"
        self._begin(GlobalStage(part, before), name, why)

    def _search_under_noise(self, why: str) -> None:
        self._seed_group = CMAES._seed_group
        self._global_runs = 0
        self._global(why, self._space.start if self._stage is not None else self._mean, self._sigma0)
