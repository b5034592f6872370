"""Least-squares fits without bounds, with parameters many orders of magnitude apart and regions
where the model is NaN or overflows. `ODES` are calibrations of differential equations."""

import warnings

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import least_squares

NOISE = 0.02  # relative


def solve(slopes, first, times):
    """NaN where the solver gives up."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        path, report = odeint(slopes, first, [0, *times], rtol=1e-9, atol=0, full_output=True)
    return path[1:] if report["message"] == "Integration successful." else np.nan * path[1:]


def predators_and_prey(times, birth, predation, death, conversion, prey, predators):
    def slopes(y, t):
        return y[0] * (birth - predation * y[1]), y[1] * (conversion * y[0] - death)

    return solve(slopes, [prey, predators], times).ravel()


def epidemic(times, contact, onset, recovery, exposed):
    def slopes(y, t):
        infections = contact * y[0] * y[2]
        return -infections, infections - onset * y[1], onset * y[1] - recovery * y[2]

    return solve(slopes, [1e6, exposed, 1.0], times)[:, 2]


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
ODES = {
    "predators and prey": (
        predators_and_prey,
        [0.55, 2.8e-5, 0.8, 2.4e-5, 3.4e4, 6e3],
        np.linspace(0.5, 10, 20),
    ),
    "epidemic": (epidemic, [6e-7, 0.25, 0.14, 40.0], np.linspace(3, 90, 30)),
}


def make_residuals(name, seed, printed=lambda values: values):
    """Weighted residuals, a start with each parameter up to three times off, and their least sum of
    squares. The model's values pass through `printed`."""
    models = MODELS | ODES
    model, truth, inputs = models[name]
    rng = np.random.default_rng([seed, list(models).index(name)])
    exact = model(inputs, *truth)
    data = exact * (1 + NOISE * rng.standard_normal(len(exact)))

    def residuals(parameters, printed=printed):
        with np.errstate(all="ignore"):
            return (printed(model(inputs, *parameters)) - data) / (NOISE * exact)

    best = least_squares(lambda factors: residuals(factors * truth, np.array), np.ones(len(truth)))
    return residuals, truth * 3 ** rng.uniform(-1, 1, len(truth)), 2 * best.cost


def make_fit(name, seed):
    """The same, with chi-square for the residuals."""
    residuals, start, least = make_residuals(name, seed)

    def chi_square(parameters):
        with np.errstate(all="ignore"):
            return float(np.sum(residuals(parameters) ** 2))

    return chi_square, start, least
