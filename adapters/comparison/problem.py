"""What a method is given for one run, and the counter that stands between it and the function."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

PRECISIONS = np.logspace(2, -8, 51)


@dataclass(frozen=True)
class Problem:
    """One function with the start, bounds and seed that every method gets."""

    function: Callable[[np.ndarray], Any]
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seed: int
    sigma: float | None = None
    optimum: float | None = None
    noisy: bool = False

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
    """The function as a method sees it: counts, notes each improvement and enforces the budget."""

    def __init__(self, problem: Problem, budget: int) -> None:
        self.budget = budget
        self.evaluations = 0
        self.function_seconds = 0.0
        self.best = math.inf
        self.trace: list[tuple[int, float]] = []
        self._problem = problem
        self._solved_at = -math.inf if problem.optimum is None else problem.optimum + PRECISIONS[-1]

    def __call__(self, x: Any) -> float:
        if self.evaluations >= self.budget:
            raise RunOver
        began = time.perf_counter()
        problem = self._problem
        # Some peers step outside the bounds, and must gain nothing by it.
        value = float(problem.function(np.minimum(np.maximum(x, problem.low), problem.high)))
        self.evaluations += 1
        if value < self.best:
            self.best = value
            self.trace.append((self.evaluations, value))
        self.function_seconds += time.perf_counter() - began
        if value <= self._solved_at:
            raise RunOver
        return value


def first_hits(trace: list[tuple[int, float]], targets: np.ndarray) -> np.ndarray:
    """The evaluation that first reached each target; infinity for a miss."""
    counts, values = np.array([*trace, (math.inf, -math.inf)]).T
    return counts[np.searchsorted(-np.minimum.accumulate(values), -targets)]
