"""Microseconds of CPU for one CMA-ES evaluation: ask, a vectorized ellipsoid, tell.

Full covariance and one BLAS thread. Each figure is the best of three runs from a fresh optimizer;
building it is not timed. The last row is the diagonal form.
"""

import time

import cma
import numpy as np
from contest import print_table
from fcmaes.cmaescpp import ACMA_C
from ribs.emitters.opt import CMAEvolutionStrategy
from threadpoolctl import threadpool_limits

import asktell

# Variables, population, generations.
SIZES = [
    (2, 6, 60),
    (10, 10, 300),
    (40, 15, 300),
    (200, 19, 300),
    (1000, 24, 150),
    (100, 1000, 60),
]


def ours(dim, popsize, f, covariance="full"):
    opt = asktell.CMAES(np.ones(dim), 1.0, popsize=popsize, covariance=covariance, seed=1)

    def generation():
        batch = opt.ask()
        opt.tell(batch, f(np.asarray(batch)))

    return generation


def pycma(dim, popsize, f, covariance="full"):
    options = {"popsize": popsize, "CMA_diagonal": covariance == "diagonal", "verbose": -9}
    opt = cma.CMAEvolutionStrategy(np.ones(dim), 1.0, options)

    def generation():
        points = opt.ask()
        opt.tell(points, f(np.asarray(points)))

    return generation


def fcmaes(dim, popsize, f):
    opt = ACMA_C(dim, x0=np.ones(dim), input_sigma=1.0, popsize=popsize, max_evaluations=10**9)
    return lambda: opt.tell(f(opt.ask()))


def pyribs(dim, popsize, f):
    opt = CMAEvolutionStrategy(1.0, dim, popsize, seed=1)
    opt.reset(np.ones(dim))

    def generation():
        values = f(opt.ask())
        opt.tell(values.argsort(), values, popsize // 2)

    return generation


def microseconds(build, dim, popsize, generations, **options):
    weights, times = np.geomspace(1, 1e6, dim), []
    for _ in range(3):
        generation = build(dim, popsize, lambda x: (x * x) @ weights, **options)
        start = time.process_time()
        for _ in range(generations):
            generation()
        times.append(time.process_time() - start)
    return min(times) / (generations * popsize) * 1e6


def main():
    threadpool_limits(1)
    rows = []
    for dim, popsize, generations in SIZES:
        times = [microseconds(b, dim, popsize, generations) for b in (ours, pycma, fcmaes, pyribs)]
        leads = times[1] / times[0], min(times[2:]) / times[0]
        rows.append([f"{dim} x {popsize}", *times, *leads])
    own, peer = (microseconds(b, 10_000, 31, 50, covariance="diagonal") for b in (ours, pycma))
    rows.append(["10000 x 31, diagonal", own, peer, "", "", peer / own, ""])
    names = ["asktell", "pycma", "fcmaes", "pyribs", "lead over pycma", "over the other two"]
    print_table(["variables x population", *names], rows)


if __name__ == "__main__":
    main()
