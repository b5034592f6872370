"""The loops that run other libraries' methods in a comparison, one module a library.

Each has `NAMES` and `run(name, function, problem, **options)`, and is imported on use.
"""

import importlib
from types import ModuleType

import numpy as np

from asktell.comparison.problem import Problem

# The prefix of a method's name, and the package that has the method.
PACKAGES = {"pycma": "cma", "nevergrad": "nevergrad", "scipy": "scipy", "pymoo": "pymoo"}


def load(library: str) -> ModuleType:
    return importlib.import_module(f".{library}", __name__)


def check(library: str, problem: Problem) -> None:
    """Raise if the library cannot take the problem."""
    if problem.objectives > 1 and library not in ("pymoo", "nevergrad"):
        raise ValueError(f"{library} takes one objective; auto, pymoo and nevergrad take several")
    if library == "pymoo" and problem.objectives == 1:
        raise ValueError("pymoo is a peer for several objectives; give their number as objectives")
    if library == "pymoo" and not np.isfinite(problem.high - problem.low).all():
        raise ValueError("pymoo needs a low and a high bound for every variable")
