"""nevergrad's optimizers behind asktell's protocol, and asktell's methods as nevergrad's."""

import math
from typing import Any

import numpy as np

from asktell.core.generation import Generation
from asktell.core.optimizer import Optimizer
from asktell.errors import check_choice, check_count, require, unknown_name
from asktell.running.isolation import Isolation
from asktell.running.one_by_one import OneByOne

ng = require("nevergrad", "compare")

# Cobyla, NGOpt and others wait in a thread of their own, which would keep the process from exiting.
ng.optimization.recaster._MessagingThread.daemon = True

REGISTRY = ng.optimizers.registry
_CLIPPED = 5e20  # what nevergrad makes of NaN and of infinity


def make_optimizer(
    name: Any, parametrization: Any, budget: Any, seed: int, workers: int = 1, options: Any = None
) -> Any:
    """A seeded nevergrad optimizer, by its name in the registry or from its class."""
    make = (
        REGISTRY[check_choice("nevergrad method", name, REGISTRY)]
        if isinstance(name, str)
        else name
    )
    parametrization.random_state = np.random.RandomState(seed)
    if options and isinstance(make, ng.optimization.base.ConfiguredOptimizer):
        for option in options.keys() - make.config().keys():
            raise TypeError(unknown_name(f"{name} option", option, make.config()))
        make, options = type(make)(**make.config() | options), {}
    return make(parametrization, budget=budget, num_workers=workers, **options)


def make_array(start: Any, low: Any, high: Any, sigma: Any, noisy: bool) -> Any:
    # nevergrad reads which optimizer to use from the bounds given to the constructor. It samples
    # NaN in a box that is partly open, so the caller mirrors its points into such a one.
    box = {"lower": np.array(low), "upper": np.array(high)} if np.isfinite(high - low).all() else {}
    array = ng.p.Array(init=np.array(start), **box)
    if sigma is not None:
        array.set_mutation(sigma=np.array(sigma))
    array.function.deterministic = not noisy
    return array


class Nevergrad(Optimizer):
    """The nevergrad optimizer `name`. A generation has `workers` candidates. It cannot be saved."""

    _reads_failures = True  # some of them wait for every result

    def __init__(self, x0: Any, name: Any = "NGOpt", *, workers: int = 1, **options: Any) -> None:
        super().__init__(x0, **options)
        self.name, self.workers = name, check_count("workers", workers)
        self._isolated = Isolation(int(self._rng.integers(2**31)))
        self._start(self._mean, self._sigma0, 1)

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        # Many of them plan by the budget, and fail without one.
        budget = 1000 * len(mean) if self.budget is None else max(int(self.remaining), 1)
        array = make_array(mean, self._space.low, self._space.high, sigma, self.noisy)
        seed = int(self._rng.integers(2**31))
        with self._isolated():
            self._peer = make_optimizer(self.name, array, budget, seed, self.workers)
        self._mean = mean

    def _move_to(self, mean: np.ndarray) -> None:
        self._start(mean, self._sigma0, 1)

    def _expect_noise(self) -> None:
        self._peer.parametrization.function.deterministic = False

    def _propose(self) -> np.ndarray:
        with self._isolated():
            self._asked = [self._peer.ask() for _ in range(self.workers)]
        return np.array([candidate.value for candidate in self._asked])

    def _update(self, generation: Generation) -> None:
        with self._isolated():
            for candidate, loss in zip(self._asked, generation.losses.tolist()):
                self._peer.tell(candidate, max(loss, -_CLIPPED))
            # Without noise, recommend() can be far worse than the best point seen.
            best = self._peer.current_bests["minimum"].parameter
            self._mean = np.array((self._peer.recommend() if self.noisy else best).value)

    def save(self, path: Any) -> None:
        raise TypeError("a nevergrad optimizer cannot be saved: loading one would run code")


class _Hosted(ng.optimization.base.Optimizer):  # type: ignore[name-defined]
    """One of asktell's methods in nevergrad's standardized coordinates."""

    def __init__(
        self, parametrization: Any, budget: int | None = None, num_workers: int = 1, *, config: Any
    ) -> None:
        super().__init__(parametrization, budget, num_workers)
        self._penalize_cheap_violations = True  # or candidates that it rejects are never told
        self._config = config
        self._bounds = _standardized_bounds(self.parametrization)
        self._earlier: list[tuple[np.ndarray, float]] = []
        self._source: OneByOne | None = None

    def _begin(self) -> OneByOne:
        options = {"sigma": 1.0, "bounds": self._bounds, "budget": self.budget}
        options |= {"seed": int(self._rng.randint(2**31)), "warm_start": self._earlier}
        options |= {"noisy": not self.parametrization.function.deterministic}
        start, config = np.zeros(self.dimension), self._config
        return OneByOne(config.method, start, self.num_workers, **options | config.options)

    def _internal_ask_candidate(self) -> Any:
        self._source = self._source or self._begin()
        candidate = self.parametrization.spawn_child()
        point = self._source.ask(candidate.uid)
        if point is None:
            point = self._rng.standard_normal(self.dimension)
        # Choices are otherwise drawn at random, which the method would take for noise.
        with ng.p.helpers.deterministic_sampling(candidate):
            candidate.set_standardized_data(point, reference=self.parametrization)
        return candidate

    def _internal_tell_candidate(self, candidate: Any, loss: float) -> None:
        if self._source:
            self._source.tell(candidate.uid, loss if loss < _CLIPPED else math.nan)
        else:
            point = candidate.get_standardized_data(reference=self.parametrization)
            self._earlier.append((np.clip(point, *self._bounds.T), loss))

    def _internal_provide_recommendation(self) -> np.ndarray | None:
        noisy = self._source and self._source.optimizer.noisy
        return self._source.optimizer.result.x if self._source and noisy else None


def _standardized_bounds(parametrization: Any) -> np.ndarray:
    rows = []
    for leaf in ng.p.helpers.list_data(parametrization):
        sides = np.full((2, leaf.dimension), [[-np.inf], [np.inf]])
        for side, bound in zip(sides, leaf.bounds):
            if bound is not None and not leaf.integer and np.isfinite(bound).all():
                edge = leaf.spawn_child()
                scalar = isinstance(leaf, ng.p.Scalar)
                edge.value = np.ravel(bound)[0] if scalar else bound + 0 * leaf.value
                side[:] = edge.get_standardized_data(reference=leaf)
        rows.append(np.column_stack([np.minimum(sides[0], 0), np.maximum(sides[1], 0)]))
    return np.concatenate(rows)


class NevergradOptimizer(ng.optimization.base.ConfiguredOptimizer):  # type: ignore[name-defined]
    """One of asktell's methods with its options, used like any entry of `ng.optimizers`."""

    def __init__(self, method: Any = "auto", **options: Any) -> None:
        OneByOne(method, [0.0], **options)  # wrong names fail here, not at the first ask
        # The base class's constructor wants every option in the signature.
        self.method, self.options = method, options
        self._OptimizerClass, self._as_config = _Hosted, True
        self._config = {"method": method, **options}
        self.name = f"asktell:{getattr(method, '__name__', method)}"
