"""Any method, by name, set up to search a policy's parameters."""

from typing import Any

from asktell.core.optimizer import Optimizer
from asktell.methods import METHODS, method_class
from asktell.policies import Policy

POLICY_GRADIENTS = ("reinforce", "npg", "ppo")

# Observations are normalized and actions scaled, so the same sizes suit every environment.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "cmaes": {"sigma": 1.0},
    "cem": {"sigma": 1.0},
    "es": {"sigma": 1.0},
    "random": {"sigma": 1.0},
    "ars": {"sigma": 0.3, "shaping": "ars", "popsize": 16, "top": 4, "step": 0.1},
}


def method_name(typed: Any) -> str:
    """The registry's name for a method, or "ars", which is a setting of `GaussianES`."""
    if str(typed).strip().lower() == "ars":
        return "ars"
    class_name = method_class(typed).__name__
    for name, path in METHODS.items():
        if path.endswith(f".{class_name}"):
            return name
    raise ValueError(f"{class_name} is not in asktell.methods.METHODS")


def create_for_policy(method: str, policy: Policy, **options: Any) -> Optimizer:
    name = method_name(method)
    first = policy if name in POLICY_GRADIENTS else policy.x0
    if name not in POLICY_GRADIENTS:
        options = {"maximize": True, "noisy": True} | _DEFAULTS.get(name, {}) | options
    return method_class("es" if name == "ars" else name)(first, **options)
