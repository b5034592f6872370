"""Reading SciPy's linear constraints, which a space can hold at every candidate."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np

from .constraints import listed
from .polytope import POLYTOPE_LIMIT, LinearLimits
from .variables import Choice


def can_hold(constraint: Any, x0: object) -> bool:
    """Whether it is linear, in a space that is small enough, and leaves out every choice."""
    is_small = hasattr(constraint, "A") and constraint.A.shape[1] <= POLYTOPE_LIMIT
    return is_small and not _choices_in(constraint, x0)


def as_function(constraint: Any) -> object:
    """One that is held, for code that only evaluates constraints and so cannot promise that."""
    constraint = copy.copy(constraint)
    constraint.keep_feasible = False
    return constraint


def read_linear(given: object, x0: object, size: int) -> LinearLimits | None:
    parts = [_read_one(constraint, x0, size) for constraint in listed(given)]
    return LinearLimits(*map(np.concatenate, zip(*parts))) if parts else None


def _read_one(constraint: Any, x0: object, size: int) -> LinearLimits:
    if not hasattr(constraint, "A"):
        raise TypeError(
            f"an optimizer's constraints= takes SciPy's LinearConstraint; got {constraint!r:.80}. "
            "Give the values of other constraints to tell, or their functions to minimize"
        )
    matrix = _matrix(constraint)
    if matrix.shape[1] != size:
        raise ValueError(f"a linear constraint has {matrix.shape[1]} columns for {size} variables")
    if names := _choices_in(constraint, x0):
        raise ValueError(f"a linear constraint cannot be held on the choice {names[0]!r}")
    low, high = (np.broadcast_to(side, len(matrix)) for side in (constraint.lb, constraint.ub))
    if not (
        np.isfinite(matrix).all() and ((low <= high) & (low < np.inf) & (high > -np.inf)).all()
    ):
        raise ValueError(
            "a linear constraint needs finite coefficients, and each lower limit at most its upper "
            f"limit; got the limits {low} and {high}"
        )
    return LinearLimits(matrix, low.astype(float), high.astype(float))


def _matrix(constraint: Any) -> np.ndarray:
    matrix = constraint.A
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, float)


def _choices_in(constraint: object, x0: object) -> list[str]:
    variables = x0.items() if isinstance(x0, Mapping) else ()
    used = np.count_nonzero(_matrix(constraint), axis=0) if variables else ()
    return [
        name for (name, kind), is_used in zip(variables, used) if is_used and type(kind) is Choice
    ]
