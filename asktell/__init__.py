"""Black-box optimization and direct policy search behind one ask/tell protocol."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from .methods import METHODS, method_class

if TYPE_CHECKING:
    from .optimizer import Optimizer

_MODULES = {
    "adapters.comparison": ["compare"],
    "adapters.driver": ["maximize", "minimize"],
    "adapters.evaluation": ["read_history"],
    "adapters.gymnasium": ["train"],
    "adapters.plot": ["plot"],
    "batch": ["Batch"],
    "errors": ["BudgetExhausted", "SavedFileError"],
    "optimizer": ["Optimizer"],
    "policies": ["LinearPolicy", "MLPPolicy", "SoftmaxTable"],
    "result": ["Result"],
    "steps": ["SGD", "Adam", "Momentum", "Normalized"],
    "methods.quasi_newton": ["QuasiNewton"],
    "trajectory": ["Trajectory"],
    "variables": ["Choice", "Float", "Int"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names} | {
    path.partition(".")[2]: f"methods.{path.partition('.')[0]}" for path in METHODS.values()
}
__all__ = ["load", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module 'asktell' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load(path: str | os.PathLike[str]) -> "Optimizer":
    """The optimizer that `opt.save(path)` wrote, exactly as it was. Runs no code from the file."""
    from . import storage
    from .optimizer import Optimizer

    for name in METHODS:
        method_class(name)  # a file can name only classes that are already imported
    return storage.load(path, Optimizer)
