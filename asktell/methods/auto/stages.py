"""The stages of `Auto`: each runs one algorithm, and knows when that has stopped paying."""

import math

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.generation import BestPoint, Generation
from asktell.core.noise.detection import differs
from asktell.methods.cma.algorithm import CMA
from asktell.methods.local.finite_difference import DifferenceDescent
from asktell.methods.sampling.convergence import Stall
from asktell.spaces.space import Space
from asktell.storage import Savable

_LARGEST_SHAPE = 100  # variables for which one stage hands its shape to the next
_REAL_GAIN, _EQUAL = 1e-11, 1e-12  # relative to the loss
_FAILED_GENERATIONS = 4  # in a row end a stage
_FAILED_LINE_SEARCHES = 2
_CONSTRAINED_ITERATIONS = 10  # a variable
_TOO_STEEP = 2  # times the range of all losses, over one sigma
_SLOW_DECAY, _SLOW_GAIN = 0.3, 1e-3  # a window's gain, beside the one before and beside the loss
_HOPELESS_RANGE = 0.01  # of recent losses, beside the incumbent's lead


class Incumbent(BestPoint):
    """The best point of all stages, and the worst loss."""

    worst = -math.inf
    first_loss = math.nan

    def see(self, generation: Generation) -> bool:
        losses = generation.losses
        highest = losses.item(losses.argmax())  # a NaN, if there is one
        self.worst = math.inf if math.isnan(highest) else max(self.worst, highest)
        improved = super().see(generation)
        if improved and not abs(self.first_loss) > 0:
            self.first_loss = self.loss
        return improved

    @property
    def zero(self) -> float:
        """The size of a loss that is all rounding, judged by the first."""
        return 1e-16 * min(1.0, abs(self.first_loss)) if abs(self.first_loss) > 0 else 0.0

    def improved_since(self, before: tuple[float, float]) -> bool:
        """By more than rounding."""
        return (self.rank[0], self.loss + _REAL_GAIN * abs(self.loss) + 10 * self.zero) < before

    def lead_over(self, loss: float) -> float:
        return 0.0 if self.rank[0] else loss - self.loss


class Stage(Savable):
    ending: str | None = None
    rank_before = (math.inf, math.inf)
    misled = False  # gradients say nothing here about where to go

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.spent = 0
        self._generations = 0

    def update(self, generation: Generation, incumbent: Incumbent) -> None:
        """Pass on the results, and set `ending` to the reason if the stage should end."""
        self._generations += 1
        self.spent += len(generation.losses)
        status = self.algorithm.update(generation) if self.algorithm.prepare(generation) else None
        self.ending = status or self._give_up(generation, incumbent)

    def _give_up(self, generation: Generation, incumbent: Incumbent) -> str | None:
        return None

    def can_pause(self) -> bool:
        """Whether this is a good moment for the probe."""
        return self._generations >= 2

    def shape(self) -> np.ndarray | None:
        """What the stage has learned of the inverse Hessian, up to a factor."""
        is_small = self.algorithm.space.dim <= _LARGEST_SHAPE
        return self.algorithm.summary().shape if is_small else None


class StartPoint(Algorithm):
    def propose(self) -> np.ndarray:
        return self.space.snap(self.mean[None])


class StartStage(Stage):
    """The start alone, before an algorithm that would not evaluate it."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(StartPoint(setup))


class ModelStage(Stage):
    """The Gaussian-process search."""


class DescentStage(Stage):
    """Quasi-Newton descent. One that `polishes` a known good point is not judged rugged."""

    algorithm: DifferenceDescent

    def __init__(self, algorithm: DifferenceDescent, polishes: bool) -> None:
        super().__init__(algorithm)
        self._polishes = polishes
        self._losses: list[float] = []  # of the iterates
        self._lowest = math.inf
        self.began_flat = False

    def can_pause(self) -> bool:
        return self.algorithm.ascent is not None and not self.algorithm.is_searching_line

    def _give_up(self, generation: Generation, incumbent: Incumbent) -> str | None:
        self._lowest = min(self._lowest, generation.losses.item(generation.losses.argmin()))
        if self.algorithm.is_searching_line:
            return None
        values, steepness, is_stuck, failures = self.algorithm.iterate()
        if values is None or steepness is None:
            self.misled = steepness is None or self._generations > _FAILED_GENERATIONS
            return "evaluations fail there" if self.misled else None
        losses, has_constraints = self._losses, len(values) > 1
        losses.append(loss := float(values[0]))
        if is_stuck and not has_constraints:
            self.misled, self.began_flat = True, losses[0] == loss and not self._polishes
            return "it stands on a plateau"
        if failures >= _FAILED_LINE_SEARCHES:
            return "no step improves"
        size = self.algorithm.space.dim + 3
        if has_constraints:
            return "it crawls" if len(losses) > _CONSTRAINED_ITERATIONS * size else None
        is_steep = steepness > _TOO_STEEP * (incumbent.worst - incumbent.loss)
        if is_steep and len(losses) > 1 and not self._polishes:
            self.misled = True
            return "its slopes are too steep for its range: it is rugged"
        lead = incumbent.lead_over(min(loss, self._lowest))
        if len(losses) > 2 and 0 <= losses[-3] - loss < lead:
            return "it converges to a worse point"
        return "it crawls" if self._crawls(window=3 * size) else None

    def _crawls(self, window: int) -> bool:
        """Whether gains are small, and yet do not shrink as they would near an optimum."""
        if len(self._losses) <= 3 * window:
            return False
        earlier, middle, now = self._losses[-1 - 2 * window :: window]
        return _SLOW_DECAY * (earlier - middle) < middle - now < _SLOW_GAIN * abs(now)


class GlobalStage(Stage):
    """CMA-ES, ended sooner than it would end alone, because a restart is always at hand."""

    algorithm: CMA

    def __init__(self, algorithm: CMA) -> None:
        super().__init__(algorithm)
        self._recent: list[float] = []  # each generation's best loss
        self._stall = Stall()

    def _give_up(self, generation: Generation, incumbent: Incumbent) -> str | None:
        cma = self.algorithm
        losses = cma.last_losses if cma.surrogate else generation.losses
        if cma.noisy or losses is None or generation.constraints is not None:
            return None
        window = cma.convergence.window // 2
        self._recent = recent = [*self._recent[1 - window :], float(np.fmin.reduce(losses))]
        latest = recent[-_FAILED_GENERATIONS:]
        if len(latest) == _FAILED_GENERATIONS and not any(loss < math.inf for loss in latest):
            return "evaluations fail there"
        if len(recent) < window:
            return None
        if self._stall.has_stalled(sum(recent), patience=2 * window):
            return "it has stalled"
        low, high = min(recent), max(recent)
        if high - low < _HOPELESS_RANGE * incumbent.lead_over(low):
            return "it converges to a worse point"
        if max(high, float(losses.max())) - low <= _EQUAL * abs(low) + incumbent.zero:
            return "the values no longer differ"
        return None


class Probe(Savable):
    """One generation: another point, that point crossed with the best both ways, the best again.

    Noise shows in the repeat. If variables do not interact, crossing keeps the sum of the losses.
    """

    def __init__(self, space: Space, incumbent: Incumbent, other: np.ndarray) -> None:
        best, other = space.snap(np.array([incumbent.point, other]))
        odd = np.arange(space.dim) % 2 == 1
        crossed = [np.where(odd, best, other), np.where(odd, other, best)]
        self.points = space.snap(np.array([other, *crossed, best]))
        self._loss = incumbent.loss

    def shows_noise(self, results: Generation, incumbent: Incumbent) -> bool:
        other, *_, again = results.losses.tolist()
        progress = np.fmax(abs(other - self._loss), abs(incumbent.first_loss - self._loss))
        return differs(self._loss, again, float(progress))

    def shows_separability(self, results: Generation) -> bool:
        other, first, second, again = results.losses.tolist()
        size = abs(other) + abs(first) + abs(second) + abs(again)
        additive = abs(other + again - first - second) < _EQUAL * size
        # If one half has no effect here, as in a maximum, the sum is kept by default.
        is_one_variable = self.points.shape[1] == 1 and other != again
        both_matter = again not in (first, second) or is_one_variable
        return additive and both_matter and results.constraints is None
