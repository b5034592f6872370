"""asktell as the `method` of scipy.optimize.minimize, with bounds and a constraint."""

import scipy.optimize
from asktell.adapters.scipy import scipy_method

result = scipy.optimize.minimize(
    scipy.optimize.rosen,
    [0.0, 0.0],
    method=scipy_method("cmaes", seed=0),
    bounds=[(-2, 2), (-2, 2)],
    constraints={"type": "ineq", "fun": lambda x: 1 - x @ x},
    options={"maxfev": 2000},
)
print(result)
