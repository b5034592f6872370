"""pymoo's algorithms for several objectives as peers."""

import contextlib
import io
from typing import Any

import numpy as np

from asktell.comparison.fronts import FrontCounter
from asktell.comparison.problem import Problem
from asktell.errors import require, unknown_name
from asktell.signatures import parameters_of

require("pymoo", "compare")

from pymoo.algorithms.base.genetic import GeneticAlgorithm  # noqa: E402
from pymoo.algorithms.moo.nsga2 import NSGA2  # noqa: E402
from pymoo.algorithms.moo.sms import SMSEMOA  # noqa: E402
from pymoo.core.problem import ElementwiseProblem  # noqa: E402
from pymoo.optimize import minimize  # noqa: E402

NAMES = {"NSGA2": NSGA2, "SMSEMOA": SMSEMOA}
_POPULATION = 100  # pymoo's default


class _Counted(ElementwiseProblem):
    """A failure is told as a broken constraint, since pymoo cannot rank NaN."""

    def __init__(self, function: FrontCounter, problem: Problem) -> None:
        size, low, high = len(problem.start), problem.low, problem.high
        super().__init__(n_var=size, n_obj=problem.objectives, n_ieq_constr=1, xl=low, xu=high)
        self._function = function

    def _evaluate(self, x: np.ndarray, out: dict[str, Any]) -> None:
        losses = self._function.vector(x)
        failed = not np.isfinite(losses).all()
        out["F"], out["G"] = np.zeros_like(losses) if failed else losses, float(failed)


def run(name: str, function: FrontCounter, problem: Problem, **options: Any) -> None:
    """The first population is the shared start and random points."""
    known = parameters_of(GeneticAlgorithm).keys() - {"kwargs", "sampling"}
    for option in options.keys() - known:  # pymoo would ignore it
        raise TypeError(f"pymoo:{name}: {unknown_name('option', option, known)}")
    shape = options.get("pop_size", _POPULATION), len(problem.start)
    first = np.random.default_rng(problem.seed).uniform(problem.low, problem.high, shape)
    first[0] = problem.start
    with contextlib.redirect_stdout(io.StringIO()):  # it prints advice on how it was installed
        algorithm = NAMES[name](sampling=first, **options)
    limit = ("n_eval", function.budget)
    minimize(_Counted(function, problem), algorithm, limit, seed=problem.seed)
