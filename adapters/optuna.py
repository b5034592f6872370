"""asktell's methods as an Optuna sampler."""

import math
import threading
from collections.abc import Sequence
from typing import Any

from asktell.errors import require
from asktell.running.one_by_one import OneByOne
from asktell.spaces.variables import Choice, Float, Int

optuna = require("optuna", "optuna")

_USUAL_TRIALS = 200


class Sampler(optuna.samplers.BaseSampler):  # type: ignore[name-defined]
    """Searches the parameters that all finished trials share; the others are drawn at random.

    `options` go to the method. `budget`, the number of trials, and `workers`, the number that
    run at once, help it plan and limit nothing.
    """

    def __init__(self, method: Any = "auto", *, seed: int | None = None, **options: Any) -> None:
        if "maximize" in options:
            raise TypeError("the study sets the direction: create_study(direction='maximize')")
        self._method = method
        self._options: dict[str, Any] = {"budget": _USUAL_TRIALS, "seed": seed} | options
        OneByOne(method, [0.0], **self._options)  # wrong names fail here, not in a trial
        self._random = optuna.samplers.RandomSampler(seed)
        self._lock = threading.Lock()
        self._study: str | None = None
        self._space: dict[str, Any] = {}
        self._source: OneByOne | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name != "_lock"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _lock=threading.Lock())

    def reseed_rng(self) -> None:
        self._random.reseed_rng()

    def infer_relative_search_space(self, study: Any, trial: Any) -> dict[str, Any]:
        self._raise_error_if_multi_objective(study)
        with self._lock:
            if study.study_name != self._study:
                self._study, self._space, self._source = study.study_name, {}, None
                self._shared = optuna.search_space.IntersectionSearchSpace()
            shared = self._shared.calculate(study)
        return {name: kind for name, kind in shared.items() if not kind.single()}

    def sample_relative(
        self, study: Any, trial: Any, search_space: dict[str, Any]
    ) -> dict[str, Any]:
        self._raise_error_if_multi_objective(study)
        if not search_space:
            return {}
        with self._lock:
            if self._source is None or search_space != self._space:
                self._source, self._space = self._begin(study, search_space), search_space
            candidate = self._source.ask(trial.number)
        if candidate is None:
            draw = self._random.sample_independent
            return {name: draw(study, trial, name, kind) for name, kind in search_space.items()}
        return {name: _decode(kind, candidate[name]) for name, kind in search_space.items()}

    def sample_independent(
        self, study: Any, trial: Any, param_name: str, param_distribution: Any
    ) -> Any:
        self._raise_error_if_multi_objective(study)
        return self._random.sample_independent(study, trial, param_name, param_distribution)

    def after_trial(
        self, study: Any, trial: Any, state: Any, values: Sequence[float] | None
    ) -> None:
        with self._lock:
            if self._source is None or (candidate := self._source.asked(trial.number)) is None:
                return
            # An enqueued trial may have overridden some of the candidate.
            used = all(
                name not in trial.params or _encode(kind, trial.params[name]) == candidate[name]
                for name, kind in self._space.items()
            )
            counts = used and state == optuna.trial.TrialState.COMPLETE
            self._source.tell(trial.number, values[0] if values and counts else math.nan)

    def _begin(self, study: Any, space: dict[str, Any]) -> OneByOne:
        """An optimizer that starts from the study's finished trials."""
        variables = {name: _variable(kind) for name, kind in space.items()}
        finished = study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        earlier = [
            ({name: _encode(kind, t.params[name]) for name, kind in space.items()}, t.value)
            for t in finished
            if all(_holds(kind, t, name) for name, kind in space.items())
        ]
        options = self._options | {"maximize": study.direction.name == "MAXIMIZE"}
        return OneByOne(self._method, variables, warm_start=earlier, **options)


def _holds(kind: Any, trial: Any, name: str) -> bool:
    same = trial.distributions.get(name) == kind
    return same and kind._contains(kind.to_internal_repr(trial.params[name]))


def _counts_steps(kind: Any) -> bool:
    return kind.step is not None and not kind.log


def _variable(kind: Any) -> Any:
    if isinstance(kind, optuna.distributions.CategoricalDistribution):
        return Choice(range(len(kind.choices)))
    if _counts_steps(kind):
        return Int(0, _encode(kind, kind.high))
    return (Float if kind.step is None else Int)(kind.low, kind.high, log=kind.log)


def _encode(kind: Any, value: Any) -> Any:
    if isinstance(kind, optuna.distributions.CategoricalDistribution):
        return int(kind.to_internal_repr(value))
    return round((value - kind.low) / kind.step) if _counts_steps(kind) else value


def _decode(kind: Any, number: Any) -> Any:
    if isinstance(kind, optuna.distributions.CategoricalDistribution):
        return kind.choices[number]
    return min(kind.low + number * kind.step, kind.high) if _counts_steps(kind) else number
