"""A PyTorch module as a policy."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from asktell.arrays import to_numpy
from asktell.errors import require
from asktell.policies import Model, Policy
from asktell.policies.policy import Actions, read_distribution

torch = require("torch", "torch")


class TorchPolicy(Policy):
    """`module` maps a batch of observations to logits, or to the means of a `Gaussian`.

    `actions` is as for `Policy`. `x0` holds the module's trainable parameters as they are now.
    The module itself changes only in `write`.
    """

    def __init__(self, module: Any, actions: Actions) -> None:
        distribution = read_distribution(actions)
        self.module = module
        super().__init__(_ModuleModel(module, distribution.width), distribution)

    def write(self, x: Any) -> None:
        """Copy a candidate or a result into the module."""
        pieces = self.read_parameters(x)[: self.model.size]
        with torch.no_grad():
            parameters = _trainable(self.module)
            for name, piece in _unflatten(pieces, parameters).items():
                parameters[name].copy_(piece)


def _trainable(module: Any) -> dict[str, Any]:
    return {name: p for name, p in module.named_parameters() if p.requires_grad}


def _unflatten(x: np.ndarray, parameters: dict[str, Any]) -> dict[str, Any]:
    pieces = torch.tensor(x).split([p.numel() for p in parameters.values()])
    return {name: piece.to(p).view_as(p) for (name, p), piece in zip(parameters.items(), pieces)}


class _ModuleModel(Model):
    rate = 0.01

    def __init__(self, module: Any, width: int) -> None:
        # A copy in evaluation mode: with dropout, actions would be scored under another policy.
        self._module, self._width = copy.deepcopy(module).eval(), width
        self._parameters = _trainable(self._module)
        if not self._parameters:
            raise ValueError("the module has no parameters with requires_grad=True")
        self.size = sum(p.numel() for p in self._parameters.values())
        self._takes_indices = any(isinstance(m, torch.nn.Embedding) for m in module.modules())

    def start(self, seed: Any, gain: float) -> np.ndarray:
        return np.concatenate([to_numpy(p).ravel() for p in self._parameters.values()])

    def read(self, observations: np.ndarray) -> np.ndarray:
        if len(observations):
            self._outputs(self._parameters, observations[:1])
        return observations

    def _outputs(self, parameters: dict[str, Any], inputs: np.ndarray) -> Any:
        first = next(iter(parameters.values()))
        as_indices = self._takes_indices and inputs.dtype.kind in "iu"
        tensor = torch.tensor(inputs).to(first.device, torch.long if as_indices else first.dtype)
        tensor = tensor[:, None] if tensor.ndim == 1 and not as_indices else tensor
        outputs = torch.func.functional_call(self._module, parameters, (tensor,))
        if outputs.numel() != len(inputs) * self._width:
            raise ValueError(
                f"the module must give {self._width} output(s) for each observation; it gave "
                f"shape {tuple(outputs.shape)} for {len(inputs)}"
            )
        return outputs.reshape(len(inputs), self._width)

    def forward(self, x: np.ndarray, inputs: np.ndarray) -> tuple[np.ndarray, Any]:
        parameters = _unflatten(x, self._parameters)
        outputs, pull_back = torch.func.vjp(lambda p: self._outputs(p, inputs), parameters)
        return to_numpy(outputs), (outputs, pull_back)

    def backward(self, tape: Any, weights: np.ndarray) -> np.ndarray:
        outputs, pull_back = tape
        (gradients,) = pull_back(torch.tensor(weights).to(outputs))
        return np.concatenate([to_numpy(gradient).ravel() for gradient in gradients.values()])

    def tangent(self, tape: Any, direction: np.ndarray) -> np.ndarray:
        outputs, pull_back = tape
        # The pull-back is linear, so its own pull-back is the push-forward.
        _, push_forward = torch.func.vjp(pull_back, torch.zeros_like(outputs))
        return to_numpy(push_forward((_unflatten(direction, self._parameters),))[0])

    def population(self, xs: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        if xs.strides[0] == 0:  # one policy, broadcast
            shared = _unflatten(xs[0], self._parameters)
            return lambda inputs: to_numpy(self._outputs(shared, inputs))
        members = [_unflatten(x, self._parameters) for x in xs]
        return lambda inputs: np.concatenate(
            [to_numpy(self._outputs(member, row[None])) for member, row in zip(members, inputs)]
        )
