"""A copy of the user's module, which runs under any flat vector of parameters."""

import copy
import threading
from collections.abc import Callable, Mapping

import numpy as np

from asktell.arrays import to_numpy
from asktell.errors import SavedFileError

from .library import torch

Tensors = dict[str, torch.Tensor]

_IN_USE = threading.RLock()  # a call swaps the module's parameters, and threads share a policy


class _Scope(torch.nn.Module):
    """Lets one swap of parameters serve many calls of a module."""

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward[T](self, work: Callable[[], T]) -> T:
        return work()


class Network:
    """`module` is the copy. `shapes` names its trainable parameters, in the vector's order."""

    def __init__(self, module: torch.nn.Module) -> None:
        # In evaluation mode: with dropout, actions would be scored under another policy.
        self.module = copy.deepcopy(module).eval()
        self._scope = _Scope(self.module)
        named = self.module.named_parameters()
        self._trainable: Tensors = {name: tensor for name, tensor in named if tensor.requires_grad}
        if not self._trainable:
            raise ValueError("the module has no parameters with requires_grad=True")
        if any(map(torch.nn.parameter.is_lazy, self._trainable.values())):
            raise ValueError("the module has lazy layers; call it once, so that they get a size")
        self.shapes = _shapes(self._trainable)
        self.start = _flattened(self._trainable)
        first = next(iter(self._trainable.values()))
        self.device, self.dtype = first.device, first.dtype
        self.coarsest_dtype = min(self._trainable.values(), key=torch.Tensor.element_size).dtype

    def has_layer(self, kind: type[torch.nn.Module]) -> bool:
        return any(isinstance(layer, kind) for layer in self.module.modules())

    def parameters(self, x: np.ndarray | torch.Tensor) -> Tensors:
        """`x` in the form that `run` takes."""
        flat = x if isinstance(x, torch.Tensor) else torch.tensor(x)
        pieces = flat.split([tensor.numel() for tensor in self._trainable.values()])
        return {
            name: piece.to(like).view_as(like)
            for (name, like), piece in zip(self._trainable.items(), pieces)
        }

    def run[T](self, parameters: Tensors, work: Callable[[], T]) -> T:
        """Do `work` while `module` has these parameters."""
        in_scope = {f"module.{name}": tensor for name, tensor in parameters.items()}
        with _IN_USE:
            return torch.func.functional_call(self._scope, in_scope, (work,))

    def fixed(self) -> Tensors:
        """What else the module's `state_dict` has: frozen parameters and buffers."""
        with _IN_USE:
            state = self.module.state_dict(keep_vars=True)
        trained = set(map(id, self._trainable.values()))  # tied weights have several names
        return {
            name: tensor.detach().to_dense()
            for name, tensor in state.items()
            if isinstance(tensor, torch.Tensor) and id(tensor) not in trained
        }

    def write(self, x: np.ndarray, module: torch.nn.Module) -> None:
        _copy_into(module, self.fixed() | self.parameters(x))

    def restore(self, shapes: dict[str, list[int]], fixed: Tensors) -> None:
        """Take on the `fixed` tensors of a saved module, whose form must be this one's."""
        _check_alike("trainable parameter", shapes, self.shapes)
        _check_alike("buffer or frozen parameter", _shapes(fixed), _shapes(self.fixed()))
        self._trainable = {name: self._trainable[name] for name in shapes}
        self.shapes, self.start = shapes, _flattened(self._trainable)
        _copy_into(self.module, fixed)


def _flattened(tensors: Tensors) -> np.ndarray:
    return np.concatenate([to_numpy(tensor).ravel() for tensor in tensors.values()])


def _shapes(tensors: Tensors) -> dict[str, list[int]]:
    return {name: list(tensor.shape) for name, tensor in tensors.items()}


def _copy_into(module: torch.nn.Module, tensors: Tensors) -> None:
    state = module.state_dict()
    for name, tensor in tensors.items():
        # Not a constant buffer: it may be an expanded view, which cannot be written.
        if not torch.equal(state[name].to_dense(), tensor.to(state[name].device)):
            state[name].copy_(tensor.to_sparse() if state[name].is_sparse else tensor)


def _check_alike(kind: str, saved: Mapping[str, list[int]], given: Mapping[str, list[int]]) -> None:
    for name in {**saved, **given}:
        if saved.get(name) != given.get(name):
            there, here = (
                f"has the shape {tuple(shapes[name])}" if name in shapes else "is absent"
                for shapes in (saved, given)
            )
            raise SavedFileError(
                f"the {kind} {name!r} {there} in the file, and {here} in the module that was given"
            )
