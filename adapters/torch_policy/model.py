"""A module as the differentiable part of a policy."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from asktell.arrays import to_numpy
from asktell.policies.models import Model, Players

from .calls import FOR_MEMORY, Calls, State, looks_recurrent
from .library import attention, torch
from .network import Network, Tensors

_PROBE_ROWS = 6  # observations that show whether a module mixes the rows of a batch
_PROBE_SPREAD = 0.1  # added to the parameters, since a layer of zeros would hide the mixing
_GPU_ROUNDING = 1e-3  # GPUs may multiply single-precision numbers with three digits only


@dataclass
class _Tape:
    x: torch.Tensor
    outputs: torch.Tensor

    @functools.cached_property
    def pulled_back(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Any weights for the outputs, and their gradient as a differentiable function of them."""
        weights = torch.zeros_like(self.outputs, requires_grad=True)
        return weights, _gradient(self.outputs, weights, self.x, create_graph=True)


def _gradient(
    outputs: torch.Tensor, weights: torch.Tensor, inputs: torch.Tensor, create_graph: bool = False
) -> torch.Tensor:
    """Of the weighted sum. Passing `weights` to autograd instead makes it import SymPy."""
    with torch.enable_grad():
        total = (outputs * weights).sum()
    return torch.autograd.grad(total, inputs, retain_graph=True, create_graph=create_graph)[0]


class ModuleModel(Model):
    """How the module is to be called is found out from the first observations that it gets."""

    rate = 0.01
    keeps_shape = True

    def __init__(self, module: torch.nn.Module, width: int, gives_logits: bool) -> None:
        self.network = Network(module)
        self.size = self.network.start.size
        self.takes_indices = self.network.has_layer(torch.nn.Embedding)
        self.recurrent = looks_recurrent(module)
        self._width, self._gives_logits = width, gives_logits
        self._calls: Calls | None = None
        self._shapes_read: set[tuple[int, ...]] = set()
        self._distinct_rows_probed = 0

    def start(self, seed: object, gain: float) -> np.ndarray:
        return self.network.start

    def read(self, observations: np.ndarray) -> np.ndarray:
        if len(observations):
            self.calls_for(observations)
        return observations

    def forward(self, x: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, _Tape]:
        return self.unroll(x, inputs, np.arange(len(inputs)))

    def unroll(
        self, x: np.ndarray, inputs: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, _Tape]:
        calls, flat = self.calls_for(inputs), torch.tensor(x, requires_grad=True)
        with torch.enable_grad(), self._twice_differentiable():
            work = functools.partial(calls.episodes, self.as_batch(inputs), times)
            outputs = self.network.run(self.network.parameters(flat), work)
        return to_numpy(outputs), _Tape(flat, outputs)

    def _twice_differentiable(self) -> contextlib.ExitStack:
        """Fused attention and cuDNN's recurrent layers lack the derivatives that we take."""
        stack = contextlib.ExitStack()
        stack.enter_context(attention.sdpa_kernel(attention.SDPBackend.MATH))
        if self.network.device.type == "cuda" and self.network.has_layer(torch.nn.RNNBase):
            stack.enter_context(torch.backends.cudnn.flags(enabled=False))
        return stack

    def backward(self, tape: _Tape, weights: np.ndarray) -> np.ndarray:
        if not tape.outputs.requires_grad:
            raise ValueError(
                "the module's outputs have no gradient, as after detach() or under no_grad(). "
                'Remove that, or use a method that needs none, such as "es"'
            )
        pull = torch.tensor(weights).to(tape.outputs)
        return to_numpy(_gradient(tape.outputs, pull, tape.x))

    def tangent(self, tape: _Tape, direction: np.ndarray) -> np.ndarray:
        # The pull-back is linear, so its own pull-back is the push-forward.
        weights, gradient = tape.pulled_back
        push = torch.tensor(direction).to(gradient)
        return to_numpy(_gradient(gradient, push, weights))

    def population(self, xs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return self.players(xs).step

    def players(self, xs: np.ndarray) -> Players:
        return _ModulePlayers(self, xs)

    def as_batch(self, inputs: np.ndarray) -> torch.Tensor:
        as_indices = self.takes_indices and inputs.dtype.kind in "iu"
        dtype = torch.long if as_indices else self.network.dtype
        batch = torch.tensor(np.ascontiguousarray(inputs), dtype=dtype, device=self.network.device)
        return batch[:, None] if batch.ndim == 1 and not as_indices else batch

    def calls_for(self, inputs: np.ndarray) -> Calls:
        """Raises if the module cannot take such inputs, or is no policy on them."""
        if self._calls is None or inputs.shape[1:] not in self._shapes_read:
            self._calls = self._without_gradient(self.network.start, self._find_calls, inputs)
            self.recurrent = self._calls.recurrent
            self._shapes_read.add(inputs.shape[1:])
        if self._distinct_rows_probed < 2 and len(inputs) > 1:
            self._probe(self._calls, inputs)
        return self._calls

    def _without_gradient[T](self, x: np.ndarray, work: Callable[..., T], *arguments: object) -> T:
        with torch.no_grad():
            return self.network.run(self.network.parameters(x), lambda: work(*arguments))

    def _find_calls(self, inputs: np.ndarray) -> Calls:
        batch = self.as_batch(inputs[:1])
        calls = Calls(self.network.module, self._width, batch)
        calls.step(batch, None)
        return calls

    def _probe(self, calls: Calls, inputs: np.ndarray) -> None:
        """Check the outputs on real observations, since made-up ones may be invalid."""
        distinct = np.unique(inputs, axis=0)
        if len(distinct) == self._distinct_rows_probed:
            return
        rows = (distinct if len(distinct) > 1 else inputs)[:_PROBE_ROWS]
        # Episodes of two steps show a state that crosses rows too.
        episodes = [np.array([row, following]) for row, following in zip(rows, rows[::-1])]
        if not calls.recurrent:
            episodes = [episode[:1] for episode in episodes]

        def outputs(x: np.ndarray, group: list[np.ndarray]) -> np.ndarray:
            times = np.tile(np.arange(len(group[0])), len(group))
            batch = self.as_batch(np.concatenate(group))
            return to_numpy(self._without_gradient(x, calls.episodes, batch, times))

        start = self.network.start
        shifted = start + np.random.default_rng(0).normal(0, _PROBE_SPREAD, self.size)
        alone = np.concatenate([outputs(shifted, [episode]) for episode in episodes])
        # A batch may be summed in another order, which changes the last third of the digits.
        rounding = max(torch.finfo(self.network.coarsest_dtype).eps ** (2 / 3), _GPU_ROUNDING)
        _check_rows_apart(alone, outputs(shifted, episodes), rounding)
        if np.isfinite(rows).all() and np.isnan(outputs(start, episodes)).any():
            raise ValueError("the module gives NaN for some of the first observations")
        if self._gives_logits and self._width > 1:
            _check_not_probabilities(alone, rounding)
        self._distinct_rows_probed = len(distinct)


def _check_rows_apart(alone: np.ndarray, together: np.ndarray, rounding: float) -> None:
    # At least 1, since small outputs come from larger terms that cancel.
    magnitude = float(np.max(abs(alone), where=np.isfinite(alone), initial=1.0))
    if not np.allclose(together, alone, rtol=0, atol=rounding * magnitude, equal_nan=True):
        raise ValueError(
            "the module gives an observation other outputs in a batch than alone. The rows of "
            "a batch are unrelated, so it must not read them as a sequence (as a recurrent or "
            "attention layer does with 2-D input), use their statistics, keep a state of its own "
            f"or draw random numbers. {FOR_MEMORY}"
        )


def _check_not_probabilities(outputs: np.ndarray, rounding: float) -> None:
    if (outputs >= 0).all() and np.allclose(outputs.sum(1), 1, rtol=0, atol=rounding):
        raise ValueError(
            "the module gives probabilities, which would be taken for logits and leave the policy "
            "nearly random. Remove its last softmax, or use log_softmax"
        )


@dataclass
class _Group:
    """Episodes that one call serves: they share their parameters, and began together."""

    places: list[int]
    parameters: Tensors
    state: State = None


class _ModulePlayers(Players):
    def __init__(self, model: ModuleModel, xs: np.ndarray) -> None:
        self._module_model, self._count = model, len(xs)
        self._calls: Calls | None = None
        parameters = model.network.parameters
        if xs.strides[0] == 0:  # a broadcast row
            self._groups = [_Group(list(range(len(xs))), parameters(xs[0]))]
        else:
            self._groups = [_Group([place], parameters(x)) for place, x in enumerate(xs)]

    def __len__(self) -> int:
        return self._count

    def step(self, inputs: np.ndarray) -> np.ndarray:
        model = self._module_model
        self._calls = calls = model.calls_for(inputs)
        batch, outputs = model.as_batch(inputs), []
        with torch.no_grad():
            for group in self._groups:
                own = batch if len(self._groups) == 1 else batch[group.places]
                work = functools.partial(calls.step, own, group.state)
                rows, group.state = model.network.run(group.parameters, work)
                outputs.append(rows)
        if len(outputs) == 1:
            return to_numpy(outputs[0]).copy()  # it may be a view of the module's own tensor
        places = np.concatenate([group.places for group in self._groups])
        return to_numpy(torch.cat(outputs))[np.argsort(places)]

    def keep(self, positions: list[int]) -> None:
        self._narrow({place: new for new, place in enumerate(positions)})
        self._count = len(positions)

    def restart(self, positions: list[int]) -> None:
        begun = [
            _Group(places, group.parameters)
            for group in self._groups
            if (places := [place for place in group.places if place in positions])
        ]
        self._narrow({place: place for place in range(self._count) if place not in positions})
        self._groups += begun

    def _narrow(self, new_places: dict[int, int]) -> None:
        """Drop the episodes that have no new place."""
        self._groups = [g for g in self._groups if new_places.keys() & g.places]
        for group in self._groups:
            rows = [row for row, place in enumerate(group.places) if place in new_places]
            if self._calls and len(rows) < len(group.places):
                group.state = self._calls.select(group.state, rows)
            group.places = [new_places[group.places[row]] for row in rows]
