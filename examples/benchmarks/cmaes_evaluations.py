"""Median evaluations to 1e-8, CMAES beside pycma, and with a surrogate beside pycma's lq-CMA-ES.

Both start at the same random point with sigma 1. A run that ends above it counts as infinite.
"""

import argparse
import time

import cma
import numpy as np
from contest import print_table
from scipy.stats import ortho_group
from threadpoolctl import threadpool_limits

import asktell

TARGET = 1e-8


def functions(dim):
    """Each takes one point or a population."""
    rotation, weights = ortho_group.rvs(dim, random_state=0), np.geomspace(1, 1e6, dim)
    return {
        "sphere": lambda x: (x * x).sum(-1),
        "rotated ellipsoid": lambda x: (x @ rotation) ** 2 @ weights,
        "cigar": lambda x: x[..., 0] ** 2 + 1e6 * (x[..., 1:] ** 2).sum(-1),
        "Rosenbrock": lambda x: (
            100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2
        ).sum(-1),
    }


def ours(f, x0, seed, surrogate):
    options = {"sigma": 1, "seed": seed, "target": TARGET, "surrogate": surrogate}
    result = asktell.minimize(f, x0, method="cmaes", vectorized=True, budget=10**6, **options)
    return result.evaluations, result.value


def pycma(f, x0, seed, surrogate):
    options = {"seed": seed, "ftarget": TARGET, "verbose": -9}
    if surrogate:
        values = []
        cma.fmin_lq_surr2(lambda x: values.append(f(np.asarray(x))) or values[-1], x0, 1, options)
        return len(values), min(values)
    opt = cma.CMAEvolutionStrategy(x0, 1, options)
    while not opt.stop():
        points = opt.ask()
        opt.tell(points, f(np.asarray(points)))
    return opt.countevals, opt.result.fbest


def measure(run, f, dim, seeds, surrogate):
    """The median count, and microseconds of CPU for an evaluation."""
    starts = np.random.default_rng(dim).uniform(-1, 1, (seeds, dim))
    began = time.process_time()
    counts, values = np.transpose([run(f, x0, i + 1, surrogate) for i, x0 in enumerate(starts)])
    cost = (time.process_time() - began) / counts.sum() * 1e6
    return np.median(np.where(values <= TARGET, counts, np.inf)), cost


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--surrogate", action="store_true")
    surrogate = parser.parse_args().surrogate
    threadpool_limits(1)
    rows = []
    for dim, seeds in {2: 21, 10: 7}.items() if surrogate else {2: 51, 10: 51, 40: 5}.items():
        for name, f in functions(dim).items():
            own, peer = (measure(run, f, dim, seeds, surrogate) for run in (ours, pycma))
            ratio = own[0] / peer[0]
            counts = f"{own[0]:.0f}", f"{peer[0]:.0f}", f"{ratio:.2f}"
            rows.append([name, dim, seeds, *counts, own[1] / peer[1]])
    header = ["function", "variables", "seeds", "asktell", "pycma", "ratio"]
    print_table([*header, "CPU an evaluation, over pycma's"], rows)


if __name__ == "__main__":
    main()
