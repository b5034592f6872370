"""Measure the noise of each gradient estimator on one problem, and plot it in variance.png.

Rock-paper-scissors against `counter` has an exact gradient, and actions that change later rewards.
"""

import matplotlib.pyplot as plt
import numpy as np
from asktell.adapters.rps import RockPaperScissors

from asktell import FiniteDifference, GaussianES, Reinforce

game = RockPaperScissors("counter", rounds=20)
x = np.array([1.5, 1.0, 1.5, 0.0, 0.5, -0.5, -1.0, 0.0, 0.0])
exact = [
    (game.expected_return(x + h) - game.expected_return(x - h)) / 2e-5 for h in 1e-5 * np.eye(9)
]

fixed = {"step": None, "seed": 0}
es = {"sigma": 0.3, "popsize": 18, "shaping": "none", "adapt_sigma": False, **fixed}
pg = {"x0": x, "episodes": 18, **fixed}
estimators = {
    "Central differences": FiniteDifference(x, scheme="central", epsilon=0.3, noisy=True, **fixed),
    "SPSA": FiniteDifference(x, scheme="spsa", epsilon=0.3, noisy=True, **fixed),
    "Gaussian ES": GaussianES(x, antithetic=False, orthogonal=False, noisy=True, **es),
    "Gaussian ES, antithetic": GaussianES(x, antithetic=True, orthogonal=False, noisy=True, **es),
    "Gaussian ES, orthogonal": GaussianES(x, antithetic=True, orthogonal=True, noisy=True, **es),
    "REINFORCE": Reinforce(game.policy, baseline="none", **pg),
    "REINFORCE, leave-one-out": Reinforce(game.policy, **pg),
    "REINFORCE, value baseline": Reinforce(game.policy, baseline="value", **pg),
    "REINFORCE, GAE(0.5)": Reinforce(game.policy, baseline="value", gae_lambda=0.5, **pg),
}

variances = {}
for name, opt in estimators.items():
    gradients = []
    for _ in range(60):
        batch = opt.ask()
        opt.tell(batch, game(batch))
        gradients.append(opt.gradient)
    settled = np.array(gradients[10:])  # the value function needs a few generations
    variances[name] = settled.var(axis=0, ddof=1).sum() * len(batch)
    miss = np.linalg.norm(settled.mean(axis=0) - exact) / np.linalg.norm(exact)
    print(f"{name:28} variance {variances[name]:8.1f}   error of the mean {miss:4.0%}")

figure, axes = plt.subplots(figsize=(7, 3.5), layout="constrained")
axes.bar_label(axes.barh(list(variances), list(variances.values())), fmt="%.0f", padding=3)
axes.set_xlabel("variance of the gradient estimate, times the episodes that it took")
axes.margins(x=0.1)
axes.invert_yaxis()
figure.savefig("variance.png", dpi=150)
