"""The choices of `Auto` for a least-squares fit.

Gauss-Newton searches are so cheap that several come before any other method, and a fit that has
no budget ends as soon as they leave no reason for doubt.
"""

import math

import numpy as np

from asktell.core.generation import Generation
from asktell.methods.trust.squares_search import NOISE_TEST_AFTER, SquaresSearch

from .findings import Findings
from .schedule import Schedule
from .stages import Stage, TrustStage

_FEWEST_FOR_A_PATTERN = 8  # residuals beyond the variables
_CHANCE, _FAINT_PATTERN = 2.0, 0.1  # of a correlation: in deviations, and in itself
_SAME_LOSS, _SAME_POINT = 1e-3, 0.05  # beside the loss, and beside each coordinate's size
_HOPELESS_PACE = 0.1  # the recent gain of a restart, beside what it lags
_PATIENCE = 3  # steps a variable over which that gain is taken
_RETURNS_WITH_A_PATTERN, _MOST_FRUITLESS = 2, 6
_DECADES = 0.5  # the deviation of a restart's factors, which grows with each that is fruitless


def has_pattern(residuals: np.ndarray, dim: int) -> bool:
    """Whether neighbouring residuals are more alike than errors of measurement would be."""
    size = float(np.abs(residuals).max())
    if len(residuals) < dim + _FEWEST_FOR_A_PATTERN or not 0 < size < math.inf:
        return size > 0
    scaled = residuals / size
    correlation = scaled[1:] @ scaled[:-1] / (scaled @ scaled)
    return bool(abs(correlation) > _CHANCE / len(residuals) ** 0.5 + _FAINT_PATTERN)


class FitStage(TrustStage):
    """It `has_returned` if it comes to a best point that an earlier stage found."""

    algorithm: SquaresSearch
    has_returned = False
    _has_struggled = True  # differences of the sum would not do better

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        reason, search, losses = (
            super()._give_up(generation, findings),
            self.algorithm,
            self._losses,
        )
        if reason or search.noisy or not losses or self._polishes:
            return reason
        best, loss = findings.incumbent.loss, losses[-1]
        if findings.incumbent.rank[0] or best < (1 - _SAME_LOSS) * self.rank_before[1]:
            return None
        sizes = np.maximum(np.abs(findings.centre), search.sigma0)
        is_there = (np.abs(search.mean - findings.centre) <= _SAME_POINT * sizes).all()
        if is_there and self.rank_before[1] <= loss <= (1 + _SAME_LOSS) * best:
            self.has_returned = True
            return "it returns to the best point"
        window = _PATIENCE * (search.space.dim + 2)
        is_slow = len(losses) > 2 * window and losses[-window] - loss < _HOPELESS_PACE * (
            loss - best
        )
        is_feasible = search.outputs is not None and (search.outputs[1:] <= 0).all()
        return "it is far behind" if is_slow and is_feasible else None


class FitSchedule(Schedule):
    _search_kind, _trust_stage_kind = SquaresSearch, FitStage
    _trust_beats_descent_up_to = math.inf
    _returns = _fruitless_fits = 0
    _is_exact = _is_patterned = False  # the best fit's residuals

    @property
    def first_noise_test(self) -> int:
        return max(super().first_noise_test, NOISE_TEST_AFTER * self.began_with_trust)

    def see(self, generation: Generation) -> None:
        best = generation.best()[0]
        if (
            generation.vectors is not None
            and generation.losses[best] == self._findings.incumbent.loss
        ):
            self._is_patterned = has_pattern(generation.vectors[best], self._space.dim)

    def _account_for(self, done: Stage) -> None:
        super()._account_for(done)
        violation, loss = self._findings.incumbent.rank
        if (violation, loss / (1 - _SAME_LOSS)) < done.rank_before:
            self._returns = self._fruitless_fits = 0
        elif isinstance(done, FitStage):
            self._returns += done.has_returned
            self._fruitless_fits += 1
        if isinstance(done, FitStage) and done.won and not violation:
            self._is_exact = done.algorithm.fits_exactly

    def _choose(self, done: Stage) -> Stage:
        findings = self._findings
        if findings.noisy or not (isinstance(done, FitStage) and self._uses("multistart")):
            return super()._choose(done)
        if (reason := self._why_sure()) and findings.budget == math.inf:
            self.ending = f"converged: {reason}"
        elif not reason and self._fruitless_fits < _MOST_FRUITLESS and self._trust_suits():
            return self._trust(f"another basin may be better ({done.ending})", self._fit_start())
        return super()._choose(done)

    def _after_trust(self, done: TrustStage) -> Stage | None:
        return None

    def _why_sure(self) -> str | None:
        if self._findings.incumbent.rank[0] or not self._findings.any_succeeded:
            return None
        if self._is_exact:
            return "the residuals are zero"
        if self._returns >= (_RETURNS_WITH_A_PATTERN if self._is_patterned else 1):
            return "searches from several starts agree"
        if self._fruitless_fits and not self._is_patterned:
            return "the residuals look like noise, and another start found nothing better"
        return None

    def _fit_start(self) -> np.ndarray:
        """A parameter without bounds is more often off by a factor than by a difference."""
        space, start = self._space, self._fresh_start()
        decades = _DECADES * (1 + self._fruitless_fits) ** 0.5
        scaled = space.start * 10 ** (decades * self._rng.standard_normal(space.dim))
        is_scaled = ~space.boxed & (space.start != 0) & (self._fruitless_fits % 3 != 2)
        return space.fold(np.where(is_scaled, scaled, start))
