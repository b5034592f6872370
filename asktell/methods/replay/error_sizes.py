"""How large the critics' errors tend to be in each state, so that a fit can weigh them."""

import numpy as np

from asktell.policies.network import NormalizedNetwork
from asktell.steps import Adam
from asktell.storage import Savable

_HIDDEN = (32, 32)
_RATE = 0.005
_LARGEST_LOG = 8.0
_LARGEST_SURPRISE = 30.0  # an error over its expected size


class ErrorSizes(Savable):
    """A network gives the logarithm of a state's mean absolute error, over that of all states.

    Large errors in a few states, as before a crash, would drown the small differences between
    actions in all the others. Clipping them would belittle rare outcomes. A weight that depends on
    the state alone leaves each value the mean that it should be.
    """

    def __init__(self, inputs: int, seed: int) -> None:
        self.network = NormalizedNetwork([inputs, *_HIDDEN, 1])
        self.x = self.network.start(seed, gain=0.0).astype(np.float32)
        self._step = Adam(_RATE)

    def weigh(self, inputs: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Weights with a mean of 1, from earlier errors alone. Then it learns from `errors`.

        `inputs` are the critics'. Any action that follows the state in them is not looked at.
        """
        sizes, ascent = self.ascent(inputs[:, : self.network.widths[0]], errors)
        self.x += self._step(ascent)
        # Inverse variances, but no state counts for more than a typical one.
        weights = np.minimum(np.median(sizes) / sizes, 1) ** 2
        return weights / weights.mean()

    def ascent(self, inputs: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sizes, and the gradient of Laplace's log likelihood of `errors`, a row a critic."""
        outputs, tape = self.network.forward(self.x, inputs)
        sizes = np.exp(outputs.clip(-_LARGEST_LOG, _LARGEST_LOG))
        seen = abs(errors).mean(0)[:, None]
        surprises = seen / (sizes * (float(seen.mean()) or 1.0))
        slopes = np.minimum(surprises, _LARGEST_SURPRISE) - 1
        return sizes[:, 0], self.network.backward(tape, slopes)
