"""nevergrad's optimizers behind asktell's protocol, and asktell's methods as nevergrad's."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.front.measures import compromise
from asktell.core.generation import Generation, violations
from asktell.core.optimizer import Optimizer
from asktell.core.options import Start
from asktell.errors import check_choice, check_count, require, unknown_name
from asktell.running.isolation import Isolation
from asktell.running.one_by_one import OneByOne, Value

ng = require("nevergrad", "compare")

from nevergrad.optimization import base  # noqa: E402
from nevergrad.parametrization.core import Parameter  # noqa: E402

from .nevergrad_space import ParameterAsSpace  # noqa: E402

# Cobyla, NGOpt and others wait in a thread of their own, which would keep the process from exiting.
# nevergrad has no public way to reach or end that thread.
ng.optimization.recaster._MessagingThread.daemon = True  # noqa: SLF001
# NGOpt's meta-model calls `float` on predictions of shape (1,), which NumPy refuses.
ng.optimization.metamodel.float = lambda prediction: np.asarray(prediction, float).item()

Maker = Callable[..., base.Optimizer]  # an entry of nevergrad's registry

REGISTRY = ng.optimizers.registry
_CLIPPED = 5e20  # what nevergrad makes of NaN and of every larger loss
_LINEAR_UP_TO = 1e17  # the logarithm of any float, times this, stays below `_CLIPPED`
_BUDGET_FOR_A_VARIABLE = 1000  # many of its optimizers plan by the budget, and fail without one
_SEED_LIMIT = 2**31


def make_optimizer(
    name: str | Maker,
    parametrization: Parameter,
    budget: int,
    seed: int,
    workers: int = 1,
    options: Mapping[str, object] | None = None,
) -> base.Optimizer:
    """A seeded nevergrad optimizer, by its name in the registry or from its class."""
    make: Maker
    if isinstance(name, str):
        make = REGISTRY[check_choice("nevergrad method", name, REGISTRY)]
    else:
        make = name
    parametrization.random_state = np.random.RandomState(seed)
    if options and isinstance(make, base.ConfiguredOptimizer):
        for option in options.keys() - make.config().keys():
            raise TypeError(unknown_name(f"{name} option", option, make.config()))
        make, options = type(make)(**{**make.config(), **options}), None
    return make(parametrization, budget=budget, num_workers=workers, **options or {})


def make_array(
    start: np.ndarray, low: np.ndarray, high: np.ndarray, sigma: np.ndarray | None, noisy: bool
) -> Parameter:
    """The parametrization of a box. One that is partly open is left for the caller to enforce."""
    # nevergrad picks its optimizer by the bounds given to the constructor, and samples NaN if only
    # some are finite.
    is_closed = np.isfinite(high - low).all()
    box = {"lower": np.array(low), "upper": np.array(high)} if is_closed else {}
    array = ng.p.Array(init=np.array(start), **box)
    if sigma is not None:
        array.set_mutation(sigma=np.array(sigma))
    array.function.deterministic = not noisy
    return array


class Nevergrad(Optimizer):
    """One of nevergrad's optimizers behind `ask` and `tell`. It cannot be saved.

    Args:
        x0: The start, or a named space.
        name: An entry of nevergrad's registry, or its name there.
        workers: The candidates in a generation.
        **options: Those of every [`Optimizer`][asktell.Optimizer].

    Examples:
        >>> import asktell
        >>> from asktell.adapters.nevergrad import Nevergrad
        >>> result = asktell.minimize(
        ...     lambda x: x @ x, [3, 4], method=Nevergrad, name="OnePlusOne", budget=200, seed=0
        ... )
        >>> result.value < 0.01
        True
    """

    serves_fronts = True

    def __init__(
        self, x0: Start, name: str | Maker = "NGOpt", *, workers: int = 1, **options: Any
    ) -> None:
        super().__init__(x0, **options)
        self.name, self.workers = name, check_count("workers", workers)
        self._use(_NevergradSearch, name=name, workers=self.workers)

    def save(self, path: str | os.PathLike[str]) -> NoReturn:
        """Refused, since nevergrad's state can only be pickled."""
        self.to_record()

    def to_record(self) -> NoReturn:
        raise TypeError("a nevergrad optimizer cannot be saved: loading one would run code")


class _NevergradSearch(Algorithm):
    reads_failures = True  # some of its optimizers wait for every result

    def __init__(self, setup: Setup, name: str | Maker, workers: int) -> None:
        super().__init__(setup)
        self._name, self.workers = name, workers
        self._isolated = Isolation(int(self.rng.integers(_SEED_LIMIT)))
        self._asked: list[Parameter] = []
        self._evaluations = 0
        self._objectives = setup.objectives
        self.reads_constraints = setup.goal == "front"  # a penalty reaches only the one loss
        self._worst = np.full(setup.objectives, np.nan)
        self.start(setup.mean, setup.sigma, 1)

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        super().start(mean, sigma, growth)
        left = max(self.budget - self._evaluations, 1)
        budget = int(left) if left < math.inf else _BUDGET_FOR_A_VARIABLE * len(mean)
        # Also for discrete variables: its optimizers do no better with choices of its own.
        array = make_array(mean, self.space.low, self.space.high, sigma, self.noisy)
        seed = int(self.rng.integers(_SEED_LIMIT))
        with self._isolated():
            self._optimizer = make_optimizer(self._name, array, budget, seed, self.workers)
            if self._objectives > 1:  # NGOpt chooses by it
                self._optimizer.num_objectives = self._objectives

    def move_to(self, mean: np.ndarray) -> None:
        self.start(mean, self.sigma0, 1)

    def expect_noise(self) -> None:
        super().expect_noise()
        self._optimizer.parametrization.function.deterministic = False

    def propose(self) -> np.ndarray:
        with self._isolated():
            self._asked = [self._optimizer.ask() for _ in range(self.workers)]
        return np.array([candidate.value for candidate in self._asked])

    def update(self, generation: Generation) -> None:
        optimizer = self._optimizer
        self._evaluations += len(self._asked)
        if self.reads_constraints:
            self._tell_objectives(generation)
            return
        with self._isolated():
            for candidate, loss in zip(self._asked, generation.losses.tolist()):
                optimizer.tell(candidate, compressed_loss(loss))
            # Without noise, recommend() can be far worse than the best point seen.
            best = optimizer.current_bests["minimum"].parameter
            self.mean = np.array((optimizer.recommend() if self.noisy else best).value)

    def _tell_objectives(self, generation: Generation) -> None:
        """What failed or breaks a constraint stands behind all else, but not so far as to spoil
        the reference point that nevergrad takes from its first results."""
        assert generation.vectors is not None
        vectors = np.vectorize(compressed_loss, otypes=[float])(generation.vectors)
        self._worst = np.fmax(self._worst, np.fmax.reduce(vectors))
        worst = np.nan_to_num(self._worst, nan=_LINEAR_UP_TO)
        violation = np.nan_to_num(violations(generation.constraints, len(vectors)), nan=1, posinf=1)
        with self._isolated():
            for candidate, vector, excess in zip(self._asked, vectors, violation):
                if excess or np.isnan(vector).any():
                    vector = worst + np.abs(worst) * np.log1p(excess)
                self._optimizer.tell(candidate, vector)
            if self.noisy and (front := self._optimizer.pareto_front()):
                values = np.array([candidate.losses for candidate in front])
                self.mean = np.array(front[compromise(values)].value)


def compressed_loss(loss: float) -> float:
    """`loss` within the range that nevergrad tells apart, in the same order as before."""
    if math.isnan(loss) or abs(loss) <= _LINEAR_UP_TO:
        return loss
    size = _LINEAR_UP_TO * (1 + math.log(abs(loss) / _LINEAR_UP_TO))
    return math.copysign(min(size, _CLIPPED / 2), loss)  # so that infinity still beats a failure


class NevergradOptimizer(base.ConfiguredOptimizer):
    """One of asktell's methods, used like any entry of `ng.optimizers`.

    Args:
        method: The method's name or class.
        **options: The method's, in nevergrad's standardized coordinates.

    Examples:
        >>> import nevergrad as ng
        >>> from asktell.adapters.nevergrad import NevergradOptimizer
        >>> rate = ng.p.Log(lower=0.01, upper=0.1)
        >>> optimizer = NevergradOptimizer("cmaes", seed=0)(rate, budget=100)
        >>> round(optimizer.minimize(lambda x: abs(x - 0.05)).value, 2)
        0.05
    """

    def __init__(self, method: str | type[Optimizer] = "auto", **options: Any) -> None:
        OneByOne(method, [0.0], **options)  # wrong names fail here, not at the first ask
        self.method, self.options = method, options
        super().__init__(_Hosted, {"method": method, "options": options}, as_config=True)
        self.set_name(f"asktell:{getattr(method, '__name__', method)}")


class _Hosted(base.Optimizer):
    """One of asktell's methods on a parametrization of nevergrad.

    The `_internal` methods are the hooks that nevergrad documents for a subclass.
    """

    def __init__(
        self,
        parametrization: Parameter | int,
        budget: int | None = None,
        num_workers: int = 1,
        *,
        config: NevergradOptimizer,
    ) -> None:
        super().__init__(parametrization, budget, num_workers)
        self._penalize_cheap_violations = True  # or candidates that it rejects are never told
        self._method, self._options = config.method, dict(config.options)
        self._form = ParameterAsSpace(self.parametrization, self._options.pop("sigma", 1.0))
        self._earlier: list[tuple[object, Value]] = []
        self._source: OneByOne | None = None
        self._objectives = 1  # that `_source` has
        self._unclipped: dict[str, float] = {}  # the loss that `tell` is passing on, by candidate
        self._is_violated = False  # nevergrad's penalty for it reaches only the one loss

    def tell(
        self,
        candidate: Parameter,
        loss: Any,
        constraint_violation: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        is_number = np.ndim(loss) == 0 and np.isreal(loss) and isinstance(candidate, Parameter)
        self._unclipped = {candidate.uid: loss} if is_number else {}
        self._is_violated = (
            constraint_violation is not None and np.max(constraint_violation, initial=0) > 0
        )
        super().tell(candidate, loss, constraint_violation, *args, **kwargs)

    def _begin(self) -> OneByOne:
        self._objectives = self.num_objectives or 1
        defaults = {
            **self._form.start,
            "workers": self.num_workers,
            "budget": self.budget,
            "seed": int(self.parametrization.random_state.randint(_SEED_LIMIT)),
            "warm_start": self._earlier,
            "noisy": not self.parametrization.function.deterministic,
            "objectives": self._objectives,
        }
        return OneByOne(self._method, **defaults | self._options)

    def _internal_ask_candidate(self) -> Parameter:
        self._source = self._source or self._begin()
        candidate = self.parametrization.spawn_child()
        if (x := self._source.ask(candidate.uid)) is not None:
            self._form.set(candidate, x)
        else:
            point = self.parametrization.random_state.standard_normal(self.dimension)
            candidate.set_standardized_data(point, reference=self.parametrization)
        return candidate

    def _internal_tell_candidate(self, candidate: Parameter, loss: float) -> None:
        value: Value = loss
        if self.num_objectives > 1:
            is_feasible = candidate.satisfies_constraints() and not self._is_violated
            value = candidate.losses.tolist() if is_feasible else math.nan
        elif loss >= _CLIPPED:  # without a `tell`, it broke a cheap constraint
            value = float(self._unclipped.get(candidate.uid, math.nan))
        if self._objectives < self.num_objectives:  # only the first result shows how many there are
            self._source = None
        source = self._source
        if source and source.asked(candidate.uid) is not None:
            source.tell(candidate.uid, value)
            return
        point = self._form.read(candidate)
        if source:
            source.take_back(candidate.uid)
            source.add(point, value)
        else:
            self._earlier.append((point, value))

    def _internal_provide_recommendation(self) -> np.ndarray | None:
        """`None` picks the best candidate told, unless luck or clipping makes that meaningless."""
        if self._source is None:
            return None
        optimizer = self._source.optimizer
        result = optimizer.result
        if not (optimizer.noisy or result.value >= _CLIPPED):
            return None
        self._form.set(recommended := self.parametrization.spawn_child(), result.x)
        return recommended.get_standardized_data(reference=self.parametrization)
