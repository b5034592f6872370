"""A learned function for the value of an action, with the lagging copy that gives its targets."""

import numpy as np

from asktell.policies import Categorical, Model
from asktell.policies.models import Tape
from asktell.steps import Adam
from asktell.storage import Savable

from .error_sizes import ErrorSizes

_OFFSET_RATE = 0.5
# A level shared by all discrete actions counts this many times, so that it can be large while
# the differences between them stay precise, as in duelling networks (Wang et al. 2016).
_SHARED_GAIN = 5


class ActionValues(Savable):
    """A value is `offset + sum(readout * outputs)`, where the outputs are a model's.

    The offset takes the mean error, which leaves the model to the differences. `x` has a row of
    parameters for each of several members, or is one vector. With `error_sizes`, a fit is weighted.
    """

    error_sizes: ErrorSizes | None = None

    def __init__(self, model: Model, x: np.ndarray) -> None:
        self.model, self.x = model, x.astype(np.float32)
        self.offset = np.zeros((*x.shape[:-1], 1), np.float32)
        self._lagging_x, self._lagging_offset = self.x.copy(), self.offset.copy()
        self._step = Adam(1.0)

    def outputs(self, inputs: np.ndarray) -> tuple[np.ndarray, Tape]:
        return self.model.forward(self.x, inputs)

    def lagging_values(self, inputs: np.ndarray, readout: np.ndarray) -> np.ndarray:
        outputs, _ = self.model.forward(self._lagging_x, inputs)
        return self._lagging_offset + _read(outputs, readout)

    def ascent(
        self, inputs: np.ndarray, readout: np.ndarray, targets: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The errors, their mean, and minus the gradient of half their squared deviations."""
        outputs, tape = self.outputs(inputs)
        errors = targets - self.offset - _read(outputs, readout)
        sizes = self.error_sizes
        weights = sizes.weigh(inputs, errors - _mean(errors)) if sizes else 1.0
        mean = _mean(weights * errors)
        pulls = weights * (errors - mean)
        return errors, mean, self.model.backward(tape, pulls[..., None] * readout)

    def fit(
        self, inputs: np.ndarray, readout: np.ndarray, targets: np.ndarray, rate: float
    ) -> np.ndarray:
        """One step toward `targets`. Returns the errors before it."""
        errors, mean, ascent = self.ascent(inputs, readout, targets)
        self._step.rate = rate
        self.x += self._step(ascent)
        self.offset += _OFFSET_RATE * mean
        return errors

    def catch_up(self, share: float) -> None:
        """Move the lagging copy by `share` of the way."""
        self._lagging_x += share * (self.x - self._lagging_x)
        self._lagging_offset += share * (self.offset - self._lagging_offset)


def _read(outputs: np.ndarray, readout: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i", outputs, readout)


def _mean(errors: np.ndarray) -> np.ndarray:
    return errors.sum(-1, keepdims=True) / errors.shape[-1]


def readout_of(chances: np.ndarray) -> np.ndarray:
    """For the mean value of discrete actions with these chances. Several at once add up."""
    return chances + np.float32((_SHARED_GAIN - 1) / chances.shape[1])


def one_hot(distribution: Categorical, actions: np.ndarray) -> np.ndarray:
    """The chances with which each row of `actions` is certain."""
    chances = np.zeros((len(actions), distribution.width), np.float32)
    np.put_along_axis(chances, columns_of(distribution, actions), 1, axis=1)
    return chances


def columns_of(distribution: Categorical, actions: np.ndarray) -> np.ndarray:
    """Where in a row of outputs each of a row's actions stands."""
    return actions.reshape(len(actions), -1) + np.cumsum([0, *distribution.choices[:-1]])
