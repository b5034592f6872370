"""The learning steps that `train` needs with its defaults, and its CPU time with all checks.

    OMP_NUM_THREADS=1 python examples/benchmarks/sample_efficiency.py [ENV[=RETURN] ...]
        [--seeds N] [--first-seed N] [--method NAME]

A run ends when the return is confirmed. It is given up after the learning steps in `TASKS`,
and then counts as infinitely long.
"""

import argparse
import math
import statistics
import sys
import time

from asktell.adapters.gymnasium import train

# The return, and the learning steps after which a run is given up. The cheapest come first.
TASKS = {
    "CliffWalking-v1": (-13, 12_500),
    "Taxi-v4": (7.63, 125_000),  # the optimum is 7.93
    "Pendulum-v1": (-200, 6_250),
    "HalfCheetah-v5": (3000, 37_500),
    "Reacher-v5": (-5, 125_000),
    "LunarLander-v3": (200, 62_500),
    "Hopper-v5": (2500, 87_500),
    "Walker2d-v5": (2500, 87_500),
    "BipedalWalker-v3": (300, 500_000),
}
OTHER_TASK = None, 250_000  # the registered threshold
NO_LIMIT = 10**7  # so that checks do not use up the steps


class GivenUp(KeyboardInterrupt):
    """Ends a run as Ctrl-C does: at once, without the episodes of a final score."""


def run(name, target, most, seed, method):
    """Its result, its seconds, and those of them that checks took."""
    from asktell.training import loop, scoring

    advance, extend, checks = loop.Portfolio.advance, scoring.Score.extend, []

    def timed_extend(*arguments):
        start = time.process_time()
        is_whole = extend(*arguments)
        checks.append(time.process_time() - start)
        return is_whole

    def advance_within_limit(portfolio, runner, *limits):
        if runner.learning_steps >= most:
            raise GivenUp
        return advance(portfolio, runner, *limits)

    loop.Portfolio.advance, scoring.Score.extend = advance_within_limit, timed_extend
    start = time.process_time()
    try:
        result = train(name, method=method, target=target, steps=NO_LIMIT, seed=seed)
    except GivenUp as interrupt:
        result = interrupt.result
    finally:
        loop.Portfolio.advance, scoring.Score.extend = advance, extend
    return result, time.process_time() - start, sum(checks)


def measure(name, target, most, seeds, method):
    train(name, steps=1)  # imports are not timed
    rows = []
    for seed in seeds:
        result, seconds, in_checks = run(name, target, most, seed, method)
        steps = result.learning_steps if result.confirmed else math.inf
        rows.append((steps, result.checking_steps, result.value, seconds, seconds - in_checks))
        print(name, seed, result.method, *(f"{x:.6g}" for x in rows[-1]), file=sys.stderr)
    steps, checking, value, seconds, learning = map(statistics.median, zip(*rows))
    cells = [
        f"{name}, {result.target:g}",
        f"{sum(math.isfinite(row[0]) for row in rows)} of {len(rows)}",
        f"{value:.4g}",
        f"{steps:,.0f}" if math.isfinite(steps) else f"over {most:,.0f}",
        f"{checking:,.0f}",
        f"{seconds:.3g}",
        f"{learning:.3g}",
    ]
    print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("envs", nargs="*", default=TASKS)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=200)  # tuning used none of these
    parser.add_argument("--method", default="auto")
    args = parser.parse_args()
    print(
        "| Environment, target | Confirmed | Return | Learning steps | Checking steps | CPU s "
        "| Without checks |\n" + "|---" * 7 + "|"
    )
    for env in args.envs:
        name, _, given = env.partition("=")
        target, most = TASKS.get(name, OTHER_TASK)
        seeds = range(args.first_seed, args.first_seed + args.seeds)
        measure(name, float(given) if given else target, most, seeds, args.method)
