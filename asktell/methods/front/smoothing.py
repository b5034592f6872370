"""Under noise, the front is judged by models of the outputs and not by lucky samples."""

import numpy as np

from asktell.storage import Savable

from .evaluated import Evaluated
from .surrogates import Surrogates

_STALE = 0.8  # an estimate is renewed once it rests on less than this share of the results
_CAUTION = 1.0  # deviations by which a noisy constraint must be met
_LEAST_REPEATS = 8  # before they are trusted to show how large the noise is
_LEEWAY = 6.0  # standard errors; a model that is farther from a point's own results is wrong
_INNER_SHARE = 2 / 3  # of a fit's points; those on its rim are poorly estimated


class Repeats:
    """For each row, the mean of the results at its point, and by how much that may be wrong."""

    def __init__(self, known: Evaluated) -> None:
        _, first, same, counts = np.unique(
            known.keys, return_index=True, return_inverse=True, return_counts=True
        )
        rises = known.outputs - known.outputs[first[same]]  # exactly 0 where an output is exact
        sums = np.column_stack([np.bincount(same, column) for column in rises.T])
        mean_rises = (sums / counts[:, None])[same]
        self.means = known.outputs[first[same]] + mean_rises
        spare = len(known) - len(first)
        deviations = np.sqrt(((rises - mean_rises) ** 2).sum(axis=0) / max(spare, 1))
        if spare < _LEAST_REPEATS:
            deviations[: known.objectives] = np.inf
        self.noisy_columns = np.flatnonzero(deviations)
        self.errors = deviations / np.sqrt(counts[same, None])


class Smoother(Savable):
    """Outputs that repeats show to be exact, as a cost or a constraint often is, stay as told."""

    def __init__(self, sigma: np.ndarray) -> None:
        self._surrogates = Surrogates(sigma, smooth=False)

    def smooth(self, known: Evaluated) -> None:
        """Afterwards, every point of the front has a recent estimate."""
        repeats = Repeats(known)
        leeway = _LEEWAY * repeats.errors
        while True:
            is_wrong = np.abs(known.estimates - repeats.means) > leeway
            known.estimates[is_wrong] = repeats.means[is_wrong]
            known.sort_out()
            stale = known.front[known.smoothed_at[known.front] <= _STALE * known.told]
            if not len(stale):
                return
            self._estimate_about(known, stale[-1], repeats.noisy_columns.tolist())

    def _estimate_about(self, known: Evaluated, centre: int, columns: list[int]) -> None:
        inner = np.arange(len(known))
        for column in columns:
            rows = self._surrogates[column].fit(known, column, centre, noisy=True)
            if len(rows) < len(known):
                inner = np.intersect1d(inner, rows[: int(_INNER_SHARE * len(rows))])
        inner = np.append(inner, centre)
        for column in columns:
            caution = 0 if column < known.objectives else _CAUTION
            estimates = self._surrogates[column].predict(known.points[inner], caution)
            known.estimates[inner, column] = estimates
        known.smoothed_at[inner] = known.told
