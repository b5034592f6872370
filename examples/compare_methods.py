"""Compare three methods on your own function. `out="report"` would also write a report."""

import numpy as np

import asktell


def rastrigin(x):
    return float(np.sum(x**2 + 10 - 10 * np.cos(2 * np.pi * x)))


methods = ["auto", "cmaes(restarts=ipop)", "scipy:Nelder-Mead"]
print(asktell.compare(methods, rastrigin, dims=3, bounds=(-4, 6), optimum=0, budget=500))
