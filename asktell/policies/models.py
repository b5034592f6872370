"""Differentiable functions of an observation, with their parameters in one flat vector.

Policies and value functions are made of them. They compute in the dtype of the parameters.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from asktell.errors import check_count, check_memory
from asktell.storage import Record, Recordable, make_generator

from .distributions import as_indices, as_rows

Layer = tuple[np.ndarray, np.ndarray]  # weights and bias
Tape = Any  # whatever a model's `forward` keeps for its own `backward` and `tangent`

_VALUE_LAYERS = (64, 64)
_BYTES_A_PARAMETER = 64  # with the copies that the leanest method keeps


class Model(Recordable):
    """The base of a policy's differentiable part: from observations to logits or means."""

    size: int  # parameters
    rate: float  # how far a parameter can move in one step without upsetting the outputs
    recurrent = False  # whether outputs depend on the earlier inputs of an episode
    keeps_shape = False  # whether an observation should come as it is, instead of as one row
    takes_indices = False  # whether a whole number should come as it is, instead of one-hot

    def to_record(self) -> Record:
        raise TypeError("cannot save a policy whose model is code: loading a file never runs code")

    def start(self, seed: int, gain: float) -> np.ndarray:
        """First parameters; `gain` scales the outputs."""
        raise NotImplementedError

    def read(self, observations: np.ndarray) -> np.ndarray:
        """Observations as checked inputs."""
        raise NotImplementedError

    def forward(self, x: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, Tape]:
        """One row of outputs an input, and a tape for `backward` and `tangent`."""
        raise NotImplementedError

    def unroll(
        self, x: np.ndarray, inputs: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, Tape]:
        """`forward` on episodes end to end. `times` counts the steps of each from 0."""
        return self.forward(x, inputs)

    def backward(self, tape: Tape, weights: np.ndarray) -> np.ndarray:
        """The gradient of `sum(weights * outputs)`."""
        raise NotImplementedError

    def tangent(self, tape: Tape, direction: np.ndarray) -> np.ndarray:
        """The derivative of the outputs along `direction`."""
        raise NotImplementedError

    def population(self, xs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """A function that applies row `i` of `xs` to input `i`, whatever the other rows are."""
        raise NotImplementedError

    def players(self, xs: np.ndarray) -> Players:
        """One for each row of `xs`, at the start of an episode."""
        return Players(self, xs)

    def value_model(self, example: np.ndarray) -> Model:
        """A model with one output for inputs like those in `example`."""
        return Perceptron([example[0].size, *_VALUE_LAYERS, 1])


class Players:
    """A model at play in several episodes, each with its row of parameters."""

    def __init__(self, model: Model, xs: np.ndarray) -> None:
        self._model, self._xs = model, xs
        self._outputs_for = model.population(xs)

    def __len__(self) -> int:
        return len(self._xs)

    def step(self, inputs: np.ndarray) -> np.ndarray:
        """The outputs for the next input of each episode."""
        return self._outputs_for(inputs)

    def keep(self, positions: list[int]) -> None:
        """Go on with these episodes alone."""
        is_shared = self._xs.strides[0] == 0  # a slice of a broadcast row is not copied
        self._xs = self._xs[: len(positions)] if is_shared else self._xs[positions]
        self._outputs_for = self._model.population(self._xs)

    def restart(self, positions: list[int]) -> None:
        """Begin new episodes in these places. Only a recurrent model has anything to forget."""


def _check_size(size: int) -> int:
    check_memory(f"a policy of {size:,} parameters", _BYTES_A_PARAMETER * size)
    return size


class Table(Model):
    """`outputs[a] = x.reshape(width, states)[a, state]`."""

    rate = 0.1
    takes_indices = True

    def __init__(self, states: int, width: int) -> None:
        self.states = check_count("the number of states", states)
        self.width = width
        self.size = _check_size(self.states * width)

    def to_record(self) -> Record:
        return {"states": self.states, "width": self.width}

    def start(self, seed: int, gain: float) -> np.ndarray:
        return np.zeros(self.size)

    def read(self, observations: np.ndarray) -> np.ndarray:
        rows = as_rows("observation", observations, 1)
        return as_indices("observation", rows, [self.states])[:, 0]

    def forward(self, x: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, Tape]:
        return x.reshape(self.width, self.states).T[inputs], inputs

    def backward(self, tape: Tape, weights: np.ndarray) -> np.ndarray:
        return np.concatenate([np.bincount(tape, column, self.states) for column in weights.T])

    def tangent(self, tape: Tape, direction: np.ndarray) -> np.ndarray:
        return self.forward(direction, tape)[0]

    def population(self, xs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        tables, rows = xs.reshape(len(xs), self.width, self.states), np.arange(len(xs))
        return lambda states: tables[rows, :, states]

    def value_model(self, example: np.ndarray) -> Model:
        return Table(self.states, 1)


class Perceptron(Model):
    """Affine layers with tanh between. Each is stored as an (inputs, outputs) matrix and a bias."""

    def __init__(self, widths: Sequence[int]) -> None:
        self.widths = [check_count("a layer's width", width) for width in widths]
        layers = pairwise(self.widths)
        self.size = _check_size(sum((fan_in + 1) * fan_out for fan_in, fan_out in layers))
        self.rate = 0.1 if len(self.widths) == 2 else 0.01

    def to_record(self) -> Record:
        return {"widths": self.widths}

    def _layers(self, x: np.ndarray) -> list[Layer]:
        """Views of each layer's weights and bias; `x` may have a leading population axis."""
        layers, start = [], 0
        for fan_in, fan_out in pairwise(self.widths):
            end = start + (fan_in + 1) * fan_out
            block = x[..., start:end].reshape(*x.shape[:-1], fan_in + 1, fan_out)
            layers.append((block[..., :-1, :], block[..., -1:, :]))
            start = end
        return layers

    def start(self, seed: int, gain: float) -> np.ndarray:
        x, rng = np.zeros(self.size), make_generator(seed)
        layers = self._layers(x)
        for weights, _ in layers:
            weights[:] = rng.standard_normal(weights.shape) / len(weights) ** 0.5
        layers[-1][0][:] = gain * layers[-1][0] + 0.0  # adding zero clears the sign of -0.0
        return x

    def amplified(self, x: np.ndarray, factor: float) -> np.ndarray:
        """The parameters whose outputs are `factor` times those of `x`."""
        scaled = x.astype(float)
        for part in self._layers(scaled)[-1]:
            part *= factor
        return scaled

    def read(self, observations: np.ndarray) -> np.ndarray:
        return as_rows("observation", observations, self.widths[0])

    @staticmethod
    def _activations(layers: list[Layer], inputs: np.ndarray) -> list[np.ndarray]:
        activations = [inputs]
        for depth, (weights, bias) in enumerate(layers, 1):
            signal = activations[-1] @ weights
            signal += bias
            activations.append(np.tanh(signal, out=signal) if depth < len(layers) else signal)
        return activations

    def forward(self, x: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, Tape]:
        layers = self._layers(x)
        *activations, outputs = self._activations(layers, inputs.astype(x.dtype, copy=False))
        return outputs, (layers, activations)

    def backward(self, tape: Tape, weights: np.ndarray) -> np.ndarray:
        layers, activations = tape
        signal = weights.astype(activations[0].dtype, copy=False)
        gradient = np.empty(self.size, signal.dtype)
        ones = np.ones((1, len(signal)), signal.dtype)
        for depth, (by_weights, by_bias) in reversed(list(enumerate(self._layers(gradient)))):
            np.dot(activations[depth].T, signal, out=by_weights)
            np.dot(ones, signal, out=by_bias)
            if depth:
                signal = np.dot(signal, layers[depth][0].T)
                signal *= 1 - activations[depth] ** 2
        return gradient

    def tangent(self, tape: Tape, direction: np.ndarray) -> np.ndarray:
        layers, activations = tape
        (weights, bias), *deeper = self._layers(direction.astype(activations[0].dtype))
        change = activations[0] @ weights + bias
        for depth, (weights, bias) in enumerate(deeper, 1):
            change *= 1 - activations[depth] ** 2
            change = change @ layers[depth][0]
            change += activations[depth] @ weights
            change += bias
        return change

    def population(self, xs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        layers = self._layers(xs)
        return lambda inputs: self._activations(layers, inputs[:, None])[-1][:, 0]
