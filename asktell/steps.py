"""Step rules: they turn a gradient estimate into a move, for every gradient method."""

import copy
import math

from asktell.arrays import Array, namespace
from asktell.errors import check_choice, check_count, check_flag, check_number, check_positive
from asktell.storage import Record, Recordable

# A reversal must cost more than a repeat earns, or the two settle into a cycle.
_GROWTH_ON_AGREEMENT, _CUT_ON_REVERSAL = 1.5, 0.5
_REVERSAL = -0.95  # the cosine between successive gradients
_SHORTEST_MOVE, _LONGEST_MOVE = 1e-30, 1e30
_EXPONENTIAL_END = 0.01


class StepRule(Recordable):
    """Called with the direction of improvement; returns the move to add to the parameters."""

    def __init__(self, rate: float) -> None:
        self.rate = check_positive("rate", rate)

    def __call__(self, direction: Array) -> Array:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self.rate:g})"

    def to_record(self) -> Record:
        """A rule's attributes, which are its settings and its memory, are all public."""
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record) -> StepRule:
        rule = object.__new__(cls)
        vars(rule).update(record)
        return rule


class SGD(StepRule):
    """A move of `rate` times the gradient.

    Args:
        rate: The learning rate.

    Examples:
        >>> SGD(0.5)(3.0)
        1.5
    """

    def __init__(self, rate: float = 0.01) -> None:
        super().__init__(rate)

    def __call__(self, direction: Array) -> Array:
        return self.rate * direction


class Momentum(StepRule):
    """Heavy-ball momentum.

    Args:
        rate: The learning rate.
        decay: The share of each move that the next one keeps.

    Examples:
        >>> rule = Momentum(1.0, decay=0.5)
        >>> rule(2.0), rule(2.0)
        (2.0, 3.0)
    """

    def __init__(self, rate: float = 0.01, decay: float = 0.9) -> None:
        super().__init__(rate)
        self.decay = check_number("decay", decay, 0, 1)
        self.velocity: Array = 0.0

    def __call__(self, direction: Array) -> Array:
        self.velocity = self.decay * self.velocity + direction
        return self.rate * self.velocity


class Adam(StepRule):
    """Adam (Kingma and Ba 2015): each parameter moves by about `rate`.

    Args:
        rate: The learning rate.
        beta1: The decay of the gradient's running mean.
        beta2: The decay of its running mean square.
        epsilon: Added to the root of that square.

    Examples:
        >>> round(Adam(0.1)(250.0), 6)
        0.1
    """

    def __init__(
        self, rate: float = 0.05, beta1: float = 0.9, beta2: float = 0.999, epsilon: float = 1e-8
    ) -> None:
        super().__init__(rate)
        self.beta1 = check_number("beta1", beta1, 0, 1 - 1e-12)
        self.beta2 = check_number("beta2", beta2, 0, 1 - 1e-12)
        self.epsilon = check_positive("epsilon", epsilon)
        self.first_moment: Array = 0.0
        self.second_moment: Array = 0.0
        self.steps = 0

    def __call__(self, direction: Array) -> Array:
        self.steps += 1
        # In place: with millions of parameters, a new vector costs more than its arithmetic.
        change = direction - self.first_moment
        change *= 1 - self.beta1
        self.first_moment += change
        change = 1.0 * direction
        change *= direction
        change -= self.second_moment
        change *= 1 - self.beta2
        self.second_moment += change
        root_bias = (1 - self.beta2**self.steps) ** 0.5
        rate = self.rate * root_bias / (1 - self.beta1**self.steps)
        size = self.second_moment**0.5
        size += self.epsilon * root_bias
        move = rate * self.first_moment
        move /= size
        return move


class Normalized(StepRule):
    """A move of length `rate` along the gradient.

    Args:
        rate: The length of a move.
        adapt: Lengthen moves while successive gradients agree and shorten them when they oppose
            each other, so that `rate` is only a first guess.

    Examples:
        >>> import numpy as np
        >>> Normalized(10.0)(np.array([0.3, 0.4])).round(6)
        array([6., 8.])
    """

    def __init__(self, rate: float = 0.1, adapt: bool = True) -> None:
        super().__init__(rate)
        self.adapt = check_flag("adapt", adapt)
        self.previous: Array = None  # the last direction

    def __call__(self, direction: Array) -> Array:
        largest = float(namespace(direction).max(abs(direction)))
        if largest == 0:
            return direction
        unit = direction / largest  # first, so that squares neither overflow nor vanish
        unit /= float((unit * unit).sum()) ** 0.5
        if self.adapt and self.previous is not None:
            cosine = float((unit * self.previous).sum())
            factor = _CUT_ON_REVERSAL if cosine < _REVERSAL else _GROWTH_ON_AGREEMENT**cosine
            self.rate = min(max(self.rate * factor, _SHORTEST_MOVE), _LONGEST_MOVE)
        self.previous = unit
        return self.rate * unit


Step = StepRule | str | float | None
_BY_NAME = {"sgd": SGD, "momentum": Momentum, "adam": Adam, "normalized": Normalized}


def read_step(step: Step) -> StepRule | None:
    """A method's own rule from its `step` option: a rule, its name, an SGD rate or `None`."""
    if step is None:
        return None
    if isinstance(step, StepRule):
        return copy.deepcopy(step)  # rules have memory, which two methods must not share
    if isinstance(step, str):
        return _BY_NAME[check_choice("step rule", step, _BY_NAME)]()
    return SGD(check_positive("step", step))


def with_rate(rule: StepRule | None, learning_rate: float | None) -> StepRule | None:
    """A method's own `rule`, given its `learning_rate` option."""
    if learning_rate is None:
        return rule
    if callable(learning_rate):
        raise TypeError(
            "learning_rate is a number. To lower it over a run, pass schedule= too, which unlike "
            "a function can be saved"
        )
    if rule is None:
        raise ValueError("with step=None nothing moves, so there is no learning_rate")
    rule.rate = check_positive("learning_rate", learning_rate)
    return rule


class RateSchedule(Recordable):
    """The share of its learning rate that a method uses after so many environment steps.

    Args:
        shape: How the share goes from 1 to `end`: `"linear"`, `"cosine"` or `"exponential"`.
        steps: When it gets there. It then stays.
        end: The last share. By default 0, or 0.01 for an exponential, which never reaches 0.

    Examples:
        >>> schedule = RateSchedule("linear", steps=1000, end=0.2)
        >>> schedule(0), schedule(500), schedule(5000)
        (1.0, 0.6, 0.2)
    """

    SHAPES = ("linear", "cosine", "exponential")

    def __init__(self, shape: str, steps: int, end: float | None = None) -> None:
        self.shape = check_choice("schedule", shape, self.SHAPES)
        self.steps = check_count("a schedule's steps", steps)
        if shape == "exponential":
            self.end = check_positive("end", _EXPONENTIAL_END if end is None else end)
        else:
            self.end = check_number("end", end or 0.0, 0, 1e6)

    def __call__(self, steps: int) -> float:
        done = min(steps / self.steps, 1.0)
        if self.shape == "exponential":
            return float(self.end**done)
        left = 1 - done if self.shape == "linear" else (1 + math.cos(math.pi * done)) / 2
        return left + (1 - left) * self.end

    def __repr__(self) -> str:
        return f"RateSchedule({self.shape!r}, steps={self.steps}, end={self.end:g})"

    def to_record(self) -> Record:
        return dict(vars(self))


def read_schedule(schedule: object) -> RateSchedule | None:
    """A method's `schedule` option, checked. Only `train` knows the steps for a bare name."""
    if schedule is None or isinstance(schedule, RateSchedule):
        return schedule
    raise TypeError(
        f'schedule must be like asktell.RateSchedule("linear", steps=100_000); got {schedule!r}'
    )
