"""Every evaluation of a run, up to a limit on their memory."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from asktell import arrays
from asktell.spaces.space import Space
from asktell.spaces.table import cells_of, variable_columns
from asktell.storage import Record, Savable

from .batch import Draw, Span
from .goals import ScalarGoal

Columns = dict[str, Any]

MOST_LOGGED_VARIABLES = 10_000
_MOST_NUMBERS = 2**21  # 16 MiB
# The log drops whole blocks, so it holds one or two more. NumPy gives blocks of this size huge
# pages, which are far cheaper to touch for the first time.
_BLOCKS_IN_THE_LIMIT = 2
_FIRST_BLOCKS_IN_THE_LIMIT, _BLOCK_GROWTH = 128, 64
_ROWS_WORTH_A_RECIPE = 4  # fewer take less room than the recipe does


class Table(NamedTuple):
    """Evaluations, one a row. A failure has a loss of NaN, and may have NaN for constraints."""

    ids: np.ndarray
    losses: np.ndarray
    constraints: np.ndarray
    rows: np.ndarray
    vectors: np.ndarray  # as the books keep them; without columns if there are none

    def select(self, index: slice | np.ndarray) -> Table:
        return Table(*(column[index] for column in self))

    def columns(self, space: Space, goal: ScalarGoal, **others: object) -> Columns:
        """As users see them. `others` stand between the values and the constraints."""
        others |= {constraint_name(i): cells for i, cells in enumerate(self.constraints.T)}
        columns: Columns = {"candidate": self.ids}
        for name, cells in goal.columns(self.losses, self.vectors).items():
            columns[f"value_{name}" if name in columns or name in others else name] = cells
        columns |= others
        is_empty = not len(self.ids) and space.size <= MOST_LOGGED_VARIABLES
        rows = np.empty((0, space.size)) if is_empty else self.rows
        if rows.shape[1]:
            for name, cells in variable_columns(space, rows).items():
                columns[f"x_{name}" if name in columns else name] = cells
        return columns


_NOTHING = Table(np.empty(0, int), np.empty(0), *np.empty((3, 0, 0)))


def constraint_name(index: int) -> str:
    return f"constraint{index}"


class TrialBlock(Savable):
    """A table that is filled from the top. What has been written never changes."""

    def __init__(self, table: Table, size: int) -> None:
        self.ids, self.losses, self.constraints, self.rows, self.vectors = table
        self.size, self.capacity = size, len(table.ids)
        self.jumps: list[tuple[int, int]] = []  # from each position on, ids count up from one id
        self.recipes: list[tuple[int, Span]] = []  # by position, rows to compute when they are read

    @classmethod
    def blank(
        cls, capacity: int, constraint_count: int, width: int, vector_length: int
    ) -> TrialBlock:
        constraints = np.full((capacity, constraint_count), np.nan)
        ids, losses = np.empty(capacity, np.int64), np.empty(capacity)
        vectors = np.full((capacity, vector_length), np.nan)
        return cls(Table(ids, losses, constraints, np.empty((capacity, width)), vectors), 0)

    @property
    def table(self) -> Table:
        return Table(self.ids, self.losses, self.constraints, self.rows, self.vectors)

    def first(self, size: int) -> Table:
        table = self.table.select(np.arange(size))
        jumps = [jump for jump in self.jumps if jump[0] < size]
        for (position, id_), (end, _) in itertools.pairwise([*jumps, (size, 0)]):
            table.ids[position:end] = np.arange(id_, id_ + end - position)
        for position, (draw, start, stop) in self.recipes:
            if position < size:
                rows = arrays.to_numpy(draw.rows(start, stop))
                table.rows[position : position + len(rows)] = rows
        return table


class Trials:
    """The evaluations up to one moment. It costs nothing until they are read."""

    def __init__(self, space: Space, goal: ScalarGoal, blocks: list[TrialBlock], most: int) -> None:
        self._space, self._goal, self._most = space, goal, most
        self._blocks = [(block, block.size) for block in blocks]
        self._columns: Columns | None = None

    @classmethod
    def of(cls, table: Table, space: Space, goal: ScalarGoal) -> Trials:
        return cls(space, goal, [TrialBlock(table, len(table.ids))], len(table.ids))

    @property
    def objectives(self) -> dict[str, bool]:
        return dict(zip(self._goal.names, self._goal.directions))

    def columns(self) -> Columns:
        if self._columns is None:
            self._columns = self._table().columns(self._space, self._goal)
        return self._columns

    def cells(self, x: Any) -> dict[str, Any]:
        return cells_of(self._space, x)

    def _table(self) -> Table:
        table = _joined([block.first(size) for block, size in self._blocks], self._most)
        return table.select(table.ids.argsort(kind="stable"))

    def __reduce__(self) -> tuple[object, ...]:
        return Trials.of, (self._table(), self._space, self._goal)

    def __eq__(self, other: object) -> bool:
        """So that the fields of two results can be compared one by one."""
        if not isinstance(other, Trials):
            return NotImplemented
        pairs = zip(self._table(), other._table())
        return all(np.array_equal(ours, theirs, equal_nan=True) for ours, theirs in pairs)


class TrialLog(Savable):
    """Keeps the `most` latest evaluations, at the cost of two copies for each generation."""

    def __init__(self, space: Space) -> None:
        self._space = space
        self._width = space.size if space.size <= MOST_LOGGED_VARIABLES else 0
        self._constraint_count = self._vector_length = 0
        self.clear()

    @property
    def most(self) -> int:
        numbers = self._width + self._constraint_count + self._vector_length + 2
        return max(_MOST_NUMBERS // numbers, 1)

    def clear(self) -> None:
        self._blocks = [TrialBlock(_NOTHING, 0)]
        self._next_id = -1  # that would need no jump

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
        if self._width:
            self._width = 0
            self._open_block(0, None, None)

    def add(
        self,
        draw: Draw,
        start: int,
        losses: np.ndarray,
        constraints: np.ndarray | None,
        vectors: np.ndarray | None,
    ) -> None:
        """Consecutive candidates of `draw`."""
        block, count, first_id = self._blocks[-1], len(losses), draw.key + start
        is_wider = constraints is not None and constraints.shape[1] != self._constraint_count
        is_longer = vectors is not None and vectors.shape[1] != self._vector_length
        if is_wider or is_longer or block.size + count > block.capacity:
            if count > self.most:  # a huge generation
                kept = slice(-self.most, None)
                tables = [None if each is None else each[kept] for each in (constraints, vectors)]
                self.add(draw, start + count - self.most, losses[kept], *tables)
                return
            block = self._open_block(count, constraints, vectors)
        position = block.size
        end = block.size = position + count
        if first_id != self._next_id:
            block.jumps.append((position, first_id))
        self._next_id = first_id + count
        block.losses[position:end] = losses
        if constraints is not None:
            block.constraints[position:end] = constraints
        if vectors is not None:
            block.vectors[position:end] = vectors
        if not self._width:
            return
        if type(held := draw.held) is np.ndarray and len(held) == count:  # a whole generation
            block.rows[position:end] = held
        elif draw.is_recipe and count >= _ROWS_WORTH_A_RECIPE:
            block.recipes.append((position, (draw, start, start + count)))
        else:
            block.rows[position:end] = arrays.to_numpy(draw.rows(start, start + count))

    def _open_block(
        self, least: int, constraints: np.ndarray | None, vectors: np.ndarray | None
    ) -> TrialBlock:
        if constraints is not None:
            self._constraint_count = constraints.shape[1]
        if vectors is not None:
            self._vector_length = vectors.shape[1]
        blocks = self._blocks
        while sum(block.size for block in blocks[1:]) >= self.most:
            del blocks[0]
        wanted = max(self.most // _FIRST_BLOCKS_IN_THE_LIMIT, _BLOCK_GROWTH * blocks[-1].size)
        capacity = max(min(wanted, self.most // _BLOCKS_IN_THE_LIMIT), least)
        widths = self._constraint_count, self._width, self._vector_length
        blocks.append(TrialBlock.blank(capacity, *widths))
        self._next_id = -1
        return blocks[-1]

    def replace(self, table: Table) -> None:
        self._constraint_count = table.constraints.shape[1]
        self._vector_length = table.vectors.shape[1]
        self._blocks = [TrialBlock(table, len(table.ids))]

    def so_far(self, goal: ScalarGoal) -> Trials:
        return Trials(self._space, goal, self._blocks, self.most)

    def _as_one_table(self) -> Table:
        """The same arrays until more is added, which both layers of a file then share."""
        block = self._blocks[0]
        if len(self._blocks) > 1 or block.jumps:
            self.replace(_joined([each.first(each.size) for each in self._blocks], self.most))
            block = self._blocks[0]
        return block.table

    def __getstate__(self) -> dict[str, Any]:
        self._as_one_table()
        return super().__getstate__()

    def to_record(self) -> Record:
        return {"trials": self._as_one_table()._asdict()}

    def restore(self, record: Record) -> None:
        if "trials" in record:
            no_vectors = np.empty((len(record["trials"]["ids"]), 0))
            self.replace(Table(**{"vectors": no_vectors, **record["trials"]}))


def _joined(tables: Sequence[Table], most: int) -> Table:
    """The `most` latest, with the columns of the last table.

    Failures may come before the number of constraints or residuals is known, or any episode.
    """
    tables = [table for table in tables if len(table.ids)] or [_NOTHING]
    count, width = tables[-1].constraints.shape[1], tables[-1].rows.shape[1]
    length, alike = tables[-1].vectors.shape[1], []
    for table in tables:
        if table.constraints.shape[1] != count:
            table = table._replace(constraints=np.full((len(table.ids), count), np.nan))
        if table.vectors.shape[1] != length:
            table = table._replace(vectors=np.full((len(table.ids), length), np.nan))
        alike.append(table._replace(rows=table.rows[:, :width]))
    whole = Table(*map(np.concatenate, zip(*alike)))
    return whole if len(whole.ids) <= most else whole.select(np.arange(-most, 0))
