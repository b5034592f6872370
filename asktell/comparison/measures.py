"""The numbers that a comparison reports, computed from first hits: one row a run, one column a
target, infinity for a miss."""

import math
from typing import NamedTuple

import numpy as np

_RESAMPLES = 2000
_MISS_IN_BUDGETS = 2.0


class Ratio(NamedTuple):
    """An evaluation ratio with its 95 % interval. Each is NaN where the runs cannot give it."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if math.isnan(self.value):
            return "-"
        interval = "" if math.isnan(self.low) else f" ({self.low:.2f} to {self.high:.2f})"
        return f"{self.value:.2f}{interval}"


def evaluation_ratio(theirs: np.ndarray, ours: np.ndarray, budgets: np.ndarray) -> Ratio:
    """The geometric mean of their count over ours, over the targets that either side hit.

    A miss costs twice the budget. The bootstrap draws whole pairs of runs, because the targets
    of one run are far from independent.
    """
    miss = _MISS_IN_BUDGETS * np.asarray(budgets)[:, None]
    logs = np.log(np.minimum(theirs, miss) / np.minimum(ours, miss)).sum(axis=1)
    counts = np.isfinite(np.minimum(theirs, ours)).sum(axis=1)
    logs, counts = logs[counts > 0], counts[counts > 0]
    if not len(counts):
        return Ratio(math.nan, math.nan, math.nan)
    value = math.exp(logs.sum() / counts.sum())
    if len(counts) == 1:
        return Ratio(value, math.nan, math.nan)
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(counts), size=len(counts)) for _ in range(_RESAMPLES))
    means = [logs[rows].sum() / counts[rows].sum() for rows in draws]
    return Ratio(value, *np.exp(np.quantile(means, [0.025, 0.975])).tolist())


def share_hit(hits: np.ndarray, evaluations: np.ndarray) -> np.ndarray:
    """The share of all targets that were hit within each number of evaluations."""
    return np.searchsorted(np.sort(hits, axis=None), evaluations, side="right") / hits.size
