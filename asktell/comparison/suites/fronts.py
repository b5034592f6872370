"""The suites with several objectives: BBOB's functions combined, and the user's function."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from asktell.adapters import coco
from asktell.comparison.fronts import MOST_OBJECTIVES, SHORTFALLS, Box
from asktell.comparison.problem import Problem
from asktell.core.options import Directions, Objectives
from asktell.core.vector_goals import FrontGoal, choose_goal

from .base import Budget, Case, Seeds
from .bbob import BBOB
from .function import Function

_PARTNER_STEP = 7  # among the 24 functions: into another group, and never back to the first


def front_goal(objectives: Objectives, maximize: Directions) -> FrontGoal | None:
    """`None` for one objective."""
    goal = choose_goal(maximize, False, "linear", 1.0, objectives)
    if goal.objectives > MOST_OBJECTIVES:
        raise ValueError(
            f"compare measures the hypervolume of at most {MOST_OBJECTIVES} objectives; "
            f"got {goal.objectives}"
        )
    return goal if isinstance(goal, FrontGoal) else None


class BBOBFronts(BBOB):
    """Function `k` is the first objective, and each further one is seven functions on."""

    sign, precisions = -1.0, SHORTFALLS

    def __init__(self, seeds: Seeds, budget: Budget, goal: FrontGoal, **settings: Any) -> None:
        super().__init__(seeds, budget, **settings)
        self.objectives = goal.objectives
        self.title = f"{self.title}, {self.objectives} objectives"
        self.identity = [*self.identity, self.objectives]

    def _functions(self, case: Case) -> Sequence[Any]:
        steps = self._numbers[case.problem] - 1 + _PARTNER_STEP * np.arange(self.objectives)
        numbers = (1 + steps % len(coco.FUNCTIONS)).tolist()
        return [coco.bbob(number, case.dim, case.seed)[0] for number in numbers]

    def box(self, case: Case) -> Box:
        """Between the best and the worst values at the objectives' optima."""
        functions = self._functions(case)
        corners = np.array([[f(g.best_parameter()) for f in functions] for g in functions])
        return corners.min(axis=0), corners.max(axis=0)

    @contextlib.contextmanager
    def open(self, case: Case) -> Iterator[Problem]:
        functions = self._functions(case)
        with super().open(case) as single:
            yield dataclasses.replace(
                single,
                function=lambda x: np.array([f(x) for f in functions]),
                optimum=None,
                objectives=self.objectives,
            )


class FunctionFronts(Function):
    precisions = SHORTFALLS

    def __init__(
        self,
        function: Callable[[Any], object],
        seeds: Seeds,
        budget: Budget,
        goal: FrontGoal,
        **settings: Any,
    ) -> None:
        if "optimum" in settings:
            raise ValueError("optimum does not apply to several objectives")
        self._goal, self.objectives = goal, goal.objectives
        super().__init__(function, seeds, budget, **settings | {"maximize": False})
        self.sign, self.title = -1.0, f"{self.title}, {self.objectives} objectives"
        self.identity = [*self.identity, goal.names, goal.directions]

    def _loss(self, x: object) -> np.ndarray:
        return self._goal.signs * self._goal.form.read(self._function(x), x)

    def expect_noise(self) -> None:
        raise ValueError(
            "the function is noisy, and compare takes several objectives only from an exact one: "
            "lucky values would earn hypervolume. Fix its seed, or pass noisy=False to count them"
        )
