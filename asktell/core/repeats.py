"""What the repeats in a table of evaluations show."""

import numpy as np

from .generation import Generation
from .noise.detection import differs
from .noise.statistics import NoiseHints, summarize
from .tally import Verdict
from .trials import Table


def holds_noise(table: Table, is_front: bool) -> bool:
    """Whether some point gave two values."""
    worked = table.select(np.isfinite(table.losses))
    if not len(worked.ids):
        return False
    _, first, same = np.unique(worked.rows, axis=0, return_index=True, return_inverse=True)
    columns = worked.vectors.T if is_front else [worked.losses]
    return any(differs(each[first][same.ravel()], each, float(np.ptp(each))) for each in columns)


def best_repeated(table: Table) -> Verdict | None:
    """Of the feasible points that were evaluated more than once, the best with its error added."""
    worked = table.select(np.isfinite(table.losses))
    rows, same, counts = np.unique(worked.rows, axis=0, return_inverse=True, return_counts=True)
    verdicts = []
    for i in np.flatnonzero(counts > 1):
        repeats = worked.select(same.ravel() == i)
        constraints = repeats.constraints if repeats.constraints.shape[1] else None
        hints = NoiseHints(luckiest_loss=repeats.losses.min(), largest_jump=np.ptp(repeats.losses))
        verdicts.append(summarize(rows[i], Generation(None, repeats.losses, constraints), hints))
    feasible = [verdict for verdict in verdicts if verdict and not verdict.violation]
    return min(feasible, key=lambda verdict: verdict.loss + (verdict.error or 0), default=None)
