"""COCO's bbob-constrained at 5 variables against pycma's augmented Lagrangian with restarts.

An evaluation is the objective and the constraints at one point, and only feasible points hit
targets. Every method starts from the suite's feasible point. --budget is for each variable.
"""

import cocoex
import numpy as np
from contest import arguments, coco_optimum, print_table, until_over

from asktell.comparison.measures import evaluation_ratio
from asktell.comparison.problem import PRECISIONS, Counter, Problem, first_hits

DIM = 5
PEER = "pycma augmented Lagrangian"


def ours(method, f, g, problem, budget):
    optimizer = method.create(
        problem.start, bounds=problem.bounds, budget=budget, seed=problem.seed
    )
    while not optimizer.stop_reason:
        batch = optimizer.ask()
        optimizer.tell(batch, [f(x) for x in batch], constraints=[g(x) for x in batch])


def pycma(f, g, problem, budget):
    from asktell.adapters.cma import cma, settings

    sigma, options = settings(problem.scales, problem.low, problem.high)
    cma.fmin_con2(f, problem.starts(), sigma, g, options=options, restarts=20)


def hits(run, coco, budget):
    problem = Problem(
        lambda x: coco(x) if coco.constraint(x).max() <= 0 else np.inf,
        coco.initial_solution,
        coco.lower_bounds,
        coco.upper_bounds,
        seed=coco.index + 1,
        optimum=coco_optimum(coco),
    )
    counter = Counter(problem, budget)

    def objective(x):
        counter(x)
        return coco(x)

    with until_over(problem.seed):
        run(objective, coco.constraint, problem, budget)
    return first_hits(counter.trace, problem.optimum + PRECISIONS)


def main():
    args = arguments(__doc__, "auto,cmaes(restarts=ipop)", budget=500, instance=6)
    runs = {m.label: lambda *given, m=m: ours(m, *given) for m in args.methods}
    runs |= {} if args.only_ours else {PEER: pycma}
    budget = args.budget * DIM
    suite = cocoex.Suite("bbob-constrained", f"instances: {args.instance}", f"dimensions: {DIM}")
    found = {name: np.array([hits(run, p, budget) for p in suite]) for name, run in runs.items()}
    if args.details:
        columns = [np.isfinite(each).mean(axis=1) for each in found.values()]
        print_table(["problem", *found], zip(suite.ids(), *columns))
    shares = {name: np.isfinite(each).mean() for name, each in found.items()}
    rows = [[name, share, ""] for name, share in shares.items()]
    for row in [] if args.only_ours else rows[:-1]:
        ratio = evaluation_ratio(found[PEER], found[row[0]], np.full(len(suite), budget))
        row[2] = ratio
    print(f"{len(suite)} problems, {budget} evaluations\n")
    header = ["method", "share of targets hit", "pycma's evaluations over ours"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
