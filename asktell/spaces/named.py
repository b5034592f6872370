"""A space of named variables, and the coordinates that stand for them."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asktell.errors import check_memory
from asktell.storage import Record

from .bounds import is_free, read_bounds
from .columns import Columns
from .grid import Grid
from .linear import read_linear
from .listing import count_rows, list_rows, list_within
from .space import Space
from .variables import Variable

_LONGEST_LISTED_ORDER = 8  # items; a grid has every order of them


class NamedSpace(Space):
    """Numbers and ordered choices take one coordinate each, logarithmic on request. Any other
    choice among three or more takes one for each option, and the largest wins, so that no option
    lies between two others. A permutation takes one for each item, and sorts the items by them.
    """

    state_version = 3

    def __init__(self, variables: Mapping[str, object]) -> None:
        self.columns = columns = Columns(variables)
        self.size = columns.size
        self._lay_out_coordinates()
        low, high = self._box()
        start = self.encode(columns.starts[None])[0]
        unset = np.isnan(start)
        start[unset] = low[unset] / 2 + high[unset] / 2
        self._set_box(start, low, high)
        columns.idle = self._decode(self.start[None])[0].copy()

    def _lay_out_coordinates(self, basic: ArrayLike = ()) -> None:
        """Numbers, then choices, then permutations. `basic` columns follow from the others."""
        columns = self.columns
        stepped = columns.grid.stepped
        self._searched = np.where(
            stepped, columns.low < columns.high, is_free(columns.low, columns.high)
        )
        self._searched &= ~np.isin(np.arange(self.size), basic)
        self._numbers = np.flatnonzero(
            self._searched & ~columns.is_unordered & ~columns.is_permuted
        )
        self._logs = np.flatnonzero(columns.is_log[self._numbers])
        self.dim = len(self._numbers)
        self._choices: list[tuple[int, int, int]] = []  # a column, and its span of coordinates
        for i in np.flatnonzero(columns.is_unordered).tolist():
            first, self.dim = self.dim, self.dim + int(columns.high[i]) + 1
            self._choices.append((i, first, self.dim))
        self._alike_choices = _grouped_by_size(self._choices)
        self._first_key = self.dim
        self._orders: list[tuple[int, int, int]] = []  # likewise, by the first column
        for span in columns.permutations:
            first, self.dim = self.dim, self.dim + span.stop - span.start
            self._orders.append((span.start, first, self.dim))
        discrete = np.ones(self.dim, dtype=bool)
        discrete[: len(self._numbers)] = stepped[self._numbers]
        self.discrete = discrete if discrete.any() else None

    def _box(self) -> tuple[np.ndarray, np.ndarray]:
        # Half a step of room at each end makes every value equally likely.
        columns = self.columns
        room = columns.grid.steps / 2 * ~columns.is_unordered
        lowest = np.where(
            columns.is_log, np.maximum(columns.low - room, columns.low / 2), columns.low - room
        )
        low, high = self.encode(np.array([lowest, columns.high + room]))
        low[len(self._numbers) :], high[len(self._numbers) :] = 0, 1
        return low, high

    def _variables_record(self) -> Record:
        return {"variables": self.variables}

    @classmethod
    def _from_variables(cls, record: Record) -> NamedSpace:
        return cls(record["variables"])

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        return self.columns.low.copy(), self.columns.high.copy()

    def _grid(self) -> Grid:
        return self.columns.grid

    def _stop_searching(self, variables: np.ndarray) -> None:
        row = self.rows(self.start[None])
        self._lay_out_coordinates(variables)
        self._set_box(self.encode(row)[0], *self._box())

    def _number_slopes(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = np.ones(len(self._numbers))
        slopes[self._logs] = np.exp(point[self._logs])
        return self._numbers, slopes

    # What it holds.

    @property
    def variables(self) -> Mapping[str, Variable]:
        return self.columns.variables

    @property
    def one_hot(self) -> np.ndarray:
        return (np.arange(self.dim) >= len(self._numbers)) & ~self.permuted

    @property
    def permuted(self) -> np.ndarray:
        return np.arange(self.dim) >= self._first_key

    @property
    def is_conditional(self) -> bool:
        return bool(self.columns.conditions.clauses)

    @property
    def owners(self) -> np.ndarray:
        """The column that each coordinate stands for; for a permutation's, one of its columns."""
        options = [np.full(stop - first, i) for i, first, stop in self._choices]
        places = [i + np.arange(stop - first) for i, first, stop in self._orders]
        return np.concatenate([self._numbers, *options, *places])

    @property
    def discrete_variables(self) -> np.ndarray:
        return self.columns.grid.stepped & (self.columns.low < self.columns.high)

    @property
    def point_count(self) -> float:
        is_finite = self.discrete is not None and self.discrete.all()
        return count_rows(self.columns, self._searched) if is_finite else math.inf

    def admitted_points(self, most: int) -> np.ndarray | None:
        rows = None
        if self.point_count <= most:
            rows = list_rows(self.columns, self._searched)
        elif self.polytope and self.discrete is not None and self.discrete.all():
            rows = list_within(self.columns, self._searched, self.polytope, most)
        if rows is None:
            return None
        points = self.encode(rows)
        return points[self.admits(points)]

    def names(self, count: int) -> list[str]:
        return [str(name) for name in itertools.islice(self.columns.names(), count)]

    # Between points and rows.

    def encode(self, rows: np.ndarray) -> np.ndarray:
        points = np.empty((len(rows), self.dim))
        is_plain = len(self._numbers) == self.size
        points[:, : len(self._numbers)] = rows if is_plain else rows[:, self._numbers]
        if len(self._logs):
            points[:, self._logs] = np.log(points[:, self._logs])
        for choices, options in self._alike_choices:
            picked = rows[:, choices, None]
            points[:, options] = (picked == np.arange(options.shape[1])) + 0 * picked  # keeps NaN
        for column, first, stop in self._orders:
            places = rows[:, column : column + stop - first].argsort(axis=1)
            points[:, first:stop] = (places + 0.5) / (stop - first)
        return points

    def _decode(self, points: np.ndarray) -> np.ndarray:
        columns, numbers = self.columns, points[:, : len(self._numbers)]
        if len(self._logs):
            numbers = numbers.copy()
            numbers[:, self._logs] = np.exp(np.minimum(numbers[:, self._logs], 700))
        rows = numbers
        if len(self._numbers) < self.size:
            rows = np.zeros((len(points), self.size))
            rows[:, self._numbers] = numbers
        if self.discrete is not None:
            rows = columns.grid.round(rows)
        for choices, options in self._alike_choices:
            rows[:, choices] = points[:, options].argmax(axis=2)
        for column, first, stop in self._orders:
            order = points[:, first:stop].argsort(axis=1, kind="stable")
            rows[:, column : column + stop - first] = order
        rows = np.maximum(rows, columns.low)
        return np.minimum(rows, columns.high, out=rows)

    def rows(self, points: np.ndarray) -> np.ndarray:
        return self.columns.settle(super().rows(points))

    def snap(self, points: np.ndarray) -> np.ndarray:
        if self.discrete is None:
            return points
        return np.where(self.discrete, self.encode(self._decode(self.fold(points))), points)

    def active(self, points: np.ndarray) -> np.ndarray:
        if not self.is_conditional:
            return super().active(points)
        return self.columns.active(self.rows(points))[:, self.owners]

    def unit(self, point: np.ndarray) -> np.ndarray:
        if self.discrete is None:
            return super().unit(point)
        unit = np.ones(self.dim)
        unit[: len(self._numbers)] = self.columns.grid.steps[self._numbers]
        unit[self._logs] = np.log1p(unit[self._logs] * np.exp(-self.clip(point)[self._logs]))
        for _, first, stop in self._orders:
            unit[first:stop] = 1 / (stop - first)
        return unit

    def neighbours(self, point: np.ndarray, reach: int = 1) -> np.ndarray:
        if self.discrete is None:
            return super().neighbours(point)
        columns, row = self.columns, self._decode(self.fold(point[None]))[0]
        steps, active = reach * columns.grid.steps, columns.active(row[None])[0]
        moves = [{i: row[i] + s * steps[i]} for i in self._numbers if steps[i] for s in (-1, 1)]
        moves += [{i: option} for i, a, b in self._choices for option in range(b - a)]
        for column, first, stop in self._orders:
            places = range(column, column + stop - first)
            moves += [{i: row[j], j: row[i]} for i, j in zip(places, places[reach:])]
        moves = [move for move in moves if active[min(move)]]
        check_memory(f"listing {len(moves):,} neighbours", 8 * 4 * len(moves) * self.dim)
        rows = np.tile(row, (len(moves), 1))
        for changed, move in zip(rows, moves):
            changed[list(move)] = list(move.values())
        rows = np.clip(columns.grid.round(rows), columns.low, columns.high)
        rows = rows[(rows != row).any(axis=1)]
        return self.settle(np.where(self.discrete, self.encode(rows), point))

    # Between rows and values.

    def stack(self, rows: np.ndarray) -> list[dict[str, Any]]:
        return self.columns.values(rows)

    def point(self, value: Any, name: str) -> np.ndarray:
        return self.encode(self.columns.row(value, name)[None])[0]

    def read_row(self, value: Any, name: str) -> np.ndarray:
        return self._check_linear(self.columns.row(value, name), name)

    def gradient(self, slopes: np.ndarray, point: np.ndarray, per_log: bool = True) -> Any:
        row = np.zeros(self.size)
        row[self._numbers] = slopes[: len(self._numbers)]
        if per_log:
            row[self._numbers] /= self._number_slopes(point)[1]
        return self.for_each_variable(row)

    def for_each_variable(self, numbers: np.ndarray) -> dict[str, Any]:
        return self.columns.by_name(numbers)

    def by_variable(self, given: Any, name: str) -> np.ndarray:
        if isinstance(given, Mapping):
            given = self.columns.spread(given, name).tolist()
        return super().by_variable(given, name)

    def _by_coordinate(self, by_variable: np.ndarray) -> np.ndarray:
        return by_variable[self.owners]

    def grid_axes(self, low: np.ndarray, high: np.ndarray, levels: int) -> Iterable[np.ndarray]:
        ends = self.snap(np.array([low, high]))
        table = self.snap(np.linspace(ends[0], ends[1], levels))
        numbers = [np.unique(table[:, i])[:, None] for i in range(len(self._numbers))]
        check_memory(
            "a grid over so many options", 8 * sum((b - a) ** 2 for _, a, b in self._choices)
        )
        options = [np.eye(stop - first) for _, first, stop in self._choices]
        return numbers + options + [_every_order(stop - first) for _, first, stop in self._orders]


def _grouped_by_size(choices: list[tuple[int, int, int]]) -> list[tuple[np.ndarray, np.ndarray]]:
    """The columns of choices with equally many options, and a row of coordinates for each."""
    columns, firsts, stops = np.array(choices, int).reshape(-1, 3).T
    sizes = stops - firsts
    return [
        (columns[sizes == size], firsts[sizes == size, None] + np.arange(size))
        for size in np.unique(sizes)
    ]


def _every_order(count: int) -> np.ndarray:
    if count > _LONGEST_LISTED_ORDER:
        raise ValueError(
            f"a grid holds every order of at most {_LONGEST_LISTED_ORDER} items; got {count}. "
            "Use the method 'auto', 'discrete' or 'random'"
        )
    return (np.array(list(itertools.permutations(range(count)))) + 0.5) / count


def start_and_bounds(x0: Any, bounds: Any) -> tuple[Any, Any]:
    """Without `x0`, the search starts in the middle of the bounds."""
    if x0 is not None:
        return x0, bounds
    bounds = list(bounds) if isinstance(bounds, Iterator | ValuesView) else bounds
    return _middle_of(bounds), bounds


def _middle_of(bounds: Any) -> np.ndarray:
    """One pair of numbers bounds one variable."""
    needed = "x0 is needed, unless bounds give every variable a low and a high"
    if bounds is None:
        raise ValueError(needed)
    if hasattr(bounds, "lb"):
        shape = np.broadcast_shapes(np.shape(bounds.lb), np.shape(bounds.ub))
    else:
        shape = np.array(bounds, dtype=object).shape[:-1]
    low, high = read_bounds(bounds, math.prod(shape))
    is_open = ~(np.isfinite(low) & np.isfinite(high))
    if is_open.any():
        raise ValueError(f"{needed}; variable {is_open.argmax()} lacks one")
    return np.clip(low / 2 + high / 2, low, high).reshape(shape)


def read_space(x0: Any, bounds: Any, keep_array_type: bool, constraints: object = None) -> Space:
    if isinstance(x0, Space):
        return x0
    x0, bounds = start_and_bounds(x0, bounds)
    if isinstance(x0, Mapping) and bounds is not None:
        raise ValueError("a named space carries its own bounds; leave out bounds=")
    space = NamedSpace(x0) if isinstance(x0, Mapping) else Space(x0, bounds, keep_array_type)
    if (limits := read_linear(constraints, x0, space.size)) is not None:
        space.restrict(limits)
    return space
