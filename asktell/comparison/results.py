"""The outcome of a comparison, and its tables."""

import csv
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .measures import Ratio, evaluation_ratio, share_hit
from .problem import PRECISIONS, first_hits
from .runs import Run
from .suites import Suite


class Row(NamedTuple):
    """One method at one dimension. A method that crashed has no figures."""

    dim: int
    method: str
    runs: int
    crashes: int
    share: float = math.nan  # of targets hit
    ratio: Ratio = Ratio(math.nan, math.nan, math.nan)  # its evaluations over the first method's
    value: float = math.nan  # the median at the end, where all runs are on one problem
    overhead: float = math.nan  # microseconds of CPU for an evaluation


class Comparison:
    """What `compare` returns. `print` shows the table."""

    def __init__(self, runs: list[Run], suite: Suite, versions: dict[str, str]) -> None:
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
        """The runs of one method, in the same order of cases for every method."""
        return self._groups[method, dim]

    def crashed(self, method: str, dim: int) -> int:
        return sum(bool(run.crash) for run in self.select(method, dim))

    def targets(self, run: Run) -> np.ndarray:
        return self._relative[run.case.dim] if run.optimum is None else run.optimum + PRECISIONS

    def hits(self, method: str, dim: int) -> np.ndarray:
        """For each run and target, the evaluation that hit it; infinity for a miss."""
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
        gap = max(float(np.median([trace[0] for trace in traces if trace])) - best, 0.0)
        # Noise hides the small gaps that a logarithmic scale would be spent on.
        steps = np.linspace(1, 0, 53)[1:-1] if self.suite.noisy else PRECISIONS / 10**2.2
        return best + gap * steps

    def _row(self, method: str, dim: int) -> Row:
        runs = self.select(method, dim)
        if crashes := self.crashed(method, dim):
            return Row(dim, method, len(runs), crashes)
        hits, budgets = self.hits(method, dim), np.array([run.case.budget for run in runs])
        evaluations = max(sum(run.evaluations for run in runs), 1)
        row = Row(dim, method, len(runs), 0, float(share_hit(hits, budgets.max())))
        row = row._replace(overhead=1e6 * sum(run.seconds for run in runs) / evaluations)
        if len(self.problems) == 1:
            row = row._replace(value=float(np.median([self._final(run) for run in runs])))
        if method == self.methods[0] or self.crashed(self.methods[0], dim):
            return row
        return row._replace(ratio=evaluation_ratio(hits, self.hits(self.methods[0], dim), budgets))

    def _final(self, run: Run) -> float:
        return self.suite.sign * (run.trace[-1][1] if run.trace else math.inf)

    def cells(self) -> list[list[str]]:
        """The summary as text, with its header first."""
        header = ["variables", "method", "runs", "targets hit", "evaluation ratio (95 %)"]
        table = [[*header, "median value", "overhead, us"]]
        for row in self.rows:
            figures = [
                f"{row.share:.1%}",
                str(row.ratio),
                f"{row.value:.6g}",
                f"{row.overhead:.0f}",
            ]
            if row.crashes:
                figures = [f"crashed in {row.crashes}", "-", "-", "-"]
            elif row.method == self.methods[0]:
                figures[1] = "1"
            table.append([str(row.dim), row.method, str(row.runs), *figures])
        return table if len(self.problems) == 1 else [line[:5] + line[6:] for line in table]

    def notes(self) -> list[str]:
        """How to read the summary, and each method's first crash."""
        notes = [
            f"Evaluation ratio: a method's evaluations over those of {self.methods[0]}, to hit the "
            "same targets. Above 1, it needs more."
        ]
        if self.suite.noisy:
            notes.append(f"Values are means of {self.suite.repeats} fresh evaluations.")
        if reused := sum(run.reused for run in self.runs):
            notes.append(f"{reused} of {len(self.runs)} runs were kept from earlier, in runs.db.")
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
        """The summary, a dict a row."""
        return [
            row._asdict() | dict(zip(["ratio", "ratio_low", "ratio_high"], row.ratio))
            for row in self.rows
        ]

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Write the CSV files and the HTML report, whose path is returned."""
        from .report import render

        folder = Path(folder).expanduser()
        folder.mkdir(parents=True, exist_ok=True)
        summary = self.records()
        _write_csv(folder / "summary.csv", list(summary[0]), (row.values() for row in summary))
        key = ["method", "problem", "dim", "seed", "budget"]
        runs = (
            [
                *(run.method, *run.case, run.evaluations),
                *([None, None] if run.crash else [self._final(run), self._count_hits(run)]),
                *(run.optimum if run.optimum is None else self.suite.sign * run.optimum,),
                *(run.seconds, run.crash),
            ]
            for run in self.runs
        )
        columns = ["evaluations", "value", "targets_hit", "optimum", "overhead_seconds", "crash"]
        _write_csv(folder / "runs.csv", key + columns, runs)
        traces = (
            [run.method, *run.case, evaluations, self.suite.sign * loss]
            for run in self.runs
            for evaluations, loss in run.trace
        )
        _write_csv(folder / "traces.csv", [*key, "evaluations", "value"], traces)
        report = folder / "report.html"
        report.write_text(render(self), encoding="utf-8")
        return report

    def _count_hits(self, run: Run) -> int:
        return int(np.isfinite(first_hits(run.trace, self.targets(run))).sum())


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return "" if isinstance(value, float) and math.isnan(value) else value
