"""One method of a comparison, and its loop."""

import contextlib
import inspect
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from asktell import methods
from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer
from asktell.core.trajectory import Trajectory
from asktell.running.isolation import Isolation
from asktell.storage.fingerprint import describe

from . import peers
from .fronts import FrontCounter
from .problem import Counter, Problem, RunOver


@dataclass(frozen=True)
class Contender:
    label: str
    library: str | None  # None for asktell's own methods
    method: str | type[Optimizer]
    options: dict[str, Any]

    def identity(self, versions: dict[str, str]) -> object:
        """What must be the same for a kept run to stand for this method."""
        package = peers.PACKAGES[self.library] if self.library else "asktell"
        members = vars(self.method).values() if isinstance(self.method, type) else ()
        routines = [member for member in members if inspect.isfunction(member)]
        return describe([package, versions.get(package), self.method, routines, self.options])

    def load(self) -> ModuleType | None:
        """The module with the loop of a peer."""
        return peers.load(self.library) if self.library else None

    def check(self, problem: Problem, budget: int) -> None:
        """Raise for wrong options, which would otherwise be reported as crashes."""
        if not self.library:
            self._optimizer(problem, budget)
            return
        peers.check(self.library, problem)
        if self.options:
            spent = (FrontCounter if problem.objectives > 1 else Counter)(problem, budget)
            spent.evaluations = budget
            with Isolation(problem.seed)(), contextlib.suppress(RunOver):
                self._loop(spent, problem)

    def create(self, x0: object, **settings: object) -> Optimizer:
        """The optimizer, for one of asktell's own methods."""
        return methods.create(self.method, x0, **(settings | self.options))

    def run(self, counter: Counter, problem: Problem) -> None:
        """Optimize until the method stops or the counter stops it."""
        with Isolation(problem.seed)(), contextlib.suppress(RunOver):
            with contextlib.suppress(RunOver):
                self._loop(counter, problem)
            if problem.noisy and not counter.error:
                counter.measure()

    def _loop(self, counter: Counter, problem: Problem) -> None:
        if peer := self.load():
            peer.run(self.method, counter, problem, **self.options)
            return
        optimizer = self._optimizer(problem, counter.budget)
        counter.recommend = lambda: _flat(problem, optimizer.result.x)
        while not optimizer.stop_reason:
            batch = optimizer.ask()
            if isinstance(counter, FrontCounter):
                optimizer.tell(batch, [counter.vector(_flat(problem, x)) for x in batch])
            elif problem.episodes is None:
                optimizer.tell(batch, [counter(_flat(problem, x)) for x in batch])
            else:
                optimizer.tell(batch, self._play(batch, counter))

    def _play(self, batch: Batch, counter: Counter) -> list[Trajectory] | list[float]:
        """As in a plain loop, candidates that the method compares share their episodes' seed."""
        learns = self._learns_from_episodes
        episodes = [counter.play(x, seed, learns) for x, seed in zip(batch, batch.seeds)]
        return episodes if learns else [-float(episode.total_reward) for episode in episodes]

    @property
    def _learns_from_episodes(self) -> bool:
        return methods.method_class(self.method).learns_from_episodes

    def _optimizer(self, problem: Problem, budget: int) -> Optimizer:
        settings: dict[str, object] = {"budget": budget, "seed": problem.seed}
        if self._learns_from_episodes:
            if problem.episodes is None:
                raise ValueError(f"{self.label} learns from episodes, so it needs an environment")
            return self.create(problem.episodes.policy, **settings)
        if problem.objectives > 1:
            settings["objectives"] = problem.objectives
        if problem.noisy:
            settings["noisy"] = True
        if problem.sigma is not None:
            settings["sigma"] = problem.sigma
        if problem.space:
            return self.create(problem.space, **settings)
        return self.create(problem.start, bounds=problem.bounds, **settings)


def _flat(problem: Problem, x: Any) -> np.ndarray:
    """A candidate in the coordinates that the counter and the peers use."""
    return problem.space.point(x, "x") if problem.space else x
