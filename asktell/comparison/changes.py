"""Whether a function still gives what it gave at recorded points."""

import math
import warnings

import numpy as np
import scipy.stats

from .problem import Problem, Sample

_ROUNDING = 1e-13  # relative; threads may add up the same terms in another order
_FALSE_ALARMS = 1e-4  # for one sample of a noisy function; an alarm costs all kept runs
_FEWEST_DISTINCT = 3  # values, for two equal lists of noisy losses to be no accident


def differs(problem: Problem, sample: Sample) -> bool:
    """Evaluate the sample's point again. Under noise, a difference must be more than chance."""
    point = np.array(sample.point)
    losses = problem.losses_at(point)
    if _equal(losses, sample.losses):
        return False
    if not problem.noisy:
        return True
    # An environment, or noise from the global generators, repeats exactly under the judge's seeds.
    if len(set(losses)) >= _FEWEST_DISTINCT and _equal(losses, problem.losses_at(point)):
        return True
    return _chance_of_gap(losses, sample.losses) < _FALSE_ALARMS


def _equal(first: list[float], second: list[float]) -> bool:
    return np.allclose(first, second, rtol=_ROUNDING, atol=0, equal_nan=True)


def _chance_of_gap(first: list[float], second: list[float]) -> float:
    """The p-value of Welch's test on the finite values; NaN if there are too few."""
    finite = [[loss for loss in losses if math.isfinite(loss)] for losses in (first, second)]
    if sorted(map(len, finite)) == [0, len(first)] and len(first) >= _FEWEST_DISTINCT:
        return 0.0  # all failed on one side, and none on the other
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # SciPy warns of constant and of short samples
        return float(scipy.stats.ttest_ind(*finite, equal_var=False).pvalue)
