"""COCO's BBOB functions as problems for `compare`."""

import numpy as np

from ..errors import require
from .comparison.problem import Problem

GROUPS = {
    "separable": range(1, 6),
    "moderate": range(6, 10),
    "ill-conditioned": range(10, 15),
    "multimodal": range(15, 20),
    "weak structure": range(20, 25),
}


def bbob(function: int, dim: int, instance: int) -> Problem:
    """One of the 24 functions in [-5, 5], with a start in [-4, 4] that the arguments fix."""
    bare = require("cocoex", "compare").BareProblem("bbob", function, dim, instance)
    rng = np.random.default_rng([function, dim, instance])
    start, edge = rng.uniform(-4, 4, dim), np.full(dim, 5.0)
    seed = int(rng.integers(1, 2**31))
    return Problem(bare, start, -edge, edge, seed, optimum=bare.best_value())
