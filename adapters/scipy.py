"""asktell's methods inside `scipy.optimize.minimize`, and SciPy's methods as peers in `compare`."""

import functools
import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize

from asktell.comparison.problem import Counter, Problem
from asktell.core.result import Result
from asktell.errors import check_count, check_number
from asktell.methods import method_class
from asktell.running.minimize import minimize

NAMES = ("Nelder-Mead", "Powell", "CG", "BFGS", "L-BFGS-B", "TNC", "COBYLA", "COBYQA", "SLSQP")
_TIGHT = 1e-11  # so that a peer does not stop short of the last target
_PATIENCE_FOR_A_VARIABLE = 50
_STOPPED = "the callback raised StopIteration"


def scipy_method(method: Any = "auto", **options: Any) -> Callable[..., Any]:
    """What `scipy.optimize.minimize` takes as `method`. `options` are `asktell.minimize`'s."""
    return functools.partial(_minimize, method=method_class(method), **options)


def _minimize(
    fun: Callable[..., Any],
    x0: np.ndarray,
    *,
    jac: Any,
    hess: Any,
    hessp: Any,
    callback: Any,
    tol: float | None = None,
    maxiter: int | None = None,
    maxfev: int | None = None,
    maxfun: int | None = None,
    disp: bool = False,
    **options: Any,
) -> scipy.optimize.OptimizeResult:
    budgets = {n for n in (options.pop("budget", None), maxfev, maxfun) if n is not None}
    if len(budgets) > 1:
        raise ValueError(f"budget, maxfev and maxfun mean the same, but they differ: {budgets}")
    watch = _Watch(callback, tol, maxiter, _PATIENCE_FOR_A_VARIABLE * len(x0))
    options |= {"budget": min(budgets, default=None), "callback": watch}
    options.setdefault("progress", disp)
    result = minimize(fun, x0, **options)
    message = watch.reason or str(result.stop_reason)
    found = result.feasible and result.failures < result.evaluations
    # A global method spends its whole budget, so that alone is no failure.
    status = 99 if message == _STOPPED else 0 if found else 1
    outcome = _as_scipy(result, watch.iterations)
    outcome.update(success=status == 0, status=status, message=message)
    return outcome


def _as_scipy(result: Result, iterations: int) -> scipy.optimize.OptimizeResult:
    return scipy.optimize.OptimizeResult(
        x=result.x, fun=result.value, nfev=result.evaluations, nit=iterations
    )


class _Watch:
    """After each generation: SciPy's callback in either of its forms, `maxiter` and `tol`."""

    def __init__(self, callback: Any, tol: Any, maxiter: Any, patience: int) -> None:
        self._callback, self._patience = callback, patience
        self._tol = None if tol is None else check_number("tol", tol, low=0)
        self._maxiter = None if maxiter is None else check_count("maxiter", maxiter)
        names = set(inspect.signature(callback).parameters) if callback else None
        self._takes_result = names == {"intermediate_result"}
        self._mark = (0, np.inf)  # the evaluations and value of the last change above `tol`
        self.iterations = 0
        self.reason: str | None = None

    def __call__(self, result: Result) -> bool:
        self.iterations += 1
        if self._tol is not None:
            if not (result.feasible and abs(result.value - self._mark[1]) <= self._tol):
                self._mark = result.evaluations, result.value
            if result.evaluations - self._mark[0] >= self._patience:
                self.reason = f"the value changed by at most tol in {self._patience} evaluations"
        if self.iterations == self._maxiter:
            self.reason = "maxiter reached"
        try:
            if self._takes_result:
                self._callback(intermediate_result=_as_scipy(result, self.iterations))
            elif self._callback:
                self._callback(result.x)
        except StopIteration:
            self.reason = _STOPPED
        return self.reason is not None


def run(name: str, function: Counter, problem: Problem, **options: Any) -> None:
    """The loop for `compare`: one of SciPy's methods, restarted until the budget is spent."""
    warnings.filterwarnings("error", "Unknown solver options")
    bounds = problem.bounds if np.isfinite([problem.low, problem.high]).any() else None
    options = {"maxfun" if name == "TNC" else "maxiter": function.budget} | options
    starts = problem.starts()
    while True:
        try:
            scipy.optimize.minimize(
                function, starts(), method=name, bounds=bounds, tol=_TIGHT, options=options
            )
        except scipy.optimize.OptimizeWarning as warning:
            raise TypeError(f"scipy:{name}: {warning}") from None
