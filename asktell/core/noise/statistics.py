"""Means of repeats, with errors of which two cover the truth, also for few or skewed values."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.special import ndtri, stdtrit

from asktell.arrays import Array
from asktell.core.generation import Generation
from asktell.core.tally import Verdict

_TWO_ERRORS = (1 + math.erf(2 / math.sqrt(2))) / 2
_UNSEEN_OUTLIERS = 1.25  # a sample may hold too few of a rare outcome; allow for this many more
_FALSE_CONFIRMATIONS = 0.04  # over all tests of one run


class NoiseHints(NamedTuple):
    """What the whole run shows of outcomes that a few repeats may miss."""

    luckiest_loss: float
    largest_jump: float  # between results for one point
    is_front: bool = False  # each objective then gets an error, without those two


def moments(losses: np.ndarray) -> tuple[float, float]:
    """The mean and the variance, which is 0 for one value."""
    with np.errstate(over="ignore", invalid="ignore"):
        return float(losses.mean()), float(losses.var(ddof=min(1, len(losses) - 1)))


def summarize(row: Array, repeats: Generation, hints: NoiseHints) -> Verdict | None:
    """What repeats of `row` show; `None` if all failed."""
    usable = np.isfinite(repeats.losses)
    if not usable.any():
        return None
    losses = repeats.losses[usable]
    verdict = Verdict(row, moments(losses)[0], error=_standard_error(losses, hints))
    if repeats.vectors is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            verdict.vector = repeats.vectors[usable].mean(axis=0)
        if hints.is_front:
            columns, none = repeats.vectors[usable].T, NoiseHints(math.nan, 0.0)
            verdict.errors = np.array([_standard_error(column, none) for column in columns])
    if repeats.constraints is not None:
        with np.errstate(over="ignore", invalid="ignore"):
            verdict.constraints = repeats.constraints[usable].mean(axis=0)
        verdict.violation = float(np.maximum(verdict.constraints, 0).sum())
    return verdict


def _standard_error(losses: np.ndarray, hints: NoiseHints) -> float:
    count, (mean, variance) = len(losses), moments(losses)
    if not math.isfinite(mean + variance):
        return math.inf
    is_constant = losses.min() == losses.max()
    outlier = hints.largest_jump if is_constant else float(np.abs(losses - mean).max())
    if math.isfinite(hints.luckiest_loss):
        outlier = max(outlier, mean - hints.luckiest_loss)
    if count == 1:
        return _UNSEEN_OUTLIERS * outlier or math.inf
    plain = math.sqrt(variance / count)
    for_few_values = plain * float(stdtrit(count - 1, _TWO_ERRORS)) / 2  # Student's t
    return max(for_few_values, math.hypot(plain, _UNSEEN_OUTLIERS * outlier / count))


def confirms(verdict: Verdict, target_loss: float, attempt: int) -> bool:
    """Whether the true loss is at most the target. Each attempt gets a smaller share of the
    chance of error, so that the shares of any number of attempts have a bounded sum."""
    chance = _FALSE_CONFIRMATIONS / (attempt * (attempt + 1))
    margin = -float(ndtri(chance)) * (verdict.error or 0.0)
    return not verdict.violation and verdict.loss + margin <= target_loss
