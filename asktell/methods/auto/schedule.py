"""The choices of `Auto`: which algorithm runs next, and why."""

import math

import numpy as np

from asktell.core.algorithm import Algorithm, Setup, Summary
from asktell.core.generation import Generation
from asktell.core.restarts import population_growth
from asktell.methods.cma.algorithm import CMA
from asktell.methods.local.coordinate_search import BrentStep
from asktell.methods.local.finite_difference import DifferenceDescent
from asktell.methods.model.model_search import MODEL_LIMIT, ExpectedImprovement
from asktell.methods.trust.search import TRUST_LIMIT, TrustSearch, first_noise_test
from asktell.storage import Savable, make_generator

from .effort import Effort
from .findings import Findings
from .probes import Probe, SeparabilityProbe, SmoothnessProbe, StartProbe
from .stages import (
    LONGEST_MODEL,
    DescentStage,
    GlobalStage,
    LocalStage,
    ModelStage,
    Stage,
    TrustStage,
)
from .starts import Starts

PARTS = (
    "trust",
    "descent",
    "coordinate",
    "surrogate",
    "model",
    "discrete",
    "multistart",
    "handover",
)
_SETTLED = "converged: further searches found nothing better"
_DESCENT_NEEDS, _COORDINATE_SEARCH_NEEDS = 3, 8  # evaluations a variable
_FULL_COVARIANCE_NEEDS = 20  # evaluations for each of its entries
_SURROGATE_PAYS_UP_TO, _ACCELERATION_PAYS_UP_TO = 60, 100
_MODEL_STEPS, _MODEL_SHARE = 80, 0.02  # a variable, and of all evaluations
_LOCAL_LEAD, _LOCAL_LEAD_WITH_CONSTRAINTS = 30, 60  # evaluations a variable, before any CMA-ES
_MANY_WORKERS = 4
_MOST_DOUBLINGS = 8
# A search beside the best point, over the spread at which its basin was chosen; and at most.
_NEARBY_WIDENING, _NEARBY_WIDEST = 10, 0.3
_FRUITLESS_SEARCHES = 2  # in a row end a run that has no budget
# Where a local search failed, samples from all over the box rank at random and teach nothing.
_NARROWING_AFTER_LOCAL, _GROWTH_AFTER_LOCAL = 0.4, 1.5


class Schedule(Savable):
    """`ending` says why the run should end. If it goes on nevertheless, so do the stages."""

    _search_kind: type[TrustSearch] = TrustSearch
    _trust_stage_kind: type[TrustStage] = TrustStage
    _trust_beats_descent_up_to: float = 15  # variables

    def __init__(self, setup: Setup, findings: Findings, workers: int, without: list[str]) -> None:
        self._space, self._rng = setup.space, setup.rng
        self._starts, self._effort = Starts(setup, findings), Effort()
        self._findings, self.workers, self._without = findings, workers, without
        self._asynchronous = setup.asynchronous
        self.ending: str | None = None
        self._notes: list[str] = []
        self._model_steps = self._fruitless = 0
        self._rugged_spread: np.ndarray | None = None  # until a search nearby has used it
        self._trust_struggles = self.began_with_trust = False

    @property
    def first_noise_test(self) -> int:
        # Differences would be misled at once, but a model is not.
        has_model = self.began_with_trust or self._model_comes_first()
        return first_noise_test(self.workers) if has_model else 0

    def take_notes(self) -> list[str]:
        notes, self._notes = self._notes, []
        return notes

    def see(self, generation: Generation) -> None:
        """After the findings have."""

    def reopen(self) -> None:
        self.ending, self._fruitless = None, 0

    # The choices.

    def first(self) -> Stage:
        findings, space = self._findings, self._space
        if findings.noisy:
            return self.under_noise(None)
        if self._model_comes_first():
            return self._model("some variables are conditional")
        is_small = space.dim <= self._trust_beats_descent_up_to and self._trust_suits()
        if not (is_small or findings.spent):
            return StartProbe(self._setup(findings.local_scales))
        if stage := self._local("it is the quickest way to the nearest optimum", findings.centre):
            return stage
        if space.discrete is None:
            return self._wide("gradients would cost too much", findings.centre, self._starts.sigma0)
        if self._model_suits():
            return self._model("the budget is small and some variables are discrete")
        return self._wide("some variables are discrete", findings.centre, self._starts.sigma0)

    def resumed(self, summary: Summary) -> Stage | None:
        """The stage of which `summary` was made."""
        if summary.popsize is not None:
            stage = self._wide("it was running", summary.centre, self._starts.sigma0)
        elif summary.known is None:
            return None
        elif summary.shape is None:
            stage = self._model("it was running")
        else:
            stage = self._trust("it was running", summary.centre)
        stage.algorithm.resume(summary)
        return stage

    def under_noise(self, running: Stage | None) -> Stage:
        findings, why = self._findings, "the objective is noisy"
        self._starts.wide_runs, findings.shape = 0, None
        running = running.follows if isinstance(running, Probe) else running
        if self._model_comes_first() and not isinstance(running, ModelStage):
            return self._model(f"{why}, and some variables are conditional")
        prefers_model = self._model_beats_trust_under_noise()
        if isinstance(running, ModelStage if prefers_model else TrustStage | ModelStage):
            running.algorithm.expect_noise()
            return running.again()
        if self._trust_suits() and not (findings.plays_episodes or prefers_model):
            return self._trust(why, findings.centre)
        if self._model_suits() and not findings.plays_episodes:
            return self._model(f"{why}, and the budget is small")
        return self._wide(why, findings.centre, self._starts.sigma0)

    def after(self, done: Stage) -> Stage:
        if isinstance(done, Probe):
            return self.first() if done.follows is None else self._choose(done.follows)
        self._account_for(done)
        return self._choose(done)

    def _account_for(self, done: Stage) -> None:
        findings = self._findings
        done.won = findings.incumbent.improved_since(done.rank_before)
        if isinstance(done, GlobalStage):
            self._effort.note_global(done, findings.incumbent)
            self._rugged_spread = done.rugged_spread if done.won else None
            is_fruitless = not done.won and findings.any_succeeded
            self._fruitless = self._fruitless + 1 if is_fruitless else 0
        elif isinstance(done, LocalStage):
            self._effort.note_local(done)
            self._model_steps += done.generations * isinstance(done, TrustStage)
        if (done.won or isinstance(done, GlobalStage)) and (shape := done.shape()) is not None:
            findings.shape = shape
        if (done.ending or "").startswith("diverged"):
            self.ending = done.ending
        elif findings.budget == math.inf and self._fruitless >= _FRUITLESS_SEARCHES:
            self.ending = _SETTLED

    def _choose(self, done: Stage) -> Stage:
        findings, ending = self._findings, done.ending
        if findings.noisy:
            return self._go_on_under_noise(done)
        if isinstance(done, TrustStage) and (stage := self._after_trust(done)):
            return stage
        if stage := self._if_separable(done):
            return stage
        if isinstance(done, LocalStage):
            is_flat = done.began_flat or findings.has_steps or self._space.discrete is not None
            is_first_try = not (self._starts.wide_runs or findings.has_constraints)
            if is_flat and is_first_try and self._model_suits():
                return self._model(f"the budget is small and the objective has steps ({ending})")
        elif done.won:
            why = f"it polishes the new best point ({ending})"
            if stage := self._local(why, findings.centre, polishes=True):
                return stage
        if self._local_restart_is_due(done):
            why = f"another basin may be better ({ending})"
            if stage := self._local(why, self._starts.fresh()):
                return stage
        return self._next_global(ending)

    def _next_global(self, ending: str | None) -> Stage:
        """Beside a new best point if it lies among ripples, and otherwise anywhere."""
        centre, scales = self._findings.centre, self._starts.scales()
        spread, self._rugged_spread = self._rugged_spread, None
        if spread is not None:
            sigma = np.minimum(_NEARBY_WIDENING * spread, _NEARBY_WIDEST * scales)
            return self._global(f"a neighbouring basin may be better ({ending})", centre, sigma)
        # At first halfway to the best point: near what is good, but not tied to its basin.
        partner = self._starts.fresh() if self._starts.wide_runs else centre
        start = (self._starts.fresh() + partner) / 2
        is_narrowed = self._starts.boxed & (not self._findings.has_plateaus)
        sigma = np.where(is_narrowed, _NARROWING_AFTER_LOCAL, 1) * scales
        return self._wide(
            f"a wider search may find better ({ending})", start, sigma, _GROWTH_AFTER_LOCAL
        )

    def _go_on_under_noise(self, done: Stage) -> Stage:
        is_long_model = isinstance(done, ModelStage) and done.is_too_long
        if (isinstance(done, TrustStage) or is_long_model) and not self.ending:
            why = f"it averages over more evaluations ({done.ending})"
            return self._wide(why, done.algorithm.estimate(), done.algorithm.summary().spread)
        self.ending = done.ending
        return done.again()

    def _after_trust(self, done: TrustStage) -> Stage | None:
        """Where the model fits badly and yet the objective is smooth, differences do better."""
        findings = self._findings
        if findings.has_plateaus:
            findings.shape = None  # what the model took for curvature were steps
            return None
        if not (done.is_unfinished and done.won and self._descent_suits()):
            return done.again() if done.struggles else None
        if findings.is_smooth is None:
            setup = self._setup(done.algorithm.summary().spread)
            return SmoothnessProbe(setup, done, findings.incumbent.loss, done.algorithm.signal)
        self._trust_struggles = True
        return self._descent(f"the objective is smooth ({done.ending})", findings.centre, False)

    def _if_separable(self, done: Stage) -> Stage | None:
        """Once in a run: the test, and then the search."""
        findings, space = self._findings, self._space
        is_free = not (findings.has_constraints or space.is_conditional) and space.polytope is None
        is_affordable = findings.remaining >= _COORDINATE_SEARCH_NEEDS * space.dim
        if not (is_free and is_affordable and findings.any_succeeded and self._uses("coordinate")):
            return None
        if findings.is_separable is None:
            setup, loss = self._setup(self._starts.sigma0), findings.incumbent.loss
            return SeparabilityProbe(setup, done, loss, self._starts.fresh())
        if not findings.is_separable:
            return None
        findings.is_separable = False
        search = BrentStep(self._setup(self._starts.scales()))
        return self._begin(Stage(search), "coordinate search", "the variables test as separable")

    def _local_restart_is_due(self, done: Stage) -> bool:
        if done.misled or not (self._findings.any_succeeded and self._uses("multistart")):
            return False
        lead = 0 if self._trust_struggles else _LOCAL_LEAD
        lead = _LOCAL_LEAD_WITH_CONSTRAINTS if self._findings.has_constraints else lead
        return self._effort.favours_local(lead * self._space.dim)

    # What suits the objective.

    def _uses(self, part: str) -> bool:
        return part not in self._without

    def _model_suits(self) -> bool:
        return self._findings.budget <= LONGEST_MODEL and self._has_model()

    def _has_model(self) -> bool:
        return self._space.dim <= MODEL_LIMIT and self._uses("model")

    def _model_comes_first(self) -> bool:
        findings = self._findings
        is_early = findings.spent <= LONGEST_MODEL
        is_tuning = self._space.is_conditional and not findings.plays_episodes
        return is_tuning and is_early and self._has_model()

    def _model_beats_trust_under_noise(self) -> bool:
        """Without spare workers, a narrow region would not try other discrete values again."""
        findings, is_discrete = self._findings, self._space.discrete is not None
        is_plain = not (findings.has_constraints or findings.plays_episodes)
        return is_discrete and is_plain and self.workers < _MANY_WORKERS and self._model_suits()

    def _trust_suits(self) -> bool:
        """Its steps take milliseconds, so a long run gets only so many."""
        dim = self._space.dim
        allowed = _MODEL_STEPS * dim + _MODEL_SHARE * self._findings.spent
        return dim <= TRUST_LIMIT and self._model_steps < allowed and self._uses("trust")

    def _descent_suits(self) -> bool:
        findings, space = self._findings, self._space
        is_large = space.dim > self._trust_beats_descent_up_to
        is_fine = findings.rounding.is_exact or (is_large and findings.rounding.is_single)
        is_exact = is_fine and findings.is_smooth is not False
        is_open = space.discrete is None and not findings.has_constraints and space.polytope is None
        return is_exact and is_open and self._uses("descent")

    def _local(self, why: str, start: np.ndarray, polishes: bool = False) -> Stage | None:
        findings, space = self._findings, self._space
        if findings.has_plateaus:
            return None
        is_large = space.dim > self._trust_beats_descent_up_to
        prefers_descent = (is_large or self._trust_struggles) and self._descent_suits()
        if self._trust_suits() and not prefers_descent:
            return self._trust(why, start, polishes)
        is_affordable = findings.budget >= _DESCENT_NEEDS * space.dim
        if is_affordable and (space.discrete is None or polishes) and self._uses("descent"):
            return self._descent(why, start, polishes)
        return None

    # The stages.

    def _setup(self, sigma: np.ndarray, mean: np.ndarray | None = None) -> Setup:
        findings, rng = self._findings, make_generator(int(self._rng.integers(2**62)))
        mean = findings.centre if mean is None else mean
        return Setup(
            self._space, rng, mean, sigma, findings.noisy, self._asynchronous, findings.budget
        )

    def _begin(self, stage: Stage, name: str, why: str) -> Stage:
        stage.rank_before = self._findings.incumbent.rank
        self._notes.append(f"{name}, because {why}")
        return stage

    def _hand_points_to(self, algorithm: Algorithm) -> None:
        if self._uses("handover"):
            self._findings.hand_points_to(algorithm)

    def _trust(self, why: str, start: np.ndarray, polishes: bool = False) -> Stage:
        is_first = not (self._starts.local_runs or self._starts.wide_runs)
        workers = 1 if self._asynchronous else self.workers
        search = self._search_kind(
            self._setup(self._starts.begin_local(start), start), workers=workers
        )
        self.began_with_trust |= is_first and not self._asynchronous
        if is_first or self._findings.noisy:
            self._hand_points_to(search)
        return self._begin(self._trust_stage_kind(search, polishes), "trust region", why)

    def _descent(self, why: str, start: np.ndarray, polishes: bool) -> Stage:
        descent = DifferenceDescent(
            self._setup(self._starts.begin_local(start), start),
            workers=self.workers,
            rounding=self._findings.rounding,
        )
        return self._begin(DescentStage(descent, polishes), "quasi-Newton descent", why)

    def _model(self, why: str) -> Stage:
        model = ExpectedImprovement(self._setup(self._starts.sigma0), workers=self.workers)
        self._hand_points_to(model)
        self._starts.wide_runs += 1
        return self._begin(ModelStage(model), "Gaussian-process search", why)

    def _wide(self, why: str, start: np.ndarray, sigma: np.ndarray, growth: float = 1) -> Stage:
        """CMA-ES, after which the population doubles."""
        stage = self._global(why, start, sigma, growth)
        self._starts.wide_runs += 1
        return stage

    def _global(self, why: str, start: np.ndarray, sigma: np.ndarray, growth: float = 1) -> Stage:
        findings, dim = self._findings, self._space.dim
        surrogate = self._uses("surrogate") and dim <= _SURROGATE_PAYS_UP_TO
        is_large = dim > _ACCELERATION_PAYS_UP_TO
        is_brief = findings.budget < _FULL_COVARIANCE_NEEDS * dim**2
        cma = CMA(
            self._setup(self._starts.usual_sigma),
            covariance="diagonal" if is_large and is_brief else "auto",
            surrogate=surrogate and not findings.has_constraints,
            # A smooth objective would be solved by now, unless whole numbers were in the way.
            wary=self._starts.local_runs > 0 and self._space.discrete is None,
            accelerate=not (findings.noisy or is_large),
            workers=self.workers,
        )
        cma.start(
            start, sigma, growth * population_growth(min(self._starts.wide_runs, _MOST_DOUBLINGS))
        )
        if not self._starts.wide_runs:
            self._hand_points_to(cma)
        if findings.shape is not None and self._uses("handover"):
            cma.assume_shape(findings.shape)
        name = f"{'surrogate ' * cma.surrogate}CMA-ES with population {cma.popsize}"
        return self._begin(GlobalStage(cma), name, why)
