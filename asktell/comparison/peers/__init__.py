"""The loops that run other libraries' methods in a comparison, one module a library.

Each has `NAMES` and `run(name, function, problem, **options)`, and is imported on use.
"""

import importlib
from types import ModuleType

# The prefix of a method's name, and the package that has the method.
PACKAGES = {"pycma": "cma", "nevergrad": "nevergrad", "scipy": "scipy"}


def load(library: str) -> ModuleType:
    return importlib.import_module(f".{library}", __name__)
