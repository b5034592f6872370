"""pycma, set up from a box and first steps as asktell gives them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from asktell.errors import require, unknown_name

cma = require("cma", "compare")

VARIANTS = ("plain", "ipop", "bipop", "lq")
_RESTARTS = 20  # each doubles the population, so the budget always ends first


def settings(steps: np.ndarray, low: np.ndarray, high: np.ndarray) -> tuple[float, dict[str, Any]]:
    """pycma's `sigma0` and options, for quiet runs with these first steps and bounds."""
    # A seed of NaN leaves the global generator, which pycma draws from, as the caller seeded it.
    options: dict[str, Any] = {"verbose": -9, "seed": np.nan}
    if np.isfinite([low, high]).any():
        options["bounds"] = [low.tolist(), high.tolist()]
    if steps.min() < steps.max():
        options["CMA_stds"] = steps / steps.max()
    return float(steps.max()), options


def minimize(
    variant: str,
    function: Callable[[np.ndarray], float],
    next_start: Callable[[], np.ndarray],
    sigma: float,
    options: dict[str, Any],
    *,
    noise_handler: object,
    callback: Callable[[Any], None],
) -> None:
    """Run one of `VARIANTS`. `callback` gets pycma's strategy after each generation."""
    for option in options.keys() - cma.CMAOptions().keys():
        raise TypeError(unknown_name("pycma option", option, cma.CMAOptions()))
    shared = {"restarts": 0 if variant == "plain" else _RESTARTS, "callback": callback}
    if variant == "lq":  # it takes no noise handler
        cma.fmin_lq_surr2(function, next_start, sigma, options, **shared)
    else:
        own = {"bipop": variant == "bipop", "noise_handler": noise_handler}
        cma.fmin2(function, next_start, sigma, options, **shared, **own)
