"""A small fit that the tests of least squares share."""

import numpy as np
from scipy.optimize import curve_fit

TIMES, TRUTH, START = np.linspace(0, 4, 40), np.array([2.5, 1.3, 0.5]), [1.0, 1.0, 0.0]


def decay(t, size, rate, floor):
    with np.errstate(over="ignore", invalid="ignore"):
        return size * np.exp(-rate * t) + floor


DATA = decay(TIMES, *TRUTH) + np.random.default_rng(1).normal(0, 0.1, len(TIMES))


def residuals(x):
    return decay(TIMES, *x) - DATA


def printed(values, digits=6):
    return np.array([float(f"{value:.{digits}g}") for value in values])


def best_fit(times=TIMES, data=DATA, start=TRUTH, **options):
    """SciPy's parameters and standard errors."""
    x, covariance = curve_fit(decay, times, data, start, method="trf", ftol=1e-14, **options)
    return x, covariance.diagonal() ** 0.5
