"""Several objectives: asktell's default against pymoo's NSGA-II and SMS-EMOA and Optuna's default.

A run's score is the hypervolume of all its feasible points, with the objectives scaled so that
the true front spans the unit box. While no point lies in that box, it is minus the distance to it.

    pairs      two BBOB functions at once, 1,000 evaluations: the evaluation ratio, over 13 targets
               from 10^-0.5 to 10^-3.5 short of the best run. A miss costs twice the budget.
               Our run with each seed meets one run of each peer.
    classics   ZDT, DTLZ and constrained designs: the median score at each budget.

Peers' runs are cached in cache/objectives_peers.npz. Those that are missing are run, except for
Optuna's above 1,000 trials, which take from 20 minutes to hours each: --slow runs them.
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from contest import print_table
from threadpoolctl import threadpool_limits

import asktell
from asktell.comparison.fronts import SHORTFALLS, score

CACHE = Path(__file__).parent / "cache" / "objectives_peers.npz"
PAIR_BUDGET, LONGEST_QUICK_OPTUNA = 1000, 1000
INSTANCES = {2: [2, 3], 5: [1], 10: [1]}  # by variables; the search was not tuned on these
PAIR_PEERS = ("nsga2-20", "sms-20", "optuna")
CLASSIC_PEERS = ("nsga2-20", "nsga2-100", "sms-20", "sms-100", "optuna")
# pymoo's name and options, and the corners of the true front's box.
CLASSICS = {
    "zdt1": ({}, [0, 0], [1, 1]),
    "zdt2": ({}, [0, 0], [1, 1]),
    "zdt3": ({}, [0, -0.773], [0.852, 1]),
    "zdt4": ({}, [0, 0], [1, 1]),
    "zdt6": ({}, [0.281, 0], [1, 0.921]),
    "dtlz1": ({"n_var": 7}, [0, 0, 0], [0.5, 0.5, 0.5]),
    "dtlz2": ({"n_var": 12}, [0, 0, 0], [1, 1, 1]),
    "dtlz3": ({"n_var": 12}, [0, 0, 0], [1, 1, 1]),
    "dtlz4": ({"n_var": 12}, [0, 0, 0], [1, 1, 1]),
    "dtlz7": ({"n_var": 22}, [0, 0, 2.614], [0.859, 0.859, 6]),
    "welded_beam": ({}, [2.38, 0.00044], [36.4, 0.0158]),
    "osy": ({}, [-274, 4], [-42, 76]),
}


class Case(NamedTuple):
    """`evaluate` gives the objectives and the constraints at a point."""

    name: str
    evaluate: Callable
    low: np.ndarray
    high: np.ndarray
    ideal: np.ndarray
    reference: np.ndarray
    constraints: int = 0


def pairs(dim, instance):
    """Each instance pairs the 24 functions in another way."""
    from cocoex import BareProblem

    for numbers in 1 + np.random.default_rng([dim, instance]).permutation(24).reshape(12, 2):
        both = [BareProblem("bbob", int(f), dim, 2 * instance + i) for i, f in enumerate(numbers)]
        corners = np.array([[f(g.best_parameter()) for f in both] for g in both])
        yield Case(
            f"f{numbers[0]}+f{numbers[1]}-d{dim}-i{instance}",
            lambda x, both=both: ([f(x) for f in both], []),
            np.full(dim, -5.0),
            np.full(dim, 5.0),
            corners.min(axis=0),
            corners.max(axis=0),
        )


def classic(name):
    from pymoo.problems import get_problem

    options, ideal, nadir = CLASSICS[name]
    problem, ideal = get_problem(name, **options), np.array(ideal, float)
    return Case(
        name,
        lambda x: problem.evaluate(x, return_values_of=["F", "G"]),
        problem.xl,
        problem.xu,
        ideal,
        ideal + 1.1 * (nadir - ideal),
        problem.n_ieq_constr,
    )


def run_asktell(case, evaluate, budget, seed):
    """From a random point, as the middle of the box is the optimum of several problems."""
    shares = np.random.default_rng(seed).uniform(0.1, 0.9, len(case.low))
    opt = asktell.Auto(
        case.low + shares * (case.high - case.low),
        bounds=np.column_stack([case.low, case.high]),
        objectives=len(case.ideal),
        budget=budget,
        seed=seed,
    )
    while not opt.stop_reason:
        batch = opt.ask()
        values, constraints = zip(*map(evaluate, batch))
        opt.tell(batch, values, constraints if case.constraints else None)


def run_pymoo(case, evaluate, budget, seed, name):
    from pymoo.algorithms.moo.nsga2 import NSGA2
    from pymoo.algorithms.moo.sms import SMSEMOA
    from pymoo.core.problem import ElementwiseProblem
    from pymoo.optimize import minimize

    class Problem(ElementwiseProblem):
        def _evaluate(self, x, out):
            out["F"], out["G"] = evaluate(x)

    kind, size = name.split("-")
    counts = {"n_var": len(case.low), "n_obj": len(case.ideal), "n_ieq_constr": case.constraints}
    algorithm = {"nsga2": NSGA2, "sms": SMSEMOA}[kind](pop_size=int(size))
    minimize(Problem(xl=case.low, xu=case.high, **counts), algorithm, ("n_eval", budget), seed=seed)


def run_optuna(case, evaluate, budget, seed):
    import optuna

    def objective(trial):
        sides = enumerate(zip(case.low, case.high))
        values, constraints = evaluate(
            np.array([trial.suggest_float(str(i), *s) for i, s in sides])
        )
        for i, value in enumerate(constraints):
            trial.set_constraint(str(i), float(value))
        return list(values)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.TPESampler(seed=seed)  # the default since Optuna 5
    study = optuna.create_study(directions=["minimize"] * len(case.ideal), sampler=sampler)
    study.optimize(objective, n_trials=budget)


def checkpoints(budget):
    return np.unique(np.geomspace(1, budget, 120).round().astype(int))


def run(method, case, budget, seed):
    """The score at each checkpoint, and the method's own CPU seconds an evaluation."""
    seen, in_function = [], 0.0

    def evaluate(x):
        nonlocal in_function
        began = time.process_time()
        values, constraints = case.evaluate(x)
        seen.append(values if np.all(np.less_equal(constraints, 0)) else [np.inf] * len(values))
        in_function += time.process_time() - began
        return values, constraints

    began = time.process_time()
    if method in ("asktell", "optuna"):
        {"asktell": run_asktell, "optuna": run_optuna}[method](case, evaluate, budget, seed)
    else:
        run_pymoo(case, evaluate, budget, seed, method)
    seconds = (time.process_time() - began - in_function) / budget
    scaled = (np.array(seen) - case.ideal) / (case.reference - case.ideal)
    return np.array([score(scaled[:n]) for n in checkpoints(budget)], np.float32), seconds


def read_cache():
    if not CACHE.exists():
        return {}
    with np.load(CACHE) as file:
        return dict(zip(file["keys"].tolist(), np.split(file["scores"], file["ends"][:-1])))


def peer_scores(method, case, budget, seed, slow=False):
    """None for a slow run that is not in the cache."""
    key = f"{method} {case.name} {budget} {seed}"
    if key not in read_cache():
        if method == "optuna" and budget > LONGEST_QUICK_OPTUNA and not slow:
            return None
        scores = run(method, case, budget, seed)[0]
        cache = read_cache() | {key: scores if budget == PAIR_BUDGET else scores[-1:]}
        ends = np.cumsum([len(scores) for scores in cache.values()])
        written = CACHE.with_suffix(".new.npz")
        np.savez_compressed(written, keys=[*cache], scores=np.hstack([*cache.values()]), ends=ends)
        written.replace(CACHE)
    return read_cache()[key]


def log_costs(runs):
    """For each run, the logarithm of the evaluations at which it first hit each target."""
    targets = max(scores[-1] for scores in runs) - SHORTFALLS
    costs = np.append(checkpoints(PAIR_BUDGET), 2 * PAIR_BUDGET)
    return np.log([costs[np.searchsorted(scores, targets)] for scores in runs])


def ratios(costs):
    """Of each peer to the first run, over the targets that either hit."""
    hit = costs < np.log(2 * PAIR_BUDGET)
    return [float(np.exp((c - costs[0])[h | hit[0]].mean())) for c, h in zip(costs[1:], hit[1:])]


def report_pairs(options):
    rows = []
    for dim in options.dims:
        costs, seconds, instances = [], [], options.instances or INSTANCES.get(dim, [1])
        for case in (case for i in instances for case in pairs(dim, i)):
            peers = [peer_scores(peer, case, PAIR_BUDGET, 1) for peer in PAIR_PEERS]
            runs, times = zip(*(run("asktell", case, PAIR_BUDGET, s) for s in options.seeds))
            costs.append(np.hstack([log_costs([ours, *peers]) for ours in runs]))
            seconds += times
            if options.details:
                rows.append([case.name, *ratios(costs[-1]), 1000 * max(times)])
        overall = ratios(np.hstack(costs))
        rows.append([dim, *overall, 1000 * float(np.mean(seconds))])
    print_table(["Variables", *PAIR_PEERS, "ms an evaluation"], rows)


def median(runs):
    known = [scores[-1] for scores in runs if scores is not None]
    return f"{np.median(known):.4f}" if known else "-"


def report_classics(options):
    for budget in options.budgets:
        rows = []
        for case in map(classic, options.problems):
            peers = [
                median([peer_scores(peer, case, budget, s, options.slow) for s in options.seeds])
                for peer in CLASSIC_PEERS
            ]
            runs, seconds = zip(*(run("asktell", case, budget, seed) for seed in options.seeds))
            rows.append([case.name, median(runs), *peers, 1000 * max(seconds)])
        header = [f"{budget:,} evaluations", "asktell", *CLASSIC_PEERS]
        print_table([*header, "ms an evaluation"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", choices=["pairs", "classics"])
    parser.add_argument("--dims", type=int, nargs="+", default=[2, 5, 10])
    parser.add_argument("--instances", type=int, nargs="+")
    parser.add_argument("--problems", choices=CLASSICS, nargs="+", default=list(CLASSICS))
    parser.add_argument("--budgets", type=int, nargs="+", default=[200, 10_000])
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--slow", action="store_true", help="also make Optuna's long runs")
    parser.add_argument("--details", action="store_true", help="add a row for each pair")
    options = parser.parse_args()
    threadpool_limits(1)
    {"pairs": report_pairs, "classics": report_classics}[options.part](options)
