"""Checkpoints of format 1: a write-ahead log, fewer tables, and perhaps fewer history columns.

Their snapshots are saved files of format 1. SQLite folds the log into the file when the first
durable transaction changes the journal mode.
"""

import sqlite3
from collections.abc import Sequence

from asktell.storage.database import columns_of, create_tables, quoted


def upgrade(db: sqlite3.Connection, columns: Sequence[str]) -> None:
    """Add what format 2 has. The history's rows stay as they are, with NULL in new columns."""
    present = columns_of(db, "history")
    for column in columns:
        if column not in present:
            db.execute(f"ALTER TABLE history ADD COLUMN {quoted(column)}")
    create_tables(db, columns)
