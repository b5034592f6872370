"""Under noise, the front is judged by models of the outputs and not by lucky samples."""

import numpy as np

from asktell.storage import Savable

from .evaluated import Evaluated
from .surrogates import Surrogates

_STALE = 0.8  # an estimate is renewed once it rests on less than this share of the results
_CAUTION = 1.0  # deviations by which a noisy constraint must be met
_LEAST_REPEATS = 8  # that must all agree before an objective counts as exact


class Smoother(Savable):
    """Outputs that repeats show to be exact, as a cost or a constraint often is, stay as told."""

    def __init__(self, sigma: np.ndarray) -> None:
        self._surrogates = Surrogates(sigma, smooth=False)
        self._noisy_columns: list[int] = []

    def smooth(self, known: Evaluated) -> None:
        """Afterwards, every point of the front has a recent estimate."""
        columns = self._columns_to_smooth(known)
        while len(stale := known.front[known.smoothed_at[known.front] <= _STALE * known.told]):
            centre = stale[-1]
            inner = np.append(self._inner_rows(known, columns, centre), centre)
            for column in columns:
                caution = 0 if column < known.objectives else _CAUTION
                estimates = self._surrogates[column].predict(known.points[inner], caution)
                known.estimates[inner, column] = estimates
            known.smoothed_at[inner] = known.told
            known.sort_out()

    def _inner_rows(self, known: Evaluated, columns: list[int], centre: int) -> np.ndarray:
        """Fit the models about `centre`. Returns the rows that lie well inside all their data."""
        inner = np.arange(len(known))
        for column in columns:
            rows = self._surrogates[column].fit(known, column, centre, noisy=True)
            if len(rows) < len(known):
                inner = np.intersect1d(inner, rows[: 2 * len(rows) // 3])
        return inner

    def _columns_to_smooth(self, known: Evaluated) -> list[int]:
        _, first, same = np.unique(known.keys, return_index=True, return_inverse=True)
        differs = (known.outputs != known.outputs[first[same]]).any(axis=0)
        columns = set(self._noisy_columns) | set(np.flatnonzero(differs).tolist())
        self._noisy_columns = sorted(column for column in columns if column < len(differs))
        if len(known) - len(first) < _LEAST_REPEATS:
            return sorted({*self._noisy_columns, *range(known.objectives)})
        exact = np.setdiff1d(np.arange(len(differs)), self._noisy_columns)
        known.estimates[:, exact] = known.outputs[:, exact]
        known.sort_out()
        return self._noisy_columns
