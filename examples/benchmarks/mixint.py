"""COCO's bbob-mixint at 5 and 10 variables: the share of 51 targets hit within the budget.

Four variables in five are integers. Every method starts from the same random point, and the CMA-ES
peers restart with a doubled population. --budget is in evaluations for each variable.
"""

import itertools

import cocoex
import numpy as np
from contest import arguments, coco_optimum, print_table, until_over

import asktell
from asktell.comparison.problem import PRECISIONS, Counter, Problem, first_hits


def make_problem(coco):
    integer = np.arange(coco.dimension) < coco.number_of_integer_variables
    low, high = coco.lower_bounds, coco.upper_bounds
    rng = np.random.default_rng(coco.id_triple)
    start = np.where(integer, rng.integers(low, high + 1), rng.uniform(-4, 4, len(low)))
    # Half a unit beyond each end gives every integer the same width.
    edge = np.where(integer, 0.499, 0)
    seed = int(rng.integers(1, 2**31))
    return Problem(coco, start, low - edge, high + edge, seed, optimum=coco_optimum(coco)), integer


def ours(method, f, problem, integer):
    space = {
        f"x{i}": asktell.Int(round(low), round(high), start=int(start))
        if integer[i]
        else asktell.Float(low, high, start=start)
        for i, (start, (low, high)) in enumerate(zip(problem.start.tolist(), problem.bounds))
    }
    optimizer = method.create(space, budget=f.budget, seed=problem.seed)
    while not optimizer.stop_reason:
        batch = optimizer.ask()
        optimizer.tell(batch, [f(list(x.values())) for x in batch])


def pycma(f, problem, integer):
    from asktell.comparison import peers

    peers.load("pycma").run("ipop", f, problem, integer_variables=np.flatnonzero(integer).tolist())


def with_margin(f, problem, integer):
    import cmaes

    starts, scales = problem.starts(), problem.scales
    bounds = np.round(problem.bounds)
    for restart in itertools.count():
        strategy = cmaes.CMAwM(
            np.clip(starts(), *bounds.T),
            sigma=1.0,
            cov=np.diag(scales**2),
            bounds=bounds,
            steps=integer.astype(float),
            seed=problem.seed + restart,
            population_size=(4 + int(3 * np.log(len(scales)))) * 2**restart,
        )
        while not strategy.should_stop():
            asked = [strategy.ask() for _ in range(strategy.population_size)]
            strategy.tell([(raw, f(x)) for x, raw in asked])


def nevergrad(f, problem, integer):
    import nevergrad as ng
    from asktell.adapters.nevergrad import make_optimizer

    whole, real = (
        ng.p.Array(init=problem.start[part], lower=problem.low[part], upper=problem.high[part])
        for part in (integer, ~integer)
    )
    parametrization = ng.p.Tuple(whole.set_integer_casting(), real)
    optimizer = make_optimizer("NGOpt", parametrization, f.budget, problem.seed)
    while True:
        candidate = optimizer.ask()
        optimizer.tell(candidate, f(np.concatenate(candidate.value)))


PEERS = {"pycma IPOP": pycma, "cmaes with margin": with_margin, "nevergrad NGOpt": nevergrad}


def shares(run, dim, args):
    """The share of targets hit on each problem."""
    found = {}
    for coco in cocoex.Suite("bbob-mixint", f"instances: {args.instance}", f"dimensions: {dim}"):
        problem, integer = make_problem(coco)
        counter = Counter(problem, args.budget * dim)
        with until_over(problem.seed):
            run(counter, problem, integer)
        hits = first_hits(counter.trace, problem.optimum + PRECISIONS)
        found[coco.id] = np.isfinite(hits).mean()
    return found


def main():
    args = arguments(__doc__, "auto,cmaes(restarts=ipop)", budget=200, instance=6)
    runs = {m.label: lambda *given, m=m: ours(m, *given) for m in args.methods}
    runs |= {} if args.only_ours else PEERS
    rows = []
    for dim in (5, 10):
        found = {name: shares(run, dim, args) for name, run in runs.items()}
        if args.details:
            problems = next(iter(found.values()))
            rows += [[key, *(each[key] for each in found.values())] for key in problems]
        means = {name: np.mean(list(each.values())) for name, each in found.items()}
        rows.append([dim, *means.values()])
    print(f"Share of targets hit in {args.budget} d evaluations\n")
    print_table(["variables", *runs], rows)


if __name__ == "__main__":
    main()
