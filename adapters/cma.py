"""pycma as a peer in `compare`."""

from typing import Any

import numpy as np

from asktell.comparison.problem import Counter, Problem
from asktell.errors import require, unknown_name

cma = require("cma", "compare")

NAMES = ("plain", "ipop", "bipop", "lq")
_RESTARTS = 20  # each doubles the population, so the budget always ends first


def settings(problem: Problem) -> tuple[float, dict[str, Any]]:
    """pycma's `sigma0` and options for `problem`."""
    scales = problem.scales
    # A seed of NaN leaves the global generator, which pycma draws from, as the caller seeded it.
    options: dict[str, Any] = {"verbose": -9, "seed": np.nan}
    if np.isfinite([problem.low, problem.high]).any():
        options["bounds"] = [problem.low.tolist(), problem.high.tolist()]
    if scales.min() < scales.max():
        options["CMA_stds"] = scales / scales.max()
    return float(scales.max()), options


def run(name: str, function: Counter, problem: Problem, **options: Any) -> None:
    for option in options.keys() - cma.CMAOptions().keys():
        raise TypeError(unknown_name("pycma option", option, cma.CMAOptions()))
    sigma, defaults = settings(problem)

    def follow(strategy: Any) -> None:
        function.recommend = lambda: strategy.result.xfavorite

    arguments = (function, problem.starts(), sigma, defaults | options)
    restarts = 0 if name == "plain" else _RESTARTS
    if name == "lq":
        cma.fmin_lq_surr2(*arguments, restarts=restarts, callback=follow)
    else:
        handler = cma.NoiseHandler(len(problem.start)) if problem.noisy else None
        cma.fmin2(
            *arguments,
            restarts=restarts,
            bipop=name == "bipop",
            noise_handler=handler,
            callback=follow,
        )
