"""Random search, a baseline."""

from typing import Any

import numpy as np

from asktell.core.ledger import Generation
from asktell.core.optimizer import Optimizer
from asktell.errors import check_count


class BlindSearch(Optimizer):
    """A search whose candidates do not depend on results. It estimates the optimum by the best
    candidate; under noise that is a guess, whose value is then measured afresh.
    """

    _reads_constraints = True
    _best_rank = (np.inf, np.inf)

    def _update(self, generation: Generation) -> None:
        i, excess = generation.best()
        rank = (excess, float(generation.losses[i]))
        if rank < self._best_rank:
            self._best_rank, self._mean = rank, generation.points[i].copy()


class RandomSearch(BlindSearch):
    """Uniform between two bounds; Gaussian around `x0` for a variable that lacks one."""

    def __init__(self, x0: Any, sigma: Any = None, *, popsize: int = 32, **options: Any) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self.popsize = check_count("popsize", popsize)

    def _propose(self) -> np.ndarray:
        return self._sample(self.popsize)

    def _sample(self, n: int) -> np.ndarray:
        space = self._space
        boxed = space.boxed
        points = np.empty((n, space.dim))
        points[:, boxed] = self._rng.uniform(space.low[boxed], space.high[boxed], (n, boxed.sum()))
        noise = self._rng.standard_normal((n, space.dim - boxed.sum()))
        points[:, ~boxed] = space.start[~boxed] + self._sigma0[~boxed] * noise
        return points
