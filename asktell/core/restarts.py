"""Where a method starts again, with what population, and where else it may look."""

import math

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.errors import check_choice, check_count
from asktell.spaces.space import Space
from asktell.storage import Savable

_SPARE_RADII = (-1.5, 0.2)  # powers of ten
_MOST_DOUBLINGS = 9  # as in the IPOP paper


class Restarts(Savable):
    """IPOP doubles the population each time (Auger and Hansen 2005). BIPOP spends as many
    evaluations again on small populations with small steps (Hansen 2009).
    """

    def __init__(self, restarts: int | str | None) -> None:
        self._bipop = False
        if isinstance(restarts, str):
            self._bipop = check_choice("restarts", restarts.lower(), ("ipop", "bipop")) == "bipop"
        unlimited = isinstance(restarts, str) or restarts is True
        self.left = math.inf if unlimited else check_count("restarts", restarts or 0, 0)
        self._doublings = 0
        self._in_small_run = False
        self._lead_of_large_runs = 0
        self._began = 0

    @property
    def option(self) -> int | str:
        """The value of `restarts` that allows as many as are left."""
        return ("bipop" if self._bipop else "ipop") if self.left == math.inf else int(self.left)

    def next_run(self, evaluations: int, rng: np.random.Generator) -> tuple[float, float]:
        """The factors on the first run's population and step size."""
        spent, self._began = evaluations - self._began, evaluations
        self._lead_of_large_runs += -spent if self._in_small_run else spent
        self.left -= 1
        self._in_small_run = self._bipop and self._growth > 1 and self._lead_of_large_runs > 0
        if self._in_small_run:
            return (self._growth / 2) ** (rng.random() ** 2), 10 ** (-2 * rng.random())
        self._doublings += 1
        return self._growth, 1.0

    @property
    def _growth(self) -> float:
        return population_growth(self._doublings)


def population_growth(restarts: int) -> float:
    """IPOP's factor on the first population."""
    return 2.0 ** min(restarts, _MOST_DOUBLINGS)


def spare_steps(count: int, dim: int, rng: np.random.Generator) -> np.ndarray:
    """Random moves of many lengths, in sigmas, for candidates that no method has chosen."""
    radii = 10 ** rng.uniform(*_SPARE_RADII, (count, 1))
    return radii * rng.standard_normal((count, dim))


def fresh_start(space: Space, centre: Array, sigma: Array, rng: np.random.Generator) -> Array:
    """A random point within two `sigma` of `centre`, with the window moved into the box."""
    middle, reach, low, high = map(arrays.to_numpy, (centre, 2 * sigma, space.low, space.high))
    inset = np.minimum(reach / 4, (high - low) / 10)
    first = np.maximum(np.minimum(middle - reach, high - inset - 2 * reach), low + inset)
    return arrays.like(rng.uniform(first, np.minimum(first + 2 * reach, high - inset)), centre)
