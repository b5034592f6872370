"""What the suites share: cases, and reading their settings."""

import contextlib
import numbers
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from asktell.comparison.fronts import Box
from asktell.comparison.problem import PRECISIONS, Problem
from asktell.errors import check_count, check_positive

Seeds = int | Collection[int]  # how many, or which
Budget = int | str  # "100d" is 100 for each variable

DEFAULT_REPEATS = 10
SEED_LIMIT = 2**31  # every library takes seeds below it
_MOST_CASES = 100_000


class FunctionFailed(RuntimeError):
    """The function or environment under comparison raised this error's cause."""


@contextlib.contextmanager
def blaming_function(name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise FunctionFailed(f"evaluating {name} raised {error!r}") from error


class Case(NamedTuple):
    """What every method runs once."""

    problem: str
    dim: int
    seed: int
    budget: int


class Suite:
    """A subclass sets the attributes and opens the problem of each case."""

    title: str
    identity: list[object]  # what must be the same for a kept run to be used again
    cases: list[Case]
    sign = 1.0  # a value times this is a loss
    objectives = 1
    precisions = PRECISIONS  # the targets' distances from a known optimum
    noisy = False
    repeats = 0  # evaluations that judge a point under noise
    may_change = True  # the function may give other values although `identity` is the same
    may_hide_noise = False  # it was taken for exact without the user saying so

    def open(self, case: Case) -> contextlib.AbstractContextManager[Problem]:
        raise NotImplementedError

    def box(self, case: Case) -> Box | None:
        """Where a front lies, if that is known. Each seed is then a problem of its own."""
        return None


def make_cases(problems: list[str], dims: list[int], seeds: Seeds, budget: Budget) -> list[Case]:
    if not isinstance(seeds, Collection):
        seeds = range(1, check_count("seeds", seeds) + 1)
    if len(problems) * len(dims) * len(seeds) > _MOST_CASES:
        raise ValueError(f"problems x dims x seeds must be at most {_MOST_CASES:,}")
    return [
        Case(problem, dim, seed, _evaluations(budget, dim))
        for dim in dims
        for problem in problems
        for seed in distinct_counts("seeds", seeds, minimum=0)
    ]


def _evaluations(budget: Budget, dim: int) -> int:
    if isinstance(budget, str) and budget.endswith("d") and budget[:-1].isdigit():
        return check_count("budget", int(budget[:-1])) * dim
    return check_count("budget", budget)


def distinct_counts(name: str, given: int | Iterable[int], minimum: int = 1) -> list[int]:
    """One whole number or several, in their order and without repeats."""
    is_one = isinstance(given, numbers.Number | str) or not isinstance(given, Iterable)
    items = [given] if is_one else list(given)  # type: ignore[arg-type]
    if not items:
        raise ValueError(f"{name} is empty")
    return list(dict.fromkeys(check_count(f"each of {name}", item, minimum) for item in items))


def read_sigma(sigma: float | None) -> float | None:
    return None if sigma is None else check_positive("sigma", sigma)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def make_title(name: str, cases: list[Case], budget: Budget) -> str:
    seeds = counted(len({case.seed for case in cases}), "seed")
    evaluations = f"{budget[:-1]} d" if isinstance(budget, str) else f"{cases[0].budget:,}"
    return f"{name}, {seeds}, {evaluations} evaluations a run"
