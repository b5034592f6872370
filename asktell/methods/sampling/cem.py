"""The cross-entropy method."""

from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.core.ledger import Generation
from asktell.errors import check_count, check_number

from .population import DiagonalGaussian
from .ranking import by_rank, default_popsize


class CEM(DiagonalGaussian):
    """Refits a diagonal Gaussian to the best `elite_fraction` of each generation.

    Variance is added against early collapse: the square of the mean's recent drift, which fades
    by itself near an optimum, and `extra_noise` times the first variance, which fades by
    `noise_decay` each generation (Szita and Lorincz 2006).
    """

    def __init__(
        self,
        x0: Any,
        sigma: Any = None,
        *,
        popsize: int | None = None,
        elite_fraction: float = 0.2,
        extra_noise: float = 0.05,
        noise_decay: float = 0.8,
        **options: Any,
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self.elite_fraction = check_number("elite_fraction", elite_fraction, 1e-9, 1)
        self.extra_noise = check_number("extra_noise", extra_noise, 0, 1e9)
        self.noise_decay = check_number("noise_decay", noise_decay, 0, 1)
        self._first_popsize = 5 * default_popsize(self._space.dim)
        if popsize is not None:
            self._first_popsize = check_count("popsize", popsize, 2)
        self._start(self._mean, self._sigma0, 1)

    def _start(self, mean: Array, sigma: Array, growth: float) -> None:
        super()._start(mean, sigma, growth)
        self._extra = self.extra_noise**0.5 * sigma
        self._drift = 0 * mean

    def _update(self, generation: Generation) -> None:
        losses, xp = generation.losses, arrays.namespace(self._mean)
        elite = max(1, round(self.elite_fraction * len(losses)))
        elite = min(elite, int((~np.isnan(losses)).sum()))
        order, ranked, tied = by_rank(losses, (np.arange(len(losses)) < elite) / elite)
        if not tied:
            weights = np.empty((2, len(losses)))
            weights[:, order] = ranked
            shift, excess = self._moments(generation, weights)
            moved = self._mean + self._sigma * shift
            self._mean = self._space.fold(moved)
            self._drift = 0.7 * self._drift + 0.3 * shift
            # `excess + 1` is the elite's variance about the old mean. Few elites give a noisy
            # one, whose errors would multiply up to a collapse, so it is blended in.
            blend = min(0.7, elite / (2 * len(moved) ** 0.5 + elite))
            growth = 1 + blend * (excess + self._drift**2)
            self._set_sigma(xp.hypot(self._sigma * xp.sqrt(growth), self._extra))
            self._extra = self._extra * self.noise_decay**0.5
        self._check_progress(losses, order, tied)
