"""The registry of methods. Modules are imported on use, which keeps `import asktell` quick."""

import importlib
import os
import re
from typing import Any

from asktell.errors import unknown_name
lazy from asktell import storage
lazy from asktell.core.optimizer import Optimizer
lazy from asktell.policies.modules import Module, supplying, write_loaded
lazy from asktell.storage.savable import find_class

METHODS = {
    "auto": "auto.auto.Auto",
    "cmaes": "cma.cmaes.CMAES",
    "cem": "sampling.cem.CEM",
    "es": "sampling.gaussian_es.GaussianES",
    "fd": "local.finite_difference.FiniteDifference",
    "trust": "trust.trust_region.TrustRegion",
    "coordinate": "local.coordinate_search.CoordinateSearch",
    "model": "model.model_search.ModelSearch",
    "discrete": "discrete.discrete_search.DiscreteSearch",
    "random": "sampling.random_search.RandomSearch",
    "grid": "sampling.grid_search.GridSearch",
    "reinforce": "policy.reinforce.Reinforce",
    "npg": "policy.npg.NaturalPolicyGradient",
    "ppo": "policy.ppo.PPO",
    "q": "replay.q_learning.QLearning",
    "ddpg": "replay.ddpg.DDPG",
    "sac": "replay.sac.SAC",
}
_IMPORTED_BY_A_GOAL = ("fitting.surveyor", "front.books", "front.recommendation")
_FOR_POLICIES = ("policy.", "replay.")
FOR_FUNCTIONS = [name for name, path in METHODS.items() if not path.startswith(_FOR_POLICIES)]


def method_name(method: str | type[Optimizer]) -> str:
    """The registry's name for a method's class, or for either of its names as people type them."""
    typed = method.__name__ if isinstance(method, type) else str(method)
    wanted = re.sub(r"[-_\s]", "", typed.lower())
    for name, path in METHODS.items():
        if wanted in (name, path.rpartition(".")[2].lower()):
            return name
    raise ValueError(unknown_name("method", typed, METHODS))


def method_class(method: str | type[Optimizer]) -> type[Optimizer]:
    if isinstance(method, type):
        return method
    module, _, class_name = METHODS[method_name(method)].rpartition(".")
    return getattr(importlib.import_module(f".{module}", __name__), class_name)


def create(method: str | type[Optimizer], first_argument: Any, **options: Any) -> Optimizer:
    """An optimizer, by the name of its method.

    Args:
        method: A name such as `"cmaes"`, in any case and with or without hyphens, or a class.
        first_argument: `x0`, or the policy for a method that learns from episodes.
        **options: The method's options.

    Examples:
        >>> create("CMA-ES", [0.0, 0.0], budget=50)
        <CMAES: 2 variables, 0 of 50 evaluations>
    """
    return method_class(method)(first_argument, **options)


def import_for(saved_names: list[str]) -> None:
    """A file can name only classes that are imported. Import its method, or if need be, all."""
    for name, path in METHODS.items():
        if path.rpartition(".")[2] in saved_names:
            method_class(name)
    if not (saved_names and all(map(find_class, saved_names))):
        for module in _IMPORTED_BY_A_GOAL:
            importlib.import_module(f"asktell.core.{module}")
        for name in METHODS:
            method_class(name)


def load(path: str | os.PathLike[str], policy: Module | None = None) -> Optimizer:
    """The optimizer that `opt.save(path)` wrote. No code from the file is run.

    Within one version and platform it goes on bit for bit. A file of an earlier version goes on
    from what the search had learned, and `result.notes` says so.

    Args:
        path: The file.
        policy: If the optimizer's policy has a PyTorch module: one of the same form. It gets the
            weights.

    Raises:
        SavedFileError: The file is truncated, foreign or from a newer release.

    Examples:
        >>> import asktell
        >>> opt = asktell.CMAES([1.0, 2.0], popsize=6)
        >>> batch = opt.ask()
        >>> opt.save("state.zip")
        >>> len(load("state.zip").pending)
        6
    """
    if policy is None:
        return storage.load(path, Optimizer, import_for)
    with supplying(policy):
        opt = storage.load(path, Optimizer, import_for)
    write_loaded(getattr(opt, "policy", None), opt.x)
    return opt
