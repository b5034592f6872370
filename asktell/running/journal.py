"""How `minimize` uses a checkpoint: every evaluation is logged, and the optimizer now and then.

An optimizer is a function of its results, so a snapshot and the rows after it give its exact
state. A snapshot with n evaluations has been told the first n rows that count.
"""

import math
from collections.abc import Mapping
from time import perf_counter
from typing import Any

from asktell.adapters.function import Evaluated
from asktell.core.batch import Batch
from asktell.core.goals import ScalarGoal
from asktell.core.optimizer import Optimizer
from asktell.storage.checkpoint import Checkpoint
from asktell.storage.database import Cell, edited

from .rows import HistoryRow, as_rows, as_table, checked_rows, read_point

FUNCTIONS = ("objective", "constraints")
# Kept among the settings, though they change as a run goes on.
OBJECTIVE_SINCE = "objective_since"  # the rows before an allowed change of the objective
STUDY = "study"  # present while a `Study` was the last to write the file
LIMITS = "limits"  # what a study's constraints are called, and what they allow
MAY_CHANGE = (*FUNCTIONS, "max_time", OBJECTIVE_SINCE, "paused", STUDY, LIMITS)

_SHORTEST_INTERVAL = 1.0  # seconds between snapshots
_INTERVAL_IN_COSTS = 20  # so that snapshots take at most a twentieth of the time


def is_success(value: Cell) -> bool:
    """A function that is down may return infinity as well as NaN."""
    return isinstance(value, float | int) and math.isfinite(value)


class Journal:
    """The rows and snapshots of one run.

    Attributes:
        counted: The numbers of the rows that counted when the file was opened, or last changed.
        values: The values of all its rows then; that of row n stands at n - 1.
        until_last_success: How many rows count, without those at the end that are no success.
    """

    def __init__(self, checkpoint: Checkpoint, pass_seed: bool) -> None:
        self.checkpoint, self._pass_seed = checkpoint, pass_seed
        since = checkpoint.saved_settings.get(OBJECTIVE_SINCE, 0)
        if not isinstance(since, int):
            raise edited(checkpoint.name, f"{OBJECTIVE_SINCE} is {since!r:.80}")
        checkpoint.settings[OBJECTIVE_SINCE] = since
        if LIMITS in checkpoint.saved_settings:
            checkpoint.settings[LIMITS] = checkpoint.saved_settings[LIMITS]
        self._due = 0.0
        self._in_snapshot = 0  # evaluations
        self._read_history()

    def _read_history(self) -> None:
        candidates = self.checkpoint.column("candidate")
        self.counted = [i + 1 for i, candidate in enumerate(candidates) if candidate is not None]
        self.values = self.checkpoint.column("value")
        self._length = self.until_last_success = len(self.counted)
        for number in reversed(self.counted):
            if is_success(self.values[number - 1]):
                break
            self.until_last_success -= 1

    def row(self, number: int, whole: bool = False) -> HistoryRow:
        """Unless `whole`, without a long vector."""
        row = HistoryRow._make(self.checkpoint.row(number, whole))
        if not row.is_well_formed():
            raise edited(self.checkpoint.name, f"row {number} of its history cannot be read")
        return row

    def failure_reasons(self) -> list[str]:
        """Those that are known, of the rows that count."""
        cells = self.checkpoint.column("failure")
        return [str(reason) for number in self.counted if (reason := cells[number - 1])]

    def point(self, row: HistoryRow, opt: Optimizer) -> Any:
        """Where the row was evaluated, or None if that was too large to log."""
        try:
            return None if row.x is None else read_point(row.x, opt.pending.origin.space)
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            symptom = f"the point of candidate {row.candidate} cannot be read"
            raise edited(self.checkpoint.name, symptom) from error

    def record(
        self, piece: Batch, evaluated: Evaluated, goal: ScalarGoal, asked: int | None, workers: int
    ) -> None:
        rows = as_rows(piece, evaluated, goal, asked, self._pass_seed)
        self.checkpoint.append(*rows, seconds=evaluated.seconds / workers)
        for row in rows:
            self._length += 1
            if is_success(row.value):
                self.until_last_success = self._length

    def snapshot_if_due(self, opt: Optimizer) -> None:
        """Call this only when every logged result has been told."""
        if perf_counter() >= self._due:
            self.snapshot(opt)

    def snapshot(self, opt: Optimizer, candidates: Mapping[int, int | None] | None = None) -> None:
        """`candidates` are new ids by row number; None for a row that is to count no longer."""
        start = perf_counter()
        # If the latest failures prove to be an outage, the run goes on from before them.
        keep_earlier = self._in_snapshot <= self.until_last_success < opt.evaluations
        with opt.internals()[0].trials.set_aside():  # the history has them
            self.checkpoint.save(opt, candidates=candidates, keep_earlier=keep_earlier)
        self._in_snapshot = opt.evaluations
        if candidates:
            self._read_history()
        end = perf_counter()
        self._due = end + max(_INTERVAL_IN_COSTS * (end - start), _SHORTEST_INTERVAL)

    def load(self, most_evaluations: int) -> Optimizer | None:
        """The latest snapshot that has been told no more than so many rows."""
        latest = self.checkpoint.load(Optimizer)
        self._in_snapshot = latest.evaluations if latest else 0
        if self._in_snapshot > len(self.counted):
            raise edited(self.checkpoint.name, "rows of its history are missing")
        if self._in_snapshot <= most_evaluations:
            return latest
        earlier = self.checkpoint.load(Optimizer, earlier=True)
        return earlier if earlier and earlier.evaluations <= most_evaluations else None

    def restore_trials(self, opt: Optimizer) -> None:
        """Give `opt` the rows that it has been told, which no snapshot holds."""
        books = opt.internals()[0]
        numbers = self.counted[: opt.evaluations][-books.trials.most :]
        name, rows = self.checkpoint.name, self.checkpoint.rows(numbers[0] - 1) if numbers else []
        told = checked_rows((rows[number - numbers[0]] for number in numbers), name)
        books.trials.replace(as_table(told, books.space, books.goal, name))
        books.ledger.recount(opt.evaluations + len(opt.pending))  # a study may have lost some

    @property
    def was_paused(self) -> bool:
        """Whether a callback had the optimizer finish, which a resumed run must undo."""
        return bool(self.checkpoint.saved_settings.get("paused"))

    def pause(self, opt: Optimizer) -> None:
        self.checkpoint.settings["paused"] = True
        self.snapshot(opt)
