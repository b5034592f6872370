"""The registry of methods. Modules are imported on use, which keeps `import asktell` quick."""

import importlib
import os
from typing import TYPE_CHECKING, Any

from ..errors import unknown_name

if TYPE_CHECKING:
    from ..optimizer import Optimizer

METHODS = {
    "auto": "auto.Auto",
    "cmaes": "cmaes.CMAES",
    "cem": "cem.CEM",
    "es": "gaussian_es.GaussianES",
    "fd": "finite_difference.FiniteDifference",
    "coordinate": "coordinate_search.CoordinateSearch",
    "model": "model_search.ModelSearch",
    "random": "random_search.RandomSearch",
    "grid": "grid_search.GridSearch",
    "reinforce": "reinforce.Reinforce",
    "npg": "npg.NaturalPolicyGradient",
    "ppo": "ppo.PPO",
}


def method_class(method: "str | type[Optimizer]") -> "type[Optimizer]":
    """The class for a method's name or class name, in any case and with or without hyphens."""
    if isinstance(method, type):
        return method
    wanted = str(method).strip().lower().replace("-", "").replace("_", "")
    for name, path in METHODS.items():
        module, _, class_name = path.partition(".")
        if wanted in (name, class_name.lower()):
            return getattr(importlib.import_module(f".{module}", __name__), class_name)
    raise ValueError(unknown_name("method", method, METHODS))


def create(method: "str | type[Optimizer]", first_argument: Any, **options: Any) -> "Optimizer":
    return method_class(method)(first_argument, **options)


def load(path: str | os.PathLike[str]) -> "Optimizer":
    """The optimizer that `opt.save(path)` wrote, exactly as it was. Runs no code from the file."""
    from .. import storage
    from ..optimizer import Optimizer

    for name in METHODS:
        method_class(name)  # a file can name only classes that are already imported
    return storage.load(path, Optimizer)
