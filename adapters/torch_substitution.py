"""Under `vmap`, puts a candidate's values in the place of a module's parameters.

It works on PyTorch's functions, not on layers, so it finds a parameter wherever it is used. A
matrix stays in factors for as long as a rule below can use them, and is multiplied out otherwise.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import _add_batch_dim, _unwrap_batched, current_level
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from asktell.methods.sampling.low_rank import Factored

# A parameter under all candidates of a group. A `Factored` has its mean in the parameter's shape.
Stacked = Tensor | Factored
Function = Callable[..., Any]


class Substitution(TorchFunctionMode):
    """Made within `vmap`. While it is active, each of `tensors` stands for the candidate's part of
    its one of `stacked`."""

    def __init__(self, tensors: Sequence[Tensor], stacked: Sequence[Stacked], count: int) -> None:
        super().__init__()
        self._stacked = {id(tensor): value for tensor, value in zip(tensors, stacked)}
        self._own: dict[int, Tensor] = {}  # what has left `_stacked`, as the candidate sees it
        self._held: list[Tensor] = []  # so that no id is used again
        self._count, self._level = count, current_level()
        self.multiplied_out = 0  # numbers, for each candidate
        self.largest_result = 0

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, result = kwargs or {}, NotImplemented
        if func is functional.multi_head_attention_forward:
            with self:
                return torch.overrides.redispatch_function(func, types, args, kwargs)
        if rule := _RULES.get(func):
            result = rule(self, func, *args, **kwargs)
        if result is NotImplemented:
            result = func(*self.whole(args), **self.whole(kwargs))
        if isinstance(result, Tensor):
            self.largest_result = max(self.largest_result, result.numel())
        return result

    def whole(self, thing: Any) -> Any:
        """`thing`, with the candidate's values in it as plain tensors."""
        if type(thing) in (tuple, list):
            return type(thing)([self.whole(item) for item in thing])
        if type(thing) is dict:
            return {key: self.whole(item) for key, item in thing.items()}
        if (value := self._stacked.pop(id(thing), None)) is not None:
            # Kept, since the module may change it in place.
            own = self._own[id(thing)] = self.on_stacks(partial(_multiplied_out, value))
            self.multiplied_out += own.numel() * isinstance(value, Factored)
        return self._own.get(id(thing), thing)

    def on_stacks(self, compute: Function, *tensors: Tensor) -> Tensor:
        """The candidate's part of what `compute` makes of these tensors of all candidates.

        There they may be changed in place. Their first axis is the candidates', or of length 1 if
        they are shared. The public way out of `vmap`, an `autograd.Function`, costs as much for
        each call as a small layer does.
        """
        if current_level() != self._level:
            raise NotImplementedError("the module uses torch.func itself")
        unwrapped = [_unwrap_batched(self.whole(tensor), self._level) for tensor in tensors]
        stacks = [
            stack[None] if axis is None else stack.movedim(axis, 0) for stack, axis in unwrapped
        ]
        return _add_batch_dim(compute(*stacks), 0, self._level)

    def stacked(self, thing: object) -> Stacked | None:
        return self._stacked.get(id(thing))

    def matrix(self, thing: object) -> Factored | None:
        value = self.stacked(thing)
        return value if isinstance(value, Factored) and value.mean.ndim == 2 else None

    def stand_in(self, value: Stacked) -> Tensor:
        """A tensor without content that stands for `value`."""
        self._held.append(stand_in := _one_like(value).new_empty(0))
        self._stacked[id(stand_in)] = value
        return stand_in

    def separate(self, buffer: Tensor | None) -> None:
        """Give each candidate a copy of its own."""
        if buffer is not None and self.whole(buffer) is buffer:
            self._held.append(buffer)
            self._own[id(buffer)] = self.on_stacks(lambda: torch.stack([buffer] * self._count))


def _multiplied_out(value: Stacked) -> Tensor:
    if not isinstance(value, Factored):
        return value
    return (value.left.mT @ value.right).view(-1, *value.mean.shape).add_(value.mean)


def _one_like(value: Stacked) -> Tensor:
    """A tensor of the parameter's shape and type."""
    return value.mean if isinstance(value, Factored) else value[0]


# A rule gets the substitution, the function and its arguments, under PyTorch's names for them.
# It returns NotImplemented to have the function called on plain tensors.


def _linear(
    mode: Substitution, _func: Function, input: Tensor, weight: Tensor, bias: Tensor | None = None
) -> Tensor:
    if (matrix := mode.matrix(weight)) is None:
        return NotImplemented
    if isinstance(biases := mode.stacked(bias), Tensor):
        return mode.on_stacks(partial(_apply, matrix, biases=biases), input)
    return mode.on_stacks(partial(_apply, matrix), *([input] if bias is None else [input, bias]))


def _apply(matrix: Factored, inputs: Tensor, biases: Tensor | None = None) -> Tensor:
    """`inputs @ matrix.T + biases` for each candidate. All share the product with the mean."""
    count, rank, width = matrix.left.shape
    rows = inputs.reshape(inputs.shape[0], -1, inputs.shape[-1])
    amounts = (matrix.right @ rows.mT).mT
    result = functional.linear(rows, matrix.mean).expand(count, -1, -1).contiguous()
    left = matrix.left.to(result.dtype)  # autocast leaves out what works in place
    if rank == 1:  # BLAS is slower than a plain product on these
        result.addcmul_(amounts, left)
    else:
        result.baddbmm_(amounts, left)
    if biases is not None:
        result += biases.reshape(biases.shape[0], 1, -1)
    return result.view(count, *inputs.shape[1:-1], width)


def _matmul(mode: Substitution, _func: Function, *args: Tensor, **kwargs: object) -> Tensor:
    if kwargs or (matrix := mode.matrix(args[1])) is None:
        return NotImplemented
    return mode.on_stacks(partial(_apply, _transposed(matrix)), args[0])


def _addmm(mode: Substitution, func: Function, *args: Tensor, **kwargs: object) -> Tensor:
    if kwargs or len(args) != 3 or (product := _matmul(mode, func, *args[1:])) is NotImplemented:
        return NotImplemented
    return product.add_(mode.whole(args[0]))


def _embedding(
    mode: Substitution,
    _func: Function,
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    *_args: object,
    **_kwargs: object,
) -> Tensor:
    if (table := mode.matrix(weight)) is None or max_norm is not None:
        return NotImplemented
    return mode.on_stacks(partial(_look_up, table), input)


def _look_up(table: Factored, indices: Tensor) -> Tensor:
    count, rank, _ = table.left.shape
    flat = indices.reshape(indices.shape[0], -1)
    result = functional.embedding(flat, table.mean).expand(count, -1, -1).contiguous()
    amounts = table.left.gather(2, flat.long()[:, None].expand(count, rank, -1))
    return result.baddbmm_(amounts.mT, table.right).view(count, *indices.shape[1:], -1)


def _transposed(matrix: Factored) -> Factored:
    return Factored(matrix.mean.mT, matrix.right, matrix.left)


def _transpose(mode: Substitution, _func: Function, input: Tensor) -> Tensor:
    matrix = mode.matrix(input)
    return NotImplemented if matrix is None else mode.stand_in(_transposed(matrix))


def _split(
    mode: Substitution, func: Function, input: Tensor, *args: object, **kwargs: object
) -> tuple[Tensor, ...]:
    """Attention keeps the weights of its queries, keys and values in one matrix."""
    matrix = mode.matrix(input)
    if matrix is None or len(args) != 1 or kwargs.get("dim", 0) != 0:
        return NotImplemented
    parts = zip(func(matrix.mean, *args), func(matrix.left, *args, 2))
    return tuple(mode.stand_in(Factored(mean, left, matrix.right)) for mean, left in parts)


def _convert(
    mode: Substitution, func: Function, input: Tensor, *args: object, **kwargs: object
) -> Tensor:
    """A conversion that changes nothing, as in `weight.to(x.dtype)`, keeps the factors."""
    if (value := mode.stacked(input)) is None:
        return NotImplemented
    one = _one_like(value)
    return input if func(one, *mode.whole(args), **mode.whole(kwargs)) is one else NotImplemented


def _describe(
    mode: Substitution, func: Function, input: Tensor, *args: object, **kwargs: object
) -> object:
    value = mode.stacked(input)
    return NotImplemented if value is None else func(_one_like(value), *args, **kwargs)


def _normalize(
    mode: Substitution,
    _func: Function,
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    *,
    updates: str,
    **kwargs: object,
) -> Tensor:
    """In training, each candidate updates running statistics of its own."""
    if kwargs.get(updates):
        mode.separate(running_mean)
        mode.separate(running_var)
    return NotImplemented


_PROPERTIES = "shape", "dtype", "device", "ndim", "layout", "requires_grad", "is_cuda", "is_nested"
_DESCRIPTIONS = Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point, Tensor.__len__
_RULES: dict[Function, Function] = {
    functional.linear: _linear,
    functional.embedding: _embedding,
    functional.batch_norm: partial(_normalize, updates="training"),
    functional.instance_norm: partial(_normalize, updates="use_input_stats"),
    torch.addmm: _addmm,
    **dict.fromkeys([torch.matmul, Tensor.matmul, Tensor.__matmul__, torch.mm, Tensor.mm], _matmul),
    **dict.fromkeys([Tensor.t, Tensor.T.__get__, Tensor.mT.__get__], _transpose),  # type: ignore[attr-defined]
    **dict.fromkeys([Tensor.split, Tensor.chunk], _split),
    **dict.fromkeys([Tensor.to, Tensor.type_as, Tensor.float, Tensor.contiguous], _convert),
    **dict.fromkeys([getattr(Tensor, name).__get__ for name in _PROPERTIES], _describe),
    **dict.fromkeys(_DESCRIPTIONS, _describe),
}
