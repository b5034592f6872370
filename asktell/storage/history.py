"""A checkpoint's history, as columns for the user."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from . import database
from .database import Row
from .staging import staged_rows

NUMBER = np.dtype("<f8")  # of the vectors in a history
MOST_LOGGED_RESIDUALS = 100  # that a table of evaluations shows
_VECTORS = {"x": "x", "constraints": "constraint"}  # by column, the prefix of its elements
_LEFT_OUT = ("seed",)  # a common name for a variable


def objective_names(objectives: int | Sequence[str]) -> list[str]:
    """The columns of several objectives, from their number or their names."""
    if isinstance(objectives, int):
        return [f"value{index}" for index in range(objectives)]
    return list(objectives)


def residual_name(index: int) -> str:
    return f"residual{index}"


def read_history(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read the history of a checkpoint, whose run may still be going.

    Args:
        path: A study, or the `checkpoint` of a call of `minimize`, `maximize` or `train`.

    Returns:
        Columns by name, for `pandas.DataFrame`. There is a row for each evaluation, in the order
        of finishing, or for each generation of `train`.

    Raises:
        SavedFileError: The file is damaged, foreign or from a newer release.

    Examples:
        >>> import asktell, pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "run.db")
        ...     result = asktell.minimize(sum, [1, 2], budget=5, seed=0, checkpoint=path)
        ...     history = asktell.read_history(path)
        >>> history["candidate"]
        [0, 1, 2, 3, 4]
        >>> list(history)
        ['candidate', 'value', 'failure', 'seconds', 'asked', 'x0', 'x1']
    """
    name, file = os.fspath(path), Path(path).expanduser().resolve()
    if not file.is_file():
        raise FileNotFoundError(f"there is no checkpoint {name}")
    names, rows = _read_table(file, name)
    try:
        return _as_columns(names, rows)
    except (TypeError, ValueError, LookupError) as error:
        raise database.edited(name, f"its history cannot be read ({error})") from error


def _read_table(file: Path, name: str) -> tuple[list[str], list[Row]]:
    with database.reading(file, name) as db:
        if database.format_version(db, file, name) is None:
            return [], []
        database.check_pages(db, name)
        cursor = db.execute("SELECT * FROM history ORDER BY rowid")
        names = [column[0] for column in cursor.description]
        return names, cursor.fetchall() + staged_rows(db)


def _as_columns(names: list[str], rows: list[Row]) -> dict[str, Any]:
    columns: dict[str, Any] = {}
    for position, name in enumerate(names):
        cells = [row[position] for row in rows]
        if name in _VECTORS:
            for label, values in _by_element(_VECTORS[name], cells).items():
                columns[f"{name}_{label}" if label in columns else label] = values
        elif name not in _LEFT_OUT:
            columns[name] = cells
    return columns


def _by_element(prefix: str, cells: list[Any]) -> dict[str, Any]:
    """A column for each element of vectors (bytes) or of named values (JSON)."""
    first = next((cell for cell in cells if cell is not None), b"")
    if isinstance(first, str):
        points = [json.loads(cell) for cell in cells]
        return {name: [point[name] for point in points] for name in points[0]}
    width = len(first) // NUMBER.itemsize
    absent = np.full(width, np.nan, NUMBER).tobytes()
    flat = np.frombuffer(bytearray().join(cell or absent for cell in cells), NUMBER)
    table = flat.reshape(len(cells), width)
    return {f"{prefix}{index}": values for index, values in enumerate(table.T)}
