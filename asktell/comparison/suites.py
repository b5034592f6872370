"""What methods are compared on: BBOB, the user's function or a Gymnasium environment."""

import contextlib
import dataclasses
import numbers
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from asktell.adapters import coco
from asktell.core.outcomes import as_number
from asktell.errors import check_count, check_number, check_positive
from asktell.spaces.bounds import read_bounds
from asktell.spaces.named import read_space

from .isolation import Isolation
from .problem import Problem

_MOST_CASES = 100_000


class FunctionFailed(RuntimeError):
    """The function or environment under comparison raised this error's cause."""


class Case(NamedTuple):
    """What every method runs once."""

    problem: str
    dim: int
    seed: int
    budget: int


class Suite:
    """A subclass sets the attributes and opens the problem of each case."""

    title: str
    identity: Any  # what must be the same for a kept run to be used again
    cases: list[Case]
    sign = 1.0  # a value times this is a loss
    noisy = False
    repeats = 0

    def open(self, case: Case) -> contextlib.AbstractContextManager[Problem]:
        raise NotImplementedError


def make_cases(problems: list[str], dims: list[int], seeds: Any, budget: Any) -> list[Case]:
    """`seeds` says how many or which. A `budget` such as "100d" is for each variable."""
    if not isinstance(seeds, Collection):
        seeds = range(1, check_count("seeds", seeds) + 1)
    if len(problems) * len(dims) * len(seeds) > _MOST_CASES:
        raise ValueError(f"problems x dims x seeds must be at most {_MOST_CASES:,}")
    scales = isinstance(budget, str) and budget.endswith("d") and budget[:-1].isdigit()
    budget = check_count("budget", int(budget[:-1]) if scales else budget)
    return [
        Case(problem, dim, seed, budget * dim if scales else budget)
        for dim in dims
        for problem in problems
        for seed in _distinct("seeds", seeds, minimum=0)
    ]


def _distinct(name: str, given: Any, minimum: int = 1) -> list[int]:
    items = [given] if isinstance(given, numbers.Number | str) else list(given)
    if not items:
        raise ValueError(f"{name} is empty")
    return list(dict.fromkeys(check_count(f"each of {name}", item, minimum) for item in items))


def _read_sigma(sigma: Any) -> float | None:
    return None if sigma is None else check_positive("sigma", sigma)


def _summary(name: str, cases: list[Case], budget: Any) -> str:
    seeds = len({case.seed for case in cases})
    evaluations = f"{budget[:-1]} d" if isinstance(budget, str) else f"{cases[0].budget:,}"
    return f"{name}, {seeds} seed{'s' * (seeds > 1)}, {evaluations} evaluations a run"


class BBOB(Suite):
    """A seed is an instance of each function, and fixes its start."""

    def __init__(
        self,
        seeds: Any,
        budget: Any,
        *,
        dims: Any = (2, 10),
        functions: Any = coco.FUNCTIONS,
        sigma: float | None = None,
    ) -> None:
        self._functions = {f"f{number}": number for number in _distinct("functions", functions)}
        self._sigma = _read_sigma(sigma)
        self.cases = make_cases(list(self._functions), _distinct("dims", dims), seeds, budget)
        for case in self.cases:
            coco.check(self._functions[case.problem], case.dim, case.seed)
        count = len(self._functions)
        self.title = _summary(f"BBOB, {count} function{'s' * (count > 1)}", self.cases, budget)
        self.identity = ["bbob", sigma]

    @contextlib.contextmanager
    def open(self, case: Case) -> Iterator[Problem]:
        problem = coco.bbob(self._functions[case.problem], case.dim, case.seed)
        yield dataclasses.replace(problem, sigma=self._sigma)


class Function(Suite):
    """Peers see the flat coordinates that asktell's methods see, with integers relaxed."""

    def __init__(
        self,
        function: Callable[[Any], Any],
        seeds: Any,
        budget: Any,
        *,
        dims: Any = None,
        x0: Any = None,
        bounds: Any = None,
        sigma: float | None = None,
        optimum: float | None = None,
        maximize: bool = False,
        noisy: bool | None = None,
        repeats: int = 10,
    ) -> None:
        self._function, self._random_start = function, x0 is None
        self._sigma = _read_sigma(sigma)
        self.sign, self.repeats = -1.0 if maximize else 1.0, check_count("repeats", repeats)
        self._optimum = None if optimum is None else self.sign * check_number("optimum", optimum)
        starts = _starts(x0, bounds, dims)
        self._spaces = {s.size: s for s in (read_space(start, bounds, False) for start in starts)}
        name = getattr(function, "__name__", type(function).__name__)
        self.cases = make_cases([name], list(self._spaces), seeds, budget)
        self.title = _summary(name, self.cases, budget)
        # Two values at one point show noise, and a change to code that the function calls.
        with self.open(self.cases[0]) as problem, Isolation(0)():
            try:
                first, second = (repr(problem.function(problem.start)) for _ in range(2))
            except Exception as error:
                raise FunctionFailed(f"evaluating {name} raised {error!r}") from error
        self.noisy = first != second if noisy is None else bool(noisy)
        behaviour = repeats if self.noisy else first
        self.identity = [function, x0, bounds, sigma, optimum, maximize, self.noisy, behaviour]

    @contextlib.contextmanager
    def open(self, case: Case) -> Iterator[Problem]:
        space = self._spaces[case.dim]

        def loss(point: np.ndarray) -> float:
            x = space.value(space.rows(point[None])[0])
            return self.sign * as_number(self._function(x), x)

        def judge(point: np.ndarray) -> float:
            with Isolation(judging_seed)():  # so that judging takes no draws from the method
                return float(np.mean([loss(point) for _ in range(self.repeats)]))

        rng = np.random.default_rng([case.dim, case.seed])
        seed, judging_seed = rng.integers(1, 2**31, 2).tolist()
        box = np.array(space.start), np.array(space.low), np.array(space.high)
        problem = Problem(loss, *box, seed, self._sigma, self._optimum)
        yield dataclasses.replace(
            problem,
            start=problem.random_point(rng) if self._random_start else problem.start,
            judge=judge if self.noisy else None,
            space=None if space.discrete is None else space,
        )


def _starts(x0: Any, bounds: Any, dims: Any) -> list[Any]:
    """An `x0` for each dimension. One number, or none, stands for every variable."""
    if dims is None and x0 is None:
        sides = np.array(getattr(bounds, "lb", bounds), dtype=object)
        if sides.ndim != (1 if hasattr(bounds, "lb") else 2):
            raise ValueError("give the function's start (x0) or its number of variables (dims)")
        dims = len(sides)
    if dims is None:
        return [x0]
    dims = _distinct("dims", dims)
    if x0 is None:
        open_ended = (None, None) if bounds is None else bounds
        return [np.clip(0.0, *read_bounds(open_ended, dim)) for dim in dims]
    size = len(x0) if isinstance(x0, Mapping) else np.size(x0)
    if dims == [size]:
        return [x0]
    if size > 1 or isinstance(x0, Mapping):
        raise ValueError(f"dims is {dims}, but x0 has {size} variables; leave one of them out")
    return [np.full(dim, np.ravel(x0)[0]) for dim in dims]


class Environment(Suite):
    """The return of one episode of a policy. Episode k of a run has one seed for every method."""

    sign, noisy = -1.0, True

    def __init__(
        self,
        env: Any,
        seeds: Any,
        budget: Any,
        *,
        hidden: Any = (),
        sigma: float | None = None,
        repeats: int = 10,
    ) -> None:
        self._env, self._hidden, self.repeats = env, hidden, check_count("repeats", repeats)
        self._sigma = _read_sigma(sigma)
        name = env if isinstance(env, str) else getattr(env, "__name__", "environment")
        with self._task() as task:
            self.cases = make_cases([name], [len(task.x0)], seeds, budget)
        self.title = _summary(name, self.cases, budget)
        self.identity = [env, hidden, sigma, repeats]

    def _task(self) -> Any:
        from asktell.adapters.gymnasium import GymTask

        # Running statistics would make the function depend on who has called it.
        return contextlib.closing(GymTask(self._env, self._hidden, normalize=False))

    @contextlib.contextmanager
    def open(self, case: Case) -> Iterator[Problem]:
        rng = np.random.default_rng(case.seed)
        seed, *judging_seeds = rng.integers(1, 2**31, 1 + self.repeats).tolist()

        def play(x: np.ndarray, sample_actions: bool) -> Any:
            return task(_Episodes(x, [int(rng.integers(2**31))], sample_actions))[0]

        def loss(x: np.ndarray) -> float:
            return -float(play(x, False).total_reward)

        def judge(x: np.ndarray) -> float:
            episodes = task(_Episodes(x, judging_seeds, False))
            return -float(np.mean([episode.total_reward for episode in episodes]))

        with self._task() as task:
            edge = np.full(case.dim, np.inf)
            problem = Problem(loss, task.x0, -edge, edge, seed, self._sigma, judge=judge)
            yield dataclasses.replace(problem, policy=task.policy, play=lambda x: play(x, True))


@dataclasses.dataclass
class _Episodes:
    """One parameter vector with several seeds, in the form that a task takes."""

    x: np.ndarray
    seeds: list[int]
    sample_actions: bool

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.tile(np.asarray(self.x, dtype), (len(self.seeds), 1))
