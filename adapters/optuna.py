"""asktell's methods as an Optuna sampler."""

import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from asktell.core.generation import best_of
from asktell.core.optimizer import Optimizer
from asktell.errors import require
from asktell.running.one_by_one import OneByOne, Value
from asktell.spaces.variables import Choice, Float, Int

if TYPE_CHECKING:
    import optuna
else:
    optuna = require("optuna", "optuna")

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState

SearchSpace = dict[str, BaseDistribution]

_USUAL_TRIALS = 200
_STEP_ROUNDING = 1e-8  # of a step; Optuna allows as much


class Sampler(optuna.samplers.BaseSampler):
    """A sampler for studies with one objective or several, with or without constraints.

    The method searches the parameters that all completed trials share, and the others are drawn at
    random. It learns from every trial of the study, also from enqueued and added ones.

    Args:
        method: The method's name or class.
        seed: Makes a study repeatable.
        **options: The method's. `budget`, the number of trials (default 200), and `workers`, the
            number that run at once, help it plan and limit nothing.

    Examples:
        >>> import optuna
        >>> from asktell.adapters.optuna import Sampler
        >>> study = optuna.create_study(sampler=Sampler(budget=30, seed=0))
        >>> study.optimize(lambda trial: (trial.suggest_float("x", -5, 5) - 2) ** 2, n_trials=30)
        >>> round(study.best_params["x"], 1)
        2.0
    """

    def __init__(
        self, method: str | type[Optimizer] = "auto", *, seed: int | None = None, **options: Any
    ) -> None:
        if options.keys() & {"maximize", "objectives"}:
            raise TypeError("the study sets the direction: create_study(direction='maximize')")
        self._method, self._seed = method, seed
        self._options: dict[str, Any] = {"budget": _USUAL_TRIALS} | options
        OneByOne(method, [0.0], seed=seed, **self._options)  # wrong names fail here, not in a trial
        self._random = optuna.samplers.RandomSampler(seed)
        self._lock = threading.Lock()
        self._study_name: str | None = None
        self._shared = optuna.search_space.IntersectionSearchSpace()
        self._search: _Search | None = None

    def __getstate__(self) -> dict[str, object]:
        return {name: item for name, item in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def infer_relative_search_space(self, study: optuna.Study, trial: FrozenTrial) -> SearchSpace:
        with self._lock:
            if study.study_name != self._study_name:
                OneByOne(self._method, [0.0], **self._options_for(study))  # before a trial is spent
                self._study_name, self._search = study.study_name, None
                self._shared = optuna.search_space.IntersectionSearchSpace()
            shared = self._shared.calculate(study)
        return {name: kind for name, kind in shared.items() if not kind.single()}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: SearchSpace
    ) -> dict[str, Any]:
        if not search_space:
            return {}
        with self._lock:
            trials, search = study.get_trials(deepcopy=False), self._search
            if search is None or search.space != search_space or not search.catch_up(trials):
                search = self._search = self._new_search(study, trial, search_space, trials)
            parameters = search.ask(trial)
        draw = self._random.sample_independent
        return parameters or {
            name: draw(study, trial, name, kind) for name, kind in search_space.items()
        }

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        state: TrialState,
        values: Sequence[float] | None,
    ) -> None:
        # At once, since under Hyperband the next trial sees only those of its own bracket.
        value = _as_value(values, state)
        with self._lock:
            is_ours = study.study_name == self._study_name
            if is_ours and self._search and not self._search.learn(trial, value):
                self._search = None

    def _new_search(
        self, study: optuna.Study, trial: FrozenTrial, space: SearchSpace, trials: list[FrozenTrial]
    ) -> "_Search":
        # With the trial's number, so that no other process or later search repeats these samples.
        seed = None if self._seed is None else np.random.default_rng([self._seed, trial.number])
        return _Search(space, trials, self._method, self._options_for(study) | {"seed": seed})

    def _options_for(self, study: optuna.Study) -> dict[str, Any]:
        maximize = [each == optuna.study.StudyDirection.MAXIMIZE for each in study.directions]
        return self._options | {"maximize": maximize, "objectives": len(maximize)}


def _as_value(values: Sequence[float] | None, state: TrialState) -> Value | None:
    """`None` for a failed or pruned trial."""
    if not values or state != TrialState.COMPLETE:
        return None
    return values[0] if len(values) == 1 else list(values)


class _Search:
    """One optimizer, for one space and one set of constraints.

    Results are also read from the study's trials, since the sampler hears nothing of one that is
    added, that runs in another process, or that is failed in the storage.
    """

    def __init__(
        self,
        space: SearchSpace,
        trials: list[FrozenTrial],
        method: str | type[Optimizer],
        options: dict[str, Any],
    ) -> None:
        self.space = space
        self._settled = {trial.number for trial in trials if trial.state.is_finished()}
        complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        self._constraint_names = sorted({name for t in complete for name in _constraints_of(t)})

        earlier = [trial for trial in complete if self._point(trial) is not None]
        if earlier and self._constraint_names:  # a warm start ranks by value alone
            sign = -1 if options["maximize"][0] else 1
            losses = sign * np.array([trial.values[0] for trial in earlier])
            constraints = np.array([self._constraints(trial) for trial in earlier])
            feasible = [trial for trial, row in zip(earlier, constraints) if row.max() <= 0]
            best = [earlier[best_of(losses, constraints)[0]]]
            earlier = feasible if feasible and options["objectives"] > 1 else best
        warm_start = [(self._point(t), _as_value(t.values, t.state)) for t in earlier]
        variables = {name: _variable(kind) for name, kind in space.items()}
        self._source = OneByOne(method, variables, warm_start=warm_start, **options)

    def ask(self, trial: FrozenTrial) -> dict[str, Any]:
        """The trial's parameters; none while the method waits for results."""
        candidate = self._source.asked(trial.number) or self._source.ask(trial.number) or {}
        return {name: _decode(self.space[name], number) for name, number in candidate.items()}

    def catch_up(self, trials: list[FrozenTrial]) -> bool:
        """Learn from the trials that have finished unheard. False if one has a new constraint."""
        return all(
            self.learn(trial, _as_value(trial.values, trial.state))
            for trial in trials
            if trial.number not in self._settled and trial.state.is_finished()
        )

    def learn(self, trial: FrozenTrial, value: Value | None) -> bool:
        """`value` is `None` for a failed or pruned trial. False if it has a new constraint."""
        if value is not None and _constraints_of(trial).keys() - self._constraint_names:
            return False
        self._settled.add(trial.number)
        candidate = self._source.asked(trial.number)
        if candidate is not None and self._ran(trial, candidate):
            if value is None:
                self._source.tell(trial.number, math.nan)
            else:
                self._source.tell(trial.number, value, self._constraints(trial))
            return True
        self._source.take_back(trial.number)
        if value is not None and (point := self._point(trial)) is not None:
            self._source.add(point, value, self._constraints(trial))
        return True

    def _ran(self, trial: FrozenTrial, candidate: dict[str, float]) -> bool:
        """An enqueued trial may have overridden a part of the candidate."""
        return all(
            trial.distributions[name] == kind
            and _encode(kind, trial.params[name]) == candidate[name]
            for name, kind in self.space.items()
            if name in trial.params
        )

    def _point(self, trial: FrozenTrial) -> dict[str, float] | None:
        """The trial's parameters as the method sees them, if they lie in the space."""
        for name, kind in self.space.items():
            if trial.distributions.get(name) != kind or not _holds(kind, trial.params[name]):
                return None
        return {name: _encode(kind, trial.params[name]) for name, kind in self.space.items()}

    def _constraints(self, trial: FrozenTrial) -> list[float] | None:
        """As in Optuna, a constraint that a trial does not set is met."""
        given = _constraints_of(trial)
        return [given.get(name, 0.0) for name in self._constraint_names] or None


def _constraints_of(trial: FrozenTrial) -> dict[str, float]:
    return getattr(trial, "constraints", {})  # since Optuna 5


# A method sees a choice as its index, and a stepped range as the number of steps from its start.


def _counts_steps(kind: Any) -> bool:
    return kind.step is not None and not kind.log


def _variable(kind: Any) -> Float | Int | Choice:
    if isinstance(kind, CategoricalDistribution):
        return Choice(range(len(kind.choices)))
    if _counts_steps(kind):
        return Int(0, int(_encode(kind, kind.high)))
    if isinstance(kind, IntDistribution):
        return Int(kind.low, kind.high, log=kind.log)
    return Float(kind.low, kind.high, log=kind.log)


def _encode(kind: Any, value: Any) -> float:
    if isinstance(kind, CategoricalDistribution):
        return int(kind.to_internal_repr(value))
    return round((value - kind.low) / kind.step) if _counts_steps(kind) else value


def _decode(kind: Any, number: Any) -> Any:
    if isinstance(kind, CategoricalDistribution):
        return kind.choices[number]
    return min(kind.low + number * kind.step, kind.high) if _counts_steps(kind) else number


def _holds(kind: Any, value: Any) -> bool:
    """An enqueued value may lie outside the range, or between two steps."""
    if isinstance(kind, CategoricalDistribution):
        return True
    if not kind.low <= value <= kind.high:
        return False
    if kind.step is None:
        return True
    steps = (value - kind.low) / kind.step
    return math.isclose(steps, round(steps), abs_tol=_STEP_ROUNDING)
