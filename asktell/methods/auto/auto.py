"""The default method as users construct it."""

from collections.abc import Iterable
from typing import Unpack

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.optimizer import Optimizer
from asktell.core.options import SharedOptionsAndSigma, Start
from asktell.errors import check_choice, check_count
from asktell.methods.front.search import FrontSearch

from .schedule import PARTS
from .staged_search import StagedSearch


class Auto(Optimizer):
    """The default: it runs the other methods in turn, as what it observes suggests.

    A trust-region search comes first, or with many variables quasi-Newton descent. Then it goes on
    with a coordinate search, or with CMA-ES on growing populations between short local restarts.
    Permutations, and many bits or choices, go to the discrete search.
    `result.notes` says what it chose and why. It spends all of a budget, and without one stops
    when further searches find nothing better. It also takes `residuals=True` and `objectives`.

    Args:
        workers: Batches come in multiples of this.
        without: Parts to leave out: `"trust"`, `"descent"`, `"coordinate"`, `"surrogate"`,
            `"model"`, `"discrete"`, `"multistart"` or `"handover"`.

    Examples:
        >>> opt = Auto([-1.2, 1.0], budget=300, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2 for x in batch])
        >>> opt.result.x.round(4)
        array([1., 1.])
    """

    plans_own_restarts = True
    serves_fronts = True

    def __init__(
        self,
        x0: Start = None,
        *,
        workers: int = 1,
        without: Iterable[str] = (),
        **options: Unpack[SharedOptionsAndSigma],
    ) -> None:
        super().__init__(x0, **options)
        left_out = [without] if isinstance(without, str) else without
        self._use(
            _search,
            workers=check_count("workers", workers),
            without=[check_choice("part", part, PARTS) for part in left_out],
        )


def _search(setup: Setup, *, workers: int, without: list[str]) -> Algorithm:
    if setup.goal == "front":
        return FrontSearch(setup, workers=workers, without=without)
    return StagedSearch(setup, workers=workers, without=without)
