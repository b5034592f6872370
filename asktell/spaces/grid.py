"""The values that whole numbers and variables with a step can take."""

from decimal import Decimal

import numpy as np

from asktell.storage import Savable

ON_GRID = 1e-6  # steps: a typed or single-precision value may be this far off
_MOST_DECIMALS = 12


class Grid(Savable):
    """Column `i` takes the values `origins[i] + k * steps[i]`, or any if its step is 0.

    They are counted in units of the last decimal, so that three steps of 0.1 make 0.3.
    """

    def __init__(self, origins: np.ndarray, steps: np.ndarray) -> None:
        self.origins, self.steps = np.where(steps > 0, origins, 0.0), steps
        self.stepped = steps > 0
        self._is_whole = bool(np.isin(steps, (0, 1)).all() and not (self.origins % 1).any())
        self._is_full = bool(self.stepped.all())
        self._units = _decimal_units(self.origins, steps)
        scaled = self._units * np.array([self.origins, steps])
        self._first, self._stride = np.where(self._units > 1, np.rint(scaled), scaled)

    @classmethod
    def continuous(cls, size: int) -> Grid:
        return cls(np.zeros(size), np.zeros(size))

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """In steps from the origin; a continuous column stays as it is."""
        return (rows - self.origins) / np.where(self.stepped, self.steps, 1)

    def at(self, positions: np.ndarray) -> np.ndarray:
        values = (self._first + positions * self._stride) / self._units
        return np.where(self.stepped, values, positions)

    def round(self, rows: np.ndarray) -> np.ndarray:
        rounded = np.rint(rows) if self._is_whole else self.at(np.rint(self.positions(rows)))
        return rounded if self._is_full else np.where(self.stepped, rounded, rows)

    def round_one(self, column: int, value: float) -> float:
        if not self.stepped[column]:
            return value
        position = round((value - self.origins[column]) / self.steps[column])
        return (self._first[column] + position * self._stride[column]) / self._units[column]


def _decimal_units(origins: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """The power of ten that makes both whole; 1 if there is none, as for a third."""
    numbers, where = np.unique([origins, steps], return_inverse=True)
    places = np.array(
        [-int(Decimal(repr(x)).normalize().as_tuple().exponent) for x in numbers.tolist()]
    )
    places = places[where].reshape(2, -1).max(axis=0, initial=0)
    return np.where(places <= _MOST_DECIMALS, 10.0 ** np.minimum(places, _MOST_DECIMALS), 1.0)
