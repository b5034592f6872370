"""What a method is given for one run, and the counter that stands between it and the function."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.trajectory import Trajectory
from asktell.policies import Policy
from asktell.spaces.space import Space

PRECISIONS = np.logspace(2, -8, 51)  # COCO's targets, as distances from the optimal value
_STEPS_IN_A_RANGE = 5  # a first step is a fifth of the range, as COCO uses
_MARGIN = 0.1  # of a range, left free of random starts at each end
# Under noise, the gap between measurements doubles from the one share of the budget to the other.
_FINEST_DIVISION, _COARSEST_DIVISION = 64, 10
# Evaluations 2, 8, 32 and so on are kept as samples: early ones lie far from the optimum and late
# ones near it, at a cost that grows with the logarithm of the budget. The first is the start.
_FIRST_SAMPLE, _SAMPLE_GROWTH = 2, 4


class Episodes(Protocol):
    """An environment's side of a problem."""

    @property
    def policy(self) -> Policy: ...

    def play(self, x: np.ndarray, key: int, sample_actions: bool) -> Trajectory:
        """One episode. Those with the same `key` have the same seed."""


@dataclass(frozen=True)
class Problem:
    """One function to minimize, with the start, bounds and seed that every method gets.

    A noisy problem has a `judge`, which gives the losses of fresh evaluations. `episodes` is set
    for an environment, and `space` where some variables are discrete.
    """

    function: Callable[[np.ndarray], Any]  # one loss, or an array with one for each objective
    start: np.ndarray
    low: np.ndarray
    high: np.ndarray
    seed: int
    sigma: float | None = None
    optimum: float | None = None
    judge: Callable[[np.ndarray], ArrayLike] | None = None
    episodes: Episodes | None = None
    space: Space | None = None
    objectives: int = 1

    @property
    def noisy(self) -> bool:
        return self.judge is not None

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return list(zip(self.low.tolist(), self.high.tolist()))

    @property
    def scales(self) -> np.ndarray:
        """First steps for peers, which have no default."""
        if self.sigma is not None:
            return np.full(len(self.start), self.sigma)
        width = self.high - self.low
        from_start = np.where(self.start, abs(self.start) / 2, 1)
        return np.where(np.isfinite(width), width / _STEPS_IN_A_RANGE, from_start)

    def losses_at(self, point: np.ndarray) -> list[float]:
        """What stands for the point's value: one loss, or the judge's under noise."""
        return np.ravel((self.judge or self.function)(point)).tolist()

    def starts(self) -> Callable[[], np.ndarray]:
        """For peers that restart: a function that gives the shared start, then random points."""
        rng = np.random.default_rng(self.seed)
        unused = [self.start.copy()]
        return lambda: unused.pop() if unused else self.random_point(rng)

    def random_point(self, rng: np.random.Generator) -> np.ndarray:
        """Uniform in the inner part of each range, and near the start where there is no range."""
        closed = np.isfinite(self.high - self.low)
        low, high = np.where(closed, self.low, 0), np.where(closed, self.high, 0)
        inside = low + (high - low) * rng.uniform(_MARGIN, 1 - _MARGIN, len(low))
        near = self.start + self.scales * rng.standard_normal(len(low))
        return np.where(closed, inside, np.clip(near, self.low, self.high))


class Sample(NamedTuple):
    """A point with what `Problem.losses_at` gave there. It can show that the function changed."""

    point: list[float]
    losses: list[float]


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
        self.arrivals: list[list[float]] = []  # in its place, with several objectives
        self.error: BaseException | None = None  # the function's, so no fault of the method
        self.best = math.inf
        self.best_x = problem.start
        self.recommend: Callable[[], np.ndarray] = lambda: self.best_x
        self._problem = problem
        self._goal = goal if problem.optimum is None else problem.optimum + PRECISIONS[-1]
        self._next_measurement = 0
        self._samples: list[Sample] = []
        self._next_sample = _FIRST_SAMPLE
        self._last_measured: Sample | None = None

    def __call__(self, x: ArrayLike) -> float:
        self._admit()
        point = self._inside(x)
        if np.isnan(point).any():  # some peers ask for NaN after a NaN; the function is not asked
            self.evaluations += 1
            return math.nan
        loss = self._outside(lambda: self._problem.function(point.copy()))
        self.evaluations += 1
        if not self._problem.noisy and self.evaluations >= self._next_sample:
            self._keep(Sample(point.tolist(), [float(loss)]))
        if loss < self.best:
            self._improve(point, loss)
        return loss

    def play(self, x: np.ndarray, key: int, sample_actions: bool) -> Trajectory:
        """One episode, for asktell's methods, which say which episodes share a seed."""
        episodes = self._problem.episodes
        assert episodes is not None
        self._admit()
        trajectory = self._outside(lambda: episodes.play(x, key, sample_actions))
        self.evaluations += 1
        return trajectory

    def measure(self) -> None:
        """Judge the recommendation on evaluations that are not counted and that no method sees."""
        point = self._inside(self.recommend()) if self.evaluations else self._problem.start
        losses = self._outside(lambda: self._problem.losses_at(point))
        self.trace.append((max(self.evaluations, 1), float(np.mean(losses))))
        self._last_measured = Sample(point.tolist(), losses)
        if len(self.trace) >= self._next_sample:
            self._keep(self._last_measured)

    @property
    def credited(self) -> Sample | None:
        """The point whose value ends the trace."""
        if self._problem.noisy or not self.trace:
            return self._last_measured
        return Sample(self.best_x.tolist(), [float(self.best)])

    @property
    def samples(self) -> list[Sample]:
        """The credited point, and a few from all stages of the run."""
        credited = [self.credited] if self.credited else []
        return credited + [sample for sample in self._samples if sample not in credited]

    def _keep(self, sample: Sample) -> None:
        self._samples.append(sample)
        self._next_sample *= _SAMPLE_GROWTH

    def _improve(self, point: np.ndarray, loss: float) -> None:
        self.best, self.best_x = loss, point
        if not self._problem.noisy:
            self.trace.append((self.evaluations, loss))
            if loss <= self._goal:
                raise RunOver

    def _admit(self) -> None:
        done = self.evaluations
        if done >= self.budget:
            raise RunOver
        if self._problem.noisy and done >= self._next_measurement:
            doubled = max(2 * done, self.budget // _FINEST_DIVISION, 1)
            self._next_measurement = min(doubled, done + 1 + self.budget // _COARSEST_DIVISION)
            self.measure()

    def _outside[T](self, call: Callable[[], T]) -> T:
        """Call the problem's own code, whose time and errors are not the method's."""
        began = time.process_time()
        try:
            return call()
        except (Exception, SystemExit) as error:
            self.error = error
            raise RunOver from error
        finally:
            self.function_seconds += time.process_time() - began

    def _inside(self, x: ArrayLike) -> np.ndarray:
        # Some peers step outside the bounds, and must gain nothing by it.
        return np.minimum(np.maximum(x, self._problem.low), self._problem.high)


def first_hits(trace: Sequence[Sequence[float]], targets: np.ndarray) -> np.ndarray:
    """The evaluation from which on each target stays reached; infinity for a miss."""
    counts, losses = np.array([*trace, (math.inf, -math.inf)]).T
    losses = np.where(np.isnan(losses), np.inf, losses)
    worst_from_here = np.maximum.accumulate(losses[::-1])[::-1]
    return counts[np.searchsorted(-worst_from_here, -targets)]
