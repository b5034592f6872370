"""The registry of methods. Modules are imported on use, which keeps `import asktell` quick."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from asktell.errors import unknown_name

if TYPE_CHECKING:
    from asktell.core.optimizer import Optimizer

METHODS = {
    "auto": "auto.auto.Auto",
    "cmaes": "cma.cmaes.CMAES",
    "cem": "sampling.cem.CEM",
    "es": "sampling.gaussian_es.GaussianES",
    "fd": "local.finite_difference.FiniteDifference",
    "coordinate": "local.coordinate_search.CoordinateSearch",
    "model": "model.model_search.ModelSearch",
    "random": "sampling.random_search.RandomSearch",
    "grid": "sampling.grid_search.GridSearch",
    "reinforce": "policy.reinforce.Reinforce",
    "npg": "policy.npg.NaturalPolicyGradient",
    "ppo": "policy.ppo.PPO",
}


def method_class(method: "str | type[Optimizer]") -> "type[Optimizer]":
    """The class for a method's name or class name, in any case and with or without hyphens."""
    if isinstance(method, type):
        return method
    wanted = str(method).strip().lower().replace("-", "").replace("_", "")
    for name, path in METHODS.items():
        module, _, class_name = path.rpartition(".")
        if wanted in (name, class_name.lower()):
            return getattr(importlib.import_module(f".{module}", __name__), class_name)
    raise ValueError(unknown_name("method", method, METHODS))


def create(method: "str | type[Optimizer]", first_argument: Any, **options: Any) -> "Optimizer":
    return method_class(method)(first_argument, **options)


def load(path: str | os.PathLike[str]) -> "Optimizer":
    """The optimizer that `opt.save(path)` wrote, exactly as it was. Runs no code from the file."""
    from asktell import storage
    from asktell.core.optimizer import Optimizer

    for name in METHODS:
        method_class(name)  # a file can name only classes that are already imported
    return storage.load(path, Optimizer)
