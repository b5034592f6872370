"""Where a checkpoint keeps the rows that come too quickly to wait for the disk.

An INSERT that does not wait can leave a broken file after a power cut, since its pages may reach
the disk in any order. So quick rows overwrite slots of a fixed size instead. SQLite does that in
place and changes no structure: whichever sectors reach the disk, the file is sound, and a slot's
checksum says whether it is whole. The rows are in the file at once, so they outlive the process.
"""

import json
import math
import sqlite3
import struct
import zlib
from collections.abc import Sequence

from .database import Row, columns_of, history_length

_HEADER = struct.Struct("<IQ")  # the checksum of the row's text, and its number in the history
_FEWEST_SLOTS = 16
_MOST_SLOTS = 2048  # a commit's wait, shared among so many, is less than the cost of writing one
_MOST_BYTES = 2**23
_LARGEST_CELL = 2**17  # bytes
_ROOM_TO_GROW = 1.5  # rows differ in length
_as_text = json.JSONEncoder(default=lambda cell: {"bytes": cell.hex()}).encode


class StagingArea:
    """The writer's side of the table `staged`."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._slots = self._slot_size = self._used = 0

    def add(self, first_number: int, rows: Sequence[Row]) -> bool:
        """Write the rows without waiting for the disk. False if there is no room for them."""
        if self._used + len(rows) > self._slots:
            return False
        contents = [_pack(first_number + i, row, self._slot_size) for i, row in enumerate(rows)]
        if any(len(content) > self._slot_size for content in contents):
            return False
        if not self._used:
            self._db.execute("PRAGMA journal_mode = MEMORY")
            self._db.execute("PRAGMA synchronous = OFF")
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for slot, content in enumerate(contents, self._used):
                self._db.execute("UPDATE staged SET content = ? WHERE slot = ?", [content, slot])
        self._used += len(rows)
        return True

    def take(self) -> list[Row]:
        """The rows that the history lacks, for a durable transaction to add to it."""
        self._used = 0
        return staged_rows(self._db)

    def grow(self, rows: Sequence[Row]) -> None:
        """In a durable transaction, after `take`: make room for more rows like these."""
        longest = max(len(_pack(0, row, 0)) for row in rows)
        size = max(self._slot_size, int(_ROOM_TO_GROW * longest))
        wanted = 2 * max(self._slots, len(rows))
        slots = max(min(wanted, _MOST_SLOTS, _MOST_BYTES // size), _FEWEST_SLOTS)
        if slots <= self._slots and longest <= self._slot_size:
            return
        self.remove()
        self._db.execute("CREATE TABLE staged (slot INTEGER PRIMARY KEY, content BLOB)")
        empty = bytes(size)
        self._db.executemany("INSERT INTO staged VALUES (?, ?)", ([i, empty] for i in range(slots)))
        self._slots, self._slot_size = slots, size

    def remove(self) -> None:
        """In a durable transaction, after `take`."""
        self._db.execute("DROP TABLE IF EXISTS staged")
        self._slots = 0


def can_stage(rows: Sequence[Row]) -> bool:
    """Whether they are small enough. Writing a larger row costs as much as waiting for the disk."""
    return all(len(cell) <= _LARGEST_CELL for row in rows for cell in row if type(cell) is bytes)


def staged_rows(db: sqlite3.Connection) -> list[Row]:
    """The rows that follow the history's last, up to the first that is stale or torn."""
    if not columns_of(db, "staged"):
        return []
    rows: list[Row] = []
    first_number = history_length(db) + 1
    query = "SELECT content FROM staged WHERE typeof(content) = 'blob' AND length(content) > ?"
    for (content,) in db.execute(f"{query} ORDER BY slot", [_HEADER.size]).fetchall():
        checksum, number = _HEADER.unpack_from(content)
        text = content[_HEADER.size :].rstrip()
        if number != first_number + len(rows) or checksum != zlib.crc32(text, number):
            break
        rows.append(_read_cells(text))
    return rows


def _pack(number: int, row: Row, size: int) -> bytes:
    text = _as_text(list(row)).encode()
    return (_HEADER.pack(zlib.crc32(text, number), number) + text).ljust(size)


def _read_cells(text: bytes) -> Row:
    """As the history would give them: SQLite stores NaN as NULL."""
    cells = json.loads(text)
    for position, cell in enumerate(cells):
        if isinstance(cell, dict):
            cells[position] = bytes.fromhex(cell["bytes"])
        elif isinstance(cell, float) and math.isnan(cell):
            cells[position] = None
    return cells
