"""The stages of `Auto`: each runs one method, and knows when that has stopped paying."""

import math
from typing import Any

import numpy as np

from ..constraints import Lagrangian
from ..ledger import Generation
from ..result import violations
from ..space import Space
from ..storage import Savable
from asktell._p import P


class Standing(Savable):
    """The best point of all stages."""

    def __init__(self, point: np.ndarray) -> None:
        self.point = point
        self.worst = -math.inf
        self.rank = (math.inf, math.inf)  # by how much it breaks the constraints, then its loss

    @property
    def loss(self) -> float:
        return self.rank[1]

    def see(self, generation: Generation) -> bool:
        losses, table = generation.losses, generation.constraints
        i = int(losses.argmin())
        excess = 0.0
        if table is not None or math.isnan(losses[i]):
            i = generation.best()
            excess = float(violations(table, len(losses))[i])
        self.worst = max(self.worst, losses.item(losses.argmax()))
        rank = (excess, float(losses[i]))
        if not (rank < self.rank and rank[1] < math.inf):
            return False
        self.rank, self.point = rank, generation.points[i : i + 1][0]
        return True

    def improved_since(self, before: tuple[float, float]) -> bool:
        """By more than rounding."""
        return (self.rank[0], self.loss + 1e-11 * abs(self.loss) + 1e-14) < before

    def lead_over(self, loss: float) -> float:
        return 0.0 if self.rank[0] else loss - self.loss


class Stage(Savable):
    kind = ""
    ending: str | None = None
    standing_before = (math.inf, math.inf)

    def __init__(self, part: Any) -> None:
        self.part = part
        self._generations = 0

    def propose(self) -> Any:
        return self.part._propose()

    def update(self, generation: Generation, standing: Standing) -> str | None:
        """Pass on the results. Returns why the stage should end, if it should."""
        self._generations += 1
        self.part._digest(generation, bool(np.isnan(generation.losses).all()))
        self.ending = self.part._converged or self._give_up(generation, standing)
        return self.ending

    def _give_up(self, generation: Generation, standing: Standing) -> str | None:
        return None

    def has_moved(self) -> bool:
        """Whether enough is known to test for noise."""
        return self._generations >= 3

    def saw_plateau(self) -> bool:
        return False

    def step_size(self) -> float | None:
        return self.part._step_size()


class LocalStage(Stage):
    kind = "local"

    def __init__(self, part: Any, before: Stage | None) -> None:
        super().__init__(part)
        self._losses: list[float] = []
        self.polishing = before is not None
        self.rugged = False

    def has_moved(self) -> bool:
        return self.part.iterations > 0 and self.part._descent.search is None

    def saw_plateau(self) -> bool:
        return self.part._ascent is None or not self.part._ascent.any()

    def _give_up(self, generation: Generation, standing: Standing) -> str | None:
        part = self.part
        if part._descent.search is not None:
            return None
        if part._known is None:
            return "evaluations fail there" if self._generations > 2 or part._ascent is None else None
        loss, losses = float(part._known[0]), self._losses
        losses.append(loss)
        behind = standing.lead_over(loss)
        if self.saw_plateau() and not part._unseen.any() and not part._jumped:
            return "it stands on a plateau"
        if part._failures >= P.get("fails", 2):
            return "no step improves"
        steepness = float(np.linalg.norm(part._ascent * part._sigma0))
        if part.iterations > P.get("ri",1) and steepness > P.get("rug", 5) * (standing.worst - standing.loss) and not self.polishing:
            self.rugged = True
            return "its slopes are too steep for its range, so it is rugged"
        back = P.get("back", 2)
        if len(losses) > back and 0 <= P["lgap"] * (losses[-1 - back] - loss) < behind and len(part._known) == 1:
            return "it converges to a worse point"
        window = int(P["slow"] * (len(part._mean) + 3))
        if len(losses) > 3 * window and losses[-1 - window] - loss < 1e-3 * abs(loss) and losses[-1 - window] - loss > 0.3 * (losses[-1 - 2 * window] - losses[-1 - window]):
            return "it crawls"
        return None


class GlobalStage(Stage):
    kind = "global"

    def __init__(self, part: Any, before: Stage | None) -> None:
        super().__init__(part)
        self._recent: list[float] = []
        self._count = self._level_at = 0
        self._level = math.inf

    def _give_up(self, generation: Generation, standing: Standing) -> str | None:
        part = self.part
        if part.noisy or part._screening is not None or generation.constraints is not None:
            return None
        losses = part.last_losses if len(part.last_losses) else generation.losses
        self._recent = [*self._recent, float(np.fmin.reduce(losses))][-int(P.get("gw",.5) * part._watch.window) :]
        if math.isnan(self._recent[-1]) and len(self._recent) > 3 and np.isnan(self._recent[-4:]).all():
            return "evaluations fail there"
        if len(self._recent) < int(P.get("gw",.5) * part._watch.window):
            return None
        self._count += 1
        level = sum(self._recent) / len(self._recent)
        if level < self._level:
            self._level, self._level_at = level, self._count
        if self._count - self._level_at > P.get("stag", 2) * part._watch.window + self._count / 5:
            return "it has stalled"
        low, high = min(self._recent), max(self._recent)
        if high - low < P["gap"] * standing.lead_over(low):
            return "it converges to a worse point"
        if high - low <= 1e-12 * abs(low) and np.ptp(losses) <= 1e-11 * abs(low):
            return "the values no longer differ"
        return None


class CoordinateStage(Stage):
    pass


class ModelStage(Stage):
    def has_moved(self) -> bool:
        return False


class ProbeStage(Stage):
    """One generation: the best point again, another point, and the two crossed over.

    Noise shows in the repeat. If variables do not interact, crossing keeps the sum of the losses.
    """

    def __init__(self, space: Space, standing: Standing, other: np.ndarray) -> None:
        super().__init__(None)
        best, other = space.snap(np.array([standing.point, other]))
        odd = np.arange(space.dim) % 2 == 1
        self._points = np.array([other, np.where(odd, best, other), np.where(odd, other, best), best])
        self._loss = standing.loss
        self.noisy = self.separable = False

    def propose(self) -> np.ndarray:
        return self._points

    def update(self, generation: Generation, standing: Standing) -> None:
        self.losses = generation.losses
        other, first, second, again = generation.losses.tolist()
        self.noisy = 1e-9 * abs(self._loss) < abs(again - self._loss) < math.inf
        size = abs(other) + abs(first) + abs(second) + abs(again)
        self.separable = abs(other + again - first - second) < 1e-12 * size and other != again

    def step_size(self) -> None:
        return None
