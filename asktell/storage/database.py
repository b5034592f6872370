"""The SQLite file behind a checkpoint: opening it, recognizing it, and explaining its errors.

docs/file-format.md describes the tables.
"""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from asktell.errors import SavedFileError

FORMAT_VERSION = 2
TABLES = ("settings", "snapshot", "earlier_snapshot", "history", "pending", "staged")
Cell = int | float | str | bytes | None
Row = Sequence[Cell]

_APPLICATION_ID = int.from_bytes(b"askt", "big")
_SMALLEST_PAGE = 512  # SQLite writes whole pages
_BUSY_SECONDS = 60.0  # a reader and a writer take turns, and a long history is slow to read
_RIVAL_SECONDS = 0.2  # for a run that is just ending to let go of its lock
_JOURNALS = ("-wal", "-journal")
_SYNCHRONOUS = "EXTRA"  # a commit also waits for the removal of its journal


def located(path: str | os.PathLike[str]) -> Path:
    file = Path(path).expanduser().resolve()
    if not file.parent.is_dir():
        raise FileNotFoundError(f"cannot keep {path}: there is no folder {file.parent}")
    if file.is_dir():
        raise IsADirectoryError(f"a checkpoint or study must name a file; {path!r} is a folder")
    return file


def connected(file: Path, wait: float = _BUSY_SECONDS) -> contextlib.closing[sqlite3.Connection]:
    """By its plain path: SQLite refuses the URI of a Windows share."""
    return contextlib.closing(sqlite3.connect(file, timeout=wait, isolation_level=None))


@contextlib.contextmanager
def reading(file: Path, name: str, wait: float = _BUSY_SECONDS) -> Iterator[sqlite3.Connection]:
    """A view of the file that no writer changes, also in a read-only folder."""
    with contextlib.ExitStack() as stack, explained(name):
        try:
            db = _begin_reading(stack.enter_context(connected(file, wait)))
        except sqlite3.OperationalError:
            if os.access(file.parent, os.W_OK) and os.access(file, os.W_OK):
                raise
            # SQLite has to write in order to read a file of format 1, or one killed in mid-commit.
            copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "copy")
            for suffix in ("", *_JOURNALS):
                if os.path.exists(f"{file}{suffix}"):
                    shutil.copyfile(f"{file}{suffix}", f"{copy}{suffix}")
            db = _begin_reading(stack.enter_context(connected(copy)))
        yield db


def _begin_reading(db: sqlite3.Connection) -> sqlite3.Connection:
    db.execute("BEGIN")
    db.execute("PRAGMA schema_version")  # the first read takes the lock
    return db


@contextlib.contextmanager
def durable_transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Changes that are on the disk when the block ends, all or none.

    A rollback journal, unlike a write-ahead log, leaves every commit in the one file and needs
    no shared memory, which network file systems lack.
    """
    db.execute("PRAGMA journal_mode = DELETE")
    db.execute(f"PRAGMA synchronous = {_SYNCHRONOUS}")
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def format_version(db: sqlite3.Connection, file: Path, name: str) -> int | None:
    """The version of a checkpoint, or None for an empty file. Anything else raises."""
    application, version, schema_changes = (
        db.execute(f"PRAGMA {field}").fetchone()[0]
        for field in ("application_id", "user_version", "schema_version")
    )
    if file.stat().st_size % _SMALLEST_PAGE:
        raise SavedFileError(f"{name} is truncated or not an asktell checkpoint")
    if not (application or version or schema_changes):
        return None
    if application != _APPLICATION_ID:
        raise SavedFileError(f"{name} is a database, but not an asktell checkpoint")
    if version > FORMAT_VERSION:
        raise SavedFileError(
            f"{name} has checkpoint version {version}, newer than version {FORMAT_VERSION} "
            "that this asktell reads; upgrade asktell"
        )
    return int(version)


def check_pages(db: sqlite3.Connection, name: str) -> None:
    """Raise if the file is damaged. This reads all of it."""
    if db.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
        raise SavedFileError(f"{name} is truncated or damaged")


def create_tables(db: sqlite3.Connection, columns: Sequence[str]) -> None:
    """Add those tables of the present format that the file lacks."""
    db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
    db.execute("CREATE TABLE IF NOT EXISTS settings (json TEXT)")
    db.execute("CREATE TABLE IF NOT EXISTS snapshot (piece BLOB)")
    db.execute("CREATE TABLE IF NOT EXISTS earlier_snapshot (piece BLOB)")
    db.execute(f"CREATE TABLE IF NOT EXISTS history ({', '.join(map(quoted, columns))})")
    if "candidate" in columns:
        db.execute("CREATE INDEX IF NOT EXISTS history_by_candidate ON history (candidate)")
        cells = "candidate INTEGER PRIMARY KEY, since REAL, x, seed INTEGER, lost INTEGER"
        db.execute(f"CREATE TABLE IF NOT EXISTS pending ({cells})")


def columns_of(db: sqlite3.Connection, table: str) -> list[str]:
    """The names of a table's columns; none if there is no such table."""
    return [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]


def history_length(db: sqlite3.Connection) -> int:
    """Rows are numbered from 1 and never deleted, so this need not count them."""
    return db.execute("SELECT max(rowid) FROM history").fetchone()[0] or 0


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


@contextlib.contextmanager
def held_by_one_run(file: Path, name: str) -> Iterator[None]:
    """The lock is on a file of its own, so that the history can be read during a run."""
    lock_file = _lock_file(file)
    with connected(lock_file, wait=_RIVAL_SECONDS) as lock:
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


def check_no_run_holds(file: Path, name: str) -> None:
    if _lock_file(file).exists():
        with held_by_one_run(file, name):
            pass


def _lock_file(file: Path) -> Path:
    return file.with_name(f"{file.name}-lock")


def edited(name: str, symptom: object) -> SavedFileError:
    return SavedFileError(f"{name} has been edited or damaged: {symptom}")


@contextlib.contextmanager
def explained(name: str) -> Iterator[None]:
    """Turn SQLite's errors into ones that say whether the file or the system is at fault."""
    try:
        yield
    except sqlite3.ProgrammingError:
        raise
    except sqlite3.OperationalError as error:
        if str(error).startswith(("no such", "Could not decode")):  # a table or column; text
            raise edited(name, error) from error
        raise OSError(
            f"cannot use the checkpoint {name}: {error}. What it holds is safe; check the free "
            "space and permissions, then repeat the call to go on"
        ) from error
    except sqlite3.DatabaseError as error:
        raise SavedFileError(
            f"{name} is truncated, damaged or not an asktell checkpoint ({error})"
        ) from error
