"""CMA-ES as users construct it."""

from typing import Any, Unpack

from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_choice, check_count, check_flag

from .algorithm import CMA, FORMS


class CMAES(Optimizer):
    """The covariance matrix adaptation evolution strategy, with active updates.

    For rugged, ill-conditioned or noisy problems.

    Args:
        popsize: Candidates a generation; by default `4 + 3 ln d`.
        covariance: `"full"`, `"diagonal"` or `"limited"`. `"auto"` is full up to 1,000 variables
            and diagonal above.
        surrogate: Let a model rank each generation, and ask only for the few candidates that are
            needed to check it. Noise, constraints and the asynchronous mode turn it off.
        accelerate: Also learn each variable's scale at a faster rate; by default as `surrogate`.
        workers: The default population, and the surrogate's batches, are multiples of this.

    Examples:
        >>> opt = CMAES([3.0, -1.0], sigma=0.5, target=1e-8, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [(x[0] - 1) ** 2 + (x[1] - 2) ** 2 for x in batch])
        >>> opt.result.x.round(3)
        array([1., 2.])
    """

    def __init__(
        self,
        x0: Start = None,
        sigma: Sigma = None,
        *,
        popsize: int | None = None,
        covariance: str = "auto",
        surrogate: bool = False,
        accelerate: bool | None = None,
        workers: int = 1,
        **options: Unpack[SharedOptions],
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._algorithm = self._use(
            CMA,
            popsize=None if popsize is None else check_count("popsize", popsize, 2),
            covariance=check_choice("covariance", covariance, FORMS),
            surrogate=check_flag("surrogate", surrogate),
            accelerate=check_flag("accelerate", surrogate if accelerate is None else accelerate),
            workers=check_count("workers", workers),
        )

    @property
    def popsize(self) -> int:
        """The present number of candidates in a generation."""
        return self._algorithm.popsize

    @property
    def covariance(self) -> str:
        """The form of covariance in use."""
        return self._algorithm.form

    @property
    def sigma(self) -> Any:
        """The present standard deviation of each variable."""
        return self._space.gradient(self._algorithm.spread, self._mean, per_log=False)
