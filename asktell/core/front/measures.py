"""Dominance and hypervolume. `values` has a row for each point, and every column is minimized."""

import numpy as np
lazy import moocore

_MOST_FOR_SHARES, _MOST_FOR_VOLUME = 3, 4  # objectives; beyond them the exact measure is too slow
_BLOCK = 256  # rows compared with a front at once


def nondominated(values: np.ndarray) -> np.ndarray:
    """The rows that no other beats or equals in every column. Of equal rows, the first."""
    return np.flatnonzero(moocore.is_nondominated(values)) if len(values) else np.empty(0, int)


def layers(values: np.ndarray) -> np.ndarray:
    """The lowest for the rows that nothing dominates, one more for those next behind, and so on."""
    return moocore.pareto_rank(values)


def hypervolume(values: np.ndarray, reference: np.ndarray) -> float:
    return float(moocore.hypervolume(values, ref=reference)) if len(values) else 0.0


def rescaled(values: np.ndarray) -> np.ndarray:
    """Each column from 0 at its best to 1 at its worst."""
    halves = np.asfortranarray(values) / 2  # whose differences cannot overflow
    rises = halves - halves.min(axis=0)
    spans = rises.max(axis=0)
    return rises / np.where(spans > 0, spans, 1)


def leads(values: np.ndarray, front: np.ndarray) -> np.ndarray:
    """For each row and each point of `front`: by how much it is ahead in its best column."""
    lead = front[:, 0] - values[:, :1]
    for column in range(1, front.shape[1]):
        np.maximum(lead, front[:, column] - values[:, column, None], out=lead)
    return lead


def margins(values: np.ndarray, front: np.ndarray) -> np.ndarray:
    """By how much each row could worsen in all columns before `front` dominates it.

    It is the additive epsilon indicator: negative for a row that is dominated already.
    """
    blocks = range(0, len(values), _BLOCK)
    return np.hstack([leads(values[i : i + _BLOCK], front).min(axis=1) for i in blocks])


def improvements(values: np.ndarray, front: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The hypervolume that each row alone would add; with many objectives, a cube inside that."""
    gains = np.maximum(margins(values, front), 0) ** front.shape[1]
    if front.shape[1] <= _MOST_FOR_VOLUME:
        for i in np.flatnonzero(gains):
            box = np.maximum(reference - values[i], 0).prod()
            gains[i] = max(box - hypervolume(np.maximum(front, values[i]), reference), 0)
    return gains


def shares(front: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """The hypervolume that only this point adds; with many objectives, a cube inside that."""
    if front.shape[1] <= _MOST_FOR_SHARES:
        return np.maximum(moocore.hv_contributions(front, ref=reference), 0)  # despite rounding
    sides = np.empty(len(front))
    for start in range(0, len(front), _BLOCK):
        block = front[start : start + _BLOCK]
        lead = leads(block, front)
        np.fill_diagonal(lead[:, start:], (reference - block).max(axis=1))
        sides[start : start + _BLOCK] = lead.min(axis=1)
    return sides ** front.shape[1]


def thinned(front: np.ndarray, count: int) -> np.ndarray:
    """The `count` rows that cover `front` best, in their order. Each column's best is kept."""
    scaled, kept = rescaled(front), np.arange(len(front))
    reference = np.full(front.shape[1], 1.1)
    while (excess := len(kept) - count) > 0:
        worth = shares(scaled[kept], reference)
        worth[scaled[kept].argmin(axis=0)] = np.inf
        # Two close points each add little, and yet one of them is needed. So few go at a time.
        dropped = min(max(excess // 3, 1 + len(kept) // 50), excess)
        kept = np.delete(kept, worth.argsort(kind="stable")[:dropped])
    return kept


def compromise(front: np.ndarray) -> int:
    """The row whose worst column is best, each scaled to the front's range; then by their sum."""
    scaled = rescaled(front)
    return int(np.lexsort((scaled.sum(axis=1), scaled.max(axis=1)))[0])
