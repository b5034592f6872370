"""The discrete search as users construct it."""

from typing import Unpack

from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_count

from .search import IteratedSearch


class DiscreteSearch(Optimizer):
    """A local search for bits, choices and permutations, which learns what to change.

    It spends all of a budget, and without one stops when further searches find nothing better.
    Numbers move one at a time, so where they matter much, `Auto` does better.

    Args:
        workers: The size of a batch.

    Examples:
        >>> from asktell import Int
        >>> opt = DiscreteSearch({"take": Int(0, 1, shape=6)}, target=0, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [abs(x["take"] @ [1, 2, 4, 8, 16, 32] - 37) for x in batch])
        >>> opt.result.x
        {'take': array([1, 0, 1, 0, 0, 1])}
    """

    plans_own_restarts = True

    def __init__(
        self,
        x0: Start = None,
        sigma: Sigma = None,
        *,
        workers: int = 1,
        **options: Unpack[SharedOptions],
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self._use(IteratedSearch, workers=check_count("workers", workers))
