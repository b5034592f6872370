"""Evaluations to solve least-squares problems, against SciPy's least_squares and DFO-LS.

The problems are the 53 of Moré and Wild, and model fits that include two ODE calibrations. Each
has exact values, and then its residuals or its model printed to 6 digits. A problem is solved at
the first call whose exact sum of squares closes all but 1e-6 of the gap from the start to the
optimum, or for a fit comes within 0.01 of the least chi-square. Every call counts, and a miss
counts as twice the budget of --budget * (d + 1). The peers run with their defaults, and again on
variables that are divided by their starts. Constants were tuned on every other problem, and the
rest are held out.

Then come the cost and the errors of fits without a budget, and the time for many residuals.
"""

import contextlib
import itertools
import logging
import time
import warnings
from typing import NamedTuple

import numpy as np
import scipy.optimize
from contest import arguments, print_table
from model_fits import MODELS, ODES, make_residuals
from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS

import asktell


class Problem(NamedTuple):
    name: str
    residuals: object
    exact: object
    start: np.ndarray
    goal: float
    is_held_out: bool


class Over(BaseException):
    """Ends a solver's run."""


def six_digits(values):
    return np.array([float(f"{value:.6g}") for value in values])


def more_wild(printed, args):
    entries = [item for item in MORE_WILD_PROBLEMS.items() if len(item[1]["start_x"]) <= 12]
    for i, (name, entry) in enumerate(entries):
        exact, least = entry["fun"], entry["solution_criterion"]
        goal = least + 1e-6 * (entry["start_criterion"] - least)
        start = np.array(entry["start_x"], float)
        yield Problem(name, lambda x, f=exact: printed(f(x)), exact, start, goal, i % 2 == 0)


def fits(printed, args):
    for (i, name), seed in itertools.product(enumerate(MODELS | ODES), range(args.starts)):
        residuals, start, least = make_residuals(name, seed, printed)
        exact = make_residuals(name, seed)[0]
        yield Problem(f"{name} {seed}", residuals, exact, start, least + 0.01, i % 2 == 1)


def run_scipy(f, start, budget):
    with contextlib.suppress(ValueError, np.linalg.LinAlgError):  # at a NaN
        scipy.optimize.least_squares(f, start, max_nfev=budget)


def run_dfols(f, start, budget):
    import dfols

    with contextlib.suppress(ValueError, np.linalg.LinAlgError):
        dfols.solve(f, start, maxfun=budget, do_logging=False)


def scaled(solver):
    def run(f, start, budget):
        sizes = np.where(start != 0, np.abs(start), 1)
        solver(lambda factors: f(factors * sizes), start / sizes, budget)

    return run


PEERS = {
    "SciPy": run_scipy,
    "SciPy, scaled": scaled(run_scipy),
    "DFO-LS": run_dfols,
    "DFO-LS, scaled": scaled(run_dfols),
}


def calls_to_solve(solver, problem, budget):
    calls, hit = 0, np.inf

    def counted(x):
        nonlocal calls, hit
        calls += 1
        with np.errstate(all="ignore"):
            if calls <= budget and np.sum(problem.exact(x) ** 2) <= problem.goal:
                hit = calls
            if calls >= min(budget, hit):
                raise Over
            return problem.residuals(x)

    with contextlib.suppress(Over):
        solver(counted, problem.start, budget)
    return hit


def compare(title, problems, solvers, args):
    budgets = np.array([args.budget * (len(problem.start) + 1) for problem in problems])
    hits = {
        label: np.array([calls_to_solve(solver, *pair) for pair in zip(problems, budgets)])
        for label, solver in solvers.items()
    }
    print(f"{title}: {len(problems)} problems\n")
    if args.details:
        counts = [[f"{count:.0f}" for count in each] for each in hits.values()]
        print_table(["problem", *hits], zip([problem.name for problem in problems], *counts))
    held_out = np.array([problem.is_held_out for problem in problems])
    ours, rows = next(iter(hits.values())), []
    for label, each in hits.items():
        logs = np.log(np.minimum(each, 2 * budgets) / np.minimum(ours, 2 * budgets))
        either, both = np.isfinite(np.minimum(each, ours)), np.isfinite(each + ours)
        ratios = [np.exp(logs[part].mean()) for part in (either, either & held_out, both)]
        solved = np.isfinite(each)
        cost = np.exp(np.log(np.minimum(each, 2 * budgets)).mean())
        counts = [solved.sum(), solved[held_out].sum(), round(cost)]
        rows.append([label, *counts, *ratios])
    header = ["method", "solved", "held out", "evaluations", "over ours", "held out", "both solved"]
    print_table(header, rows)


def reference_errors(problem, x):
    """Those of `curve_fit` on the exact model, from `x`."""
    count = len(problem.exact(x))
    covariance = scipy.optimize.curve_fit(
        lambda _, *factors: problem.exact(x * factors),
        np.zeros(count),
        np.zeros(count),
        np.ones(len(x)),
        method="trf",
        jac="3-point",
        ftol=1e-13,
    )[1]
    return np.abs(x) * covariance.diagonal() ** 0.5


def whole_fits(args):
    print("Model fits without a budget\n")
    rows = []
    for label, printed in ("exact", np.asarray), ("6 digits", six_digits):
        counts, solved, gaps = [], 0, []
        for problem in fits(printed, args):
            fit = asktell.least_squares(problem.residuals, problem.start, seed=args.seed)
            counts.append(fit.evaluations)
            solved += np.sum(problem.exact(fit.x) ** 2) <= problem.goal
            if fit.x_error is not None and not fit.undetermined:
                gaps.append(np.abs(fit.x_error / reference_errors(problem, fit.x) - 1).max())
        quantiles = np.quantile(counts, [0.5, 0.9]).round().astype(int)
        within = int(np.sum(np.array(gaps) < 0.01))
        rows.append([label, solved, *quantiles, len(gaps), within, 100 * max(gaps)])
    header = ["values", "solved", "evaluations, median", "90th percentile", "with errors"]
    print_table([*header, "within 1 % of curve_fit", "worst, %"], rows)


def many_residuals():
    print("A decay of 3 parameters with many residuals\n")
    rows = []
    for count in 10**3, 10**4, 10**5, 10**6:
        times = np.linspace(0, 4, count)
        data = 2.5 * np.exp(-1.3 * times) + np.random.default_rng(0).normal(0.5, 0.1, count)
        began = time.perf_counter()
        fit = asktell.least_squares(
            lambda x, t, y: x[0] * np.exp(-x[1] * t) + x[2] - y,
            [1, 1, 0],
            args=(times, data),
            seed=0,
        )
        each = 1000 * (time.perf_counter() - began) / fit.evaluations
        rows.append([f"{count:,}", fit.evaluations, each])
    print_table(["residuals", "evaluations", "ms for each, the model's included"], rows)


def main():
    args = arguments(__doc__, "auto", budget=100, starts=4, seed=1)
    warnings.simplefilter("ignore")
    logging.disable()

    def ours(method):
        options = {"method": method, "seed": args.seed}
        return lambda f, start, budget: asktell.least_squares(f, start, budget=budget, **options)

    solvers = {method.label: ours(method.label) for method in args.methods}
    solvers |= {} if args.only_ours else PEERS
    for title, problems in ("Moré-Wild", more_wild), ("Model fits", fits):
        for label, printed in ("exact", np.asarray), ("6 digits", six_digits):
            compare(f"{title}, {label}", list(problems(printed, args)), solvers, args)
    whole_fits(args)
    many_residuals()


if __name__ == "__main__":
    main()
