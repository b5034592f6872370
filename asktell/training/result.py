"""What a training run reports."""

from dataclasses import dataclass
from typing import NamedTuple

from .agent import Agent


class CurvePoint(NamedTuple):
    """A point of the learning curve: one generation.

    Attributes:
        steps: All environment steps so far.
        method: The method that played the generation.
        value: The return of its training episodes, which explore.
    """

    steps: int
    method: str
    value: float


@dataclass(frozen=True, repr=False)
class TrainResult:
    """What `train` found.

    Attributes:
        agent: The trained agent.
        value: Its mean return on fresh episodes that decided nothing. If none could be played, on
            those that chose or trained the agent; NaN if there are none.
        standard_error: Of `value`, with an allowance for rare outcomes; infinite without fresh
            episodes.
        episodes: The fresh episodes behind `value`.
        steps: All environment steps: `learning_steps` and `checking_steps` together.
        learning_steps: The steps that the methods played.
        checking_steps: The steps that checked agents, confirmed the target and measured `value`.
        target: The mean return that was to be reached, if any.
        confirmed: Whether a test confirmed that the agent reaches it.
        method: The method that trained the agent.
        stop_reason: "target confirmed", "out of steps", "stopped by the callback" or "interrupted".
        history: `(steps, method, value)` for each generation.

    Examples:
        >>> import asktell
        >>> result = asktell.train("CartPole-v1", steps=2000, seed=0)
        >>> result.stop_reason, result.steps == result.learning_steps + result.checking_steps
        ('out of steps', True)
    """

    agent: Agent
    value: float
    standard_error: float
    episodes: int
    steps: int
    learning_steps: int
    checking_steps: int
    target: float | None
    confirmed: bool
    method: str
    stop_reason: str
    history: list[CurvePoint]

    def __repr__(self) -> str:
        return (
            f"TrainResult(value={self.value:.5g} +/- {self.standard_error:.2g}, "
            f"target={self.target}, method={self.method!r}, steps={self.steps}, "
            f"stop_reason={self.stop_reason!r})"
        )
