"""From a study's snapshot and the rows after it, the search as it stands."""

import io
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from asktell import arrays, methods, storage
from asktell.core.batch import Batch, ListedDraw, Origin
from asktell.core.optimizer import Optimizer
from asktell.core.sharing import Outcome, SharedSearch
from asktell.core.trials import Columns, Table
from asktell.running.journal import STUDY
from asktell.running.replay import tell_logged_rows
from asktell.running.rows import HistoryRow, as_table, checked_rows, logged_points, read_rows
from asktell.storage.database import edited
from asktell.storage.study_file import PendingRow, Transaction

from .settings import check_size


class State:
    """The search after all the rows of one transaction's view.

    Only a call that changes the search saves it. `tell` just adds rows, which are learned from in
    the order of their ids, so that the order of their arrival between two asks changes nothing.
    """

    def __init__(self, file: Transaction, snapshot: bytes) -> None:
        self._snapshot = snapshot
        self.search = SharedSearch(_load(snapshot, file.name))
        self.settings: dict[str, Any] = file.settings()
        self.saved_evaluations = self.search.opt.evaluations
        self._length: int | None = None  # of the history, once rows after the snapshot are learned
        self._is_changed = False

    def refreshed(self, file: Transaction) -> State:
        """Itself if it is still good, which saves loading. It may have to `catch_up`."""
        snapshot = file.snapshot()
        is_good = snapshot == self._snapshot and self._length in (None, file.length())
        if self._is_changed or not is_good:
            return State(file, snapshot)
        self.settings = file.settings()
        return self

    @property
    def origin(self) -> Origin:
        return self.search.origin

    @property
    def is_study(self) -> bool:
        """If not, `minimize` was the last to write the file."""
        return STUDY in self.settings

    def catch_up(self, file: Transaction) -> None:
        if self._length is None:
            rows = checked_rows(file.counted(self.saved_evaluations, whole=True), file.name)
            if rows:
                self._is_changed = True  # should learning be interrupted
                self._learn(rows if self.is_study else self._replay(rows, file), file)
                self._length, self._is_changed = file.length(), False
        search = self.search
        search.expect(len(self.pending(file, with_lost=False)), file.highest_candidate() + 1)
        if self.is_study and (began := self.settings[STUDY].get("began")):
            search.set_seconds(time.time() - began)

    def _replay(self, rows: list[HistoryRow], file: Transaction) -> list[HistoryRow]:
        """Ask again what `minimize` asked after its snapshot. Returns the rows still untold."""
        asynchronous = bool(self.settings.get("asynchronous"))
        opt = self.search.opt
        told, untold = tell_logged_rows(opt, rows, asynchronous)
        if told + len(untold) < len(rows):  # it asks other candidates than another version did
            opt = _load(self._snapshot, file.name)
            tell_logged_rows(opt, rows[:told], asynchronous)
        self.search = SharedSearch(opt)
        return rows[told:]

    def _learn(self, rows: list[HistoryRow], file: Transaction) -> None:
        rows = sorted(rows, key=lambda row: row.candidate or 0)
        space = self.origin.space
        points = arrays.like(read_rows([row.x for row in rows], space, file.name), space.start)
        for row, point in zip(rows, points):
            constraints = None if row.value is None else row.constraint_values()
            self.search.tell(Outcome(row.candidate or 0, point, row.result(), constraints))

    def pending(self, file: Transaction, with_lost: bool = True) -> list[PendingRow]:
        """After `catch_up`. `minimize` keeps the candidates that it has out in its snapshot."""
        rows = file.pending(with_lost)
        if self.is_study:
            return rows
        own = {row.candidate: row for row in as_pending(self.search.opt.pending)}
        own |= {row.candidate: row for row in rows if not file.row_of(row.candidate)}
        return sorted(own.values())

    def told(self, file: Transaction, whole: bool = False) -> Table:
        """Unless `whole`, without long vectors."""
        return self._table(file, checked_rows(file.counted(whole=whole), file.name), whole)

    def _table(self, file: Transaction, rows: Sequence[HistoryRow], whole: bool = False) -> Table:
        table = as_table(rows, self.origin.space, self.search.goal, file.name, whole)
        return table.select(table.ids.argsort())

    def trials(self, file: Transaction) -> Columns:
        rows = checked_rows(file.counted(), file.name)
        status = {row.candidate: "failed" if row.value is None else "done" for row in rows}
        for out in self.pending(file):
            rows.append(HistoryRow(out.candidate, None, None, None, None, None, out.x, out.seed))
            status[out.candidate] = "lost" if out.lost else "pending"
        rows.sort(key=lambda row: row.candidate or 0)
        others = {
            "status": [status[row.candidate] for row in rows],
            "failure": [row.failure for row in rows],
            "seconds": np.array([row.seconds for row in rows], dtype=float),
        }
        return self._table(file, rows).columns(self.origin.space, self.search.goal, **others)

    def unlearned_ids(self, file: Transaction) -> set[int | None]:
        """Of the rows that the snapshot knows nothing of."""
        rows = file.counted(after=self.saved_evaluations)
        return {HistoryRow._make(row).candidate for row in rows}

    # Changes, within a transaction that writes.

    def become_study(self, file: Transaction) -> None:
        if self.is_study:
            return
        self.catch_up(file)
        pending = self.pending(file)
        file.take_back(row.candidate for row in file.pending())
        file.hand_out(pending)
        self.settings[STUDY] = {}
        if self.search.next_id:
            self.settings[STUDY]["began"] = time.time() - self.search.seconds
        file.set_settings(self.settings)
        self.save(file)

    def begin_for(self, file: Transaction, workers: int) -> None:
        """Before the first candidate: make the method's batches suit so many workers."""
        takes = self.search.options_taken
        may_grow = "popsize" in takes and self.settings.get("popsize") is None
        if "workers" in takes:
            self.begin_again(file, workers=workers)
        elif may_grow and workers > (self.search.popsize or workers):
            self.begin_again(file, popsize=workers + workers % 2)  # some samples come in pairs

    def begin_again(self, file: Transaction, **options: object) -> None:
        """Forget what was learned, and learn from the rows that count now."""
        options = {"noisy": bool(self.settings.get("noisy")), **options}
        self.change()
        self.search = self.search.begun_again(self.told(file, whole=True), options)

    def change(self) -> SharedSearch:
        """The search, which no longer matches the file until it is saved."""
        self._is_changed = True
        return self.search

    def save(self, file: Transaction) -> None:
        self.search.forget_trials()
        self._snapshot = as_snapshot(self.search.opt)
        file.set_snapshot(self._snapshot)
        self.saved_evaluations = self.search.opt.evaluations
        self._length, self._is_changed = None, False


def as_snapshot(opt: Optimizer) -> bytes:
    buffer = io.BytesIO()
    storage.write(opt, buffer)
    return buffer.getvalue()


def _load(snapshot: bytes, name: str) -> Optimizer:
    if not snapshot:
        raise edited(name, "it holds no optimizer")
    opt = storage.read(io.BytesIO(snapshot), Optimizer, name, methods.import_for)
    check_size(opt)
    return opt


def as_pending(batch: Batch) -> list[PendingRow]:
    now = time.time()
    cells = zip(batch.ids, logged_points(batch), batch.seeds)
    return [PendingRow(id_, now, x or b"", seed) for id_, x, seed in cells]


def as_batch(rows: Sequence[PendingRow], origin: Origin, name: str) -> Batch:
    space = origin.space
    points = arrays.like(read_rows([row.x for row in rows], space, name), space.start)
    draws = [ListedDraw(origin, row.candidate, x, row.seed) for row, x in zip(rows, points)]
    return Batch(origin, tuple((draw, 0, 1) for draw in draws))
