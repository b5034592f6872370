"""COCO's 24 BBOB functions."""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from asktell.adapters import coco
from asktell.comparison.problem import Problem

from .base import (
    SEED_LIMIT,
    Budget,
    Case,
    Seeds,
    Suite,
    counted,
    distinct_counts,
    make_cases,
    make_title,
    read_sigma,
)


class BBOB(Suite):
    """A seed is an instance of each function, and fixes its start."""

    may_change = False

    def __init__(
        self,
        seeds: Seeds,
        budget: Budget,
        *,
        dims: int | Iterable[int] = (2, 10),
        functions: int | Iterable[int] = coco.FUNCTIONS,
        sigma: float | None = None,
    ) -> None:
        self._numbers = {f"f{number}": number for number in distinct_counts("functions", functions)}
        self._sigma = read_sigma(sigma)
        self.cases = make_cases(list(self._numbers), distinct_counts("dims", dims), seeds, budget)
        for case in self.cases:
            coco.check(self._numbers[case.problem], case.dim, case.seed)
        name = f"BBOB, {counted(len(self._numbers), 'function')}"
        self.title = make_title(name, self.cases, budget)
        self.identity = ["bbob", sigma]

    @contextlib.contextmanager
    def open(self, case: Case) -> Iterator[Problem]:
        number = self._numbers[case.problem]
        function, optimum = coco.bbob(number, case.dim, case.seed)
        rng = np.random.default_rng([number, case.dim, case.seed])
        start = rng.uniform(-coco.START_EDGE, coco.START_EDGE, case.dim)
        seed = int(rng.integers(1, SEED_LIMIT))
        edge = np.full(case.dim, coco.EDGE)
        yield Problem(function, start, -edge, edge, seed, self._sigma, optimum)
