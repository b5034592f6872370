"""pycma as a peer."""

from typing import Any

from asktell.adapters import cma as pycma
from asktell.comparison.problem import Counter, Problem

NAMES = pycma.VARIANTS


def run(name: str, function: Counter, problem: Problem, **options: object) -> None:
    def follow(strategy: Any) -> None:
        function.recommend = lambda: strategy.result.xfavorite

    sigma, defaults = pycma.settings(problem.scales, problem.low, problem.high)
    pycma.minimize(
        name,
        function,
        problem.starts(),
        sigma,
        defaults | options,
        noise_handler=pycma.cma.NoiseHandler(len(problem.start)) if problem.noisy else None,
        callback=follow,
    )
