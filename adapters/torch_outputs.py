"""One call of a module under many candidates, with the results stacked."""

import collections
import contextlib
import copy
import itertools
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree  # what `vmap` itself takes nested outputs apart with

from asktell import arrays
from asktell.core.batch import Batch
from asktell.methods.sampling.low_rank import Factored, LowRankPopulation

from .torch_state import ModuleState
from .torch_substitution import Stacked, Substitution

Candidates = Batch | Tensor  # the latter with one in each row

# For the candidates that run together, in blocks of their device.
_ROOM_FOR_A_RESULT, _ROOM_FOR_WEIGHTS = 4, 16


class CannotBatch(Exception):
    """Running candidates together would not give what running each alone does."""


class Stack(NamedTuple):
    """Outputs, taken apart. Each leaf is `None`, or has an entry for each candidate."""

    leaves: list[Tensor | list[object] | None]
    structure: pytree.TreeSpec


class Call:
    """A module with its inputs. Each run starts from the same state, and leaves the module so."""

    def __init__(
        self,
        module: torch.nn.Module,
        tensors: Sequence[Tensor],
        inputs: Sequence[object],
        keywords: Mapping[str, object],
    ) -> None:
        self.module = module
        self._inputs, self._structure = pytree.tree_flatten((inputs, keywords))
        self.parts = list(module.modules())
        devices = {t.device for t in (*tensors, *self._inputs) if isinstance(t, Tensor)}
        self._state = ModuleState(self.parts, devices)

    @property
    def signature(self) -> object:
        """What the sizes of the module's results depend on."""
        shapes = [leaf.shape for leaf in self._inputs if isinstance(leaf, Tensor)]
        return shapes, self.module.training

    @contextlib.contextmanager
    def afresh(self) -> Iterator[None]:
        self._state.rewind_generators()
        try:
            yield
        finally:
            self._state.restore()

    def run(self) -> tuple[list[Any], pytree.TreeSpec]:
        # Copies, since the module may work in place. An input that is given twice stays one
        # tensor, by which attention knows that it attends to itself.
        copies = {id(leaf): _copied(leaf) for leaf in self._inputs if isinstance(leaf, Tensor)}
        leaves = [copies.get(id(leaf), leaf) for leaf in self._inputs]
        inputs, keywords = pytree.tree_unflatten(leaves, self._structure)
        return pytree.tree_flatten(self.module(*inputs, **keywords))

    def alone(self) -> Stack:
        """Under the values that the module holds."""
        with self.afresh():
            leaves, structure = self.run()
            return Stack([_as_column(leaf) for leaf in leaves], structure)


def _copied(tensor: Tensor) -> Tensor:
    return tensor.clone().requires_grad_() if tensor.requires_grad else tensor.clone()


def _as_column(leaf: object) -> Tensor | list[object] | None:
    """A copy, since an output may hold a view of a parameter."""
    if isinstance(leaf, Tensor):
        return leaf.detach()[None].clone()
    return None if leaf is None else [copy.deepcopy(leaf)]


def joined(stacks: Sequence[Stack]) -> Any:
    """The module's own structure of outputs, over all candidates."""
    forms = [(structure, list(map(_form, leaves))) for leaves, structure in stacks]
    if (other := next((form for form in forms if form != forms[0]), None)) is not None:
        raise ValueError(
            f"the module's outputs cannot be stacked, since they differ between candidates: "
            f"{forms[0][1]} and {other[1]}. Use evaluate"
        )
    columns = zip(*(stack.leaves for stack in stacks))
    return pytree.tree_unflatten([_joined(column) for column in columns], stacks[0].structure)


def _form(leaf: Tensor | list[object] | None) -> object:
    return tuple(leaf.shape[1:]) if isinstance(leaf, Tensor) else leaf and "an object"


def _joined(parts: Sequence[Any]) -> Tensor | list[object] | None:
    if isinstance(parts[0], Tensor):
        return torch.cat(list(parts)) if len(parts) > 1 else parts[0]
    return parts[0] and list(itertools.chain(*parts))


class Together:
    """Runs groups of candidates through `vmap`. A trial with one shows how many fit in a group."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._tensors = tensors
        self._shapes = tuple(tuple(tensor.shape) for tensor in tensors)
        self._sizes = [tensor.numel() for tensor in tensors]
        self._tried: object = None  # the signature of the call that `_most` is for
        self._most = 1

    def stacks(self, call: Call, batch: Candidates) -> list[Stack]:
        """Raises `CannotBatch`, or whatever the module raises under `vmap`."""
        _check_ownership(call.parts, self._tensors)
        stacks = []
        with _guarded(call.parts, self._tensors):
            for part in _by_draw(batch):
                signature = call.signature, self._population(part) is None
                if signature != self._tried:
                    self._most, self._tried = self._largest_group(call, part[:1]), signature
                size = math.ceil(len(part) / math.ceil(len(part) / self._most))
                for first in range(0, len(part), size):
                    stacks.append(self._run(call, part[first : first + size])[0])
        return stacks

    def _population(self, group: Candidates) -> LowRankPopulation | None:
        """The factors of these candidates, unless a bound or a constraint may have moved them."""
        if not isinstance(group, Batch):
            return None
        held, space = group.runs[0][0].held, group.origin.space
        if not isinstance(held, LowRankPopulation) or space.bounded or space.polytope is not None:
            return None
        return held if held.shapes == self._shapes else None

    def _largest_group(self, call: Call, one: Candidates) -> int:
        block = arrays.block_numbers(self._tensors[0])
        whole = 0 if self._population(one) else sum(self._sizes)
        if 2 * whole > _ROOM_FOR_WEIGHTS * block:
            raise CannotBatch("candidates of this size gain by it only with a rank, and no bounds")
        _, mode = self._run(call, one)
        by_weights = _ROOM_FOR_WEIGHTS * block // max(whole + mode.multiplied_out, 1)
        by_results = _ROOM_FOR_A_RESULT * block // max(mode.largest_result, 1)
        return max(1, min(by_weights, by_results))

    def _values(self, group: Candidates) -> list[Stacked]:
        """Each tensor under these candidates, in its own shape and type."""
        values: Iterable[Stacked]
        if not isinstance(group, Batch):
            values = group.clone().split(self._sizes, dim=1)
        elif population := self._population(group):
            positions = [i for _, start, stop in group.runs for i in range(start, stop)]
            values = population.tensors(positions)
        else:
            rows = torch.as_tensor(group.stacked()).reshape(len(group), -1)
            values = rows.split(self._sizes, dim=1)
        return [_like(*each) for each in zip(values, self._tensors, self._shapes)]

    def _run(self, call: Call, group: Candidates) -> tuple[Stack, Substitution]:
        values, seen = self._values(group), []

        def under_one(_candidate: Tensor) -> tuple[Tensor, ...]:
            with Substitution(self._tensors, values, len(group)) as mode:
                leaves, structure = call.run()
            for leaf in leaves:
                if not (leaf is None or isinstance(leaf, Tensor)):
                    raise CannotBatch(f"an output is a {type(leaf).__name__}, not a tensor")
            seen.append((leaves, structure, mode))
            return tuple(mode.whole(leaf) for leaf in leaves if leaf is not None)

        with call.afresh():
            stacked = torch.vmap(under_one, randomness="same")(torch.empty(len(group)))
            # An output that no parameter affects may be a view of a buffer, soon to be restored.
            tensors = iter([t.contiguous() if len(group) > 1 else t.clone() for t in stacked])
        leaves, structure, mode = seen[0]
        return Stack([None if leaf is None else next(tensors) for leaf in leaves], structure), mode


def _by_draw(batch: Candidates) -> list[Candidates]:
    if not isinstance(batch, Batch):
        return [batch]
    groups = itertools.groupby(batch.runs, lambda run: id(run[0].held))
    return [Batch(batch.origin, tuple(runs)) for _, runs in groups]


def _like(value: Stacked, tensor: Tensor, shape: tuple[int, ...]) -> Stacked:
    def converted(part: arrays.Array) -> Tensor:
        return torch.as_tensor(part, dtype=tensor.dtype, device=tensor.device)

    if not isinstance(value, Factored):
        return converted(value).reshape(value.shape[0], *shape)
    return Factored(
        converted(value.mean).view(shape), converted(value.left), converted(value.right)
    )


def _check_ownership(parts: Sequence[torch.nn.Module], tensors: Sequence[Tensor]) -> None:
    """A parameter is recognized by its identity, so the module must hold no other view of it."""
    attributes = [vars(part) for part in parts]
    tables = [each[name] for each in attributes for name in ("_parameters", "_buffers")]
    held = {
        id(item): item
        for table in (*tables, *attributes)
        for item in table.values()
        if issubclass(type(item), Tensor) and item.layout == torch.strided
    }
    addresses = collections.Counter(item.data_ptr() for item in held.values())
    if any(id(tensor) not in held or addresses[tensor.data_ptr()] > 1 for tensor in tensors):
        raise CannotBatch("a tensor is not the module's own, or shares its memory with another")


@contextlib.contextmanager
def _guarded(parts: Sequence[torch.nn.Module], tensors: Sequence[Tensor]) -> Iterator[None]:
    """Makes an error of whatever would silently differ from a plain call."""
    contents = [tensor.data for tensor in tensors]
    with contextlib.ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "There is a performance drop")  # vmap loops by itself
        # The compiler takes seconds to import, and without it nothing has been compiled.
        if "torch._dynamo" in sys.modules:
            stack.enter_context(torch.compiler.set_stance("force_eager"))
        for part in parts:
            if isinstance(part, torch.nn.TransformerEncoder):
                hook = part.register_forward_pre_hook(_refuse_nested_tensors, with_kwargs=True)
                stack.enter_context(hook)
        try:
            for tensor in tensors:  # so that compiled code, which gets no substitute, fails
                tensor.data = tensor.new_empty(0)
            yield
        finally:
            for tensor, content in zip(tensors, contents):
                tensor.data = content


def _refuse_nested_tensors(encoder: Any, args: tuple[object, ...], kwargs: dict[str, Any]) -> None:
    given = dict(zip(("src", "mask", "src_key_padding_mask"), args)) | kwargs
    only_pads = given.get("src_key_padding_mask") is not None and given.get("mask") is None
    if only_pads and encoder.use_nested_tensor and not encoder.training:
        raise CannotBatch(
            "TransformerEncoder zeroes padded positions only in a plain call; build it with "
            "enable_nested_tensor=False"
        )
