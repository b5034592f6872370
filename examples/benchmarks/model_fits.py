"""Least-squares fits without bounds, with parameters many orders of magnitude apart and regions
where the model is NaN or overflows."""

import numpy as np
from scipy.optimize import least_squares

NOISE = 0.02  # relative

# name: (model, true parameters, where it is measured)
MODELS = {
    "Arrhenius": (
        lambda t, rate, energy: rate * np.exp(-energy / (8.314 * t)),
        [2e7, 2.5e4],
        np.linspace(280, 600, 25),
    ),
    "two decays": (
        lambda t, a, fast, b, slow, floor: a * np.exp(-t / fast) + b * np.exp(-t / slow) + floor,
        [5e4, 2e-6, 3e3, 8e-5, 12.0],
        np.geomspace(1e-7, 1e-3, 50),
    ),
    "Hill": (
        lambda dose, floor, top, half, power: floor + top / (1 + (half / dose) ** power),
        [150.0, 2e4, 3e-8, 1.7],
        np.geomspace(1e-10, 1e-5, 30),
    ),
    "diode": (
        lambda i, leak, slope, ohms: slope * np.log(i / leak + 1) + ohms * i,
        [1e-11, 0.045, 12.0],
        np.geomspace(1e-9, 0.1, 40),
    ),
    "substrate inhibition": (
        lambda s, top, half, block: top * s / (half + s + s**2 / block),
        [4e3, 2e-5, 6e-3],
        np.geomspace(1e-6, 0.1, 30),
    ),
    "resonance": (
        lambda w, ohms, henry, farad: np.sqrt(ohms**2 + (w * henry - 1 / (w * farad)) ** 2),
        [220.0, 3e-3, 5e-10],
        np.geomspace(3e4, 3e7, 45),
    ),
    "power law past a threshold": (
        lambda t, scale, onset, power, floor: scale * (t - onset) ** power + floor,
        [3e-7, 900.0, 1.6, 0.02],
        np.geomspace(3e3, 1e5, 35),
    ),
    "stretched decay": (
        lambda t, size, time, power, floor: size * np.exp(-((t / time) ** power)) + floor,
        [8e-9, 4e4, 0.6, 2e-10],
        np.geomspace(1e2, 3e6, 40),
    ),
    "generalized logistic growth": (
        lambda t, limit, delay, rate, shape: limit / (1 + delay * np.exp(-rate * t)) ** (1 / shape),
        [6e8, 400.0, 2e-4, 0.8],
        np.linspace(0, 8e4, 40),
    ),
    "spectral line on a continuum": (
        lambda x, area, centre, variance, level, slope, floor: (
            area / np.sqrt(variance) * np.exp(-((x - centre) ** 2) / (2 * variance))
            + level * np.exp(-slope * x)
            + floor
        ),
        [4e-3, 6e-7, 4e-14, 3e4, 2e6, 900.0],
        np.linspace(0, 3e-6, 60),
    ),
}


def make_fit(name, seed):
    """Chi-square, a start with each parameter up to three times off, and the least chi-square."""
    model, truth, inputs = MODELS[name]
    rng = np.random.default_rng([seed, list(MODELS).index(name)])
    exact = model(inputs, *truth)
    data = exact * (1 + NOISE * rng.standard_normal(len(inputs)))

    def residuals(parameters):
        return (model(inputs, *parameters) - data) / (NOISE * exact)

    def chi_square(parameters):
        with np.errstate(all="ignore"):
            return float(np.sum(residuals(parameters) ** 2))

    best = least_squares(lambda factors: residuals(factors * truth), np.ones(len(truth)))
    return chi_square, truth * 3 ** rng.uniform(-1, 1, len(truth)), 2 * best.cost
