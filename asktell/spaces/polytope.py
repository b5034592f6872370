"""Linear constraints that are known in advance, and so can hold at every candidate."""

import zlib
from typing import NamedTuple

import numpy as np
lazy from scipy import sparse
lazy from scipy.optimize import Bounds, milp, nnls

from asktell.storage import Savable, make_generator

from .grid import Grid

POLYTOPE_LIMIT = 2000  # variables; the equalities are eliminated in a dense matrix
_NO_RESIDUAL = 1e-9  # below this, the dual problem is solved exactly and the primal has no point
_ROUNDING = 4 * float(np.finfo(float).eps)
_DEPENDENT = 1e-10  # what elimination leaves of a row that others imply
_GOOD_PIVOT = 0.1  # of the largest coefficient
_SOFTNESS = 0.25  # scales; nearer than this, a reflected point hugs the boundary
_MOST_ROUNDS = 50
_MOST_REMEMBERED = 2**18  # numbers, in the rows that were mended
_NO_POINT = "no point meets the bounds and the linear constraints together"


class LinearLimits(NamedTuple):
    """`low <= matrix @ row <= high`."""

    matrix: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Box(NamedTuple):
    """For each variable: its bounds, the values that it can take, and a typical step."""

    low: np.ndarray
    high: np.ndarray
    grid: Grid
    scales: np.ndarray


class Polytope(Savable):
    """The rows within `box` and `limits`.

    Each equality makes one variable *basic*: it follows from the others, and is not searched.
    What remains, the bounds of basic variables included, is `normals @ row <= room`.
    """

    state_version = 2
    _transient = ("_mended",)
    _mended: dict[bytes, np.ndarray] | None = None

    def __init__(self, limits: LinearLimits, box: Box, start: np.ndarray) -> None:
        self.matrix, self.lower, self.upper = limits
        self.low, self.high, self._grid, self._scales = box
        self._whole = self._grid.stepped
        self._movable = self.low < self.high
        self._eliminate(start)
        self._movable[self.basic] = False

    def _eliminate(self, start: np.ndarray) -> None:
        """Gauss-Jordan elimination. The bounds of each basic variable become one more row."""
        matrix, lower, upper = self.matrix.copy(), self.lower.copy(), self.upper.copy()
        sizes = np.abs(matrix) @ self._scales
        slack = np.minimum(start - self.low, self.high - start) / self._scales
        pivots: dict[int, int] = {}
        for i in np.flatnonzero(lower == upper).tolist():
            if (j := self._pivot(matrix[i], lower[i], sizes[i], slack)) is not None:
                pivots[i], pivot = j, matrix[i, j]
                matrix[i], lower[i], upper[i] = matrix[i] / pivot, *[lower[i] / pivot] * 2
                factors = matrix[:, j] * (np.arange(len(matrix)) != i)
                matrix -= np.outer(factors, matrix[i])
                lower, upper = lower - factors * lower[i], upper - factors * lower[i]
                sizes[i] /= abs(pivot)
        matrix[np.abs(matrix) * self._scales < _DEPENDENT * sizes[:, None]] = 0
        rows, self.basic = list(pivots), np.array(list(pivots.values()), int)
        matrix[:, self.basic] = 0
        self._totals, self._shares = lower[rows], matrix[rows]
        lower[rows] = self._totals - self.high[self.basic]
        upper[rows] = self._totals - self.low[self.basic]
        is_constant = ~matrix[:, self._movable].any(axis=1)
        gaps = np.maximum(lower - matrix @ start, matrix @ start - upper)
        if (gaps > _DEPENDENT * (sizes + np.abs(self.matrix) @ np.abs(start)))[is_constant].any():
            raise ValueError(_NO_POINT)
        normals, room = np.vstack([matrix, -matrix]), np.append(upper, -lower)
        matters = np.isfinite(room) & ~np.tile(is_constant, 2)
        self.normals, self.room = normals[matters], room[matters]
        # In floating point, 0.1 + 0.2 is above 0.3.
        decimal = (self._grid.steps % 1 != 0) | (self._grid.origins % 1 != 0)
        largest = np.where(decimal, np.nan_to_num(np.maximum(-self.low, self.high), posinf=1), 0)
        self.room += _ROUNDING * np.abs(self.normals) @ largest

    def _pivot(self, row: np.ndarray, total: float, size: float, slack: np.ndarray) -> int | None:
        """A variable far from its bounds. One with a step only if it is sure to keep to it."""
        weights = np.abs(row) * self._scales * self._movable
        weights[weights < _DEPENDENT * size] = 0
        if weights[~self._whole].any():
            weights[self._whole] = 0
        else:
            moves = row * self._grid.steps * self._movable
            terms = np.append(
                moves, total - row @ np.where(self._movable, self._grid.origins, self.low)
            )
            for j in np.flatnonzero(weights):
                weights[j] *= np.allclose(
                    terms / moves[j], np.rint(terms / moves[j]), 0, _DEPENDENT
                )
        if not weights.any():
            return None
        return int(np.where(weights >= _GOOD_PIVOT * weights.max(), slack, -1).argmax())

    def crowding(self) -> np.ndarray:
        """By what factor each variable's step must shrink, for steps of all to fit inside."""
        normals = self.normals
        corners = np.where(normals > 0, self.low, np.where(normals < 0, self.high, 0))
        fifths = np.maximum((self.room - np.vecdot(normals, corners)) / 5, 1e-200)
        spreads = np.linalg.norm(normals * self._scales * self._movable, axis=1)
        factors = np.minimum(spreads / fifths, np.count_nonzero(normals, axis=1) ** 0.5)
        return np.where(normals != 0, factors[:, None], 1).max(axis=0, initial=1)

    def admits(self, rows: np.ndarray) -> np.ndarray:
        return (rows @ self.normals.T <= self.room).all(axis=-1)

    def check(self, row: np.ndarray, name: str) -> None:
        """Raise if a whole row that the user supplies is outside by more than a typed digit."""
        values, tolerance = self.matrix @ row, 1e-6 * (np.abs(self.matrix) @ np.abs(row) + 1e-6)
        for i in np.flatnonzero(np.maximum(self.lower - values, values - self.upper) > tolerance):
            raise ValueError(
                f"{name} breaks linear constraint {i}: it gives {values[i]:.9g}, outside "
                f"({self.lower[i]:.9g}, {self.upper[i]:.9g})"
            )

    def complete(self, rows: np.ndarray) -> np.ndarray:
        """Fill in the basic variables."""
        rows[:, self.basic] = self._totals - rows @ self._shares.T
        basic = (self._grid.round(rows) if self._whole.any() else rows)[:, self.basic]
        rows[:, self.basic] = np.clip(basic, self.low[self.basic], self.high[self.basic])
        return rows

    def nearest_start(self, row: np.ndarray) -> np.ndarray:
        """A row inside, for which all variables share the move onto the equalities."""
        equalities = self.lower == self.upper
        steps = self._scales * (self.low < self.high)
        gaps = self.lower[equalities] - self.matrix[equalities] @ row
        if (np.abs(gaps) > _DEPENDENT * np.abs(self.matrix[equalities]) @ np.abs(row)).any():
            row = row + steps * np.linalg.lstsq(self.matrix[equalities] * steps, gaps)[0]
            row = self._rounded(row)
        return self.complete(self.project(row[None]))[0]

    def project(self, rows: np.ndarray) -> np.ndarray:
        """Rows inside, near `rows`, which must lie within the box."""
        rows = rows.copy()
        for i in np.flatnonzero(~self.admits(rows)):
            rows[i] = self._recalled(rows[i]) if self._whole.any() else self._nearest(rows[i])
        return rows

    def reflect(self, rows: np.ndarray) -> np.ndarray:
        """Like `project`, but deeper inside the farther out a row was: outside is no plateau.

        Near the boundary the depth grows as a square, so that an optimum on it is smooth.
        """
        inside = self.project(rows)
        moves = (inside - rows) * ~self._whole
        depths = np.linalg.norm(moves / self._scales, axis=1, keepdims=True)
        return self.project(
            np.clip(inside + moves * depths / (depths + _SOFTNESS), self.low, self.high)
        )

    def _rounded(self, row: np.ndarray) -> np.ndarray:
        return np.clip(self._grid.round(row), self.low, self.high)

    def _recalled(self, row: np.ndarray) -> np.ndarray:
        """Rows of whole numbers recur, and mending one may take an integer program."""
        if self._mended is None or len(self._mended) * len(row) > _MOST_REMEMBERED:
            self._mended = {}
        if (key := row.tobytes()) not in self._mended:
            self._mended[key] = self._nearest(row).copy()
        return self._mended[key]

    def _nearest(self, row: np.ndarray) -> np.ndarray:
        continuous = self._movable & ~self._whole
        moved = self._slide(row, self._movable)
        if moved is not None and self._whole.any():
            moved = self._slide(self._rounded(moved), continuous)
        if moved is None and not continuous.any():
            moved = self._step_inside(row)
        if moved is None:
            solved = self._solve_exactly(row)
            moved = self._slide(solved, continuous)
            return solved if moved is None else moved
        return moved

    def _step_inside(self, row: np.ndarray) -> np.ndarray | None:
        """Single steps, each the one that mends the most for its length; `None` if none helps."""
        # Ties go by an order that depends on the row, so that no variable always gives way.
        order = make_generator(zlib.crc32(row.tobytes())).permutation(np.flatnonzero(self._movable))
        columns = np.repeat(order, 2)
        steps = self._grid.steps[columns] * np.tile([-1, 1], len(order))
        uses, lengths = self.normals[:, columns] * steps, np.abs(steps) / self._scales[columns]
        lowest, highest = self.low[columns] - steps / 2, self.high[columns] - steps / 2
        row = row.copy()
        for _ in range(len(row) + _MOST_ROUNDS):
            excess = self.normals @ row - self.room
            if (excess <= 0).all():
                return row
            gains = np.maximum(excess, 0).sum() - np.maximum(excess[:, None] + uses, 0).sum(axis=0)
            gains *= (lowest < row[columns]) & (row[columns] < highest)
            if not gains[best := (gains / lengths).argmax()] > 0:
                break
            row[columns[best]] += steps[best]
            row = self._rounded(row)
        return None

    def _slide(self, row: np.ndarray, movable: np.ndarray) -> np.ndarray | None:
        """Shortest moves onto the walls; a variable that meets its bound stays there."""
        held = np.zeros(len(self.room), bool)
        for _ in range(_MOST_ROUNDS):
            room = self.room - self.normals @ row
            if (room >= 0).all():
                return row
            held |= room < 0
            normals = self.normals[held] * (self._scales * movable)
            lengths = np.linalg.norm(normals, axis=1) + 1e-300
            # A hair inside, or rounding could leave it outside for ever.
            margins = _ROUNDING * np.abs(self.normals[held]) @ np.abs(row) * normals.any(axis=1)
            move = least_distance(normals / lengths[:, None], (room[held] - margins) / lengths)
            if move is None:
                break
            moved = row + self._scales * move
            row = np.clip(moved, self.low, self.high)
            movable = movable & (row == moved)
        return None

    def _solve_exactly(self, row: np.ndarray) -> np.ndarray:
        """The least sum of moves, by integer programming. Its unknowns are steps and moves."""
        size, grid = len(row), self._grid
        steps = np.where(self._whole, grid.steps, 1)
        eye, stretch, offset = sparse.eye_array(size), sparse.diags_array(steps), row - grid.origins
        matrix = sparse.block_array(
            [[self.normals * steps, None], [stretch, -eye], [-stretch, -eye]]
        )
        room = np.concatenate([self.room - self.normals @ grid.origins, offset, -offset])
        low, high = (grid.positions(side) for side in (self.low, self.high))
        solution = milp(
            np.append(np.zeros(size), self._scales.min() / self._scales),
            constraints=(matrix, -np.inf, room),
            integrality=np.append(self._whole, np.zeros(size)),
            bounds=Bounds(np.append(low, 0 * row), np.append(high, row + np.inf)),
        ).x
        if solution is None:
            raise ValueError(_NO_POINT)
        return self._rounded(grid.at(solution[:size]))


def nonnegative_least_squares(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Zeros if the solver fails, by overflow or by cycling: callers check what they get."""
    try:
        return nnls(matrix, target, maxiter=30 * matrix.shape[1])[0]
    except RuntimeError, ValueError:
        return np.zeros(matrix.shape[1])


def least_distance(normals: np.ndarray, room: np.ndarray) -> np.ndarray | None:
    """The shortest `v` with `normals @ v <= room`, if there is one (Lawson and Hanson, ch. 23)."""
    depth = -room.min()
    if depth <= 0:
        return np.zeros(normals.shape[1])
    if depth > 1e200:
        return None
    system, target = -np.vstack([normals.T, room / depth]), np.zeros(normals.shape[1] + 1)
    target[-1] = 1
    dual = nonnegative_least_squares(system, target)
    residual = system @ dual - target
    if not dual.any() or -residual[-1] < _NO_RESIDUAL:
        return None
    return -depth * residual[:-1] / residual[-1]
