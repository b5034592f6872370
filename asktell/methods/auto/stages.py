"""The stages of `Auto`: each runs one method, and knows when that has stopped paying."""

import math
from typing import Any

import numpy as np

from asktell.core.ledger import Generation
from asktell.spaces.space import Space
from asktell.storage import Savable

_LARGEST_SHAPE = 100


class Standing(Savable):
    """The best point of all stages, and the worst loss."""

    def __init__(self, point: np.ndarray) -> None:
        self.point = point
        self.rank = (math.inf, math.inf)  # by how much it breaks the constraints, then its loss
        self.worst = -math.inf
        self.first_size = 0.0  # of the first usable loss, up to 1: what counts as zero

    @property
    def loss(self) -> float:
        return self.rank[1]

    def see(self, generation: Generation) -> bool:
        losses = generation.losses
        i, excess = generation.best()
        highest = losses.item(losses.argmax())  # a NaN, if there is one
        self.worst = math.inf if math.isnan(highest) else max(self.worst, highest)
        rank = (excess, losses.item(i))
        if not (rank < self.rank and rank[1] < math.inf):
            return False
        self.first_size = self.first_size or min(1.0, abs(rank[1]))
        self.rank, self.point = rank, generation.points[i : i + 1][0]
        return True

    def improved_since(self, before: tuple[float, float]) -> bool:
        """By more than rounding."""
        return (self.rank[0], self.loss + 1e-11 * abs(self.loss) + 1e-15 * self.first_size) < before

    def lead_over(self, loss: float) -> float:
        return 0.0 if self.rank[0] else loss - self.loss


class Stage(Savable):
    ending: str | None = None
    rank_before = (math.inf, math.inf)
    misled = False  # gradients say nothing here about where to go

    def __init__(self, part: Any) -> None:
        self.part = part
        self.spent = 0
        self._generations = 0

    def propose(self) -> Any:
        return self.part._propose()

    def update(self, generation: Generation, standing: Standing) -> None:
        """Pass on the results, and set `ending` to the reason if the stage should end."""
        self._generations += 1
        self.spent += len(generation.losses)
        self.part._digest(generation, all(map(math.isnan, generation.losses)))
        self.ending = self.part._converged or self._give_up(generation, standing)

    def _give_up(self, generation: Generation, standing: Standing) -> str | None:
        return None

    def can_pause(self) -> bool:
        """Whether this is a good moment to test for noise."""
        return self._generations >= 2

    def shape(self) -> np.ndarray | None:
        """What the stage has learned of the inverse Hessian, up to a factor."""
        return None

    def step_size(self) -> float | None:
        return self.part._step_size()


class LocalStage(Stage):
    """Quasi-Newton descent. One that `polishes` a known good point is not judged rugged."""

    def __init__(self, part: Any, polishes: bool) -> None:
        super().__init__(part)
        self._polishes = polishes
        self._losses: list[float] = []
        self._lowest = math.inf
        self.began_flat = False

    def can_pause(self) -> bool:
        return self.part._iterations > 0 and not self.part._searching

    def shape(self) -> np.ndarray | None:
        inverse = self.part._descent.inverse
        known = len(inverse.diagonal) <= min(inverse.updates, _LARGEST_SHAPE)
        return inverse.dense() if known else None

    def _give_up(self, generation: Generation, standing: Standing) -> str | None:
        part, losses = self.part, self._losses
        self._lowest = min(self._lowest, generation.losses.item(generation.losses.argmin()))
        if part._searching:
            return None
        if part._known is None:
            self.misled = part._ascent is None or self._generations > 4
            return "evaluations fail there" if self.misled else None
        losses.append(loss := float(part._known[0]))
        unconstrained = len(part._known) == 1
        steepness = math.hypot(*part._ascent * part._sigma0)
        if unconstrained and not (steepness or part._unseen.any() or part._jumped):
            self.misled, self.began_flat = True, losses[0] == loss and not self._polishes
            return "it stands on a plateau"
        if part._failures >= 2:
            return "no step improves"
        if not unconstrained:
            return "it crawls" if len(losses) > 10 * (len(part._mean) + 3) else None
        if (
            len(losses) > 1
            and not self._polishes
            and steepness > 2 * (standing.worst - standing.loss)
        ):
            self.misled = True
            return "its slopes are too steep for its range: it is rugged"
        if len(losses) > 2 and 0 <= losses[-3] - loss < standing.lead_over(min(loss, self._lowest)):
            return "it converges to a worse point"
        window = 3 * (len(part._mean) + 3)
        if len(losses) > 3 * window:
            earlier, middle = losses[-1 - 2 * window], losses[-1 - window]
            if 0.3 * (earlier - middle) < middle - loss < 1e-3 * abs(loss):
                return "it crawls"
        return None


class GlobalStage(Stage):
    """CMA-ES, ended sooner than it would end alone, because a restart is always at hand."""

    def __init__(self, part: Any) -> None:
        super().__init__(part)
        self._recent: list[float] = []  # each generation's best loss
        self._level = math.inf
        self._rounds = self._level_at = 0

    def shape(self) -> np.ndarray | None:
        return self.part._state.covariance() if len(self.part._mean) <= _LARGEST_SHAPE else None

    def _give_up(self, generation: Generation, standing: Standing) -> str | None:
        part = self.part
        if part.noisy or part._screening is not None or generation.constraints is not None:
            return None
        losses = part._last_losses if part.surrogate else generation.losses
        window = part._watch.window // 2
        self._recent = recent = [*self._recent[1 - window :], float(np.fmin.reduce(losses))]
        if len(recent) >= 4 and not any(loss < math.inf for loss in recent[-4:]):
            return "evaluations fail there"
        if len(recent) < window:
            return None
        self._rounds += 1
        if (level := sum(recent)) < self._level:
            self._level, self._level_at = level, self._rounds
        if self._rounds - self._level_at > 2 * window + self._rounds / 5:
            return "it has stalled"
        low, high = min(recent), max(recent)
        if high - low < 0.01 * standing.lead_over(low):
            return "it converges to a worse point"
        if max(high, float(losses.max())) - low <= 1e-12 * abs(low) + 1e-16 * standing.first_size:
            return "the values no longer differ"
        return None


class ModelStage(Stage):
    """The Gaussian-process search."""


class ProbeStage(Stage):
    """One generation: another point, that point crossed with the best both ways, the best again.

    Noise shows in the repeat. If variables do not interact, crossing keeps the sum of the losses.
    """

    def __init__(self, space: Space, standing: Standing, other: np.ndarray, paused: Stage) -> None:
        super().__init__(None)
        best, other = space.snap(np.array([standing.point, other]))
        odd = np.arange(space.dim) % 2 == 1
        crossed = [np.where(odd, best, other), np.where(odd, other, best)]
        self._points = space.snap(np.array([other, *crossed, best]))
        self._loss = standing.loss
        self.paused = paused
        self.noisy = self.separable = False

    def propose(self) -> np.ndarray:
        return self._points

    def update(self, generation: Generation, standing: Standing) -> None:
        other, first, second, again = generation.losses.tolist()
        self.noisy = 1e-9 * abs(self._loss) < abs(again - self._loss) < math.inf
        size = abs(other) + abs(first) + abs(second) + abs(again)
        additive = abs(other + again - first - second) < 1e-12 * size
        # If one half has no effect here, as in a maximum, the sum is kept by default.
        both_matter = again not in (first, second) or (
            self._points.shape[1] == 1 and other != again
        )
        self.separable = additive and both_matter and generation.constraints is None

    def step_size(self) -> None:
        return None
