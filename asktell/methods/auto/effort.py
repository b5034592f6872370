"""How `Auto` shares evaluations between local restarts and CMA-ES."""

import math

from asktell.storage import Savable

from .findings import Incumbent
from .stages import GlobalStage, LocalStage

# Of CMA-ES's evaluations, and the factor by which each search's outcome changes it.
_FIRST_LOCAL_SHARE, _LEAST_LOCAL_SHARE, _MOST_LOCAL_SHARE = 0.25, 0.125, 8.0
_SHIFT = 4.0
_SAME_OPTIMUM = 1e-6  # relative to the loss


class Effort(Savable):
    """CMA-ES pays where the optima lie in a funnel, and then finds what local searches cannot.
    Without one it returns to the widest basin, and many short restarts do better.
    """

    def __init__(self) -> None:
        self.local_spent = self.global_spent = 0
        self._local_share = _FIRST_LOCAL_SHARE
        self._best_of_restarts = (math.inf, math.inf)  # a rank

    def note_local(self, done: LocalStage) -> None:
        self.local_spent += done.spent
        if not done.polishes:
            self._best_of_restarts = min(self._best_of_restarts, done.best_rank)
            if done.won and self.global_spent:
                self._shift(_SHIFT)

    def note_global(self, done: GlobalStage, incumbent: Incumbent) -> None:
        self.global_spent += done.spent
        loss = done.best_rank[1]
        is_known = not done.won and abs(loss - incumbent.loss) <= _SAME_OPTIMUM * abs(loss)
        has_paid = done.best_rank < self._best_of_restarts and not is_known
        self._shift(1 / _SHIFT if has_paid else _SHIFT)

    def _shift(self, factor: float) -> None:
        share = factor * self._local_share
        self._local_share = min(max(share, _LEAST_LOCAL_SHARE), _MOST_LOCAL_SHARE)

    def favours_local(self, lead: float) -> bool:
        """`lead` is what local searches may spend before any CMA-ES."""
        return self.local_spent < self._local_share * self.global_spent + lead
