"""The CPU time of the trust region's steps, and of `Auto` over a whole run of 1000 d evaluations.

The objective is Rosenbrock's function. The last table is for rounded values at larger sizes.
"""

import time

import numpy as np
from contest import print_table
from threadpoolctl import threadpool_limits

import asktell


def rosenbrock(x):
    return float(np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))


def seconds_each(opt, f, constraints=None):
    start = time.process_time()
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, [f(x) for x in batch], constraints and [constraints(x) for x in batch])
    return (time.process_time() - start) / opt.evaluations


def steps(dim, budget=300):
    start, normals = np.full(dim, -1.2), np.random.default_rng(0).normal(size=(12, dim))
    kinds = [asktell.Float, asktell.Int] * dim
    mixed = {f"x{i}": kinds[i](-20, 20) for i in range(dim)}
    cases = [
        (start, rosenbrock),
        (start, rosenbrock, lambda x: normals @ x + 0.1 * x @ x - 1.5),
        (mixed, lambda v: rosenbrock(np.array([*v.values()]) / 5)),
    ]
    return [
        1e3 * seconds_each(asktell.TrustRegion(x0, budget=budget, seed=0), *functions)
        for x0, *functions in cases
    ]


def whole_run(dim):
    opt = asktell.Auto(np.full(dim, -1.2), bounds=(-5, 5), budget=1000 * dim, seed=0)
    return 1e6 * seconds_each(opt, rosenbrock)


def printed(dim):
    """Evaluations until a coupled quadratic, printed to six digits, is within 1e-3 of its least."""
    weights = np.geomspace(1, 30, dim)

    def cost(x):
        return float(f"{1 + weights @ (x - 0.3) ** 2 + np.sum(np.diff(x) ** 2):.6g}")

    result = asktell.minimize(cost, np.ones(dim), budget=1000 * dim, target=1.001, seed=0)
    return [result.evaluations, result.stop_reason]


if __name__ == "__main__":
    threadpool_limits(1)
    steps(2, budget=20)  # imports
    header = ["variables", "step, ms", "12 constraints", "half of them whole", "Auto's run, µs"]
    print_table(header, [[dim, *steps(dim), whole_run(dim)] for dim in (2, 5, 10, 20)])
    print_table(["variables", "evaluations", "end"], [[d, *printed(d)] for d in (50, 100, 200)])
