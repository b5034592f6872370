"""The interface of an algorithm: a search without books."""

import math
from typing import Literal, NamedTuple

import numpy as np

from asktell.arrays import Array
from asktell.spaces.space import Space
from asktell.steps import StepRule
from asktell.storage import Savable

from .generation import Generation, Points
from .lagrangian import Lagrangian
from .trajectory import Trajectory

ONE_SEED_FOR_ALL = 2**62
GoalKind = Literal["scalar", "residuals", "front"]


class Setup(NamedTuple):
    """What every algorithm starts from."""

    space: Space
    rng: np.random.Generator
    mean: Array
    sigma: Array  # the first spread of each coordinate
    noisy: bool = False
    asynchronous: bool = False
    budget: float = math.inf
    goal: GoalKind = "scalar"
    objectives: int = 1


class Summary(NamedTuple):
    """What a search has learned, in terms that other algorithms and later releases can use."""

    centre: Array
    spread: Array = None  # of each coordinate
    shape: np.ndarray | None = None  # a covariance or inverse Hessian, up to a factor
    popsize: int | None = None
    step: StepRule | None = None  # with its memory
    known: tuple[Array, ...] | None = None  # the arguments of a `Generation`
    visited: int = 0  # how far a fixed sequence of points has come


class Algorithm(Savable):
    """Works on flat points in `space`, always minimizes, and draws only from `rng`.

    A subclass supplies `propose` and `update`. Points outside the box are mirrored into it.
    The attributes up to `workers` say what it can do; they may be properties.
    """

    first_noise_test = 100  # evaluations before the best point is first repeated
    reads_constraints = False  # if not, it gets losses with a penalty for breaking them
    reads_failures = False  # if not, it is spared a generation in which everything failed
    proposes_mean = False  # every candidate is the estimate itself
    learns_from_any = False  # `update` accepts a `foreign` generation
    learns_from_surplus = False  # `take_in` also gets the results of what `sample` gave
    seed_group = ONE_SEED_FOR_ALL  # consecutive candidates that share an evaluation seed
    workers = 1  # its generations are multiples of this

    def __init__(self, setup: Setup) -> None:
        self.space, self.rng = setup.space, setup.rng
        self.mean, self.sigma0 = setup.mean, setup.sigma
        self.noisy = setup.noisy  # an algorithm that finds noise by itself sets this
        self.budget = setup.budget
        self.notes: list[str] = []  # for the user; the optimizer takes them away
        self._lagrangian: Lagrangian | None = None

    def propose(self) -> Points:
        """The next generation: an `(n, dim)` array that is never changed again, or a `Recipe`."""
        raise NotImplementedError

    def update(self, generation: Generation) -> str | None:
        """Learn from the whole of the last proposal. Returns why it has converged, if it has."""
        raise NotImplementedError

    def prepare(self, generation: Generation) -> bool:
        """Put `generation` in the form that `update` reads. False if there is nothing to read."""
        if generation.constraints is not None and not self.reads_constraints:
            self._lagrangian = self._lagrangian or Lagrangian(generation.constraints.shape[1])
            generation.losses = self._lagrangian.merits(
                generation.losses, generation.constraints, self.noisy
            )
        return not generation.all_failed or self.reads_failures

    def sample(self, count: int, rng: np.random.Generator) -> Points | None:
        """Points beyond the generation, without a change of state; `None` if sequential."""
        return None

    def start(self, mean: Array, sigma: Array, growth: float) -> None:
        """Begin anew at `mean`, with `growth` times the first population."""
        self.mean, self._lagrangian = mean, None

    def move_to(self, mean: Array) -> None:
        """Go on from `mean`, keeping what has been learned of the shape."""
        self.mean = mean

    def take_in(self, generation: Generation) -> None:
        """Results for points that it did not propose. They may come at any time."""

    def estimate(self) -> Array:
        """Its own estimate of the optimum."""
        return self.mean

    def estimated_front(self) -> Generation | None:
        """Under noise: the points that it believes to form the front, with their estimates."""
        return None

    def step_size(self) -> float | None:
        """One number for the history."""
        return None

    def summary(self) -> Summary:
        return Summary(self.estimate())

    def resume(self, summary: Summary) -> None:
        """Go on from the summary of a search of the same kind."""
        self.start(summary.centre, self.sigma0, 1)
        if summary.known is not None:
            self.take_in(Generation(*summary.known))

    def expect_noise(self) -> None:
        """Results have turned out to be noisy. The generation that is out will still be told."""
        self.noisy = True

    def set_budget(self, budget: float) -> None:
        self.budget = budget

    def set_workers(self, workers: int) -> None:
        """So many evaluate at once from now on. Only methods that take `workers` are told."""
        self.workers = workers

    def allows_repeats(self) -> bool:
        """Whether evaluations may be spent on testing for noise."""
        return self.space.dim > 0

    def check_trajectory(self, trajectory: Trajectory) -> None:
        """Raise if it cannot be used; nothing has changed yet."""
