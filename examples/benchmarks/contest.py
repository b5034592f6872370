"""What the benchmarks that count evaluations share."""

import argparse
import contextlib
import os
import tempfile
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from asktell.comparison.naming import read_contenders
from asktell.comparison.problem import RunOver
from asktell.running.isolation import Isolation


def arguments(description, ours, **defaults):
    """Parse --methods, --only-ours and an integer option for each of `defaults`."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--methods", type=read_contenders, default=ours, help=f"default: {ours}")
    parser.add_argument("--only-ours", action="store_true", help="skip the peers")
    parser.add_argument("--details", action="store_true", help="add a row for each problem")
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=int, default=default, help=f"default: {default}")
    threadpool_limits(1)
    return parser.parse_args()


@contextlib.contextmanager
def until_over(seed):
    """Run a loop, with the global generators seeded, until its counter ends it."""
    try:
        with Isolation(seed)():
            yield
    except RunOver as over:
        if over.__cause__:
            raise over.__cause__ from None


def coco_optimum(problem):
    """The least value of a problem from a COCO suite, which tells it only through a file."""
    home = Path.cwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        problem._best_parameter("print")
        os.chdir(home)
        return problem(np.loadtxt(next(Path(folder).iterdir())))


def print_table(header, rows):
    for row in [header, ["---"] * len(header), *rows]:
        cells = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row]
        print("|", " | ".join(cells), "|")
    print()
