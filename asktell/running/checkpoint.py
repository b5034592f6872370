"""A run's SQLite file: its settings, its history a row at a time, and one snapshot."""

import contextlib
import io
import json
import os
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from asktell import storage
from asktell.errors import SavedFileError

from .fingerprint import describe

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"askt", "big")
_SMALLEST_PAGE = 512
_PIECE = 2**26  # bytes in one row of a snapshot; SQLite refuses a value above a gigabyte
T = TypeVar("T")
Row = Sequence[Any]


class Checkpoint:
    """Opens or creates `path`, and holds it against other runs until closed.

    A file made with other `settings` is refused, except that those named in `may_change` are
    replaced; one with no history yet starts again. `columns` names the cells of a history row:
    numbers, text, bytes or None.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        settings: dict[str, Any],
        columns: Sequence[str],
        may_change: Collection[str] = (),
    ) -> None:
        self._name, file = os.fspath(path), Path(path).expanduser().resolve()
        if not file.parent.is_dir():
            raise FileNotFoundError(f"cannot keep {path}: there is no folder {file.parent}")
        if file.is_dir():
            raise IsADirectoryError(f"checkpoint must name a file; {path!r} is a folder")
        self._insert = f"INSERT INTO history VALUES ({', '.join('?' * len(columns))})"
        with contextlib.ExitStack() as stack, _explained(self._name):
            stack.enter_context(_locked(file, self._name))
            self._db = stack.enter_context(_connected(file, "rwc"))
            described = {name: describe(value) for name, value in settings.items()}
            if _is_checkpoint(self._db, file, self._name):
                self._compare(described, may_change)
            else:
                self._create(described, columns)
            # A commit then survives the process at the cost of a write, with no wait for the disk.
            self._db.execute("PRAGMA journal_mode = WAL")
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._opened = stack.pop_all()

    def _create(self, settings: dict[str, Any], columns: Sequence[str]) -> None:
        with self._transaction():
            self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            self._db.execute("CREATE TABLE settings (json TEXT)")
            self._db.execute("CREATE TABLE snapshot (piece BLOB)")
            quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in columns)
            self._db.execute(f"CREATE TABLE history ({quoted})")
            self._db.execute("INSERT INTO settings VALUES (?)", [json.dumps(settings)])

    def _compare(self, settings: dict[str, Any], may_change: Collection[str]) -> None:
        saved = _read_settings(self._db)
        changed = [name for name in saved | settings if saved.get(name) != settings.get(name)]
        refused = [name for name in changed if name not in may_change]
        if refused and self._db.execute("SELECT 1 FROM history").fetchone():
            differences = "; ".join(
                f"{name} was {saved.get(name)!r:.200} and is now {settings.get(name)!r:.200}"
                for name in refused
            )
            raise OtherSettings(
                f"{self._name} belongs to a run with other settings: {differences}. "
                "Restore them, or name another checkpoint file",
                refused,
            )
        if changed:
            with self._transaction():
                self._db.execute("UPDATE settings SET json = ?", [json.dumps(settings)])
                self._db.execute("DELETE FROM snapshot WHERE ?", [bool(refused)])

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[None]:
        with _explained(self._name), self._db:
            self._db.execute("BEGIN")
            yield

    def append(self, *rows: Row) -> None:
        """Add rows to the history, all or none."""
        if len(rows) > 1:
            with self._transaction():
                self._db.executemany(self._insert, rows)
        elif rows:
            try:
                self._db.execute(self._insert, rows[0])
            except sqlite3.DatabaseError as error:
                raise _explain(error, self._name) from error

    def rows(self, after: int = 0) -> list[Row]:
        """The history in the order of writing, without its first `after` rows."""
        query = "SELECT * FROM history WHERE rowid > ? ORDER BY rowid"
        with _explained(self._name):
            return self._db.execute(query, [after]).fetchall()

    def save(self, thing: Any, rows: Iterable[Row] = (), keep: int | None = None) -> None:
        """In one step: replace the snapshot, cut the history to `keep` rows, and add `rows`."""
        file = io.BytesIO()
        storage.write(thing, file)
        data = file.getbuffer()
        pieces = ([data[start : start + _PIECE]] for start in range(0, len(data), _PIECE))
        with self._transaction():
            self._db.execute("DELETE FROM snapshot")
            self._db.executemany("INSERT INTO snapshot VALUES (?)", pieces)
            self._db.execute("DELETE FROM history WHERE rowid > ?", [keep])
            self._db.executemany(self._insert, rows)

    def load(self, expected: type[T]) -> T | None:
        """The snapshot, if there is one."""
        with _explained(self._name):
            pieces = self._db.execute("SELECT piece FROM snapshot ORDER BY rowid")
            data = b"".join(piece for (piece,) in pieces)
        return storage.read(io.BytesIO(data), expected, self._name) if data else None

    def close(self) -> None:
        self._opened.close()

    def __enter__(self: T) -> T:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class OtherSettings(ValueError):
    """A checkpoint belongs to another run. `names` are the settings that differ."""

    def __init__(self, message: str, names: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.names = names


def read_history(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A checkpoint's history as columns, for `pandas.DataFrame`. The run may still be going."""
    name, file = os.fspath(path), Path(path).expanduser().resolve()
    if not file.is_file():
        raise FileNotFoundError(f"there is no checkpoint {name}")
    with _explained(name), _connected(file, "rw") as db:
        if not _is_checkpoint(db, file, name):
            return {}
        cursor = db.execute("SELECT * FROM history ORDER BY rowid")
        names, rows = [column[0] for column in cursor.description], cursor.fetchall()
    columns: dict[str, Any] = {}
    for position, column in enumerate(names):
        cells = [row[position] for row in rows]
        spread = _spread(column, cells) if column in ("x", "constraints") else {column: cells}
        for label, values in spread.items():
            columns[f"{column}_{label}" if label in columns else label] = values
    return columns


def _spread(column: str, cells: list[Any]) -> dict[str, Any]:
    """A column for each element of vectors (bytes) or of named values (JSON)."""
    first = next((cell for cell in cells if cell is not None), b"")
    if isinstance(first, str):
        points = [json.loads(cell) for cell in cells]
        return {name: [point[name] for point in points] for name in points[0]}
    absent = np.full(len(first) // 8, np.nan, "<f8").tobytes()
    flat = np.frombuffer(bytearray().join(cell or absent for cell in cells), "<f8")
    table = flat.reshape(len(cells), len(first) // 8)
    return {f"{column.removesuffix('s')}{index}": values for index, values in enumerate(table.T)}


def _connected(file: Path, mode: str, wait: float = 5.0) -> contextlib.closing[sqlite3.Connection]:
    uri = f"{file.as_uri()}?mode={mode}"
    return contextlib.closing(sqlite3.connect(uri, timeout=wait, isolation_level=None, uri=True))


@contextlib.contextmanager
def _locked(file: Path, name: str) -> Iterator[None]:
    """The lock is on a file of its own, so that the history can be read during a run."""
    lock_file = file.with_name(f"{file.name}-lock")
    with _connected(lock_file, "rwc", wait=0.2) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.OperationalError as error:
            if "locked" not in str(error):
                raise
            raise RuntimeError(f"{name} is in use by another run, which has locked it") from None
        try:
            yield
        finally:
            with contextlib.suppress(OSError):  # Windows cannot remove an open file
                lock_file.unlink()


def _is_checkpoint(db: sqlite3.Connection, file: Path, name: str) -> bool:
    """True for a sound checkpoint and false for an empty file. Anything else raises."""
    if file.stat().st_size % _SMALLEST_PAGE:
        raise SavedFileError(f"{name} is truncated or not an asktell checkpoint")
    (application,), (version,), (tables,) = (
        db.execute(f"PRAGMA {field}").fetchone()
        for field in ("application_id", "user_version", "schema_version")
    )
    if not (application or version or tables):
        return False
    if application != _APPLICATION_ID:
        raise SavedFileError(f"{name} is a database, but not an asktell checkpoint")
    if version > FORMAT_VERSION:
        raise SavedFileError(
            f"{name} has checkpoint version {version}, newer than version {FORMAT_VERSION} "
            "that this asktell reads; upgrade asktell"
        )
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise SavedFileError(f"{name} is truncated or damaged")
    return True


def _read_settings(db: sqlite3.Connection) -> dict[str, Any]:
    return dict(json.loads(db.execute("SELECT json FROM settings").fetchone()[0]))


def _explain(error: sqlite3.DatabaseError, name: str) -> Exception:
    if isinstance(error, sqlite3.OperationalError):
        return OSError(
            f"cannot use the checkpoint {name}: {error}. What it holds is safe; check the free "
            "space and permissions, then repeat the call to go on"
        )
    return SavedFileError(f"{name} is truncated, damaged or not an asktell checkpoint ({error})")


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.ProgrammingError:
        raise
    except sqlite3.DatabaseError as error:
        raise _explain(error, name) from error
