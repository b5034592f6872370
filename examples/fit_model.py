"""Fit a damped oscillation to data with outliers, by a loss that has no smooth gradient."""

import numpy as np

import asktell


def model(time, amplitude, decay, frequency, offset):
    return amplitude * np.exp(-decay * time) * np.cos(frequency * time) + offset


rng = np.random.default_rng(0)
truth = {"amplitude": 250.0, "decay": 0.4, "frequency": 3.0, "offset": 20.0}
time = np.linspace(0, 8, 200)
measured = model(time, **truth) + rng.normal(0, 4, time.size)
measured[::25] += 150

space = {
    "amplitude": asktell.Float(1, 1e4, log=True),
    "decay": asktell.Float(1e-3, 10, log=True),
    "frequency": asktell.Float(0.5, 10),
    "offset": asktell.Float(-100, 100),
}
result = asktell.minimize(
    lambda p: np.mean(np.abs(model(time, **p) - measured)), space, budget=2000, seed=0
)

for name, value in result.x.items():
    print(f"{name:<10} {value:8.3f}   (true {truth[name]})")
print(f"mean absolute error {result.value:.2f} after {result.evaluations} evaluations")
