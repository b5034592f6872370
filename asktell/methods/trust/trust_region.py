"""The trust-region search as users construct it."""

import functools
from typing import Unpack

from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_count

from .search import TrustSearch
from .squares_search import SquaresSearch


class TrustRegion(Optimizer):
    """A local search that models the objective and each constraint from the points so far.

    It takes about one evaluation a step, and finds the nearest optimum. It suits expensive smooth
    objectives, also with rounded or noisy values, failures, constraints and whole numbers. A step
    takes milliseconds. At most 100 coordinates. With `residuals=True` it models each residual.

    Args:
        workers: The size of a batch.

    Examples:
        >>> opt = TrustRegion([0.0, 0.0], budget=30, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [-x.sum() for x in batch], [[x @ x - 1] for x in batch])
        >>> opt.result.x.round(4)
        array([0.7071, 0.7071])
    """

    searches_orders = False

    def __init__(
        self, x0: Start, sigma: Sigma = None, *, workers: int = 1, **options: Unpack[SharedOptions]
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        kind = SquaresSearch if options.get("residuals") else TrustSearch
        search = functools.partial(kind, widest=self._space.local_sigma())
        self._use(search if sigma is None else kind, workers=check_count("workers", workers))
