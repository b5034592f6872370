"""The 53 Moré-Wild problems, and model fits, from a start and nothing else.

A Moré-Wild problem is solved when all but 1e-6 of the gap from its start to its optimum is closed,
and a fit when chi-square is within 0.01 of its least value. The peers restart until the budget
ends, and pycma is given each variable's scale. --budget is in evaluations for each variable.
"""

import numpy as np
from contest import arguments, print_table
from model_fits import MODELS, make_fit
from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS

from asktell.comparison.measures import evaluation_ratio
from asktell.comparison.naming import read_contenders
from asktell.comparison.problem import Counter, Problem, first_hits

PEERS = "scipy:Nelder-Mead,scipy:BFGS,pycma:ipop"


def more_wild(args):
    for name, entry in MORE_WILD_PROBLEMS.items():
        if len(entry["start_x"]) <= 12:  # optimagic adds one large problem to the set
            least = entry["solution_criterion"]
            goal = least + 1e-6 * (entry["start_criterion"] - least)
            yield name, sum_of_squares(entry["fun"]), np.array(entry["start_x"], float), goal


def sum_of_squares(residuals):
    return lambda x: float(np.sum(residuals(x) ** 2))


def fits(args):
    for name in MODELS:
        for seed in range(args.starts):
            chi_square, start, least = make_fit(name, seed)
            yield f"{name} {seed}", chi_square, start, least + 0.01


def solve(method, function, start, goal, budget, seed):
    edge = np.full(len(start), np.inf)
    problem = Problem(function, start, -edge, edge, seed)
    counter = Counter(problem, budget, goal)
    method.run(counter, problem)
    return first_hits(counter.trace, np.array([goal]))


def main():
    args = arguments(__doc__, "auto", budget=500, starts=3, seed=1)
    peers = [] if args.only_ours else read_contenders(PEERS)
    for title, problems in {"Moré-Wild": more_wild, "Model fits": fits}.items():
        names, *columns = zip(*problems(args))
        budgets = np.array([args.budget * len(start) for start in columns[1]])
        hits = {
            method.label: np.array(
                [solve(method, *row, args.seed) for row in zip(*columns, budgets)]
            )
            for method in args.methods + peers
        }
        print(f"{title}: {len(names)} problems, {args.budget} d evaluations\n")
        if args.details:
            counts = [[f"{count:.0f}" for count in each[:, 0]] for each in hits.values()]
            print_table(["problem", *hits], zip(names, *counts))
        solved = {label: int(np.isfinite(each).sum()) for label, each in hits.items()}
        first = args.methods[0].label
        rows = []
        for label, each in hits.items():
            cost = np.exp(np.log(np.minimum(each[:, 0], 2 * budgets)).mean())
            ratio = evaluation_ratio(each, hits[first], budgets)
            rows.append([label, solved[label], round(cost), ratio])
        header = ["method", "solved", "evaluations, geometric mean", f"over {first}'s"]
        print_table(header, rows)


if __name__ == "__main__":
    main()
