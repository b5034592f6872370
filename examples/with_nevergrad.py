"""nevergrad's optimizers in asktell's driver, and asktell's methods in nevergrad's."""

import nevergrad as ng
from asktell.adapters.nevergrad import Nevergrad, NevergradOptimizer
from scipy.optimize import rosen

import asktell

result = asktell.minimize(rosen, [-1.2, 1], method=Nevergrad, name="NGOpt", budget=300, seed=0)
print("nevergrad's NGOpt in asktell:", result.x)


def loss(rate, kind):
    return (rate - 0.01) ** 2 + (kind != "conv")


space = ng.p.Instrumentation(ng.p.Log(lower=1e-4, upper=1.0), kind=ng.p.Choice(["dense", "conv"]))
best = NevergradOptimizer("cmaes", seed=0)(space, budget=300).minimize(loss)
print("asktell's CMA-ES in nevergrad:", best.value)
