"""A few evaluations between two stages, which show what kind of objective it is."""

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.generation import Generation

from .findings import Findings
from .stages import Stage

_EQUAL = 1e-12  # relative to the losses
_TINY_STEP = 1e-7  # of a trust region
_ROUGH = 1e-4  # of the change over the region; a smooth function stays far below it
_FIRST_STEP = 0.3  # sigmas


class FixedPoints(Algorithm):
    reads_failures = True
    reads_constraints = True

    def __init__(self, setup: Setup, points: np.ndarray) -> None:
        super().__init__(setup)
        self._points = self.space.evaluated(points)

    def propose(self) -> np.ndarray:
        return self._points

    def update(self, generation: Generation) -> str:
        return "it is done"


class Probe(Stage):
    """One generation, after which the schedule goes on from the stage that it `follows`."""

    def __init__(self, setup: Setup, points: np.ndarray, follows: Stage | None) -> None:
        super().__init__(FixedPoints(setup, points))
        self.follows = follows

    def update(self, generation: Generation, findings: Findings) -> None:
        super().update(generation, findings)
        findings.keep_for_a_model(generation)
        self._read(generation.losses.tolist(), findings)

    def _read(self, losses: list[float], findings: Findings) -> None:
        """Note what the losses show."""


class StartProbe(Probe):
    """The start, and a point beside it: at a round start, exact values would look rounded."""

    def __init__(self, setup: Setup) -> None:
        step = _FIRST_STEP * setup.sigma * setup.rng.standard_normal(setup.space.dim)
        super().__init__(setup, setup.mean + np.array([0 * step, step / len(step) ** 0.5]), None)


class SmoothnessProbe(Probe):
    """A tiny step from the best point: if the loss jumps or stays, differences would mislead."""

    def __init__(self, setup: Setup, follows: Stage, loss: float, signal: float) -> None:
        step = _TINY_STEP * setup.sigma * setup.rng.standard_normal(setup.space.dim)
        super().__init__(setup, (setup.mean + step)[None], follows)
        self._loss, self._signal = loss, signal

    def _read(self, losses: list[float], findings: Findings) -> None:
        findings.is_smooth = 0 < abs(losses[0] - self._loss) < _ROUGH * self._signal
        findings.has_plateaus = losses[0] == self._loss


class SeparabilityProbe(Probe):
    """Another point, and that point crossed with the best both ways.

    If the variables do not interact, crossing keeps the sum of the losses.
    """

    def __init__(self, setup: Setup, follows: Stage, loss: float, other: np.ndarray) -> None:
        best, other = setup.space.evaluated(np.array([setup.mean, other]))
        odd = np.arange(len(best)) % 2 == 1
        crossed = [np.where(odd, best, other), np.where(odd, other, best)] if odd.any() else []
        super().__init__(setup, np.array([other, *crossed]), follows)
        self._loss = loss

    def _read(self, losses: list[float], findings: Findings) -> None:
        other, *crossed = losses
        size = abs(self._loss) + sum(map(abs, losses))
        is_additive = not crossed or abs(other + self._loss - sum(crossed)) < _EQUAL * size
        # If one half has no effect here, as in a maximum, the sum is kept by default.
        findings.is_separable = is_additive and self._loss not in losses
