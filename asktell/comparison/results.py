"""The outcome of a comparison, and its tables."""

import dataclasses
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from . import files, kept
from .fronts import box_around, trace_of
from .measures import Ratio, evaluation_ratio, share_hit
from .problem import PRECISIONS, first_hits
from .runs import Run
from .suites import Suite
lazy from .report import render

# Where the optimum is unknown, targets lie at these shares of the gap from the best value to the
# first. Exact ones have COCO's spacing and begin one step below the first value. Noise hides the
# small gaps that a logarithmic scale would be spent on.
_EXACT_SHARES = PRECISIONS / 10**2.2
_NOISY_SHARES = np.linspace(1, 0, len(PRECISIONS) + 2)[1:-1]


class Row(NamedTuple):
    """One method at one dimension. A method that crashed has NaN for its figures.

    Attributes:
        dim: The number of variables.
        method: The method's label.
        runs: How many runs it had.
        crashes: How many of them crashed.
        share: The share of the targets that it hit.
        ratio: Its evaluations over the first method's, as `value`, `low` and `high`.
        value: The median at the end, where all runs are on one problem.
        overhead: Microseconds of CPU time for an evaluation.
    """

    dim: int
    method: str
    runs: int
    crashes: int
    share: float = math.nan
    ratio: Ratio = Ratio(math.nan, math.nan, math.nan)
    value: float = math.nan
    overhead: float = math.nan


class Comparison:
    """What `compare` returns. `print` shows the table.

    Args:
        runs: A run for each case and method.
        suite: What they ran on.
        versions: Those of Python and the libraries, by name.

    Attributes:
        rows: The table: a `Row` for each dimension and method.
        runs: Every run, with its trace.
        crashes: The runs that crashed.
        methods: The labels, of which the first is the base of the ratios.
        dims: The numbers of variables.
        problems: The names of the problems.

    Examples:
        >>> import asktell
        >>> comparison = asktell.compare("cmaes,cem", lambda x: x @ x, dims=2, budget=50, seeds=2)
        >>> [(row.method, row.runs) for row in comparison.rows]
        [('cmaes', 2), ('cem', 2)]
        >>> comparison.hits("cem", 2).shape
        (2, 51)
    """

    def __init__(self, runs: list[Run], suite: Suite, versions: dict[str, str]) -> None:
        runs = _with_hypervolumes(runs, suite) if suite.objectives > 1 else runs
        self.runs, self.suite, self.versions = runs, suite, versions
        self.methods = list(dict.fromkeys(run.method for run in runs))
        self.dims = list(dict.fromkeys(run.case.dim for run in runs))
        self.problems = list(dict.fromkeys(run.case.problem for run in runs))
        self.crashes = [run for run in runs if run.crash]
        self._groups: dict[tuple[str, int], list[Run]] = defaultdict(list)
        for run in runs:
            self._groups[run.method, run.case.dim].append(run)
        self._relative = {dim: self._relative_targets(dim) for dim in self.dims}
        self.rows = [self._row(method, dim) for dim in self.dims for method in self.methods]

    def select(self, method: str, dim: int) -> list[Run]:
        """The runs of one method, in the same order of cases for every method.

        Args:
            method: The method's label.
            dim: The number of variables.
        """
        if (method, dim) not in self._groups:
            raise KeyError(f"there are runs of {self.methods} at {self.dims} variables only")
        return self._groups[method, dim]

    def crashed(self, method: str, dim: int) -> int:
        """How many of the runs that `select` gives crashed."""
        return sum(bool(run.crash) for run in self.select(method, dim))

    def targets(self, run: Run) -> np.ndarray:
        """The losses that `run` was to reach, from the easiest to the hardest."""
        if run.optimum is None:
            return self._relative[run.case.dim]
        return run.optimum + self.suite.precisions

    def hits(self, method: str, dim: int) -> np.ndarray:
        """For each run and target, the evaluation that hit it; infinity for a miss.

        Args:
            method: The method's label.
            dim: The number of variables.
        """
        return np.array([first_hits(r.trace, self.targets(r)) for r in self.select(method, dim)])

    def _relative_targets(self, dim: int) -> np.ndarray:
        """With no known optimum: from a typical first value to the best that a run ended with."""
        traces = [
            [loss for _, loss in run.trace if math.isfinite(loss)]
            for method in self.methods
            for run in self.select(method, dim)
        ]
        if not any(traces):
            return np.full(len(PRECISIONS), -np.finfo(float).max)
        best = min(trace[-1] for trace in traces if trace)
        first = float(np.median([trace[0] for trace in traces if trace]))
        return best + max(first - best, 0.0) * (
            _NOISY_SHARES if self.suite.noisy else _EXACT_SHARES
        )

    def _row(self, method: str, dim: int) -> Row:
        runs, base = self.select(method, dim), self.methods[0]
        if crashes := self.crashed(method, dim):
            return Row(dim, method, len(runs), crashes)
        hits = self.hits(method, dim)
        budgets = np.array([run.case.budget for run in runs])
        evaluations = max(sum(run.evaluations for run in runs), 1)
        figures: dict[str, Any] = {
            "share": float(share_hit(hits, budgets.max())),
            "overhead": 1e6 * sum(run.seconds for run in runs) / evaluations,
        }
        if len(self.problems) == 1:
            figures["value"] = float(np.median([self._final(run) for run in runs]))
        if method != base and not self.crashed(base, dim):
            figures["ratio"] = evaluation_ratio(hits, self.hits(base, dim), budgets)
        return Row(dim, method, len(runs), 0, **figures)

    def _final(self, run: Run) -> float:
        return self.suite.sign * (run.trace[-1][1] if run.trace else math.inf)

    def cells(self) -> list[list[str]]:
        """The summary as text, with its header first."""
        lines = [self._line(row) for row in self.rows]
        return [list(lines[0]), *(list(line.values()) for line in lines)]

    def _line(self, row: Row) -> dict[str, str]:
        figures = {
            "targets hit": f"{row.share:.1%}",
            "evaluation ratio (95 %)": "1" if row.method == self.methods[0] else str(row.ratio),
            "median value": f"{row.value:.6g}",
            "overhead, us": f"{row.overhead:.0f}",
        }
        if len(self.problems) > 1:
            del figures["median value"]
        if row.crashes:
            figures = dict.fromkeys(figures, "-") | {"targets hit": f"crashed in {row.crashes}"}
        return {"variables": str(row.dim), "method": row.method, "runs": str(row.runs), **figures}

    def notes(self) -> list[str]:
        """How to read the summary, and each method's first crash."""
        notes = [
            f"Evaluation ratio: a method's evaluations over those of {self.methods[0]}, to hit the "
            "same targets. Above 1, it needs more."
        ]
        if self.suite.objectives > 1:
            notes.append("Values are hypervolumes, with the front scaled to fit the unit box.")
        if self.suite.noisy:
            notes.append(f"Values are means of {self.suite.repeats} fresh evaluations.")
        if reused := sum(run.reused for run in self.runs):
            total = len(self.runs)
            notes.append(f"{reused} of {total} runs were kept from earlier, in {kept.FILE_NAME}.")
        for method in self.methods:
            if run := next((run for run in self.crashes if run.method == method), None):
                where = f"{run.case.problem}, {run.case.dim} variables, seed {run.case.seed}"
                notes.append(f"{method} crashed, first on {where}: {run.crash}")
        return notes

    def __str__(self) -> str:
        table = self.cells()
        widths = [max(map(len, column)) for column in zip(*table)]
        aligns = [str.ljust if name == "method" else str.rjust for name in table[0]]
        lines = ["  ".join(a(cell, w) for a, cell, w in zip(aligns, row, widths)) for row in table]
        return "\n".join([self.suite.title, "", *lines, "", *self.notes()])

    __repr__ = __str__

    def records(self) -> list[dict[str, Any]]:
        """The summary, a dict a row, as `pandas.DataFrame` takes it."""
        return [
            row._asdict() | dict(zip(["ratio", "ratio_low", "ratio_high"], row.ratio))
            for row in self.rows
        ]

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write the CSV files and the HTML report. Only earlier such files are replaced.

        Args:
            folder: Where to write them. It is made if need be.

        Returns:
            The path of the report.
        """
        folder = Path(folder).expanduser()
        files.check_folder(folder)
        folder.mkdir(parents=True, exist_ok=True)
        files.write_table(folder / "summary.csv", self.records())
        files.write_table(folder / "runs.csv", map(self._run_record, self.runs))
        files.write_table(folder / "traces.csv", self._trace_records())
        report = folder / files.REPORT
        report.write_text(render(self), encoding="utf-8", errors="backslashreplace")
        return report

    def _run_record(self, run: Run) -> dict[str, object]:
        record = {"method": run.method, **run.case._asdict(), "evaluations": run.evaluations}
        record |= {"overhead_seconds": run.seconds, "crash": run.crash}
        if run.optimum is not None:
            record["optimum"] = self.suite.sign * run.optimum
        if not run.crash:
            record["value"] = self._final(run)
            record["targets_hit"] = int(np.isfinite(first_hits(run.trace, self.targets(run))).sum())
        return record

    def _trace_records(self) -> Iterator[dict[str, object]]:
        for run in self.runs:
            key = {"method": run.method, **run.case._asdict()}
            for evaluations, loss in run.trace:
                yield key | {"evaluations": evaluations, "value": self.suite.sign * loss}


def _with_hypervolumes(runs: list[Run], suite: Suite) -> list[Run]:
    """Runs on one problem are measured in one box, and against the best of them."""
    boxes = {case: suite.box(case) for case in suite.cases}
    rivals: dict[object, list[int]] = defaultdict(list)
    for i, run in enumerate(runs):
        rivals[run.case if boxes[run.case] else run.case.dim].append(i)
    measured = list(runs)
    for group in rivals.values():
        losses = np.array([row[1:] for i in group for row in runs[i].arrivals])
        losses = losses if len(losses) else np.zeros((1, suite.objectives))  # all have failed
        box = boxes[runs[group[0]].case] or box_around(losses)
        traces = [trace_of(runs[i].arrivals, box) for i in group]
        best = min((trace[-1][1] for trace in traces if trace), default=0.0)
        for i, trace in zip(group, traces):
            measured[i] = dataclasses.replace(runs[i], trace=trace, optimum=best)
    return measured
