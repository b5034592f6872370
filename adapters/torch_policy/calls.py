"""How a module is called: for one time step or whole episodes, with or without a state."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from asktell.signatures import parameters_of

from .library import torch

State = Any  # a tensor, or tuples, lists and dicts of them
_POSITIONAL = inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD
_PROBE_SIZES = 2, 3  # the axis of a state that follows these is its batch's

FOR_MEMORY = (
    "For memory, write forward(observations, state) for one time step and return (outputs, "
    "state), or put the history in the observation"
)


class Calls:
    """Finds out from an `example` batch whether `module` is recurrent, and checks its outputs."""

    def __init__(self, module: torch.nn.Module, width: int, example: torch.Tensor) -> None:
        self._module, self._width = module, width
        self.recurrent = _takes_state(module, example[:1])
        self._batch_axes: State = None
        if self.recurrent:
            batches = (example[[0] * size] for size in _PROBE_SIZES)
            states = [self.step(batch, None, explain=True)[1] for batch in batches]
            self._batch_axes = _map(_batch_axis, *states)

    def step(
        self, batch: torch.Tensor, state: State, explain: bool = False
    ) -> tuple[torch.Tensor, State]:
        """A row of outputs for each observation, and the next state."""
        arguments = (batch, state) if self.recurrent else (batch,)
        given = _explained(self._module, *arguments) if explain else self._module(*arguments)
        if not self.recurrent:
            return self._rows(given, len(batch)), None
        if not _is_pair(given):
            raise ValueError(
                "a module that takes a state must return (outputs, state); it gave "
                + _describe(given)
            )
        return self._rows(given[0], len(batch)), given[1]

    def select(self, state: State, rows: list[int]) -> State:
        """The state of some episodes of a batch."""
        if state is None:
            return None

        def chosen(tensor: torch.Tensor, axis: int) -> torch.Tensor:
            return tensor.index_select(axis, torch.tensor(rows, device=tensor.device))

        return _map(chosen, state, self._batch_axes)

    def episodes(self, batch: torch.Tensor, times: np.ndarray) -> torch.Tensor:
        """The outputs for episodes that stand end to end. They run side by side."""
        if not self.recurrent:
            return self.step(batch, None)[0]
        starts = np.flatnonzero(times == 0)
        lengths = np.diff(starts, append=len(times))
        starts = starts[np.argsort(-lengths, kind="stable")]  # so those that end are the last
        running = np.bincount(times).tolist()
        order = np.concatenate([starts[:count] + time for time, count in enumerate(running)])
        outputs: list[torch.Tensor] = []
        state = None
        for observations in batch[torch.from_numpy(order)].split(running):
            if outputs and len(observations) < len(outputs[-1]):
                state = self.select(state, list(range(len(observations))))
            output, state = self.step(observations, state)
            outputs.append(output)
        return torch.cat(outputs)[torch.from_numpy(np.argsort(order))]

    def _rows(self, outputs: object, count: int) -> torch.Tensor:
        if not isinstance(outputs, torch.Tensor):
            raise ValueError(
                "the module must return one tensor, of logits or of the actions' means; it gave "
                f"{_describe(outputs)}. asktell brings its own distribution and value function. "
                + FOR_MEMORY
            )
        if not outputs.is_floating_point():
            raise ValueError(
                f"the module must return logits or means, and not actions; it gave {outputs.dtype}"
            )
        if outputs.shape == (count, self._width):
            return outputs
        leads_with_batch = count == 1 or outputs.squeeze().shape[:1] == (count,)
        if outputs.numel() != count * self._width or not leads_with_batch:
            raise ValueError(
                f"the module must give {self._width} output(s) for each observation, in the shape "
                f"{(count, self._width)}; it gave {tuple(outputs.shape)}"
            )
        return outputs.reshape(count, self._width)


def looks_recurrent(module: torch.nn.Module) -> bool:
    """As far as can be told without an observation."""
    layers = torch.nn.RNNBase, torch.nn.RNNCellBase
    has_layer = any(isinstance(layer, layers) for layer in module.modules())
    return _needs_second(module) or (has_layer and len(_positional(module)) > 1)


def _takes_state(module: torch.nn.Module, batch: torch.Tensor) -> bool:
    """A second parameter with a default may be something else, such as an attention mask."""
    if _needs_second(module):
        return True
    parameters = parameters_of(module.forward).values()
    passes_on = any(each.kind is each.VAR_POSITIONAL for each in parameters)  # as wrappers do
    given = _explained(module, batch)
    return (len(_positional(module)) > 1 or passes_on) and _is_pair(given)


def _positional(module: torch.nn.Module) -> list[inspect.Parameter]:
    return [each for each in parameters_of(module.forward).values() if each.kind in _POSITIONAL]


def _needs_second(module: torch.nn.Module) -> bool:
    return any(each.default is each.empty for each in _positional(module)[1:2])


def _explained(module: torch.nn.Module, batch: torch.Tensor, *state: State) -> Any:
    try:
        return module(batch, *state)
    except Exception as error:
        and_state = ", and None as its first state" if state else ""
        raise ValueError(
            f"the module failed on a batch of {len(batch)} observation(s), with the shape "
            f"{tuple(batch.shape)} and the dtype {batch.dtype}{and_state}: {error}"
        ) from error


def _is_pair(given: object) -> bool:
    return isinstance(given, tuple | list) and len(given) == 2


def _describe(given: object) -> str:
    size = f" of {len(given)}" if isinstance(given, tuple | list) else ""
    return f"a {type(given).__name__}{size}"


def _map(function: Callable[..., object], state: State, *alike: State) -> State:
    """`function` of each tensor in `state`, and of what stands in its place in the others."""
    if isinstance(state, torch.Tensor):
        return function(state, *alike)
    if isinstance(state, dict):
        return {key: _map(function, state[key], *(each[key] for each in alike)) for key in state}
    if isinstance(state, tuple | list):
        items = [_map(function, *group) for group in zip(state, *alike, strict=True)]
        return getattr(type(state), "_make", type(state))(items)
    raise ValueError(
        "a module's state must be a tensor, or tuples, lists and dicts of tensors; it gave "
        + _describe(state)
    )


def _batch_axis(smaller: torch.Tensor, larger: torch.Tensor) -> int:
    sizes = list(zip(smaller.shape, larger.shape))
    if sizes.count(_PROBE_SIZES) != 1:
        raise ValueError(
            "the second thing that the module returns is taken for its state, and needs one axis "
            f"with an entry for each observation; for {_PROBE_SIZES[1]} it had the shape "
            f"{tuple(larger.shape)}. A recurrent layer reads 2-D input as one sequence: add a time "
            f"axis, or use its cell. {FOR_MEMORY}"
        )
    return sizes.index(_PROBE_SIZES)
