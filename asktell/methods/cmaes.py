"""CMA-ES."""

from typing import Any

import numpy as np

from ..bounds import SoftWalls
from ..errors import check_choice, check_count
from ..ledger import Generation
from ..optimizer import Optimizer
from .cma_state import Distribution
from .convergence import Convergence
from .covariance import FULL_LIMIT
from .sampling import by_rank, default_popsize


class CMAES(Optimizer):
    """The covariance matrix adaptation evolution strategy, with active updates."""

    _learns_from_any = True

    def __init__(
        self,
        x0: Any,
        sigma: Any = None,
        *,
        popsize: int | None = None,
        covariance: str = "auto",
        surrogate: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        space = self._space
        self.covariance = _pick_form(covariance, space.dim)
        self.surrogate = surrogate
        self._first_popsize = default_popsize(space.dim)
        if popsize is not None:
            self._first_popsize = check_count("popsize", popsize, 2)
        self._walls = SoftWalls(space.low, space.high, self._sigma0) if space.bounded else None
        self._start(self._mean, self._sigma0, 1)

    @property
    def popsize(self) -> int:
        return self._state.popsize

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        popsize = int(self._first_popsize * growth)
        self._state = Distribution(mean, sigma, popsize, self.covariance, self.surrogate)
        self._move_to(mean)
        self._watch = Convergence(len(mean), popsize)

    def _move_to(self, mean: np.ndarray) -> None:
        self._state.mean = mean if self._walls is None else self._walls.unbend(mean, mean)

    def _inside(self, points: np.ndarray) -> np.ndarray:
        return points if self._walls is None else self._walls.bend(points)

    def _propose(self) -> np.ndarray:
        return self._inside(self._state.draw(self._rng))

    def _sample(self, n: int) -> np.ndarray:
        return self._inside(self._state.sample(n, self._rng))

    def _estimate(self) -> np.ndarray:
        return self._inside(self._state.mean)

    def _step_size(self) -> float:
        return float(self._state.spread.max())

    def _update(self, generation: Generation) -> None:
        state = self._state
        if generation.foreign:
            self._inject(slice(None), generation.points)
        order, weights, tied = by_rank(generation.losses, state.weights)
        if not tied:
            state.update(order, weights)
        if self._watch.add(generation.losses, order):
            state.rescale(1.0)
            if reason := self._watch.verdict(state.mean, state.spread, self.noisy):
                self._converge(reason)

    def _inject(self, rows: Any, points: np.ndarray) -> None:
        if self._walls is not None:
            points = self._walls.unbend(points, self._state.mean)
        self._state.inject(rows, points)


def _pick_form(covariance: str, dim: int) -> str:
    check_choice("covariance", covariance, ("auto", "full", "limited", "diagonal"))
    if covariance == "full" and dim > FULL_LIMIT:
        raise ValueError(
            f"a full covariance for {dim:,} variables needs {16 * dim**2 / 1e9:,.1f} GB, and the "
            f"limit is {FULL_LIMIT:,} variables; use covariance='limited' or 'diagonal'"
        )
    if covariance != "auto":
        return covariance
    return "full" if dim <= 1000 else "limited" if dim <= 20_000 else "diagonal"
