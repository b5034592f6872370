"""The choices of `Auto` for a least-squares fit.

Gauss-Newton searches are so cheap that several come before any other method, and a fit that has
no budget ends as soon as they leave no reason for doubt.
"""

import math

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.generation import Generation
from asktell.methods.trust.squares_search import NOISE_TEST_AFTER, SquaresSearch

from .findings import Findings
from .schedule import Schedule
from .stages import GlobalStage, Stage, TrustStage

_FEWEST_FOR_A_PATTERN = 8  # residuals beyond the variables
_FAINT_CORRELATION = 0.05  # which real data have, however many there are
_HINT_OF_A_PATTERN, _CLEAR_PATTERN = 1.0, 2.0
_SAME_LOSS, _SAME_POINT = 1e-3, 0.05  # beside the loss, and beside each coordinate's size
_LUCK = 4.0  # deviations of noise
_SHARE_FOR_AVERAGING = 0.5  # of the budget
_HOPELESS_PACE = 0.1  # the recent gain of a restart, beside what it lags
_PATIENCE = 3  # steps a variable over which that gain is taken
_RETURNS_WITH_A_PATTERN, _FRUITLESS_WITH_A_HINT, _MOST_FRUITLESS = 2, 3, 6
_SHIFTED_EVERY = 3  # so many restarts, which lets a variable change its sign
_DECADES = 0.5  # the deviation of a restart's factors, which grows with each that is fruitless


def pattern_in(residuals: np.ndarray, dim: int) -> float:
    """The correlation of neighbouring residuals, beside what chance would give.

    NaN if they are too few to show it. Equations that should be solved always have a pattern.
    """
    size = float(np.abs(residuals).max())
    if len(residuals) <= dim or not 0 < size < math.inf:
        return math.inf
    if len(residuals) < dim + _FEWEST_FOR_A_PATTERN:
        return math.nan
    scaled = residuals / size
    correlation = scaled[1:] @ scaled[:-1] / (scaled @ scaled)
    return float(abs(correlation) / (len(residuals) ** -0.5 + _FAINT_CORRELATION))


class FitStage(TrustStage):
    """It `has_returned` if it comes to the best loss that an earlier stage found."""

    algorithm: SquaresSearch
    has_returned = False
    _has_struggled = True  # differences of the sum would not do better

    def tolerance(self, loss: float) -> float:
        """Within which two losses are the same."""
        return _SAME_LOSS * loss + min(_LUCK * self.algorithm.noise, loss / 2)

    def _give_up(self, generation: Generation, findings: Findings) -> str | None:
        reason, search = super()._give_up(generation, findings), self.algorithm
        if search.noisy:
            return reason
        if _must_average(findings):
            return "the rest of the budget is needed against noise"
        if reason or not self._losses or self.polishes or self.rank_before[0]:
            return reason
        is_feasible = search.outputs is not None and (search.outputs[1:] <= 0).all()
        return self._compare_with(self.rank_before[1], findings) if is_feasible else None

    def _compare_with(self, best: float, findings: Findings) -> str | None:
        """An equal optimum, such as one with two terms swapped, must not displace the first."""
        search, losses, tolerance = self.algorithm, self._losses, self.tolerance(best)
        lag = losses[-1] - best
        if abs(lag) <= tolerance:
            sizes = np.maximum(np.abs(findings.centre), search.sigma0)
            is_there = (np.abs(search.mean - findings.centre) <= _SAME_POINT * sizes).all()
            if is_there or (lag > 0 and search.outlook < math.inf):
                self.has_returned = not search.has_idle_variable  # all plateaus are level
                return "it has drawn level with the best point"
        window = _PATIENCE * (search.space.dim + 2)
        is_slow = len(losses) > 2 * window and losses[-window] - losses[-1] < _HOPELESS_PACE * lag
        return "it is far behind" if is_slow else None


def _must_average(findings: Findings) -> bool:
    return findings.noisy and findings.remaining < _SHARE_FOR_AVERAGING * findings.budget


class FitSchedule(Schedule):
    """While it is `_exploring` basins, it takes noise for rounding: they differ by far more."""

    _search_kind, _trust_stage_kind = SquaresSearch, FitStage
    _trust_beats_descent_up_to = math.inf
    _exploring = True
    _returns = _fruitless_fits = 0
    _is_exact = _is_on_a_plateau = False  # the best fit
    _pattern = math.inf  # in its residuals

    @property
    def first_noise_test(self) -> int:
        """The first search needs none. When it is over, the errors and the restarts do."""
        is_first = self.began_with_trust and not self._effort.local_spent
        return NOISE_TEST_AFTER if is_first else 0

    def _model_comes_first(self) -> bool:
        """Also in a conditional space, the residuals teach more than their sum does."""
        return False

    def see(self, generation: Generation) -> None:
        best, vectors = generation.best()[0], generation.vectors
        if vectors is not None and generation.losses[best] == self._findings.incumbent.loss:
            self._pattern = pattern_in(vectors[best], self._space.dim)

    def under_noise(self, running: Stage | None) -> Stage:
        if self._exploring and isinstance(running, FitStage):
            return running
        if not self._starts.local_runs and self._trust_suits():
            return self._trust(
                "it is the quickest way to the nearest optimum", self._findings.centre
            )
        self._exploring = False
        return super().under_noise(None)

    def _account_for(self, done: Stage) -> None:
        if isinstance(done, GlobalStage):  # a gain by luck in the rounding is none
            done.rank_before = done.rank_before[0], (1 - _SAME_LOSS) * done.rank_before[1]
        super()._account_for(done)
        violation, loss = self._findings.incumbent.rank
        margin = done.tolerance(loss) if isinstance(done, FitStage) else _SAME_LOSS * loss
        if (violation, loss + margin) < done.rank_before:
            self._returns = self._fruitless_fits = 0
        elif isinstance(done, FitStage):
            self._returns += done.has_returned
            self._fruitless_fits += 1
        if isinstance(done, FitStage) and done.won and not violation:
            self._is_exact = done.algorithm.fits_exactly
            self._is_on_a_plateau = done.algorithm.has_idle_variable

    def _choose(self, done: Stage) -> Stage:
        findings = self._findings
        if not isinstance(done, FitStage) or done.algorithm.noisy:
            return super()._choose(done)
        reason = self._why_sure()
        can_restart = (
            self._uses("multistart") and self._trust_suits() and not _must_average(findings)
        )
        self._exploring = can_restart and not reason and self._fruitless_fits < _MOST_FRUITLESS
        if self._exploring:
            return self._trust(f"another basin may be better ({done.ending})", self._fit_start())
        if findings.noisy:
            return self.under_noise(None)
        if reason and findings.budget == math.inf:
            self.ending = f"converged: {reason}"
            return self._take_over_if_asked(done)
        return super()._choose(done)

    def _take_over_if_asked(self, done: Stage) -> Stage:
        """The run is over, so the notes must not speak of the stage that would come next."""
        count = len(self._notes)
        stage = super()._choose(done)
        del self._notes[count:]
        return stage

    def _go_on_under_noise(self, done: Stage) -> Stage:
        """A model of the residuals averages better than CMA-ES does."""
        if not isinstance(done, FitStage):
            return super()._go_on_under_noise(done)
        if self._findings.budget == math.inf:
            self.ending = "converged: noise hides any further gain"
        return done.again()

    def _after_trust(self, done: TrustStage) -> Stage | None:
        return None

    def _why_sure(self) -> str | None:
        if self._findings.incumbent.rank[0] or not self._findings.any_succeeded:
            return None
        if self._is_exact:
            return "the residuals are zero"
        has_pattern = self._pattern > _CLEAR_PATTERN
        if self._returns >= (_RETURNS_WITH_A_PATTERN if has_pattern else 1):
            return "searches from several starts agree"
        has_hint = self._pattern > _HINT_OF_A_PATTERN or self._is_on_a_plateau
        wanted = _FRUITLESS_WITH_A_HINT if has_hint else 1
        if self._fruitless_fits >= wanted and self._pattern <= _CLEAR_PATTERN:
            return "the residuals look like noise, and other starts found nothing better"
        return None

    def _fit_start(self) -> np.ndarray:
        """A parameter without bounds is more often off by a factor than by a difference."""
        space, start = self._space, self._starts.fresh()
        if self._fruitless_fits % _SHIFTED_EVERY == _SHIFTED_EVERY - 1:
            return start
        decades = _DECADES * (1 + self._fruitless_fits) ** 0.5
        scaled = space.start * 10 ** (decades * self._rng.standard_normal(space.dim))
        return space.fold(np.where(~space.boxed & (space.start != 0), scaled, start))

    def _setup(self, sigma: np.ndarray, mean: np.ndarray | None = None) -> Setup:
        setup = super()._setup(sigma, mean)
        is_exploring = self._exploring and self._trust_suits()
        return setup._replace(noisy=False) if is_exploring else setup

    def _hand_points_to(self, algorithm: Algorithm) -> None:
        """They would lead a restart back."""
        if not (self._exploring and self._starts.local_runs > 1):
            super()._hand_points_to(algorithm)
