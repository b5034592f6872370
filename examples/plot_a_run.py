"""Plot the value, the step size and each variable of one run, as run.png."""

from scipy.optimize import rosen

import asktell

result = asktell.minimize(rosen, [-1.2, 1, -1.2, 1], method="cmaes", budget=1500, seed=0)
asktell.plot(result, "run.png")
print("wrote run.png")
