"""Step rules: they turn a gradient estimate into a move, for every gradient method."""

import copy
from typing import Any

from asktell.arrays import Array, namespace
from asktell.errors import check_choice, check_number, check_positive
from asktell.storage import Savable


class StepRule(Savable):
    """Called with the direction of improvement; returns the move to add to the parameters."""

    def __init__(self, rate: float) -> None:
        self.rate = check_positive("rate", rate)

    def __call__(self, direction: Array) -> Array:
        raise NotImplementedError


class SGD(StepRule):
    """`rate` times the gradient."""

    def __init__(self, rate: float = 0.01) -> None:
        super().__init__(rate)

    def __call__(self, direction: Array) -> Array:
        return self.rate * direction


class Momentum(StepRule):
    """Heavy-ball momentum: each move keeps `decay` of the one before."""

    def __init__(self, rate: float = 0.01, decay: float = 0.9) -> None:
        super().__init__(rate)
        self.decay = check_number("decay", decay, 0, 1)
        self._velocity: Array = 0.0

    def __call__(self, direction: Array) -> Array:
        self._velocity = self.decay * self._velocity + direction
        return self.rate * self._velocity


class Adam(StepRule):
    """Adam (Kingma and Ba 2015): each parameter moves by about `rate`."""

    def __init__(
        self, rate: float = 0.05, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
    ) -> None:
        super().__init__(rate)
        self.beta1 = check_number("beta1", beta1, 0, 1 - 1e-12)
        self.beta2 = check_number("beta2", beta2, 0, 1 - 1e-12)
        self.epsilon = check_positive("epsilon", epsilon)
        self._first: Array = 0.0
        self._second: Array = 0.0
        self._steps = 0

    def __call__(self, direction: Array) -> Array:
        self._steps += 1
        self._first += (1 - self.beta1) * (direction - self._first)
        self._second += (1 - self.beta2) * (direction * direction - self._second)
        root_bias = (1 - self.beta2**self._steps) ** 0.5
        rate = self.rate * root_bias / (1 - self.beta1**self._steps)
        return rate * self._first / (self._second**0.5 + self.epsilon * root_bias)


class Normalized(StepRule):
    """A move of length `rate` along the gradient.

    With `adapt`, the length grows while successive gradients agree and shrinks when they
    oppose each other, so that `rate` is only a first guess.
    """

    def __init__(self, rate: float = 0.1, adapt: bool = True) -> None:
        super().__init__(rate)
        self.adapt = adapt
        self._previous: Array = None

    def __call__(self, direction: Array) -> Array:
        largest = float(namespace(direction).max(abs(direction)))
        if largest == 0:
            return direction
        unit = direction / largest  # first, so that squares neither overflow nor vanish
        unit /= float((unit * unit).sum()) ** 0.5
        if self.adapt and self._previous is not None:
            agreement = float((unit * self._previous).sum())
            # A reversal must cost more than a repeat earns, or the two settle into a cycle.
            factor = 0.5 if agreement < -0.95 else 1.5**agreement
            self.rate = min(max(self.rate * factor, 1e-30), 1e30)
        self._previous = unit
        return self.rate * unit


_BY_NAME: dict[str, Any] = {
    "sgd": SGD,
    "momentum": Momentum,
    "adam": Adam,
    "normalized": Normalized,
}


def read_step(step: StepRule | str | float | None) -> StepRule | None:
    """A method's own rule from its `step` option: a rule, its name, an SGD rate or `None`."""
    if step is None:
        return None
    if isinstance(step, StepRule):
        return copy.deepcopy(step)  # rules have memory, which two methods must not share
    if isinstance(step, str):
        return _BY_NAME[check_choice("step rule", step, _BY_NAME)]()
    return SGD(check_positive("step", step))
