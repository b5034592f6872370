"""The tables that a checkpoint and a study both read and write."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .database import Row, columns_of, edited, quoted
from .result_columns import SHORT_VECTOR_BYTES

_PIECE_BYTES = 2**26  # in one row of a snapshot; SQLite refuses a value above a gigabyte


def read_settings(db: sqlite3.Connection, name: str) -> dict[str, Any]:
    try:
        [(text,)] = db.execute("SELECT json FROM settings").fetchall()
        settings = json.loads(text)
    except (TypeError, ValueError, RecursionError) as error:
        raise edited(name, "its settings are not one row of JSON") from error
    if not isinstance(settings, dict):
        raise edited(name, "its settings have no names")
    return settings


def write_settings(db: sqlite3.Connection, settings: Mapping[str, object]) -> None:
    db.execute("DELETE FROM settings")
    db.execute("INSERT INTO settings VALUES (?)", [json.dumps(settings)])


def read_snapshot(db: sqlite3.Connection, table: str) -> bytes:
    query = f"SELECT CAST(coalesce(piece, '?') AS BLOB) FROM {table} ORDER BY rowid"
    return b"".join(piece for (piece,) in db.execute(query))


def write_snapshot(db: sqlite3.Connection, data: bytes | memoryview) -> None:
    db.execute("DELETE FROM snapshot")
    pieces = ([data[start : start + _PIECE_BYTES]] for start in range(0, len(data), _PIECE_BYTES))
    db.executemany("INSERT INTO snapshot VALUES (?)", pieces)


def history_cells(db: sqlite3.Connection, columns: Sequence[str], whole: bool = True) -> str:
    """What to select for `columns`, some of which format 1 lacks.

    Unless `whole`, a long vector is left on the disk and reads as NULL.
    """
    cells = {name: quoted(name) for name in columns_of(db, "history")}
    if "vector" in cells and not whole:
        cells["vector"] = f"CASE WHEN length(vector) <= {SHORT_VECTOR_BYTES} THEN vector END"
    return ", ".join(cells.get(name, "NULL") for name in columns)


def insert_rows(db: sqlite3.Connection, columns: Sequence[str], rows: Iterable[Row]) -> None:
    names, blanks = ", ".join(map(quoted, columns)), ", ".join("?" * len(columns))
    db.executemany(f"INSERT INTO history ({names}) VALUES ({blanks})", rows)
