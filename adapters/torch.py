"""PyTorch: optimize a module's parameters, hand gradient estimates to `torch.optim`, or use a
module as a policy."""

from collections.abc import Callable, Iterable
from typing import Any

from asktell.errors import require

from .torch_policy import TorchPolicy

torch = require("torch", "torch")

__all__ = ["Parameters", "TorchPolicy"]


class Parameters:
    """The trainable parameters of a module, or the given tensors, as one vector."""

    def __init__(self, source: Any) -> None:
        if isinstance(source, torch.nn.Module):
            source = [tensor for tensor in source.parameters() if tensor.requires_grad]
        self._tensors = [source] if isinstance(source, torch.Tensor) else list(source)
        self._sizes = [tensor.numel() for tensor in self._tensors]
        if not sum(self._sizes):
            raise ValueError(
                "there is nothing to optimize: give a module with parameters that have "
                "requires_grad=True, or a list of tensors"
            )

    def read(self) -> Any:
        """A copy of the present values, to use as `x0` or `opt.x`."""
        return torch.cat([tensor.detach().reshape(-1) for tensor in self._tensors])

    def write(self, x: Any) -> None:
        """Copy a candidate or `result.x` into the parameters."""
        with torch.no_grad():
            for tensor, piece in self._pieces(x):
                tensor.copy_(piece)

    def evaluate(self, batch: Iterable[Any], loss: Callable[[], Any]) -> list[Any]:
        """`loss()` under each candidate, without autograd. The parameters are then put back."""
        present, results = self.read(), []
        try:
            with torch.no_grad():
                for x in batch:
                    self.write(x)
                    result = loss()
                    # A copy, since it may be a view of a parameter.
                    results.append(result.clone() if torch.is_tensor(result) else result)
        finally:
            self.write(present)
        return results

    def write_gradient(self, optimizer: Any) -> None:
        """Set `.grad` from `optimizer.gradient`, so that a descent step improves the result."""
        gradient = getattr(optimizer, "gradient", None)
        if gradient is None:
            raise ValueError(
                f"{type(optimizer).__name__} has no gradient. A gradient method, such as "
                "GaussianES or FiniteDifference, has one once a whole generation is told"
            )
        for tensor, piece in self._pieces(gradient):
            tensor.grad = (-piece if optimizer.maximize else piece).to(tensor, copy=True)

    def _pieces(self, x: Any) -> list[tuple[Any, Any]]:
        # torch.as_tensor would warn about NumPy arrays that are read-only.
        flat = (x if torch.is_tensor(x) else torch.tensor(x)).reshape(-1)
        if len(flat) != sum(self._sizes):
            raise ValueError(f"expected {sum(self._sizes)} parameters; got {len(flat)}")
        pieces = flat.split(self._sizes)
        return [(tensor, piece.view_as(tensor)) for tensor, piece in zip(self._tensors, pieces)]
