"""Random search, a baseline."""

from typing import Unpack

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.generation import BestPoint, Generation
from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_count, check_memory

_POPSIZE = 32


class RandomSearch(Optimizer):
    """Uniform between two bounds; Gaussian around `x0` for a variable that lacks one.

    Args:
        popsize: The size of a batch; by default 32.

    Examples:
        >>> batch = RandomSearch([0.5], bounds=(0, 1), popsize=100, seed=0).ask().stacked()
        >>> bool(0 < batch.min() < 0.1 and 0.9 < batch.max() < 1)
        True
    """

    def __init__(
        self,
        x0: Start = None,
        sigma: Sigma = None,
        *,
        popsize: int | None = None,
        **options: Unpack[SharedOptions],
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._use(
            RandomSampling, popsize=None if popsize is None else check_count("popsize", popsize)
        )


class BlindSampling(Algorithm):
    """A search whose candidates do not depend on results. It estimates the optimum by the best
    candidate; under noise that is a guess, whose value is then measured afresh.
    """

    reads_constraints = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._best = BestPoint(setup.mean)

    def update(self, generation: Generation) -> str | None:
        self.take_in(generation)
        return None

    def take_in(self, generation: Generation) -> None:
        if self._best.see(generation):
            self.mean = self._best.point


class RandomSampling(BlindSampling):
    def __init__(self, setup: Setup, *, popsize: int | None) -> None:
        super().__init__(setup)
        self._popsize = popsize = popsize or _POPSIZE
        check_memory(f"a batch of {popsize:,}", 8 * 4 * popsize * (self.space.dim + 1))

    def propose(self) -> np.ndarray:
        return self.sample(self._popsize, self.rng)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        space = self.space
        boxed = space.boxed
        low, high = space.low[boxed], space.high[boxed]
        uniform = low + (high - low) * rng.random((count, len(low)))
        if boxed.all():
            return uniform
        points = np.empty((count, space.dim))
        points[:, boxed] = uniform
        noise = rng.standard_normal((count, space.dim - boxed.sum()))
        points[:, ~boxed] = space.start[~boxed] + self.sigma0[~boxed] * noise
        return points
