"""Rules that the sampling methods share."""

import math

import numpy as np

from asktell.arrays import Array, namespace
from asktell.spaces.space import Space

_LEAST_DISCRETE_SPREAD, _MOST_DISCRETE_SPREAD = 0.17, 0.25  # of the step between whole numbers


def default_popsize(dim: int) -> int:
    return 4 + int(3 * math.log(dim))


def by_rank(losses: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The order from best to worst, each rank's weight, and whether all are tied.

    The last axis of `weights` runs over ranks. Ties, failures among them, share their weights.
    """
    order = losses.argsort(kind="stable")
    has_failures = math.isnan(losses.item(order.item(-1)))
    if len(set(losses.tolist())) == len(order) and not has_failures:  # quicker than NumPy's calls
        return order, weights, False
    _, firsts, sizes = np.unique(losses[order], return_index=True, return_counts=True)
    shared = np.add.reduceat(weights, firsts, axis=-1) / sizes
    return order, np.repeat(shared, sizes, axis=-1), len(firsts) == 1 < len(order)


def least_spread(space: Space, mean: np.ndarray, popsize: int) -> np.ndarray:
    """The spread that keeps whole numbers and choices from freezing (Marty et al. 2024)."""
    share = min(_MOST_DISCRETE_SPREAD, max(_LEAST_DISCRETE_SPREAD, popsize / (4 * space.dim)))
    return space.unit(mean) * share


def widest_spread(space: Space, sigma0: Array) -> Array:
    """Beyond a third of the box, mirrored samples are just random."""
    return namespace(sigma0).maximum((space.high - space.low) / 3, sigma0)


def grown(popsize: int, growth: float) -> int:
    """Rounded down, but not by an error of rounding."""
    return int(popsize * growth + 1e-9)
