"""COCO's BBOB functions as problems for `compare`."""

import numpy as np

from asktell.comparison.problem import Problem
from asktell.errors import require

FUNCTIONS = range(1, 25)
_MOST_VARIABLES, _LAST_INSTANCE = 54, 100_000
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


def bbob(function: int, dim: int, instance: int) -> Problem:
    """One of the 24 functions in [-5, 5], with a start in [-4, 4] that the arguments fix."""
    check(function, dim, instance)
    bare = require("cocoex", "compare").BareProblem("bbob", function, dim, instance)
    rng = np.random.default_rng([function, dim, instance])
    start, edge = rng.uniform(-4, 4, dim), np.full(dim, 5.0)
    seed = int(rng.integers(1, 2**31))
    return Problem(bare, start, -edge, edge, seed, optimum=bare.best_value())
