"""A variable's values over a study, as figures and models need them."""

from dataclasses import dataclass

import numpy as np

_LEVELS = 1000  # that stand for a whole range
_FEW = 20  # a variable that took no more values than this is varied over those alone


@dataclass(frozen=True)
class Column:
    """For a choice, `numbers` are positions in `options`."""

    name: str
    numbers: np.ndarray
    options: list[str] | None = None
    log: bool = False

    def positions(self, rows: np.ndarray) -> np.ndarray:
        """The numbers in `rows`, from 0 for the least to 1 for the greatest. Choices stay whole."""
        numbers = self.numbers[rows].astype(float)
        if self.options is not None:
            return numbers
        numbers = np.log(numbers) if self.log else numbers / 2  # a half cannot overflow
        return (numbers - numbers.min()) / (np.ptp(numbers) or 1.0)

    def levels(self, rows: np.ndarray) -> np.ndarray:
        """Positions that cover what was tried in `rows` evenly."""
        tried = np.unique(self.positions(rows))
        is_discrete = self.options is not None or len(tried) <= min(_FEW, len(rows) / 2)
        return tried if is_discrete else np.linspace(0, 1, _LEVELS)

    def text(self, row: int) -> str:
        number = self.numbers[row]
        return shown(number) if self.options is None else self.options[int(number)]


def shown(number: float) -> str:
    is_whole = abs(number) < 2**53 and number == int(number)
    return str(int(number)) if is_whole else f"{number:.6g}"
