"""Evaluations to target on BBOB's 24 functions: our methods against the peers' kept runs.

    python examples/benchmarks/auto.py
    python examples/benchmarks/auto.py --methods "auto,cmaes(restarts=ipop)" --dims 2,5
    python examples/benchmarks/auto.py --refresh pycma:lq --dims 2 --instances 6

Each method runs through `asktell.compare` with 1000 d evaluations. The peers take much longer, so
their first hits are kept in cache/bbob_peers.csv, and --refresh runs one of them again. A ratio
uses the instances on which both sides have run. Instances 1 to 5 are for tuning only.
"""

import argparse
import csv
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
from asktell.adapters.coco import FUNCTIONS, GROUPS
from contest import print_table

import asktell
from asktell.cli.common import counts
from asktell.comparison.measures import evaluation_ratio
from asktell.comparison.problem import PRECISIONS
from asktell.plotting import new_figure

CACHE = Path(__file__).parent / "cache" / "bbob_peers.csv"
FIRST_REPORTED = 6
PEERS = ["pycma:lq", "scipy:SLSQP", "pycma:ipop", "nevergrad:NgIohTuned", "nevergrad:NGOpt"]
NOT_SEPARABLE = [function for function in FUNCTIONS if function not in GROUPS["separable"]]

# The runs of a method map (variables, instance, function) to the 51 first hits.


def read_cache():
    peers = {peer: {} for peer in PEERS}
    with CACHE.open(newline="") as file:
        for row in csv.DictReader(file):
            hits = np.full(len(PRECISIONS), np.inf)
            reached = np.cumsum([int(gap) for gap in row["gaps"].split()])
            hits[: len(reached)] = reached
            peers[row["method"]][int(row["dim"]), int(row["instance"]), int(row["function"])] = hits
    return peers


def write_cache(peers):
    """`gaps` are the evaluations from one target's first hit to the next one's."""
    with CACHE.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["method", "dim", "instance", "function", "gaps"])
        for peer, runs in peers.items():
            for case, hits in sorted(runs.items()):
                gaps = np.diff(hits[np.isfinite(hits)], prepend=0).astype(int)
                writer.writerow([peer, *case, " ".join(map(str, gaps))])


def measure(methods, instances, args):
    """`instances` holds a list for each number of variables."""
    measured = defaultdict(dict)
    for dim, seeds in instances.items():
        comparison = asktell.compare(
            methods,
            dims=dim,
            seeds=seeds,
            functions=args.functions,
            budget="1000d",
            workers=args.workers,
            progress=sys.stderr.isatty(),
        )
        if comparison.crashes:
            sys.exit(str(comparison))
        for method in comparison.methods:
            for run, hits in zip(comparison.select(method, dim), comparison.hits(method, dim)):
                measured[method][dim, run.case.seed, int(run.case.problem[1:])] = hits
    return measured


def reporting_instances(peers, dim):
    kept = {case[1] for runs in peers.values() for case in runs if case[0] == dim}
    return sorted(instance for instance in kept if instance >= FIRST_REPORTED) or [FIRST_REPORTED]


def ratio(theirs, ours, dims, functions=FUNCTIONS):
    cases = [case for case in ours if case in theirs and case[0] in dims and case[2] in functions]
    if not cases:
        return None
    tables = (np.array([runs[case] for case in cases]) for runs in (theirs, ours))
    return evaluation_ratio(*tables, np.array([1000 * case[0] for case in cases]))


def share(runs, cases, per_variable):
    return float(np.mean([runs[case] <= per_variable * case[0] for case in cases]))


def print_ratios(ours, peers, dims):
    rows = []
    for peer in PEERS:
        for name, functions in {"all": FUNCTIONS, "not separable": NOT_SEPARABLE}.items():
            ratios = [ratio(peers[peer], ours, some, functions) for some in [*zip(dims), dims]]
            rows.append([peer, name, *(each or "not run" for each in ratios)])
    header = [f"{dim} variables" for dim in dims]
    print_table(["peer's evaluations over ours", "functions", *header, "all"], rows)


def print_shares(ours, peers, dims):
    rows = []
    for per_variable in (100, 1000):
        row = [f"{per_variable} d"]
        for dim in dims:
            pairs = [
                (share(ours, cases, per_variable), share(runs, cases, per_variable), peer)
                for peer, runs in peers.items()
                if (cases := [case for case in ours if case in runs and case[0] == dim])
            ]
            if pairs:
                own, best, peer = min(pairs, key=lambda pair: pair[0] - pair[1])
            row.append(f"{own:.3f} / {best:.3f} {peer}" if pairs else "-")
        rows.append(row)
    print_table(["targets hit: ours / best peer's", *(f"{dim} variables" for dim in dims)], rows)


def print_groups(ours, peers, dims, groups):
    rows = []
    for group, functions in groups.items():
        row = [group]
        for dim in dims:
            ratios = {peer: ratio(runs, ours, [dim], functions) for peer, runs in peers.items()}
            found = [(r.value, peer) for peer, r in ratios.items() if r and r.value > 0]
            value, peer = min(found, default=(0, None))
            row.append(f"{value:.2f} {peer}" if peer else "-")
        rows.append(row)
    header = "best peer's evaluations over ours"
    print_table([header, *(f"{dim} variables" for dim in dims)], rows)


def plot(methods, peers, dims, path):
    """Shares on the cases that every method drawn in a panel has run."""
    figure = new_figure(3.4 * max(len(dims), 2), 3.6)
    panels = figure.subplots(1, len(dims), sharey=True, squeeze=False)[0]
    named = {f"asktell {method}": runs for method, runs in methods.items()} | peers
    per_variable, lines = np.geomspace(1, 1000, 120), {}
    for axes, dim in zip(panels, dims):
        cases = {name: {case for case in runs if case[0] == dim} for name, runs in named.items()}
        common = set.intersection(*filter(None, cases.values()))
        for index, (name, runs) in enumerate(named.items()):
            if cases[name] and common:
                shares = [share(runs, common, count) for count in per_variable]
                width = 2.6 if index < len(methods) else 1.3
                (lines[name],) = axes.plot(per_variable, shares, f"C{index}", linewidth=width)
        axes.set(title=f"{dim} variables", xscale="log", xlim=(1, 1000), ylim=(0, 1))
        axes.grid(alpha=0.25)
    panels[0].set_ylabel("share of BBOB targets hit")
    figure.supxlabel("evaluations for each variable", fontsize="medium")
    figure.legend(lines.values(), lines, loc="outside upper center", ncols=6, frameon=False)
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--methods", default="auto", help="ours, with options in brackets")
    parser.add_argument("--dims", type=counts, default=[2, 5, 10, 20])
    parser.add_argument("--instances", type=counts, help="default: those kept, from 6 on")
    parser.add_argument("--functions", type=counts, default=FUNCTIONS)
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--details", action="store_true", help="add a row for each function")
    parser.add_argument("--refresh", choices=PEERS, help="run this peer and keep its hits")
    parser.add_argument("--plot", metavar="FILE", help="also draw the shares of targets hit")
    args = parser.parse_args()
    peers = read_cache()
    instances = {dim: args.instances or reporting_instances(peers, dim) for dim in args.dims}
    if args.refresh:
        peers[args.refresh] |= measure(args.refresh, instances, args)[args.refresh]
        return write_cache(peers)
    groups = GROUPS | {f"f{number}": [number] for number in args.functions if args.details}
    measured = measure(args.methods, instances, args)
    if args.plot:
        plot(measured, peers, args.dims, args.plot)
    for method, ours in measured.items():
        print(f"### {method}, instances by number of variables: {instances}\n")
        print_ratios(ours, peers, args.dims)
        print_shares(ours, peers, args.dims)
        print_groups(ours, peers, args.dims, groups)


if __name__ == "__main__":
    main()
