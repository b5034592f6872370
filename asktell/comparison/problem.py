"""What a method is given for one run, and the counter that stands between it and the function."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

PRECISIONS = np.logspace(2, -8, 51)
T = TypeVar("T")


@dataclass(frozen=True)
class Problem:
    """One function to minimize, with the start, bounds and seed that every method gets.

    A noisy problem has a `judge`, which averages fresh evaluations. An environment has a `policy`,
    and `play` gives a trajectory of it. `space` is set where some variables are discrete.
    """

    function: Callable[[np.ndarray], float]
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seed: int
    sigma: float | None = None
    optimum: float | None = None
    judge: Callable[[np.ndarray], float] | None = None
    policy: Any = None
    play: Any = None
    space: Any = None

    @property
    def noisy(self) -> bool:
        return self.judge is not None

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return list(zip(self.low.tolist(), self.high.tolist()))

    @property
    def scales(self) -> np.ndarray:
        """First steps for peers, which have no default: a fifth of the range, as COCO uses."""
        if self.sigma is not None:
            return np.full(len(self.start), self.sigma)
        width = self.high - self.low
        return np.where(np.isfinite(width), width / 5, np.where(self.start, abs(self.start) / 2, 1))

    def starts(self) -> Callable[[], np.ndarray]:
        """For peers that restart: a function that gives the shared start, then random points."""
        rng = np.random.default_rng(self.seed)
        unused = [self.start.copy()]
        return lambda: unused.pop() if unused else self.random_point(rng)

    def random_point(self, rng: np.random.Generator) -> np.ndarray:
        """Uniform in the inner 80 % of each range, and near the start where there is no range."""
        closed = np.isfinite(self.high - self.low)
        low, high = np.where(closed, self.low, 0), np.where(closed, self.high, 0)
        inside = low + (high - low) * rng.uniform(0.1, 0.9, len(low))
        near = self.start + self.scales * rng.standard_normal(len(low))
        return np.where(closed, inside, np.clip(near, self.low, self.high))


class RunOver(BaseException):
    """Ends a method's loop. Not an `Exception`, so that no peer's handler swallows it."""


class Counter:
    """The function as a method sees it: counts, notes progress and enforces the budget.

    `trace` holds each improvement. Under noise an improvement may be luck, so it holds fresh
    measurements of what `recommend` gives; a method that has an estimate sets that function.
    The run ends early at the last target, or at `goal` where the optimum is not given.
    """

    def __init__(self, problem: Problem, budget: int, goal: float = -math.inf) -> None:
        self.budget = budget
        self.evaluations = 0
        self.function_seconds = 0.0
        self.trace: list[tuple[int, float]] = []
        self.error: BaseException | None = None  # the function's, so no fault of the method
        self.best = math.inf
        self.best_x = problem.start
        self.recommend: Callable[[], Any] = lambda: self.best_x
        self._problem = problem
        self._goal = goal if problem.optimum is None else problem.optimum + PRECISIONS[-1]
        self._next_check = 0

    def __call__(self, x: Any) -> float:
        self._admit()
        point = self._inside(x)
        # After a NaN, some peers ask for NaN, and the function is not to be blamed for that.
        value = math.nan if np.isnan(point).any() else self._outside(self._problem.function, point)
        self.evaluations += 1
        if value < self.best:
            self.best, self.best_x = value, self._inside(x)
            if not self._problem.noisy:
                self.trace.append((self.evaluations, value))
                if value <= self._goal:
                    raise RunOver
        return value

    def play(self, candidate: Any) -> Any:
        """One episode, for methods that learn from trajectories."""
        self._admit()
        trajectory = self._outside(self._problem.play, candidate)
        self.evaluations += 1
        return trajectory

    def _admit(self) -> None:
        if self.evaluations >= self.budget:
            raise RunOver
        if self._problem.noisy and self.evaluations >= self._next_check:
            self._next_check = max(2 * self.evaluations, self.budget // 64, 1)
            self._next_check = min(self._next_check, self.evaluations + 1 + self.budget // 10)
            self.measure()

    def measure(self) -> None:
        """Judge the recommendation on evaluations that are not counted and that no method sees."""
        assert self._problem.judge is not None
        x = self._inside(self.recommend()) if self.evaluations else self._problem.start
        self.trace.append((max(self.evaluations, 1), self._outside(self._problem.judge, x)))

    def _outside(self, function: Callable[[Any], T], argument: Any) -> T:
        """Call the problem's own code, whose time and errors are not the method's."""
        began = time.process_time()
        try:
            return function(argument)
        except (Exception, SystemExit) as error:
            self.error = error
            raise RunOver from error
        finally:
            self.function_seconds += time.process_time() - began

    def _inside(self, x: Any) -> np.ndarray:
        # Some peers step outside the bounds, and must gain nothing by it.
        return np.minimum(np.maximum(x, self._problem.low), self._problem.high)


def first_hits(trace: Sequence[Sequence[float]], targets: np.ndarray) -> np.ndarray:
    """The evaluation from which on each target stays reached; infinity for a miss."""
    counts, values = np.array([*trace, (math.inf, -math.inf)]).T
    worst_from_here = np.maximum.accumulate(np.where(np.isnan(values), np.inf, values)[::-1])[::-1]
    return counts[np.searchsorted(-worst_from_here, -targets)]
