"""The user's variables, and the flat vector of free coordinates that methods see."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.errors import check_memory
from asktell.storage import Record, Recordable

from .bounds import is_free, mirror, read_bounds
from .grid import Grid
from .polytope import POLYTOPE_LIMIT, Box, LinearLimits, Polytope

_WIDEST_BOX = 1e18  # bounds that are farther apart only stand in for infinity,
_WIDEST_BOX_FOR_ITS_START = 1e6  # unless the start is within this factor of their width
_SIMILAR_DECADES = 0.7  # the deviation of the logarithms of entries that share one size
_ROOMY = 3.0  # a fifth of a box this many times the start's size dwarfs it
_SMALLEST_SIZE = 1e-100
_COPIES_OF_X0 = 12  # that even the leanest method holds


class Space(Recordable):
    """Variables in the shape of an array `x0`.

    A *point* has the `dim` coordinates that methods move, between `low` and `high`. A *row* has
    one number for each of the user's `size` variables. A *value* is what the objective is given.
    """

    start: Array
    low: Array
    high: Array
    discrete: np.ndarray | None = None  # marks the coordinates that `snap` changes, if any
    polytope: Polytope | None = None  # the linear constraints, which every row meets

    def __init__(self, x0: Any, bounds: Any = None, keep_array_type: bool = False) -> None:
        given = _read_array("x0", x0, keep_array_type)
        self.shape = tuple(given.shape)
        self._whole = given.reshape(-1)
        self.size = len(self._whole)
        self._free: np.ndarray | None = None
        self._set_box(self._whole, -np.inf, np.inf)
        if bounds is not None:
            low, high = read_bounds(bounds, self.size)
            self._check_inside("x0", self._whole, low, high)
            precision = float(arrays.namespace(given).finfo(given.dtype).eps)
            free = np.flatnonzero(is_free(low, high, precision))
            self._free = free if len(free) < self.size else None
            self._set_box(self._whole[free], low[free], high[free])

    def to_record(self) -> Record:
        record = self._variables_record()
        if (polytope := self.polytope) is not None:
            record["linear"] = [polytope.matrix, polytope.lower, polytope.upper]
        return record

    @classmethod
    def from_record(cls, record: Record) -> Space:
        space = cls._from_variables(record)
        if "linear" in record:
            space.restrict(LinearLimits(*record["linear"]))
        return space

    def _variables_record(self) -> Record:
        record = {"x0": self._whole.reshape(self.shape), "bounds": None}
        if self.bounded or self._free is not None:
            record["bounds"] = np.column_stack(self._limits())
        return record

    @classmethod
    def _from_variables(cls, record: Record) -> Space:
        return cls(record["x0"], record["bounds"], keep_array_type=True)

    def restrict(self, limits: LinearLimits) -> None:
        """Make `limits` hold for every row, the start included. An equality saves a coordinate."""
        if self.size > POLYTOPE_LIMIT:
            raise ValueError(
                f"linear constraints can be held for at most {POLYTOPE_LIMIT:,} variables; got "
                f"{self.size:,}. Tell their values, like those of any other constraint"
            )
        start = arrays.to_numpy(self.rows(self.start[None])[0]).astype(float)
        columns, slopes = self._number_slopes(arrays.to_numpy(self.start))
        scales = np.ones(self.size)
        scales[columns] = slopes * self.local_sigma()[: len(columns)]
        polytope = Polytope(limits, Box(*self._limits(), self._grid(), scales), start)
        self._stop_searching(polytope.basic)
        self.polytope = polytope
        start = arrays.like(polytope.nearest_start(start), self.start)
        self.start = self.clip(self.encode(start[None])[0])

    def _grid(self) -> Grid:
        return Grid.continuous(self.size)

    def _stop_searching(self, variables: np.ndarray) -> None:
        columns = np.arange(self.size)[self._free_columns]
        kept = np.flatnonzero(~np.isin(columns, variables))
        self._free, self.dim = columns[kept], len(kept)
        self.low, self.high, self.start = self.low[kept], self.high[kept], self.start[kept]

    def _number_slopes(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variables that the first coordinates stand for, and their derivatives by those."""
        return np.arange(self.size)[self._free_columns], np.ones(self.dim)

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest row."""
        if self.polytope is not None:
            return self.polytope.low, self.polytope.high
        sides = [arrays.to_numpy(self._whole).astype(float) for _ in range(2)]
        for side, limit in zip(sides, (self.low, self.high)):
            side[self._free_columns] = arrays.to_numpy(limit)
        return sides[0], sides[1]

    @property
    def _free_columns(self) -> slice | np.ndarray:
        return slice(None) if self._free is None else self._free

    def _set_box(self, start: Array, low: np.ndarray | float, high: np.ndarray | float) -> None:
        self.dim = len(start)
        self.bounded = bool(np.isfinite(low).any() or np.isfinite(high).any())
        self.low, self.high = _round_inward(low, start, 1), _round_inward(high, start, -1)
        self.start = self.clip(start)

    @staticmethod
    def _check_inside(name: str, point: Array, low: Array, high: Array) -> None:
        x, low, high = (arrays.to_numpy(arrays.like(side, point)) for side in (point, low, high))
        outside = np.flatnonzero((x < low) | (x > high))
        if len(outside):
            i = outside[0]
            raise ValueError(
                f"variable {i} of {name} is {x[i]}, outside its bounds ({low[i]}, {high[i]})"
            )

    @property
    def boxed(self) -> np.ndarray:
        """Which coordinates have two bounds, near enough not to just stand in for infinity."""
        width = arrays.to_numpy(self.high) - arrays.to_numpy(self.low)
        size = np.abs(arrays.to_numpy(self.start))
        return (width < _WIDEST_BOX) | (width / _WIDEST_BOX_FOR_ITS_START < size)

    @property
    def one_hot(self) -> np.ndarray:
        """Which coordinates each stand for one option of a choice."""
        return np.zeros(self.dim, bool)

    @property
    def permuted(self) -> np.ndarray:
        """Which coordinates each stand for the place of an item in a permutation."""
        return np.zeros(self.dim, bool)

    @property
    def is_conditional(self) -> bool:
        return False

    def active(self, points: np.ndarray) -> np.ndarray:
        """Which coordinates of each point belong to a variable that exists there."""
        return np.ones(points.shape, bool)

    @property
    def discrete_variables(self) -> np.ndarray:
        """Which of the user's variables are searched among whole numbers or choices."""
        return np.zeros(self.size, bool)

    @property
    def point_count(self) -> float:
        """How many points the box holds."""
        return math.inf

    def admitted_points(self, most: int) -> np.ndarray | None:
        """All that meet the linear constraints, unless listing them takes more than `most`."""
        return None

    def walls_near(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The limits on a move from `point`, as `normals @ move <= room`."""
        low, high = self.snap(np.array([self.low, self.high]))
        normals = np.vstack([np.eye(self.dim), -np.eye(self.dim)])
        room = np.append(high - point, point - low)
        limited = np.isfinite(room) & np.tile(~(self.one_hot | self.permuted), 2)
        normals, room = normals[limited], room[limited]
        if (polytope := self.polytope) is None:
            return normals, room
        columns, slopes = self._number_slopes(point)
        linear = np.zeros((len(polytope.room), self.dim))
        linear[:, : len(columns)] = polytope.normals[:, columns] * slopes
        left = polytope.room - polytope.normals @ self._decode(point[None])[0]
        return np.vstack([normals, linear]), np.append(room, left)

    def window(self, centre: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The box, with open coordinates closed at `reach` from `centre`."""
        low = np.where(self.boxed, self.low, self.clip(centre - reach))
        return low, np.where(self.boxed, self.high, self.clip(centre + reach))

    def names(self, count: int) -> list[str]:
        return [f"x[{i}]" for i in range(min(count, self.size))]

    def clip(self, points: Array) -> Array:
        if not self.bounded:
            return points
        xp = arrays.namespace(points)
        return xp.minimum(xp.maximum(points, self.low), self.high)

    def fold(self, points: Array) -> Array:
        return mirror(points, self.low, self.high) if self.bounded else points

    def snap(self, points: np.ndarray) -> np.ndarray:
        """Points inside the box, moved to the middle of their whole numbers and choices."""
        return points

    def settle(self, points: np.ndarray) -> np.ndarray:
        """With inactive coordinates at their start, so that no model can depend on them."""
        if not self.is_conditional:
            return points
        return np.where(self.active(points), points, self.snap(self.start[None]))

    def project(self, points: np.ndarray) -> np.ndarray:
        """The nearest points that are evaluated just as they are."""
        points = self.settle(self.snap(self.clip(points)))
        if self.polytope is None:
            return points
        rows = self._decode(points)
        inside = self.polytope.admits(rows)[:, None]
        return np.where(inside, points, self.encode(self.polytope.project(rows)))

    def evaluated(self, points: np.ndarray) -> np.ndarray:
        """The points that are evaluated in the place of `points`."""
        points = self.settle(self.snap(self.fold(points)))
        if self.polytope is None:
            return points
        inside = self.admits(points)[:, None]
        return np.where(inside, points, self.encode(self.rows(points)))

    def admits(self, points: np.ndarray) -> np.ndarray:
        """Which points of the box meet the linear constraints."""
        if self.polytope is None:
            return np.ones(len(points), bool)
        return self.polytope.admits(self._decode(points))

    def unit(self, point: np.ndarray) -> np.ndarray:
        """How far each discrete coordinate lies from its next value; 0 for the others."""
        return np.zeros(self.dim)

    def neighbours(self, point: np.ndarray, reach: int = 1) -> np.ndarray:
        """The points that differ in one choice, by `reach` steps in one number, or by a swap."""
        return np.empty((0, self.dim))

    def rows(self, points: Array) -> Array:
        rows = self._decode(self.fold(points))
        if self.polytope is None:
            return rows
        inside = self.polytope.reflect(arrays.to_numpy(rows).astype(float))
        return arrays.like(self.polytope.complete(inside), rows)

    def _decode(self, points: Array) -> Array:
        if self._free is None:
            return points
        rows = arrays.namespace(points).tile(self._whole, (len(points), 1))
        rows[:, self._free] = points
        return rows

    def stack(self, rows: Array) -> Any:
        """The values of `rows`, which they may share memory with."""
        return rows.reshape(len(rows), *self.shape)

    def value(self, row: Array) -> Any:
        return self.stack(arrays.copy(row)[None])[0]

    def encode(self, rows: Array) -> Array:
        """The points of `rows`."""
        return rows[:, self._free_columns]

    def point(self, value: Any, name: str) -> Array:
        """The coordinates of a value that the user supplies. Fixed variables are ignored."""
        point = self._flatten(value, name)[self._free_columns]
        if self.bounded:
            self._check_inside(name, point, self.low, self.high)
        return point

    def read_row(self, value: Any, name: str) -> Array:
        """The row of a value that the user supplies, which must lie in the space."""
        row = self._flatten(value, name)
        self._check_inside(name, row, *self._limits())
        return self._check_linear(row, name)

    def _check_linear(self, row: Array, name: str) -> Array:
        if self.polytope is not None:
            self.polytope.check(arrays.to_numpy(row), name)
        return row

    def _flatten(self, value: Any, name: str) -> Array:
        given = arrays.like(_read_array(name, value, True), self.start).reshape(-1)
        if len(given) != self.size:
            raise ValueError(f"{name} has {len(given)} variables; expected {self.size}")
        return given

    def gradient(self, slopes: Array, point: Array, per_log: bool = True) -> Any:
        """Derivatives along the coordinates, as derivatives by the user's variables."""
        whole = 0 * self._whole
        whole[self._free_columns] = slopes
        return self.value(whole)

    def for_each_variable(self, numbers: np.ndarray) -> Any:
        """Any numbers, such as errors, in the form of a value."""
        return self.value(numbers)

    def by_variable(self, given: Any, name: str) -> np.ndarray:
        """One length for all variables or one for each, as the user gave it, checked."""
        lengths = arrays.to_numpy(_read_array(name, given, False)).ravel()
        if len(lengths) not in (1, self.size):
            raise ValueError(f"{name} needs 1 or {self.size} numbers; got {len(lengths)}")
        used = self._by_coordinate(np.broadcast_to(lengths, self.size))
        if not (used > 0).all():
            raise ValueError(f"{name} must be positive; got {used.min()}")
        return lengths

    def lengths(self, by_variable: np.ndarray) -> np.ndarray:
        """A length for each coordinate."""
        return self._by_coordinate(np.broadcast_to(by_variable, self.size)).copy()

    def _by_coordinate(self, by_variable: np.ndarray) -> np.ndarray:
        return by_variable if self._free is None else by_variable[self._free]

    def default_sigma(self) -> np.ndarray:
        """A fifth of the range; without one, half of the variable's size."""
        return np.where(self.boxed, self._fifths(), self._start_sizes() / 2)

    def local_sigma(self) -> np.ndarray:
        """For a search near the start, which a box that dwarfs the start says nothing about."""
        sizes = self._start_sizes()
        dwarfs = self._fifths() > _ROOMY * np.maximum(sizes, 1)
        return np.where(dwarfs, sizes / 2, self.default_sigma())

    def _fifths(self) -> np.ndarray:
        fifths = arrays.to_numpy(self.high) / 5 - arrays.to_numpy(self.low) / 5
        if self.polytope is None:
            return fifths
        return fifths / np.where(self.one_hot, 1, self._by_coordinate(self.polytope.crowding()))

    def _start_sizes(self) -> np.ndarray:
        size = np.abs(arrays.to_numpy(self.start), dtype=float)
        known = size > _SMALLEST_SIZE
        # Entries that look like draws of one size share it: a small one is small by chance.
        if known.any() and np.log10(size[known]).std() < _SIMILAR_DECADES:
            size = np.maximum(size, np.median(size[known]))
        return np.where(known, size, 1.0)

    def grid_axes(self, low: np.ndarray, high: np.ndarray, levels: int) -> Iterable[np.ndarray]:
        """For each variable in turn, its levels as rows of its own coordinates."""
        return np.linspace(low, high, levels).T[:, :, None]


def _read_array(name: str, given: Any, keep_array_type: bool) -> Array:
    """A finite, floating-point copy."""
    if given is None:
        raise ValueError(f"{name} is needed, also with bounds: give a number or an array")
    if hasattr(given, "shape") or isinstance(given, range):  # these may hold no memory yet
        size = len(given) if isinstance(given, range) else math.prod(given.shape)
        check_memory(f"{name} with {size:,} variables", 4 * _COPIES_OF_X0 * size)
    if keep_array_type and arrays.is_tensor(given) and given.is_floating_point():
        # Half precision would round the search's own steps away.
        array = given.detach().clone() if given.element_size() > 2 else given.detach().float()
    else:
        try:
            array = arrays.to_numpy(given)
            if array.dtype.kind not in "fiubO":
                raise TypeError(array.dtype)
            single = keep_array_type and array.dtype == np.float32
            array = array.astype(np.float32 if single else float)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"{name} must be a number or an array of real numbers; got {given!r:.80}"
            ) from error
    if 0 in array.shape:
        raise ValueError(f"{name} is empty")
    if not arrays.namespace(array).isfinite(array).all():
        flat = arrays.to_numpy(array).ravel()
        i = np.flatnonzero(~np.isfinite(flat))[0]
        raise ValueError(f"{name} must be finite; variable {i} is {flat[i]}")
    return array


def _round_inward(limit: np.ndarray | float, model: Array, direction: int) -> Array:
    """`limit` in the dtype of `model`, never looser than it was."""
    xp = arrays.namespace(model)
    largest = min(float(xp.finfo(model.dtype).max) / 8, 1e300)  # so that widths cannot overflow
    limit = np.array(np.where(np.isinf(limit), limit, np.clip(limit, -largest, largest)))
    rounded = arrays.like(limit, model)
    looser = direction * arrays.to_numpy(rounded) < direction * limit
    if looser.any():
        inward = xp.nextafter(rounded, arrays.like(direction * np.inf, model))
        rounded = xp.where(arrays.like(looser, model) > 0, inward, rounded)
    return rounded if rounded.ndim else xp.broadcast_to(rounded, model.shape)
