"""Policies made of the user's PyTorch module: a file holds their weights, and never their code."""

import contextlib
import importlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np
lazy import torch

from asktell.arrays import Array
from asktell.errors import SavedFileError
from asktell.storage import Record, Recordable

from .distributions import Distribution
from .policy import Policy

type Module = torch.nn.Module

_SUPPLIED: ContextVar[Module | None] = ContextVar("supplied module", default=None)


class ModuleNeeded(SavedFileError):
    """A file holds the weights of a module, and none was supplied."""


class ModulePolicy(Policy):
    """What the rest of the project knows of `TorchPolicy`, without importing PyTorch."""

    module: Module

    def write(self, x: np.ndarray) -> None:
        raise NotImplementedError

    def restore(self, weights: ModuleWeights) -> None:
        """Take on saved weights, or raise if they do not fit. `module` stays as it is."""
        raise NotImplementedError


class ModuleWeights(Recordable):
    """Stands for a `ModulePolicy` in a file, and is read back as one, on the supplied module.

    `shapes` names the trainable parameters in their order in `x0`. `fixed` holds the other
    parameters and the buffers.
    """

    def __init__(
        self,
        shapes: dict[str, list[int]],
        fixed: dict[str, Array],
        distribution: Distribution,
        x0: np.ndarray,
    ) -> None:
        self.shapes, self.fixed, self.distribution, self.x0 = shapes, fixed, distribution, x0

    def to_record(self) -> Record:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record) -> ModulePolicy:
        if (module := _SUPPLIED.get()) is None:
            raise ModuleNeeded(
                "it holds the weights of a PyTorch module, but not its code. Pass such a module "
                "as policy= (on the command line, --policy module:function)"
            )
        weights = cls(**record)
        policy = module_policy(module, weights.distribution)
        policy.restore(weights)
        return policy


def module_policy(module: Module, distribution: Distribution) -> ModulePolicy:
    if not hasattr(module, "named_parameters") or isinstance(module, type):
        raise TypeError(f"policy must be a torch.nn.Module or an asktell Policy; got {module!r}")
    adapter = importlib.import_module("asktell.adapters.torch_policy")
    return adapter.TorchPolicy(module, distribution)


@contextlib.contextmanager
def supplying(policy: Policy | Module | None) -> Iterator[None]:
    """Files that are read meanwhile build their policies on this module, or on this policy's."""
    module = getattr(policy, "module", None) if isinstance(policy, Policy) else policy
    token = _SUPPLIED.set(module)
    try:
        yield
    finally:
        _SUPPLIED.reset(token)


def write_loaded(policy: Policy | None, x: np.ndarray) -> None:
    """Give the supplied module the weights that were loaded."""
    if not isinstance(policy, ModulePolicy):
        raise ValueError("the file holds no weights of a PyTorch module: leave policy out")
    policy.write(x)
