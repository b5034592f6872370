"""PyTorch: optimize a module's parameters, hand gradient estimates to `torch.optim`, or use a
module as a policy."""

# ruff: noqa: E402

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from asktell import arrays
from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer
from asktell.errors import check_positive, require
from asktell.spaces.named import NamedSpace

require("torch", "torch")  # first, for an error that says how to install it

import torch

from .torch_outputs import Call, Stack, Together, joined
from .torch_policy import TorchPolicy
from .torch_state import Buffers

__all__ = ["Parameters", "TorchPolicy"]

_WORTH_PIECES = 2**14  # parameters; with fewer, reading many candidates at once is quicker

type Candidate = torch.Tensor | ArrayLike
Member = torch.nn.Module | torch.Tensor | tuple[str, torch.Tensor]
Source = Member | Mapping[str, Any] | Iterable[Member | Mapping[str, Any]]


class Parameters:
    """The trainable parameters of a module, or the given tensors, as one vector.

    It can stand as `x0`. `GaussianES` then knows its tensors, as `rank` needs.

    Args:
        source: A module, of which the parameters with `requires_grad` count; tensors; or groups
            as for `torch.optim`, each a dict with `"params"` and perhaps its own `"sigma"`.
        module: What `outputs` calls, if that is not `source`.

    Attributes:
        shapes: Of the tensors, in the vector's order. A tied one stands once.
        sigmas: For each tensor, its group's `"sigma"` or `None`.
        why_slow: Why the latest `outputs` ran the candidates one by one, or `None`.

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

    def __init__(self, source: Source, module: torch.nn.Module | None = None) -> None:
        if module is not None and not isinstance(module, torch.nn.Module):
            raise TypeError(f"module must be a torch.nn.Module; got {type(module).__name__}")
        self._module = source if module is None and isinstance(source, torch.nn.Module) else module
        members = _read_groups(source)
        if not members:
            raise ValueError(
                "there is nothing to optimize: give a module with parameters that have "
                "requires_grad=True, or a list of tensors"
            )
        self._tensors = [tensor for tensor, _ in members]
        self._sizes = [tensor.numel() for tensor in self._tensors]
        self._together = Together(self._tensors)
        self.shapes = tuple(tuple(tensor.shape) for tensor in self._tensors)
        self.sigmas = tuple(sigma for _, sigma in members)
        self.why_slow: str | None = None

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> np.ndarray:
        values = self.read().cpu()
        return np.asarray((values.float() if values.element_size() < 4 else values).numpy(), dtype)

    def read(self) -> torch.Tensor:
        """A copy of the present values, to use as `x0` or `opt.x`."""
        return torch.cat([tensor.detach().reshape(-1) for tensor in self._tensors])

    def write(self, x: Candidate) -> None:
        """Copy values into the parameters.

        Args:
            x: A candidate or `result.x`.
        """
        with torch.no_grad():
            for tensor, values in self._by_tensor(x):
                tensor.copy_(values)
        torch.clear_autocast_cache()  # or an autocast region would go on with the old values

    def evaluate[T](self, batch: Iterable[Candidate], loss: Callable[[], T]) -> list[T]:
        """Call `loss` under each candidate, without autograd, and put the parameters back.

        Every candidate sees the same buffers, such as the statistics of batch normalization, in
        all modules that `loss` calls. Those are put back too. A batch of `GaussianES` or `CEM` is
        written piece by piece, so that the only copy is that of the parameters to put back.

        Args:
            batch: The candidates.
            loss: A function without arguments that uses the module.

        Returns:
            What `loss` returned for each candidate.
        """
        results, buffers = [], Buffers()
        if self._module is not None:
            buffers.remember(self._module)
        watching = torch.nn.modules.module.register_module_forward_pre_hook(buffers.before_call)
        try:
            with watching, torch.no_grad(), self._borrowed():
                for _ in self._write_each(batch):
                    results.append(_copied(loss()))
                    buffers.restore()
        finally:
            buffers.restore()
        return results

    def outputs(self, batch: Iterable[Candidate], /, *inputs: object, **keywords: object) -> Any:
        """The module's outputs under each candidate, without autograd. The module stays as it is.

        Candidates run together. Those of `GaussianES(parameters, rank=r)` also share the products
        of linear, attention and embedding layers. All see the same inputs, buffers and dropout.

        Args:
            batch: The candidates.
            *inputs: What to call the module with.
            **keywords: The same, by name.

        Returns:
            What the module returns, with a first axis over the candidates on each tensor. Any
            other object but `None` becomes a list.

        Examples:
            >>> model = torch.nn.Linear(2, 1, bias=False)
            >>> Parameters(model).outputs([[1, 2], [3, 4]], torch.ones(2))
            tensor([[3.],
                    [7.]])
        """
        if self._module is None:
            raise ValueError("outputs needs a module to call: use Parameters(groups, module=model)")
        rows = self._as_rows(batch)
        call, self.why_slow = Call(self._module, self._tensors, inputs, keywords), None
        with torch.no_grad():
            if not len(rows):  # `ask` gives none while it waits; the shapes are still needed
                leaves, structure = call.alone()
                return joined([Stack([x if x is None else x[:0] for x in leaves], structure)])
            try:
                return joined(self._together.stacks(call, rows))
            except Exception as error:  # a fault of the module's own comes again below, plainly
                self.why_slow = str(error)
            with self._borrowed():
                return joined([call.alone() for _ in self._write_each(rows)])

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
        for tensor, piece in self._by_tensor(gradient):
            tensor.grad = (-piece if optimizer.maximize else piece).to(tensor, copy=True)

    def _flat(self, x: Candidate) -> torch.Tensor:
        if not isinstance(x, torch.Tensor):
            # Through NumPy, since torch would round a list of floats to single precision.
            x = torch.tensor(np.asarray(x))
        self._check_size(x.numel())
        return x.reshape(-1)

    def _by_tensor(self, x: Candidate) -> list[tuple[torch.Tensor, torch.Tensor]]:
        """Each parameter with its part of `x`."""
        parts = self._flat(x).split(self._sizes)
        return [(tensor, part.view_as(tensor)) for tensor, part in zip(self._tensors, parts)]

    def _check_size(self, size: int) -> None:
        if size != sum(self._sizes):
            raise ValueError(f"expected {sum(self._sizes)} parameters; got {size}")

    def _check_batch(self, batch: Batch) -> None:
        if isinstance(batch.origin.space, NamedSpace):
            raise TypeError("these candidates are dicts; start the search from the parameters")
        self._check_size(batch.origin.space.size)

    def _as_rows(self, batch: Iterable[Candidate]) -> Batch | torch.Tensor:
        if isinstance(batch, Batch):
            self._check_batch(batch)
            return batch
        if isinstance(batch, torch.Tensor | np.ndarray) and batch.ndim < 2:
            raise ValueError("outputs takes several candidates; for a single one pass [x]")
        rows = [self._flat(x).detach() for x in batch]
        return torch.stack(rows) if rows else torch.empty(0)

    def _write_each(self, batch: Iterable[Candidate]) -> Iterator[None]:
        """Yields while the module holds each candidate in turn."""
        if not isinstance(batch, Batch) or sum(self._sizes) < _WORTH_PIECES:
            for x in batch:
                self.write(x)
                yield
            return
        self._check_batch(batch)
        for draw, start, stop in batch.runs:
            for position in range(start, stop):
                self._write_pieces(draw.pieces(position))
                yield

    @torch.no_grad()
    def _write_pieces(self, pieces: Iterable[arrays.Array]) -> None:
        """Consecutive pieces of the vector, of any lengths."""
        source, rest = iter(pieces), torch.empty(0)
        for tensor, size in zip(self._tensors, self._sizes):
            in_place = tensor.is_contiguous()
            target, filled = tensor.view(-1) if in_place else tensor.new_empty(size), 0
            while filled < size:
                if not len(rest):
                    rest = _as_tensor(next(source))
                count = min(len(rest), size - filled)
                target[filled : filled + count] = rest[:count]
                rest, filled = rest[count:], filled + count
            if not in_place:
                tensor.copy_(target.view(tensor.shape))
        torch.clear_autocast_cache()

    @contextlib.contextmanager
    def _borrowed(self) -> Iterator[None]:
        present = [tensor.detach().clone() for tensor in self._tensors]
        try:
            yield
        finally:
            for tensor, values in zip(self._tensors, present):
                tensor.copy_(values)
            torch.clear_autocast_cache()


def _as_tensor(piece: arrays.Array) -> torch.Tensor:
    # A copy, since PyTorch warns of an array that is read-only.
    return piece if isinstance(piece, torch.Tensor) else torch.tensor(piece)


def _read_groups(source: Source) -> list[tuple[torch.Tensor, float | None]]:
    """Each tensor once, with its group's sigma."""
    found: dict[int, tuple[torch.Tensor, float | None]] = {}
    for item in _listed(source):
        tensors, sigma = _read_group(item) if isinstance(item, Mapping) else (_tensors(item), None)
        for tensor in tensors:
            if found.setdefault(id(tensor), (tensor, sigma))[1] != sigma:
                raise ValueError(
                    f"a tensor of shape {tuple(tensor.shape)} is in two groups that differ in sigma"
                )
    return [(tensor, sigma) for tensor, sigma in found.values() if tensor.numel()]


def _read_group(group: Mapping[str, Any]) -> tuple[list[torch.Tensor], float | None]:
    if "params" not in group:
        raise ValueError(
            f'a parameter group needs the key "params"; got the keys {list(group)!r:.80}. For '
            "tensors by name, pass the dict's values"
        )
    tensors = [tensor for member in _listed(group["params"]) for tensor in _tensors(member)]
    # As under torch.optim, a frozen parameter does not move.
    moving = [t for t in tensors if t.requires_grad or not isinstance(t, torch.nn.Parameter)]
    sigma = group.get("sigma")
    return moving, None if sigma is None else check_positive("a group's sigma", sigma)


def _listed(source: object) -> list[Any]:
    if isinstance(source, set | frozenset):
        raise TypeError("parameters need an order that is the same in every run; a set has none")
    is_single = isinstance(source, torch.nn.Module | torch.Tensor | Mapping | str)
    return list(source) if isinstance(source, Iterable) and not is_single else [source]


def _tensors(member: object) -> list[torch.Tensor]:
    match member:
        case torch.nn.Module():
            return [tensor for tensor in member.parameters() if tensor.requires_grad]
        case (torch.Tensor() as tensor) | (str(), torch.Tensor() as tensor):
            return [tensor]
    raise TypeError(
        f"expected a module, tensors or parameter groups; got {type(member).__name__} "
        f"{member!r:.60}"
    )


def _copied[T](result: T) -> T:
    """A tensor may be a view of a parameter, which the next candidate overwrites."""
    return result.clone() if isinstance(result, torch.Tensor) else result  # type: ignore[return-value]
