"""COCO's BBOB functions."""

from collections.abc import Callable

import numpy as np

from asktell.errors import require

FUNCTIONS = range(1, 25)
EDGE = 5.0  # of the box, in each direction
START_EDGE = 4.0  # COCO's advice for starts
_MOST_VARIABLES = 54
_LAST_INSTANCE = 100_000
GROUPS = {
    "separable": range(1, 6),
    "moderate": range(6, 10),
    "ill-conditioned": range(10, 15),
    "multimodal": range(15, 20),
    "weak structure": range(20, 25),
}


def check(function: int, dim: int, instance: int) -> None:
    """Raise for what COCO would answer by ending the process, or with NaN."""
    if function not in FUNCTIONS:
        raise ValueError(f"BBOB has the functions 1 to 24; got {function}")
    if not 2 <= dim <= _MOST_VARIABLES:
        raise ValueError(f"BBOB takes 2 to {_MOST_VARIABLES} variables; got {dim}")
    if not 0 <= instance <= _LAST_INSTANCE:
        raise ValueError(f"BBOB takes seeds from 0 to {_LAST_INSTANCE}; got {instance}")


def bbob(function: int, dim: int, instance: int) -> tuple[Callable[[np.ndarray], float], float]:
    """One of the 24 functions, and its least value."""
    check(function, dim, instance)
    bare = require("cocoex", "compare").BareProblem("bbob", function, dim, instance)
    return bare, bare.best_value()
