"""A sphere and a rotated ellipsoid at 10 variables, plus standard normal noise.

The figure is the true value of each method's recommendation, whose optimum is 0: the median over
seeds. Every method is told that the function is noisy.
"""

import numpy as np
from contest import arguments, print_table, until_over
from scipy.stats import special_ortho_group

from asktell.comparison.naming import read_contenders
from asktell.comparison.problem import Counter, Problem

DIM = 10
CONDITIONS = {"sphere": 1.0, "ellipsoid": 1e6}


def make_problem(condition, seed):
    rng = np.random.default_rng(seed)
    optimum, start = rng.uniform(-4, 4, (2, DIM))
    axes = np.geomspace(1, condition**0.5, DIM)[:, None] * special_ortho_group.rvs(DIM, 1, rng)

    def true_value(x):
        return float(np.sum((axes @ (x - optimum)) ** 2))

    def noisy_value(x):
        return true_value(x) + rng.standard_normal()

    edge = np.full(DIM, np.inf)
    return Problem(noisy_value, start, -edge, edge, seed, sigma=2.0, judge=true_value)


def learning_rate_adaptation(f, problem):
    import cmaes

    strategy = cmaes.CMA(problem.start.copy(), problem.sigma, seed=problem.seed, lr_adapt=True)
    f.recommend = lambda: strategy.mean
    while True:
        asked = [strategy.ask() for _ in range(strategy.population_size)]
        strategy.tell([(x, f(x)) for x in asked])


def true_error(run, condition, seed, budget):
    problem = make_problem(condition, seed)
    counter = Counter(problem, budget)
    with until_over(seed):
        run(counter, problem)
    return problem.judge(counter.recommend())


def main():
    args = arguments(__doc__, "auto,cmaes(restarts=ipop)", budget=10_000, seeds=5)
    peers = {}
    if not args.only_ours:
        named = {"pycma noise handler": "pycma", "nevergrad TBPSA": "nevergrad:TBPSA"}
        peers = {"cmaes lr_adapt": learning_rate_adaptation}
        peers |= {peer.label: peer.run for peer in read_contenders(named)}
    runs = {method.label: method.run for method in args.methods} | peers
    seeds = range(1, args.seeds + 1)
    rows = []
    for name, condition in CONDITIONS.items():
        errors = {
            label: [true_error(run, condition, seed, args.budget) for seed in seeds]
            for label, run in runs.items()
        }
        if args.details:
            rows += [[f"seed {s}", *(each[s - 1] for each in errors.values()), ""] for s in seeds]
        medians = {label: np.median(each) for label, each in errors.items()}
        best = min((medians[peer] for peer in peers), default=np.nan)
        ratios = [medians[method.label] / best for method in args.methods if peers]
        rows.append([name, *medians.values(), ", ".join(f"{r:.2g}" for r in ratios)])
    print(f"True error after {args.budget} evaluations\n")
    print_table(["function", *runs, "over the best peer's"], rows)


if __name__ == "__main__":
    main()
