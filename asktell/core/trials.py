"""Every evaluation of a run, up to a limit on their memory."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from asktell import arrays
from asktell.spaces.named import variable_columns
from asktell.spaces.space import Space
from asktell.storage import Record, Savable

from .batch import Draw, Span

Columns = dict[str, Any]

MOST_LOGGED_VARIABLES = 10_000
_MOST_NUMBERS = 2**21  # 16 MiB
_PARTS_IN_A_BLOCK = 256  # a part's Python objects weigh as much as a hundred numbers
_BLOCKS_IN_THE_LIMIT = 8  # at least: the log exceeds its limit by two blocks at the most
_ROWS_WORTH_A_RECIPE = 4  # fewer take less room than the recipe does

_Part = tuple[Draw, int, np.ndarray, np.ndarray | None]  # from a position: losses, constraints


class Table(NamedTuple):
    """Evaluations, one a row. A failure has a loss of NaN, and may have NaN for constraints."""

    ids: np.ndarray
    losses: np.ndarray
    constraints: np.ndarray
    rows: np.ndarray

    def select(self, index: slice | np.ndarray) -> "Table":
        return Table(*(column[index] for column in self))

    def columns(self, space: Space, sign: float, **others: object) -> Columns:
        """As users see them. `others` stand between the value and the constraints."""
        columns: Columns = {"candidate": self.ids, "value": sign * self.losses, **others}
        columns |= {constraint_name(i): cells for i, cells in enumerate(self.constraints.T)}
        is_empty = not len(self.ids) and space.size <= MOST_LOGGED_VARIABLES
        rows = np.empty((0, space.size)) if is_empty else self.rows
        if rows.shape[1]:
            for name, cells in variable_columns(space, rows).items():
                columns[f"x_{name}" if name in columns else name] = cells
        return columns


_NOTHING = Table(np.empty(0, int), np.empty(0), np.empty((0, 0)), np.empty((0, 0)))


def constraint_name(index: int) -> str:
    return f"constraint{index}"


class TrialBlock(Savable):
    """A table whose rows, if there are `recipes`, are computed only when they are read."""

    def __init__(self, table: Table, recipes: Sequence[Span] = ()) -> None:
        self._arrays, self.recipes = list(table), recipes
        self.size = len(table.ids)

    def whole(self) -> Table:
        table = Table(*self._arrays)
        return table._replace(rows=_rows_of(self.recipes)) if self.recipes else table


class Trials:
    """The evaluations up to one moment. It costs nothing until they are read."""

    def __init__(
        self, space: Space, sign: float, blocks: list[TrialBlock], parts: list[_Part], most: int
    ) -> None:
        self._space, self._sign = space, sign
        self._blocks, self._parts, self._most = blocks, parts, most
        self._columns: Columns | None = None

    @classmethod
    def of(cls, table: Table, space: Space, sign: float) -> "Trials":
        return cls(space, sign, [TrialBlock(table)], [], len(table.ids))

    def columns(self) -> Columns:
        if self._columns is None:
            self._columns = self._table().columns(self._space, self._sign)
        return self._columns

    def _table(self) -> Table:
        table = _joined([*self._blocks, _packed(self._parts)], self._most)
        return table.select(table.ids.argsort(kind="stable"))

    def __eq__(self, other: object) -> bool:
        """So that the fields of two results can be compared one by one."""
        if not isinstance(other, Trials):
            return NotImplemented
        pairs = zip(self._table(), other._table())
        return all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs)


class TrialLog(Savable):
    """Keeps the `most` latest evaluations. Adding a generation to it only takes a reference."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._width = space.size if space.size <= MOST_LOGGED_VARIABLES else 0
        self.clear()

    def clear(self) -> None:
        self._blocks: list[TrialBlock] = []
        self._parts: list[_Part] = []
        self._rows_in_parts = 0
        self._set_limit(0)

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Be empty for a while."""
        kept = vars(self).copy()
        self.clear()
        try:
            yield
        finally:
            vars(self).update(kept)

    def leave_out_rows(self) -> None:
        self._width = 0

    def _set_limit(self, constraint_count: int) -> None:
        self.most = max(_MOST_NUMBERS // (self._width + constraint_count + 2), 1)
        self._rows_in_a_block = self.most // _BLOCKS_IN_THE_LIMIT

    def add(
        self, draw: Draw, start: int, losses: np.ndarray, constraints: np.ndarray | None
    ) -> None:
        """Consecutive candidates of `draw`."""
        if constraints is not None:
            self._set_limit(constraints.shape[1])
        if not self._width:
            draw = draw.without_rows()
        self._parts.append((draw, start, losses.copy(), constraints))
        self._rows_in_parts += len(losses)
        if len(self._parts) >= _PARTS_IN_A_BLOCK or self._rows_in_parts > self._rows_in_a_block:
            self._close_block()

    def extend(self, table: Table) -> None:
        """Evaluations that are later than all before."""
        self._set_limit(table.constraints.shape[1])
        self._close_block()
        if len(table.ids):
            self._append(TrialBlock(table))

    def _close_block(self) -> None:
        parts, self._parts, self._rows_in_parts = self._parts, [], 0
        if parts:
            self._append(_packed(parts))

    def _append(self, block: TrialBlock) -> None:
        blocks = self._blocks
        blocks.append(block)
        excess = sum(each.size for each in blocks) - self.most
        while blocks[0].size <= excess:
            excess -= blocks.pop(0).size
        if excess > 2 * self._rows_in_a_block:  # a huge generation, or all that was saved as one
            blocks[:] = [TrialBlock(_joined(blocks, self.most))]

    def so_far(self, sign: float) -> Trials:
        return Trials(self._space, sign, self._blocks.copy(), self._parts.copy(), self.most)

    def _as_one_table(self) -> Table:
        """The same arrays each time, which both layers of a file then share."""
        self._close_block()
        if len(self._blocks) != 1 or self._blocks[0].recipes:
            self._blocks = [TrialBlock(_joined(self._blocks, self.most))]
        return self._blocks[0].whole()

    def __getstate__(self) -> dict[str, Any]:
        self._as_one_table()
        return super().__getstate__()

    def to_record(self) -> Record:
        return {"trials": self._as_one_table()._asdict()}

    def restore(self, record: Record) -> None:
        if record.get("trials"):
            self.extend(Table(**record["trials"]))


def _packed(parts: list[_Part]) -> TrialBlock:
    if not parts:
        return TrialBlock(_NOTHING)
    _, _, losses, constraints = zip(*parts)
    sizes = list(map(len, losses))
    counts = np.array(sizes)
    first_ids = np.array([draw.key + start for draw, start, _, _ in parts])
    total = int(counts.sum())
    ids = np.arange(total) + np.repeat(first_ids - (counts.cumsum() - counts), counts)
    table = Table(ids, np.concatenate(losses), _stacked(constraints, sizes), np.empty((total, 0)))
    if parts[-1][0].held is None:
        return TrialBlock(table)
    spans = [(draw, start, start + len(told)) for draw, start, told, _ in parts]
    if all(draw.is_recipe for draw, _, _ in spans) and total >= _ROWS_WORTH_A_RECIPE * len(spans):
        return TrialBlock(table, spans)
    return TrialBlock(table._replace(rows=_rows_of(spans)))


def _rows_of(spans: Sequence[Span]) -> np.ndarray:
    rows = [draw.rows(start, stop) for draw, start, stop in spans]
    return arrays.to_numpy(arrays.namespace(rows[0]).concat(rows))


def _stacked(tables: Sequence[np.ndarray | None], counts: Sequence[int]) -> np.ndarray:
    """Failures may come without constraints, or before their number is settled."""
    width = next((t.shape[1] for t in reversed(tables) if t is not None and t.shape[1]), 0)
    if not width:
        return np.empty((np.sum(counts), 0))
    filled = [
        table if table is not None and table.shape[1] == width else np.full((count, width), np.nan)
        for table, count in zip(tables, counts)
    ]
    return np.concatenate(filled)


def _joined(blocks: Sequence[TrialBlock], most: int) -> Table:
    """A copy of the `most` latest."""
    tables = [block.whole() for block in blocks if block.size] or [_NOTHING]
    ids, losses, constraints, rows = zip(*tables)
    counts = list(map(len, ids))
    if not rows[-1].shape[1]:
        rows = tuple(each[:, :0] for each in rows)
    all_ids, all_losses = np.concatenate(ids), np.concatenate(losses)
    table = Table(all_ids, all_losses, _stacked(constraints, counts), np.concatenate(rows))
    return table if len(table.ids) <= most else table.select(np.arange(-most, 0))
