"""Rounds to target with 32 workers on BBOB's 24 functions, against pycma with that population.

A round is one batch of up to 32 evaluations, and a run gets 200. The figure is the evaluation ratio
with rounds in the place of evaluations. pycma restarts on convergence, with the same population.
Instances 1 to 5 are for tuning only.
"""

import math

import cocoex
import numpy as np
from asktell.adapters.coco import FUNCTIONS, GROUPS
from contest import arguments, print_table

from asktell.comparison.measures import evaluation_ratio
from asktell.comparison.problem import PRECISIONS


def ours(method, start, workers, seed):
    """Yields batches, and is sent their values."""
    opt = method.create(start, bounds=(-5, 5), workers=workers, seed=seed, budget=10**6)
    while True:
        batch = opt.ask()
        opt.tell(batch, (yield batch))


def pycma(start, workers, seed):
    import cma

    rng = np.random.default_rng(seed)
    while True:
        options = {"popsize": workers, "bounds": [-5, 5], "verbose": -9}
        strategy = cma.CMAEvolutionStrategy(start, 2, options | {"seed": rng.integers(1, 2**31)})
        while not strategy.stop():
            batch = strategy.ask()
            strategy.tell(batch, (yield batch))
        start = rng.uniform(-4, 4, len(start))


def first_hits(make_search, function, instance, args):
    problem = cocoex.BareProblem("bbob", function, args.dim, instance)
    start = np.random.default_rng([function, instance]).uniform(-4, 4, args.dim)
    search = make_search(start, args.workers, instance)
    hits, rounds, values = np.full(len(PRECISIONS), np.inf), 0, None
    while rounds < args.rounds and np.isinf(hits).any():
        values = [problem(x) for x in search.send(values)]
        for first in range(0, len(values), args.workers):
            rounds += 1
            is_hit = min(values[first : first + args.workers]) - problem.best_value() <= PRECISIONS
            hits = np.minimum(hits, np.where(is_hit & (rounds <= args.rounds), rounds, math.inf))
    return hits


def all_hits(make_search, args):
    instances = range(args.first_instance, args.first_instance + args.instances)
    return np.array([[first_hits(make_search, f, i, args) for i in instances] for f in FUNCTIONS])


def ratio(theirs, own, functions, rounds):
    rows = [FUNCTIONS.index(function) for function in functions]
    tables = [hits[rows].reshape(-1, len(PRECISIONS)) for hits in (theirs, own)]
    return evaluation_ratio(*tables, np.full(len(tables[0]), rounds))


def main():
    args = arguments(__doc__, "auto", dim=6, workers=32, rounds=200, first_instance=6, instances=3)
    theirs, rows = all_hits(pycma, args), []
    groups = {"all": FUNCTIONS} | GROUPS | {f"f{f}": [f] for f in FUNCTIONS if args.details}
    for method in args.methods:
        own = all_hits(lambda *given, method=method: ours(method, *given), args)
        rows += [
            [method.label, name, ratio(theirs, own, functions, args.rounds)]
            for name, functions in groups.items()
        ]
        rows.append(
            [
                method.label,
                "targets hit",
                f"{np.isfinite(own).mean():.2f}, pycma {np.isfinite(theirs).mean():.2f}",
            ]
        )
    print_table(["method", "functions", "pycma's rounds over ours"], rows)


if __name__ == "__main__":
    main()
