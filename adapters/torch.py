"""PyTorch: optimize a module's parameters, hand gradient estimates to `torch.optim`, or use a
module as a policy."""

import threading
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.optimizer import Optimizer
from asktell.errors import require

from .torch_policy import TorchPolicy

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "torch")

__all__ = ["Parameters", "TorchPolicy"]

T = TypeVar("T")


class Parameters:
    """The trainable parameters of a module, or the given tensors, as one vector.

    Args:
        source: A module, of which the parameters with `requires_grad` count, or tensors.

    Examples:
        >>> import torch
        >>> from asktell.adapters.torch import Parameters
        >>> model = torch.nn.Linear(2, 1, bias=False)
        >>> parameters = Parameters(model)
        >>> parameters.evaluate([[1, 2], [3, 4]], lambda: model(torch.ones(2)).item())
        [3.0, 7.0]
        >>> parameters.write([5, 6])
        >>> parameters.read()
        tensor([5., 6.])
    """

    def __init__(self, source: torch.nn.Module | torch.Tensor | Iterable[torch.Tensor]) -> None:
        self._module = source if isinstance(source, torch.nn.Module) else None
        if isinstance(source, torch.nn.Module):
            source = [tensor for tensor in source.parameters() if tensor.requires_grad]
        self._tensors = [source] if isinstance(source, torch.Tensor) else list(source)
        self._sizes = [tensor.numel() for tensor in self._tensors]
        if not sum(self._sizes):
            raise ValueError(
                "there is nothing to optimize: give a module with parameters that have "
                "requires_grad=True, or a list of tensors"
            )

    def read(self) -> torch.Tensor:
        """A copy of the present values, to use as `x0` or `opt.x`."""
        return torch.cat([tensor.detach().reshape(-1) for tensor in self._tensors])

    def write(self, x: torch.Tensor | ArrayLike) -> None:
        """Copy values into the parameters.

        Args:
            x: A candidate or `result.x`.
        """
        with torch.no_grad():
            for tensor, piece in self._pieces(x):
                tensor.copy_(piece)

    def evaluate(self, batch: Iterable[torch.Tensor | ArrayLike], loss: Callable[[], T]) -> list[T]:
        """Call `loss` under each candidate, without autograd, and put the parameters back.

        Every candidate sees the same buffers, such as the statistics of batch normalization, in
        all modules that `loss` calls. Those are put back too.

        Args:
            batch: The candidates.
            loss: A function without arguments that uses the module.

        Returns:
            What `loss` returned for each candidate.
        """
        present, results = self.read(), []
        buffers = _Buffers()
        if self._module is not None:
            buffers.remember(self._module)
        watching = torch.nn.modules.module.register_module_forward_pre_hook(buffers.before_call)
        try:
            with torch.no_grad(), watching:
                for x in batch:
                    self.write(x)
                    results.append(_copied(loss()))
                    buffers.restore()
        finally:
            self.write(present)
            buffers.restore()
        return results

    def write_gradient(self, optimizer: Optimizer) -> None:
        """Set `.grad`, so that a descent step of `torch.optim` improves the result.

        Args:
            optimizer: A gradient method that has been told a whole generation.
        """
        gradient = getattr(optimizer, "gradient", None)
        if gradient is None:
            raise ValueError(
                f"{type(optimizer).__name__} has no gradient. A gradient method, such as "
                "GaussianES or FiniteDifference, has one once a whole generation is told"
            )
        for tensor, piece in self._pieces(gradient):
            tensor.grad = (-piece if optimizer.maximize else piece).to(tensor, copy=True)

    def _pieces(self, x: torch.Tensor | ArrayLike) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each parameter with its part of `x`."""
        if not isinstance(x, torch.Tensor):
            # Through NumPy, since torch would round a list of floats to single precision.
            x = torch.tensor(np.asarray(x))
        if x.numel() != sum(self._sizes):
            raise ValueError(f"expected {sum(self._sizes)} parameters; got {x.numel()}")
        pieces = x.reshape(-1).split(self._sizes)
        return [(tensor, piece.view_as(tensor)) for tensor, piece in zip(self._tensors, pieces)]


def _copied(result: T) -> T:
    """A tensor may be a view of a parameter, which the next candidate overwrites."""
    return result.clone() if isinstance(result, torch.Tensor) else result  # type: ignore[return-value]


class _Buffers:
    """The buffers of modules, as they were when each module was first seen."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()
        self._seen: dict[int, torch.nn.Module] = {}  # held, so that no id is used again
        self._saved: list[tuple[torch.nn.Module, str, torch.Tensor, torch.Tensor]] = []

    def before_call(self, module: torch.nn.Module, _inputs: object) -> None:
        """A hook on all modules. Another thread may be training a module of its own."""
        if not torch.compiler.is_compiling() and threading.get_ident() == self._thread:
            self.remember(module)

    def remember(self, module: torch.nn.Module) -> None:
        if id(module) in self._seen:
            return
        self._seen[id(module)] = module
        for name, buffer in module.named_buffers(recurse=False):
            # Sparse buffers, such as a graph's edges, are constants and cannot be compared.
            if buffer.layout == torch.strided and not torch.nn.parameter.is_lazy(buffer):
                self._saved.append((module, name, buffer, buffer.detach().clone()))
        for child in module.children():
            self.remember(child)

    def restore(self) -> None:
        for module, name, buffer, values in self._saved:
            setattr(module, name, buffer)  # `self.count = self.count + 1` replaces the tensor
            # Not a constant buffer: it may be an expanded view, which cannot be written.
            if not torch.equal(buffer, values):
                buffer.detach().copy_(values)
