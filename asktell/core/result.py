"""What a run reports, and the record that it is made from."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.storage import Savable

from .batch import Draw

HISTORY_VARIABLES = 20


class Progress(NamedTuple):
    """The run after `evaluations`. `x` holds the recommendation's first 20 variables."""

    evaluations: int
    value: float
    sigma: float | None
    x: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Result:
    """The recommendation `x` with its `value`, in the user's sign, and how the run went."""

    x: Any
    value: float
    standard_error: float | None
    feasible: bool
    evaluations: int
    failures: int
    stop_reason: str | None
    notes: list[str]
    history: list[Progress] = field(repr=False)
    names: list[str] = field(repr=False)


class Verdict(Savable):
    """A row with its loss, and by how much it breaks its constraints."""

    def __init__(
        self, row: Array, loss: float, violation: float = 0.0, error: float | None = None
    ) -> None:
        self.row = row
        self.loss = loss
        self.violation = violation
        self.error = error


class Record(Savable):
    """Counts, the best candidate seen, and a history that grows with the log of the run."""

    _transient = ("_shown",)
    _shown: list[Progress] | None = None

    def __init__(self, start: Array) -> None:
        self.evaluations = 0
        self.failures = 0
        self.best = Verdict(start, math.nan)
        self.improved_at = 0
        self._rank = (math.inf, math.inf, math.inf)
        self.history: list[tuple[int, float, float | None, Array]] = []
        self.next_entry = 0.0

    def add(self, draw: Draw, start: int, losses: np.ndarray, constraints: Any) -> int:
        """Count consecutive candidates of `draw`, and return how many failed."""
        self.evaluations += len(losses)
        failures = int(np.count_nonzero(np.isnan(losses)))
        self.failures += failures
        if failures == len(losses):
            return failures
        i, violation = best_of(losses, constraints)
        # The id settles ties, so that the order of telling does not.
        rank = (violation, float(losses[i]), draw.key + start + i)
        if rank < self._rank:
            if rank[:2] < self._rank[:2]:
                self.improved_at = self.evaluations
            self._rank = rank
            self.best = Verdict(draw.fresh_rows(start + i, start + i + 1)[0], rank[1], violation)
        return failures

    def log(self, verdict: Verdict, sigma: float | None) -> None:
        row = verdict.row
        row = row if len(row) <= HISTORY_VARIABLES else arrays.copy(row[:HISTORY_VARIABLES])
        self.history.append((self.evaluations, verdict.loss, sigma, row))
        self.next_entry = self.evaluations * 1.02

    def progress(self, now: Verdict, sigma: float | None, sign: float) -> list[Progress]:
        """The history up to `now`. Callbacks ask often, so old entries are converted once."""
        if not self.evaluations:
            return []
        shown = self._shown = self._shown or []
        latest = (self.evaluations, now.loss, sigma, now.row[:HISTORY_VARIABLES])
        entries = [*self.history[len(shown) :], latest]
        *new, last = (Progress(n, sign * loss, s, tuple(x.tolist())) for n, loss, s, x in entries)
        shown += new
        repeated = bool(shown) and shown[-1].evaluations == last.evaluations
        return [*shown[: len(shown) - repeated], last]


def violations(constraints: np.ndarray | None, count: int) -> np.ndarray:
    """By how much each candidate breaks its constraints, summed."""
    return np.zeros(count) if constraints is None else np.maximum(constraints, 0).sum(axis=1)


def best_of(losses: np.ndarray, constraints: np.ndarray | None) -> tuple[int, float]:
    """The best candidate's index and violation: feasible before infeasible, failures last."""
    i = int(losses.argmin())  # a NaN, if there is one
    if constraints is None and not math.isnan(losses[i]):
        return i, 0.0
    excess = violations(constraints, len(losses))
    i = int(np.lexsort((losses, excess, np.isnan(losses)))[0])
    return i, float(excess[i])
