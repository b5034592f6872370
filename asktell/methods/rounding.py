"""How coarsely an objective's values are rounded, as their digits show."""

import math

import numpy as np

from asktell.storage import Savable

_FULL_DIGITS = 13  # a double with this many has not been through a text format
_SINGLE = float(np.finfo(np.float32).eps)
_DOUBLE = 2e-16  # not a power of two, or steps made from it would give round values


class Rounding(Savable):
    """Values may be printed to so many digits, or decimals, or held in single precision.

    Exact values at round points look rounded too, until one value shows all its digits.
    """

    def __init__(self) -> None:
        self._digits = 0
        self._last_place = math.inf  # the lowest power of ten in any value
        self._fits_single = True

    def see(self, losses: np.ndarray) -> None:
        if self.is_exact:
            return
        for loss in losses[(np.abs(losses) < 1e38) & (losses != 0)].tolist():
            mantissa, exponent = np.format_float_scientific(abs(loss), trim="-").split("e")
            digits = len(mantissa.replace(".", ""))
            self._digits = max(self._digits, digits)
            self._last_place = min(self._last_place, int(exponent) - digits + 1)
            self._fits_single &= float(np.float32(loss)) == loss

    @property
    def is_exact(self) -> bool:
        return self._digits >= _FULL_DIGITS and not self._fits_single

    @property
    def is_single(self) -> bool:
        return self.relative == _SINGLE

    @property
    def relative(self) -> float:
        """The largest gap between neighbouring values, beside their size."""
        if self.is_exact or not self._digits:
            return _DOUBLE
        return max(10.0 ** (1 - self._digits), _SINGLE * self._fits_single)

    def relative_at(self, loss: float) -> float:
        return max(self.relative, self.absolute / abs(loss)) if abs(loss) > 0 else self.relative

    @property
    def absolute(self) -> float:
        """The gap that remains near 0."""
        is_printed = 0 < self._digits < _FULL_DIGITS
        return 10.0**self._last_place if is_printed else 0.0
