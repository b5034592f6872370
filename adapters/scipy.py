"""asktell's methods inside `scipy.optimize.minimize`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.optimize import Bounds, OptimizeResult

from asktell.core.optimizer import Optimizer
from asktell.core.result import Result
from asktell.errors import check_count, check_number
from asktell.methods import method_class
from asktell.running.minimize import minimize
from asktell.signatures import parameters_of
from asktell.spaces.bounds import read_bounds

_PATIENCE_FOR_A_VARIABLE = 50  # evaluations without a change above `tol`
# A search that its budget or its time ended has settled, unless it was too short to tell, or its
# last evaluations made much of its progress.
_FEWEST_FOR_A_VARIABLE = 10
_LATE_EVALUATIONS, _LATE_PROGRESS = 0.25, 0.1
# An unsettled search this many times farther out than its start has lost all digits of it.
_RUNAWAY = 1 / np.finfo(float).eps
_SCIPYS_OWN = ("args", "bounds", "constraints", "callback")  # it passes them in every call
_SUCCESS, _FAILURE, _MAXITER, _CALLBACK = 0, 1, 2, 99  # the statuses of SciPy's own methods


def scipy_method(
    method: str | type[Optimizer] = "auto", **options: Any
) -> Callable[..., OptimizeResult]:
    """Make one of asktell's methods a `method` for `scipy.optimize.minimize`.

    Args:
        method: The method's name or class.
        **options: Keywords of `asktell.minimize`, such as `seed` or `workers`. SciPy's `options`
            may hold more of them, and `maxfev`, `maxiter` and `disp`.

    Returns:
        A function that SciPy calls, and that gives an `OptimizeResult`.

    Examples:
        >>> from scipy.optimize import minimize, rosen
        >>> from asktell.adapters.scipy import scipy_method
        >>> result = minimize(rosen, [-1.2, 1], method=scipy_method(seed=0))
        >>> result.success, result.x.round(2)
        (True, array([1., 1.]))
    """
    for name in _SCIPYS_OWN:
        if name in options:
            raise TypeError(f"give {name} to scipy.optimize.minimize, not to scipy_method")
    return functools.partial(_minimize, method=method_class(method), **options)


def _minimize(
    fun: Callable[..., object],
    x0: np.ndarray,
    *,
    jac: object,
    hess: object,
    hessp: object,
    bounds: Any,
    callback: Callable[..., object] | None,
    tol: float | None = None,
    maxiter: float | None = None,
    maxfev: float | None = None,
    maxfun: float | None = None,
    disp: bool | int = False,
    **options: Any,
) -> OptimizeResult:
    budgets: set[Any] = {options.pop("budget", None), maxfev, maxfun} - {None, math.inf}
    if len(budgets) > 1:
        raise ValueError(f"budget, maxfev and maxfun mean the same, but they differ: {budgets}")
    if bounds is not None:
        # As SciPy's own methods do: `basinhopping` jumps without regard to the bounds.
        low, high = read_bounds(bounds, len(x0))
        x0, bounds = np.clip(x0, low, high), Bounds(low, high)
    options.setdefault("progress", disp > 0 if isinstance(disp, int) else disp)
    monitor = _Monitor(callback, tol, maxiter, _PATIENCE_FOR_A_VARIABLE * len(x0))
    budget = min(budgets, default=None)
    result = minimize(fun, x0, bounds=bounds, budget=budget, callback=monitor, **options)
    status, message = _verdict(result, x0, monitor.stop)
    outcome = _as_scipy(result, monitor.iterations)
    outcome.update(success=status == _SUCCESS, status=status, message=message)
    return outcome


def _verdict(result: Result, x0: np.ndarray, stop: tuple[int, str] | None) -> tuple[int, str]:
    """SciPy's status and message. A global search spends its budget, which alone is no failure."""
    status, message = stop or (_SUCCESS, str(result.stop_reason))
    if status != _SUCCESS:
        return status, message
    if not math.isfinite(result.value):
        return _FAILURE, f"{message}; the value is {result.value}"
    if result.stop_reason in ("budget spent", "time limit reached"):
        if np.max(abs(result.x)) / _RUNAWAY > np.max(abs(x0), initial=1.0):
            return _FAILURE, f"{message}; the search seems to diverge"
        if not _has_settled(result, len(x0)):
            return _FAILURE, f"{message}; the search had not settled"
    went_wrong = any(word in message for word in ("diverged", "failed"))
    return _FAILURE if went_wrong or not result.feasible else _SUCCESS, message


def _has_settled(result: Result, variables: int) -> bool:
    late = (1 - _LATE_EVALUATIONS) * result.evaluations
    earlier = [row.value for row in result.history if row.evaluations <= late]
    earlier = [value for value in earlier if math.isfinite(value)]
    if not earlier or result.evaluations < _FEWEST_FOR_A_VARIABLE * variables:
        return False
    late_progress = min(earlier) - result.value - 2 * (result.standard_error or 0.0)
    return late_progress <= _LATE_PROGRESS * max(earlier[0] - result.value, 0.0)


def _as_scipy(result: Result, iterations: int) -> OptimizeResult:
    return OptimizeResult(x=result.x, fun=result.value, nfev=result.evaluations, nit=iterations)


class _Monitor:
    """After each batch: SciPy's callback in either of its forms, `maxiter` and `tol`."""

    def __init__(
        self,
        callback: Callable[..., object] | None,
        tol: float | None,
        maxiter: float | None,
        patience: int,
    ) -> None:
        self._callback = callback
        self._tol = None if tol is None else check_number("tol", tol, low=0)
        self._maxiter = math.inf if maxiter in (None, math.inf) else check_count("maxiter", maxiter)
        self._patience = patience
        names = set() if callback is None else set(parameters_of(callback))
        self._callback_takes_result = names == {"intermediate_result"}
        self._changed_at, self._changed_to = 0, math.inf  # the last change above `tol`
        self.iterations = 0
        self.stop: tuple[int, str] | None = None  # SciPy's status and message

    def __call__(self, result: Result) -> bool:
        self.iterations += 1
        if not result.stop_reason:
            self._check_limits(result)
        try:
            self._call_back(result)
        except StopIteration:
            self.stop = _CALLBACK, "the callback raised StopIteration"
        return self.stop is not None

    def _check_limits(self, result: Result) -> None:
        if self.iterations >= self._maxiter:
            self.stop = _MAXITER, "maxiter reached"
        if self._tol is None:
            return
        if not (result.feasible and abs(result.value - self._changed_to) <= self._tol):
            self._changed_at, self._changed_to = result.evaluations, result.value
        if result.evaluations - self._changed_at >= self._patience:
            message = f"the value changed by at most tol in {self._patience} evaluations"
            self.stop = _SUCCESS, message

    def _call_back(self, result: Result) -> None:
        if self._callback is None:
            return
        if self._callback_takes_result:
            self._callback(intermediate_result=_as_scipy(result, self.iterations))
        else:
            self._callback(result.x)
