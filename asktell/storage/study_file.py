"""A checkpoint as the processes of a study use it: a short transaction at a time.

No call reads more rows than it returns, so none slows down as the history grows.
"""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from asktell.errors import SavedFileError

from . import database, tables
from .database import Row, explained
from .format1.checkpoints import upgrade
from .staging import StagingArea, staged_rows

_BUSY_SECONDS = 3600.0  # a thousand jobs may start at once, and each must get its turn


class PendingRow(NamedTuple):
    candidate: int
    since: float  # the Unix time of asking
    x: bytes | str
    seed: int
    lost: bool = False


class StudyFile:
    """Holds nothing open between transactions, so it may be forked or pickled."""

    def __init__(self, path: str | os.PathLike[str], columns: Sequence[str]) -> None:
        self.name, self.path = os.fspath(path), database.located(path)
        self._columns = columns

    @property
    def is_empty(self) -> bool:
        """Also true if its maker was killed before the first commit."""
        if not self.path.exists():
            return True
        with database.reading(self.path, self.name, _BUSY_SECONDS) as db:
            return database.format_version(db, self.path, self.name) is None

    @contextlib.contextmanager
    def reading(self) -> Iterator[Transaction]:
        self._check_exists()
        with database.reading(self.path, self.name, _BUSY_SECONDS) as db:
            if database.format_version(db, self.path, self.name) is None:
                raise SavedFileError(f"{self.name} is empty, and not a study")
            yield Transaction(db, self.name, self._columns)

    @contextlib.contextmanager
    def writing(self, create: bool = False) -> Iterator[Transaction]:
        """All of the block's changes are on the disk when it ends, or none if it raises."""
        if not create:
            self._check_exists()
        with (
            explained(self.name),
            database.connected(self.path, _BUSY_SECONDS) as db,
            database.durable_transaction(db),
        ):
            database.check_no_run_holds(self.path, self.name)
            version = database.format_version(db, self.path, self.name)
            if version is None:
                database.create_tables(db, self._columns)
            elif version != database.FORMAT_VERSION:
                upgrade(db, self._columns)
            transaction = Transaction(db, self.name, self._columns, is_new=version is None)
            if database.columns_of(db, "staged"):  # left by a run that was killed
                transaction.append(staged_rows(db))
                StagingArea(db).remove()
            yield transaction

    def _check_exists(self) -> None:
        if not self.path.exists():
            raise FileNotFoundError(
                f"there is no study {self.name}; to make one, give x0 or bounds"
            )


class Transaction:
    """The tables of the file. A row *counts* unless it has been withdrawn."""

    def __init__(
        self, db: sqlite3.Connection, name: str, columns: Sequence[str], is_new: bool = False
    ) -> None:
        self._db, self.name, self._columns, self.is_new = db, name, columns, is_new
        if "candidate" not in database.columns_of(db, "history"):
            raise SavedFileError(f"{name} is not a study, nor a checkpoint of minimize")
        self._cells = {whole: tables.history_cells(db, columns, whole) for whole in (False, True)}

    def settings(self) -> dict[str, object]:
        return tables.read_settings(self._db, self.name)

    def set_settings(self, settings: dict[str, object]) -> None:
        tables.write_settings(self._db, settings)

    def snapshot(self) -> bytes:
        return tables.read_snapshot(self._db, "snapshot")

    def set_snapshot(self, data: bytes) -> None:
        tables.write_snapshot(self._db, data)

    # The history.

    def length(self) -> int:
        """Of the whole history. Any change to it adds a row."""
        return database.history_length(self._db) + len(staged_rows(self._db))

    def counted(self, after: int = 0, whole: bool = False) -> list[Row]:
        """The rows that count, without the first `after` of them; if `whole`, with long vectors."""
        staged = staged_rows(self._db)
        (withdrawn,) = self._one("SELECT count(*) FROM history WHERE candidate IS NULL")
        wanted = database.history_length(self._db) + len(staged) - withdrawn - after
        clause = "WHERE +candidate IS NOT NULL ORDER BY rowid DESC LIMIT ?"  # + avoids the index
        rows = self._select(clause, max(wanted, 0), whole=whole)[::-1] + staged
        if not 0 <= wanted <= len(rows):
            raise database.edited(self.name, "rows of its history are missing")
        return rows[len(rows) - wanted :]

    def row_of(self, candidate: int) -> Row | None:
        return next(iter(self._select("WHERE candidate = ?", candidate)), None)

    def added_rows(self) -> list[Row]:
        """Those for points that were not asked, which took no time that the study knows of."""
        return self._select("WHERE seconds IS NULL AND candidate IS NOT NULL")

    def latest_success(self) -> Row | None:
        clause = "WHERE +candidate IS NOT NULL AND value IS NOT NULL ORDER BY rowid DESC LIMIT 1"
        return next(iter(self._select(clause)), None)

    def longest_seconds(self, latest: int) -> float | None:
        rows = "SELECT seconds FROM history ORDER BY rowid DESC LIMIT ?"
        return self._one(f"SELECT max(seconds) FROM ({rows})", latest)[0]

    def overtaken_below(self, count: int) -> int:
        """Candidates below this id were asked before `count` others whose results are in."""
        query = """SELECT candidate FROM history
            WHERE candidate > (SELECT min(candidate) FROM pending WHERE NOT lost)
            AND seconds IS NOT NULL ORDER BY candidate DESC LIMIT 1 OFFSET ?"""
        return (self._one(query, count - 1) or [0])[0]

    def highest_candidate(self) -> int:
        return self._one("SELECT coalesce(max(candidate), -1) FROM history")[0]

    def append(self, rows: Iterable[Row]) -> None:
        tables.insert_rows(self._db, self._columns, rows)

    def withdraw(self, candidate: int) -> None:
        self._db.execute("UPDATE history SET candidate = NULL WHERE candidate = ?", [candidate])

    def _select(self, clause: str, *parameters: int, whole: bool = True) -> list[Row]:
        query = f"SELECT {self._cells[whole]} FROM history {clause}"
        return self._db.execute(query, parameters).fetchall()

    def _one(self, query: str, *parameters: int) -> tuple:
        return self._db.execute(query, parameters).fetchone()

    # The candidates that are out.

    def pending(self, with_lost: bool = True) -> list[PendingRow]:
        if not database.columns_of(self._db, "pending"):  # format 1
            return []
        return self._pending_where("1" if with_lost else "NOT lost")

    def pending_row(self, candidate: int) -> PendingRow | None:
        return next(iter(self._pending_where("candidate = ?", candidate)), None)

    def _pending_where(self, condition: str, *parameters: int) -> list[PendingRow]:
        cells = ", ".join(PendingRow._fields)
        query = f"SELECT {cells} FROM pending WHERE {condition} ORDER BY candidate"
        return [PendingRow._make(row) for row in self._db.execute(query, parameters)]

    def hand_out(self, rows: Iterable[PendingRow]) -> None:
        self._db.executemany("INSERT OR REPLACE INTO pending VALUES (?, ?, ?, ?, ?)", rows)

    def take_back(self, candidates: Iterable[int]) -> None:
        self._db.executemany("DELETE FROM pending WHERE candidate = ?", zip(candidates))

    def mark_lost(self, candidates: Iterable[int]) -> None:
        self._db.executemany("UPDATE pending SET lost = 1 WHERE candidate = ?", zip(candidates))
