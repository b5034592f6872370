"""SciPy's methods as peers, restarted until the budget is spent."""

import warnings

import numpy as np
import scipy.optimize

from asktell.comparison.problem import Counter, Problem

NAMES = ("Nelder-Mead", "Powell", "CG", "BFGS", "L-BFGS-B", "TNC", "COBYLA", "COBYQA", "SLSQP")
_TOLERANCE = 1e-11  # so that a method does not stop short of the last target


def run(name: str, function: Counter, problem: Problem, **options: object) -> None:
    warnings.filterwarnings("error", "Unknown solver options")
    bounds = problem.bounds if np.isfinite([problem.low, problem.high]).any() else None
    options.setdefault("maxfun" if name == "TNC" else "maxiter", function.budget)
    next_start = problem.starts()
    while True:
        try:
            scipy.optimize.minimize(
                function, next_start(), method=name, bounds=bounds, tol=_TOLERANCE, options=options
            )
        except scipy.optimize.OptimizeWarning as warning:
            raise TypeError(f"scipy:{name}: {warning}") from None
