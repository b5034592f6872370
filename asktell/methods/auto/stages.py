"""The stages of `Auto`: each runs one algorithm, and knows when that has stopped paying."""

import math

import numpy as np

from asktell.core.algorithm import Algorithm
from asktell.core.generation import Generation
from asktell.methods.cma.algorithm import CMA
from asktell.methods.local.finite_difference import DifferenceDescent
from asktell.methods.sampling.convergence import Stall
from asktell.methods.trust.search import TrustSearch
from asktell.storage import Savable

from .findings import Findings

LONGEST_MODEL = 400  # evaluations for which a Gaussian process earns its cost
_LARGEST_SHAPE = 100  # variables for which one stage hands its shape to the next
_EQUAL = 1e-12  # relative to the loss
_FAILED_GENERATIONS = 4  # in a row end a stage
_FAILED_LINE_SEARCHES = 2
_CONSTRAINED_ITERATIONS = 10  # a variable
_TOO_STEEP = 2  # times the range of all losses, over one sigma
_SLOW_DECAY, _SLOW_GAIN = 0.3, 1e-3  # a window's gain, beside the one before and beside the loss
_HOPELESS_RANGE = 0.01  # of recent losses, beside the incumbent's lead
_HOPELESS_OUTLOOK = 0.1  # a model's gain left nearby, beside that lead
_PACES_TO_CATCH_UP = 20  # times a descent's last two gains: a narrow valley is slow at first
# A model struggles after so many poor steps, and further ones divided by the variables.
_STUMBLES, _FURTHER_STUMBLES = 4.5, 14
_IMPATIENCE = 0.22  # the power of the workers by which fewer suffice, as each had more to go on
_RUGGED_GENERATIONS = 3  # in a row, that a quadratic cannot rank
_CLOSER_AFTER_A_STALL = 0.01  # ripples at every scale kept the search from narrowing
_TRUST_WINDOW = 5  # steps a variable, over which progress is judged
_LONGEST_TRUST = 120  # steps a variable
_AVERAGING_NEEDS = 300  # evaluations a variable, for CMA-ES to do better under noise than a model
_FAILURES_AT_THE_START = 20  # in a row, and more with workers


class Stage(Savable):
    ending: str | None = None
    rank_before = best_rank = (math.inf, math.inf)  # of all stages before it, and its own
    won = False  # it found a new best point
    misled = False  # slopes say nothing here about where to go
    is_sampler = False  # its algorithm has points to spare, and learns from others

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm
        self.spent = self.generations = 0

    def update(self, generation: Generation, findings: Findings) -> None:
        """Pass on the results, and set `ending` to the reason if the stage should end."""
        self.generations += 1
        self.spent += len(generation.losses)
        self.best_rank = min(self.best_rank, generation.best_rank())
        status = self.algorithm.update(generation) if self.algorithm.prepare(generation) else None
        self.ending = status or self._give_up(generation, findings)

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        return None

    def again(self) -> Stage:
        """The same stage, to go on after it has been accounted for."""
        self.ending, self.spent, self.generations = None, 0, 0
        return self

    def shape(self) -> np.ndarray | None:
        """What the stage has learned of the inverse Hessian, up to a factor."""
        is_small = self.algorithm.space.dim <= _LARGEST_SHAPE
        return self.algorithm.summary().shape if is_small else None


class ModelStage(Stage):
    """The Gaussian-process search."""

    is_sampler = True
    is_too_long = False

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        self.is_too_long = self.spent >= LONGEST_MODEL and findings.remaining > 0
        return "a longer search needs cheaper steps" if self.is_too_long else None


class LocalStage(Stage):
    """A search for the nearest optimum. One that `polishes` starts from the best point."""

    began_flat = False
    _lowest = math.inf

    def __init__(self, algorithm: Algorithm, polishes: bool) -> None:
        super().__init__(algorithm)
        self.polishes = polishes
        self._losses: list[float] = []  # of the iterates

    def update(self, generation: Generation, findings: Findings) -> None:
        findings.keep_for_a_model(generation)
        super().update(generation, findings)

    def _crawls(self, window: int) -> bool:
        """Whether gains are small, and yet do not shrink as they would near an optimum."""
        if len(self._losses) <= 3 * window:
            return False
        earlier, middle, now = self._losses[-1 - 2 * window :: window]
        return _SLOW_DECAY * (earlier - middle) < middle - now < _SLOW_GAIN * abs(now)


class TrustStage(LocalStage):
    """It pauses once when it `struggles`, in case differences would do better."""

    algorithm: TrustSearch
    is_sampler = True
    struggles = False
    _has_struggled = False
    _idle = 0.0  # steps without a gain; a batch counts as the root of its size

    @property
    def is_unfinished(self) -> bool:
        loss = self._losses[-1] if self._losses else math.inf
        return self.struggles or self.algorithm.outlook > _EQUAL * abs(loss)

    def again(self) -> Stage:
        self.struggles = False
        return super().again()

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        search, dim = self.algorithm, self.algorithm.space.dim
        if search.outputs is None:
            self.misled = self.spent > _FAILURES_AT_THE_START * search.workers**0.5
            return "evaluations fail there" if self.misled else None
        is_long = self.generations > _LONGEST_TRUST * dim
        if search.noisy:
            can_average = findings.remaining > _AVERAGING_NEEDS * dim or findings.plays_episodes
            is_over = is_long or search.is_noise_limited or findings.plays_episodes
            return "noise limits the model" if can_average and is_over else None
        self._losses.append(loss := float(search.outputs[0]))
        self.began_flat = loss == self._losses[0] and not self.polishes
        is_feasible = (search.outputs[1:] <= 0).all()
        if is_feasible and search.outlook < _HOPELESS_OUTLOOK * findings.incumbent.lead_over(loss):
            return "it converges to a worse point"
        patience = (_STUMBLES + _FURTHER_STUMBLES / dim) / search.workers**_IMPATIENCE
        if search.stumbles >= patience and not self._has_struggled:
            self.struggles = self._has_struggled = True
            return "the model fits badly"
        if generation.constraints is None and self._has_stalled(generation):
            return "it has stalled"
        return "it crawls" if is_long or self._crawls(_TRUST_WINDOW * (dim + 3)) else None

    def _has_stalled(self, generation: Generation) -> bool:
        lowest = float(np.fmin.reduce(generation.losses))
        self._idle = 0 if lowest < self._lowest else self._idle + len(generation.losses) ** 0.5
        self._lowest = min(self._lowest, lowest)
        return self._idle > _TRUST_WINDOW * (self.algorithm.space.dim + 3)


class DescentStage(LocalStage):
    """Quasi-Newton descent. One that polishes is not judged rugged."""

    algorithm: DifferenceDescent

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        incumbent = findings.incumbent
        self._lowest = min(self._lowest, generation.losses.item(generation.losses.argmin()))
        if self.algorithm.is_searching_line:
            return None
        values, steepness, is_stuck, failures = self.algorithm.iterate()
        if values is None or steepness is None:
            self.misled = steepness is None or self.generations > _FAILED_GENERATIONS
            return "evaluations fail there" if self.misled else None
        losses, has_constraints = self._losses, len(values) > 1
        losses.append(loss := float(values[0]))
        if is_stuck and not has_constraints:
            self.misled, self.began_flat = True, losses[0] == loss and not self.polishes
            return "it stands on a plateau"
        if failures >= _FAILED_LINE_SEARCHES:
            return "no step improves"
        size = self.algorithm.space.dim + 3
        if has_constraints:
            return "it crawls" if len(losses) > _CONSTRAINED_ITERATIONS * size else None
        is_steep = steepness > _TOO_STEEP * (incumbent.worst - incumbent.loss)
        if is_steep and len(losses) > 1 and not self.polishes:
            self.misled = True
            return "its slopes are too steep for its range: it is rugged"
        lead = incumbent.lead_over(min(loss, self._lowest))
        if len(losses) > 2 and 0 <= _PACES_TO_CATCH_UP * (losses[-3] - loss) < lead:
            return "it converges to a worse point"
        return "it crawls" if self._crawls(window=3 * size) else None


class GlobalStage(Stage):
    """CMA-ES, ended sooner than it would end alone, because a restart is always at hand."""

    algorithm: CMA
    is_sampler = True

    def __init__(self, algorithm: CMA) -> None:
        super().__init__(algorithm)
        self._recent: list[float] = []  # each generation's best loss
        self._stall = Stall()
        self.rugged_spread: np.ndarray | None = None  # the last at which the objective looked so

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        incumbent = findings.incumbent
        cma = self.algorithm
        losses = cma.last_losses if cma.surrogate else generation.losses
        if cma.noisy or losses is None or generation.constraints is not None:
            return None
        self._watch_ruggedness(losses)
        window = cma.convergence.window // 2
        self._recent = recent = [*self._recent[1 - window :], float(np.fmin.reduce(losses))]
        latest = recent[-_FAILED_GENERATIONS:]
        if len(latest) == _FAILED_GENERATIONS and not any(loss < math.inf for loss in latest):
            return "evaluations fail there"
        if len(recent) < window:
            return None
        if self._stall.has_stalled(sum(recent), patience=2 * window):
            if self.rugged_spread is not None:
                self.rugged_spread = _CLOSER_AFTER_A_STALL * self.rugged_spread
            return "it has stalled"
        low, high = min(recent), max(recent)
        if high - low < _HOPELESS_RANGE * incumbent.lead_over(low):
            return "it converges to a worse point"
        if max(high, float(losses.max())) - low <= _EQUAL * abs(low) + incumbent.zero:
            return "the values no longer differ"
        return None

    def _watch_ruggedness(self, losses: np.ndarray) -> None:
        cma = self.algorithm
        if cma.misranked >= _RUGGED_GENERATIONS and losses.min() < losses.max():
            self.rugged_spread = cma.spread
