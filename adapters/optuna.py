"""asktell's methods as an Optuna sampler."""

import math
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from asktell.core.generation import best_of
from asktell.core.optimizer import Optimizer
from asktell.core.trials import constraint_name
from asktell.errors import require
from asktell.running.one_by_one import OneByOne, Value
from asktell.storage.result_columns import objective_names

if TYPE_CHECKING:
    import optuna
else:
    optuna = require("optuna", "optuna")

from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from .optuna_space import LearnedSpace, Point

SearchSpace = dict[str, BaseDistribution]

_USUAL_TRIALS = 200
_MOST_ANSWERS = 100  # from earlier trials, or a space that is used up would be asked for ever
_FEW_VALUES = 3  # such as win, draw and loss, which repeat by chance
_SAME_DIGITS = 12  # of a parameter, which a logarithm and its inverse may round


class Sampler(optuna.samplers.BaseSampler):
    """A sampler for studies with one objective or several, with or without constraints.

    The method searches every parameter that a completed trial has taken. The conditions under
    which one exists are learned from the trials, also from enqueued and added ones.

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
        self._shared_names: set[str] = set()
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
            shared = {
                n: kind for n, kind in self._shared.calculate(study).items() if not kind.single()
            }
            self._shared_names = set(shared)
        return shared

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: SearchSpace
    ) -> dict[str, Any]:
        with self._lock:
            held = self._shared_names - search_space.keys()  # as by PartialFixedSampler
            trials, search = study.get_trials(deepcopy=False), self._search
            if search is None or search.space.held != held or not search.catch_up(trials):
                search = self._search = self._new_search(study, trial, held, trials)
            search.ask(trial)
            values = search.values(trial, search_space)
        draw = self._random.sample_independent
        return {
            name: values[name] if name in values else draw(study, trial, name, kind)
            for name, kind in search_space.items()
        }

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        with self._lock:
            if study.study_name == self._study_name and self._search:
                for value in self._search.values(trial, {param_name: param_distribution}).values():
                    return value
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
        self, study: optuna.Study, trial: FrozenTrial, held: set[str], trials: list[FrozenTrial]
    ) -> _Search:
        # With the trial's number, so that no other process or later search repeats these samples.
        seed = None if self._seed is None else np.random.default_rng([self._seed, trial.number])
        return _Search(trials, held, self._method, self._options_for(study) | {"seed": seed})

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
        trials: list[FrozenTrial],
        held: set[str],
        method: str | type[Optimizer],
        options: dict[str, Any],
    ) -> None:
        self._settled = {trial.number for trial in trials if trial.state.is_finished()}
        complete = [trial for trial in trials if trial.state == TrialState.COMPLETE]
        self.space = LearnedSpace(complete, held)
        self._constraint_names = sorted({name for t in complete for name in t.constraints})
        inside = [(point, t) for t in complete if (point := self.space.point(t)) is not None]
        # Before a constraint was first set, a trial may have met it or not have tested it.
        since = max((_first_to_set(name, complete) for name in self._constraint_names), default=0)
        earlier = [(point, trial) for point, trial in inside if trial.number >= since]
        self._known = {_key(point): trial for point, trial in earlier}
        self._is_exact, self._answers_left = _shows_no_noise(earlier), _MOST_ANSWERS
        starts: dict[str, Any] = {"warm_start": self._as_table(earlier)} if earlier else {}
        maximize = options["maximize"][0]
        guesses = [self._best(inside, maximize)] if len(earlier) < len(inside) else []
        for name, option in self.space.untried_options(point for point, _ in inside):
            having = [(point, trial) for point, trial in inside if name in point]
            guesses.append(self._best(having, maximize) | {name: option})
        starts |= {"guesses": guesses} if guesses else {}
        variables = self.space.variables
        self._source = OneByOne(method, variables, **starts | options) if variables else None

    def _best(self, earlier: list[tuple[Point, FrozenTrial]], maximize: bool) -> Point:
        losses = (-1 if maximize else 1) * np.array([trial.values[0] for _, trial in earlier])
        rows = [self._constraints(trial) for _, trial in earlier]
        constraints = np.array(rows) if self._constraint_names else None
        return self.space.completed(earlier[best_of(losses, constraints)[0]][0])

    def _as_table(self, earlier: list[tuple[Point, FrozenTrial]]) -> dict[str, Sequence[float]]:
        points = [self.space.completed(point) for point, _ in earlier]
        table: dict[str, Sequence[float]]
        table = {f"x_{name}": [point[name] for point in points] for name in points[0]}
        values = list(zip(*(trial.values for _, trial in earlier)))
        table |= zip(objective_names(len(values)) if len(values) > 1 else ["value"], values)
        constraints = zip(*(self._constraints(trial) or () for _, trial in earlier))
        return table | {constraint_name(i): column for i, column in enumerate(constraints)}

    def ask(self, trial: FrozenTrial) -> None:
        """A new search asks the best earlier points and tests for noise. That needs no trial."""
        if self._source is None or self._source.asked(trial.number):
            return
        while candidate := self._source.ask(trial.number):
            known = self._known.get(key := _key(candidate))
            if known is None or not self._answers_left:
                return
            self._answers_left -= 1
            if not self._is_exact:
                del self._known[key]
            value = known.values if len(known.values) > 1 else known.values[0]
            self._source.tell(trial.number, value, self._constraints(known))

    def values(self, trial: FrozenTrial, wanted: SearchSpace) -> dict[str, Any]:
        """Those that the trial's candidate has; none while the method waits for results."""
        candidate = (self._source and self._source.asked(trial.number)) or {}
        return {
            name: self.space.value(name, candidate[name], kind)
            for name, kind in wanted.items()
            if name in candidate and self.space.serves(name, kind)
        }

    def catch_up(self, trials: list[FrozenTrial]) -> bool:
        """Learn from the trials that have finished unheard. False as for `learn`."""
        return all(
            self.learn(trial, _as_value(trial.values, trial.state))
            for trial in trials
            if trial.number not in self._settled and trial.state.is_finished()
        )

    def learn(self, trial: FrozenTrial, value: Value | None) -> bool:
        """`value` is `None` for a failed or pruned trial.

        False if it has a new constraint, or shows that the space is another.
        """
        has_new_constraint = trial.constraints.keys() - self._constraint_names
        if value is not None and (has_new_constraint or not self.space.takes_in(trial)):
            return False
        self._settled.add(trial.number)
        if self._source is None:
            return True
        if self._source.asked(trial.number) is not None and self._ran(trial):
            if value is None:
                self._source.tell(trial.number, math.nan)
            else:
                self._source.tell(trial.number, value, self._constraints(trial))
            return True
        self._source.take_back(trial.number)
        if value is not None and (point := self.space.point(trial)) is not None:
            self._source.add(self.space.completed(point), value, self._constraints(trial))
        return True

    def _ran(self, trial: FrozenTrial) -> bool:
        """An enqueued trial may have overridden a part of the candidate."""
        kinds = trial.distributions
        return all(
            kinds[name].to_internal_repr(value) == kinds[name].to_internal_repr(trial.params[name])
            for name, value in self.values(trial, kinds).items()
        )

    def _constraints(self, trial: FrozenTrial) -> list[float] | None:
        """As in Optuna, a constraint that a trial does not set is met."""
        given = trial.constraints
        return [given.get(name, 0.0) for name in self._constraint_names] or None


def _shows_no_noise(trials: list[tuple[Point, FrozenTrial]]) -> bool:
    """Whether some point was repeated, and every repeat gave the same."""
    outcomes = [(*trial.values, *trial.constraints.items()) for _, trial in trials]
    points = [_key(point) for point, _ in trials]
    agree = len(set(zip(points, outcomes))) == len(set(points)) < len(points)
    return agree and len(set(outcomes)) > _FEW_VALUES


def _first_to_set(constraint: str, trials: list[FrozenTrial]) -> int:
    return next(trial.number for trial in trials if constraint in trial.constraints)


def _key(point: Point) -> frozenset[tuple[str, str]]:
    return frozenset((name, f"{number:.{_SAME_DIGITS}g}") for name, number in point.items())
