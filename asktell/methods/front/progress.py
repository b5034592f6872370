"""When a search without a budget may stop."""

import numpy as np

from asktell.core.front import measures
from asktell.storage import Savable

from .evaluated import Evaluated

_FIRST_LOOK, _LOOK_A_COORDINATE = 100, 20  # evaluations; each later look comes at twice as many
_LEAST_ADVANCE = 1e-3  # beside the front's range
_LEAST_RELIEF = 0.99  # the share of a violation that may be left


class Standstill(Savable):
    """Compares the front with what it was after half as many evaluations."""

    def __init__(self, dim: int, told: int = 0) -> None:
        self._next_look = told + _FIRST_LOOK + _LOOK_A_COORDINATE * dim
        self._earlier: tuple[np.ndarray, float] | None = None

    def is_reached(self, known: Evaluated) -> bool:
        if known.told < self._next_look or not len(known.front):
            return False
        self._next_look = 2 * known.told
        earlier, violation = self._earlier, float(known.violations(known.front).max())
        self._earlier = known.estimates[known.front], violation
        if earlier is None or violation < _LEAST_RELIEF * earlier[1]:
            return False
        # Thinning and noise also change a front, but as much for the worse as for the better.
        old, new = known.scale(earlier[0]), known.scaled(known.front)
        advance = measures.margins(new, old).mean() - measures.margins(old, new).mean()
        return bool(violation or advance < _LEAST_ADVANCE)
