"""A run's checkpoint: its settings, its history a row at a time, and a recent snapshot."""

import contextlib
import io
import math
import os
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from . import archive, database, tables
from .database import Cell, Row, edited, explained
from .fingerprint import agrees, describe
from .format1.checkpoints import upgrade
from .savable import Recordable
from .staging import StagingArea, can_stage, staged_rows

_MOST_SECONDS_AT_RISK = 1.0  # of work, in a power cut


class OtherSettings(ValueError):
    """A checkpoint belongs to another run."""


def changed_setting(
    name: str,
    saved: Mapping[str, object],
    settings: Mapping[str, object],
    defaults: Mapping[str, object],
) -> str | None:
    """How a setting differs from its saved description, if it does."""
    before = saved.get(name, describe(defaults.get(name)))
    now = settings.get(name, defaults.get(name))
    if agrees(before, now):
        return None
    return f"{name} was {before!r:.200} and is now {describe(now)!r:.200}"


class Checkpoint:
    """Opens or creates `path`, and holds it against other runs until closed.

    A file made with other `settings` is refused, unless it has no history yet: then it starts
    again. A setting that one side lacks is compared by its entry in `defaults`, or else as None.
    Those named in `may_change` are not compared, and the next `save` writes them. `columns` names
    the cells of a history row: numbers, text, bytes or None.

    Attributes:
        settings: The descriptions of this run's settings.
        saved_settings: Those that the file holds.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: Mapping[str, object],
        columns: Sequence[str],
        may_change: Collection[str] = (),
        defaults: Mapping[str, object] | None = None,
    ) -> None:
        self.name, file = os.fspath(path), database.located(path)
        self.settings = {name: describe(value) for name, value in settings.items()}
        self._columns = list(columns)
        self._committed_at = -math.inf
        self._seconds_at_risk = 0.0
        self._length = 0
        with contextlib.ExitStack() as stack, explained(self.name):
            stack.enter_context(database.held_by_one_run(file, self.name))
            self._db = stack.enter_context(database.connected(file))
            self._staging = StagingArea(self._db)
            self._version = database.format_version(self._db, file, self.name)
            if self._version is None:
                self._start_afresh()
            else:
                database.check_pages(self._db, self.name)
                self.saved_settings = tables.read_settings(self._db, self.name)
                self._compare(settings, may_change, defaults or {})
                self._check_history()
            self._opened = stack.pop_all()

    def _start_afresh(self) -> None:
        self._db.execute("PRAGMA auto_vacuum = FULL")  # gives back the staging area's pages
        with database.durable_transaction(self._db):
            for table in database.TABLES:
                self._db.execute(f"DROP TABLE IF EXISTS {table}")
            database.create_tables(self._db, self._columns)
            self._write_settings()
        self._version = database.FORMAT_VERSION

    def _write_settings(self) -> None:
        tables.write_settings(self._db, self.settings)
        self.saved_settings = dict(self.settings)

    def _compare(
        self,
        settings: Mapping[str, object],
        may_change: Collection[str],
        defaults: Mapping[str, object],
    ) -> None:
        differences = [
            difference
            for name in self.saved_settings | self.settings
            if name not in may_change
            if (difference := changed_setting(name, self.saved_settings, settings, defaults))
        ]
        if differences and (database.history_length(self._db) or self.has_pending):
            raise OtherSettings(
                f"{self.name} belongs to a run with other settings: {'; '.join(differences)}. "
                "Restore them, or name another checkpoint file"
            )
        if differences:
            self._start_afresh()

    @property
    def has_pending(self) -> bool:
        """Whether the file is a study whose candidates are out."""
        is_possible = database.columns_of(self._db, "pending")
        return bool(is_possible and self._db.execute("SELECT 1 FROM pending").fetchone())

    def _check_history(self) -> None:
        self._length = database.history_length(self._db)
        if self._db.execute("SELECT count(*) FROM history").fetchone() != (self._length,):
            raise edited(self.name, "rows of its history were deleted")
        missing = set(self._columns) - set(database.columns_of(self._db, "history"))
        if missing and self._version == database.FORMAT_VERSION:
            raise edited(self.name, f"its history lacks the column {min(missing)}")

    @contextlib.contextmanager
    def _commit(self) -> Iterator[None]:
        """A durable transaction, which first moves the staged rows into the history."""
        with explained(self.name), database.durable_transaction(self._db):
            if self._version != database.FORMAT_VERSION:
                upgrade(self._db, self._columns)
            self._insert(self._staging.take())
            yield
            self._length = database.history_length(self._db)
        self._version = database.FORMAT_VERSION
        self._committed_at, self._seconds_at_risk = time.monotonic(), 0.0

    def _insert(self, rows: Iterable[Row]) -> None:
        tables.insert_rows(self._db, self._columns, rows)

    def append(self, *rows: Row, seconds: float = math.inf) -> None:
        """Add rows to the history. They are in the file when this returns.

        It also waits until they are on the disk, unless they were quick to get: `seconds` is what
        losing them would cost.
        """
        self._seconds_at_risk += seconds
        waited = time.monotonic() - self._committed_at
        is_quick = self._seconds_at_risk < _MOST_SECONDS_AT_RISK and waited < _MOST_SECONDS_AT_RISK
        is_quick = is_quick and can_stage(rows)
        with explained(self.name):
            if is_quick and self._staging.add(self._length + 1, rows):
                self._length += len(rows)
                return
        with self._commit():
            self._insert(rows)
            if is_quick:
                self._staging.grow(rows)

    def rows(self, after: int = 0) -> list[Row]:
        """The history in the order of writing, without its first `after` rows or long vectors."""
        return self._select(self._columns, "WHERE rowid > ? ORDER BY rowid", after)

    def row(self, number: int, whole: bool = False) -> Row:
        """One row of the history, if `whole` with a long vector. The first has the number 1."""
        return self._select(self._columns, "WHERE rowid = ?", number, whole=whole)[0]

    def column(self, name: str) -> list[Cell]:
        return [cell for (cell,) in self._select([name], "ORDER BY rowid")]

    def _select(
        self, columns: Sequence[str], clause: str, *parameters: int, whole: bool = False
    ) -> list[Row]:
        with explained(self.name):
            if staged_rows(self._db):
                self._settle()
            cells = tables.history_cells(self._db, columns, whole)
            return self._db.execute(f"SELECT {cells} FROM history {clause}", parameters).fetchall()

    def save(
        self,
        thing: Recordable,
        rows: Iterable[Row] = (),
        candidates: Mapping[int, int | None] | None = None,
        keep_earlier: bool = False,
    ) -> None:
        """In one step: replace the snapshot and the settings, and add `rows` to the history.

        `candidates` gives, by row number, new cells for the column of that name. With
        `keep_earlier`, the snapshot that is replaced becomes the earlier one.
        """
        file = io.BytesIO()
        archive.write(thing, file)
        with self._commit():
            if keep_earlier:
                self._db.execute("DELETE FROM earlier_snapshot")
                self._db.execute(
                    "INSERT INTO earlier_snapshot SELECT * FROM snapshot ORDER BY rowid"
                )
            tables.write_snapshot(self._db, file.getbuffer())
            for number, candidate in (candidates or {}).items():
                update = "UPDATE history SET candidate = ? WHERE rowid = ?"
                self._db.execute(update, [candidate, number])
            self._insert(rows)
            if self.settings != self.saved_settings:
                self._write_settings()

    def load[T: Recordable](self, expected: type[T], earlier: bool = False) -> T | None:
        """The snapshot, or the earlier one, if there is one."""
        if earlier and self._version != database.FORMAT_VERSION:
            return None
        table = "earlier_snapshot" if earlier else "snapshot"
        with explained(self.name):
            data = tables.read_snapshot(self._db, table)
        return archive.read(io.BytesIO(data), expected, self.name) if data else None

    def _settle(self) -> None:
        """Leave every row in the history."""
        with self._commit():
            self._staging.remove()

    def close(self) -> None:
        # On a full disk the staged rows stay where they are, and the next run finds them.
        with self._opened, contextlib.suppress(OSError), explained(self.name):
            if database.columns_of(self._db, "staged"):
                self._settle()

    def __enter__(self) -> Checkpoint:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
