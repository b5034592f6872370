"""Reading `guesses` and `warm_start`."""

import contextlib
import os
from collections.abc import Mapping
from itertools import count, takewhile
from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.spaces.named import NamedSpace, variables_of
from asktell.spaces.space import Space
from asktell.spaces.variables import Choice
from asktell.storage.fingerprint import describe
from asktell.storage.history import read_history

from .generation import Generation, violations
from .goals import ScalarGoal
from .outcomes import as_number
from .result import Result
from .trials import constraint_name

_MOST_EARLIER = 1000  # the best of them; no model holds more
_FORMS = "a Result, a study, a table, or a list of Results or (x, value) pairs"


def read_warm_start(
    space: Space, guesses: Any, earlier: Any, goal: ScalarGoal
) -> tuple[Array, Generation | None]:
    """The points to evaluate first, and the earlier points with their losses, best first.

    The best earlier point is evaluated again: a value from another run is never reported.
    """
    guesses = [] if guesses is None else [guesses] if isinstance(guesses, Mapping) else guesses
    first = [space.point(guess, f"guesses[{i}]") for i, guess in enumerate(guesses)]
    if isinstance(earlier, str | os.PathLike):
        earlier = read_history(earlier)
    is_table = isinstance(earlier, Mapping) or hasattr(earlier, "columns")
    known = (_read_table if is_table else _read_pairs)(space, earlier, goal.sign)
    if known is not None:
        first.append(known.points[0])
    if not first:
        return None, None
    return arrays.namespace(space.start).stack([*first, space.start]), known


def _read_pairs(space: Space, earlier: Any, sign: float) -> Generation | None:
    known = []
    for i, item in enumerate([earlier] if isinstance(earlier, Result) else earlier or []):
        pair = (item.x, item.value) if isinstance(item, Result) else item
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError(f"warm_start must be {_FORMS}")
        loss = sign * as_number(pair[1], f"{i} of warm_start")
        if np.isfinite(loss):
            known.append((space.point(pair[0], f"warm_start[{i}]"), loss))
    if not known:
        return None
    points, losses = zip(*sorted(known, key=lambda pair: pair[1])[:_MOST_EARLIER])
    return Generation(arrays.namespace(space.start).stack(points), np.array(losses))


def _read_table(space: Space, table: Any, sign: float) -> Generation | None:
    """Without the rows that failed, were withdrawn, or lie outside a space that has shrunk."""
    losses = sign * _numbers(table, "value")
    names = list(takewhile(table.__contains__, map(constraint_name, count())))
    constraints = np.array([_numbers(table, name, len(losses)) for name in names])
    constraints = constraints.reshape(len(names), len(losses)).T
    is_usable = np.isfinite(losses) & ~np.isnan(constraints).any(axis=1)
    if "candidate" in table:
        is_usable &= ~np.array(
            list(map(_is_missing, _cells(table, "candidate", len(losses)))), bool
        )
    if not is_usable.any():
        return None
    ranked = np.lexsort((losses, violations(constraints, len(losses))))
    columns = _variable_columns(space, table, len(losses))
    points, reasons = {}, []
    for i in ranked[is_usable[ranked]].tolist():
        x = {name: cells[i] for name, cells in columns.items()}
        try:
            value = x if isinstance(space, NamedSpace) else list(x.values())
            points[i] = space.point(value, f"row {i} of warm_start")
        except ValueError as error:
            reasons.append(error)
        if len(points) == _MOST_EARLIER:
            break
    if not points:
        raise ValueError(f"no row of warm_start lies in the space: {reasons[0]}")
    kept, stacked = list(points), arrays.namespace(space.start).stack(list(points.values()))
    return Generation(stacked, losses[kept], constraints[kept] if names else None)


def _variable_columns(space: Space, table: Any, length: int) -> dict[str, list[Any]]:
    columns = {}
    for name, variable in variables_of(space).items():
        column = f"x_{name}" if f"x_{name}" in table else name  # as in a clash with "value"
        if isinstance(variable, Choice):  # a file holds a tuple as a list
            options = {repr(describe(option)): option for option in variable.options}
            cells = _cells(table, column, length)
            columns[name] = [options.get(repr(describe(cell)), cell) for cell in cells]
        else:
            columns[name] = _numbers(table, column, length).tolist()
    if not isinstance(space, NamedSpace) and f"x{space.size}" in table:
        raise ValueError(f"warm_start has more variables than the {space.size} of x0")
    return columns


def _cells(table: Any, name: str, length: int | None) -> list[Any]:
    if name not in table:
        raise ValueError(f"warm_start lacks the column {name!r}; it has {list(table)!s:.200}")
    with contextlib.suppress(TypeError):
        cells = list(table[name])
        if length in (None, len(cells)):
            return cells
    raise ValueError(f"the column {name!r} of warm_start must hold one entry for each row")


def _numbers(table: Any, name: str, length: int | None = None) -> np.ndarray:
    cells = _cells(table, name, length)
    try:
        return np.array([np.nan if _is_missing(cell) else float(cell) for cell in cells])
    except (TypeError, ValueError) as error:
        raise ValueError(f"the column {name!r} of warm_start must hold numbers ({error})") from None


def _is_missing(cell: object) -> bool:
    return str(cell) in ("None", "nan", "<NA>")  # the last is pandas's
