"""The cross-entropy method."""

from typing import Unpack

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.core.algorithm import Setup
from asktell.core.generation import Generation
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_count, check_number

from .diagonal import DiagonalGaussian, DiagonalMethod
from .ranking import by_rank, default_popsize

_POPULATIONS_OF_CMAES = 5  # so that the default elite is as large as CMA-ES's population
_DRIFT_KEPT, _DRIFT_GAIN = 0.7, 0.3  # the drift averages the last few moves of the mean
_LARGEST_BLEND = 0.7


class CEM(DiagonalMethod):
    """The cross-entropy method: refits a diagonal Gaussian to the best of each generation.

    Variance is added against early collapse: the square of the mean's recent drift, which fades
    by itself near an optimum, and an extra share that decays (Szita and Lorincz 2006).

    Args:
        popsize: Candidates a generation; by default `5 (4 + 3 ln d)`.
        elite_fraction: The share that is kept.
        extra_noise: Added variance, as a share of the first.
        noise_decay: Its factor each generation.

    Examples:
        >>> opt = CEM([3.0, -1.0], target=1e-8, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [abs(x - 1).sum() for x in batch])
        >>> opt.result.x.round(6)
        array([1., 1.])
    """

    def __init__(
        self,
        x0: Start = None,
        sigma: Sigma = None,
        *,
        popsize: int | None = None,
        elite_fraction: float = 0.2,
        extra_noise: float = 0.05,
        noise_decay: float = 0.8,
        **options: Unpack[SharedOptions],
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._algorithm = self._use(
            CrossEntropy,
            popsize=None if popsize is None else check_count("popsize", popsize, 2),
            elite_fraction=check_number("elite_fraction", elite_fraction, 1e-9, 1),
            extra_noise=check_number("extra_noise", extra_noise, 0, 1e9),
            noise_decay=check_number("noise_decay", noise_decay, 0, 1),
        )


class CrossEntropy(DiagonalGaussian):
    def __init__(
        self,
        setup: Setup,
        *,
        popsize: int | None,
        elite_fraction: float,
        extra_noise: float,
        noise_decay: float,
    ) -> None:
        self._elite_fraction = elite_fraction
        self._extra_noise, self._noise_decay = extra_noise, noise_decay
        super().__init__(setup, popsize or _POPULATIONS_OF_CMAES * default_popsize(setup.space.dim))

    def start(self, mean: Array, sigma: Array, growth: float) -> None:
        super().start(mean, sigma, growth)
        self._extra = self._extra_noise**0.5 * sigma
        self._drift = 0 * mean

    def update(self, generation: Generation) -> str | None:
        losses = generation.losses
        elite = max(1, round(self._elite_fraction * len(losses)))
        elite = min(elite, int((~np.isnan(losses)).sum()))
        order, ranked, tied = by_rank(losses, (np.arange(len(losses)) < elite) / elite)
        if not tied:
            weights = np.empty((2, len(losses)))
            weights[:, order] = ranked
            self._refit(*self._moments(generation, weights), elite)
        return self._status(losses, order, tied)

    def _refit(self, shift: Array, excess: Array, elite: int) -> None:
        xp = arrays.namespace(shift)
        self.mean = self.space.fold(self.mean + self.spread * shift)
        self._drift = _DRIFT_KEPT * self._drift + _DRIFT_GAIN * shift
        # `excess + 1` is the elite's variance about the old mean. Few elites give a noisy
        # one, whose errors would multiply up to a collapse, so it is blended in.
        blend = min(_LARGEST_BLEND, elite / (2 * len(shift) ** 0.5 + elite))
        growth = 1 + blend * (excess + self._drift**2)
        self._set_spread(xp.hypot(self.spread * xp.sqrt(growth), self._extra))
        self._extra = self._extra * self._noise_decay**0.5
