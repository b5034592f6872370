"""A space of named `Float`, `Int` and `Choice` variables."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, ValuesView
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asktell import arrays
from asktell.errors import check_memory, unknown_name
from asktell.storage import Record

from .bounds import is_free, read_bounds
from .linear import read_linear
from .space import Space
from .variables import Choice, Float, Int


class NamedSpace(Space):
    """Numbers take one coordinate each, logarithmic on request. A choice among three or more
    takes one for each option, and the largest wins, so that no option lies between two others.
    """

    def __init__(self, variables: Mapping[str, Float | Choice]) -> None:
        for name, variable in variables.items():
            if not isinstance(variable, Float | Choice):
                raise TypeError(
                    f"variable {name!r} must be a Float, Int or Choice, such as Float(0, 1) or "
                    f"Float(start=2.5); got {variable!r}"
                )
        if not variables:
            raise ValueError("the space has no variables")
        self._variables = dict(variables)
        self._not_floats = [(n, kind) for n, kind in variables.items() if type(kind) is not Float]
        kinds = list(variables.values())
        self.size = len(kinds)
        self._floor = np.array([kind.low for kind in kinds])
        self._ceiling = np.array([kind.high for kind in kinds])
        self._lay_out_coordinates(kinds)
        low, high = self._box()
        starts = np.array([[np.nan if kind.start is None else kind.start for kind in kinds]])
        start = self.encode(starts)[0]
        unset = np.isnan(start)
        start[unset] = low[unset] / 2 + high[unset] / 2
        self._set_box(start, low, high)

    def _lay_out_coordinates(self, kinds: list[Float | Choice], basic: ArrayLike = ()) -> None:
        """The numbers come first, then each choice. `basic` variables follow from the others."""
        is_whole = np.array([isinstance(kind, Int | Choice) for kind in kinds])
        has_room = np.where(
            is_whole, self._floor < self._ceiling, is_free(self._floor, self._ceiling)
        )
        has_room &= ~np.isin(np.arange(self.size), basic)
        is_one_hot = np.array([isinstance(kind, Choice) and kind.high > 1 for kind in kinds])
        self._numbers = np.flatnonzero(has_room & ~is_one_hot)
        self._integers = np.flatnonzero(is_whole[self._numbers])
        self._logs = np.flatnonzero([kinds[i].log for i in self._numbers])
        self._choices: list[tuple[int, int, int]] = []  # a variable, and its span of coordinates
        self.dim = len(self._numbers)
        for i in np.flatnonzero(is_one_hot).tolist():
            first, self.dim = self.dim, self.dim + int(kinds[i].high) + 1
            self._choices.append((i, first, self.dim))
        self.discrete = None
        if len(self._integers) or self._choices:
            self.discrete = np.ones(self.dim, dtype=bool)
            self.discrete[: len(self._numbers)] = is_whole[self._numbers]

    def _box(self) -> tuple[np.ndarray, np.ndarray]:
        # Half a unit of room at each end makes every whole number equally likely.
        room = np.zeros(self.size)
        room[self._numbers[self._integers]] = 0.5
        low, high = self.encode(np.array([self._floor - room, self._ceiling + room]))
        low[len(self._numbers) :], high[len(self._numbers) :] = 0, 1
        return low, high

    def _variables_record(self) -> Record:
        return {"variables": self._variables}

    @classmethod
    def _from_variables(cls, record: Record) -> "NamedSpace":
        return cls(record["variables"])

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        return self._floor.astype(float), self._ceiling.astype(float)

    def _stop_searching(self, variables: np.ndarray) -> None:
        row = self.rows(self.start[None])
        self._lay_out_coordinates(list(self._variables.values()), variables)
        self._set_box(self.encode(row)[0], *self._box())

    def _number_slopes(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        slopes = np.ones(len(self._numbers))
        slopes[self._logs] = np.exp(point[self._logs])
        return self._numbers, slopes

    @property
    def one_hot(self) -> np.ndarray:
        return np.arange(self.dim) >= len(self._numbers)

    @property
    def variables(self) -> Mapping[str, Float | Choice]:
        return self._variables

    @property
    def discrete_variables(self) -> np.ndarray:
        is_whole = [isinstance(kind, Int | Choice) for kind in self._variables.values()]
        return is_whole & (self._floor < self._ceiling)

    @property
    def point_count(self) -> float:
        is_finite = self.discrete is not None and self.discrete.all()
        return math.prod(self._counts().tolist()) if is_finite else math.inf

    def _counts(self) -> np.ndarray:
        """Of each variable that is searched."""
        searched = np.isin(np.arange(self.size), [*self._numbers, *(i for i, *_ in self._choices)])
        return np.where(searched, self._ceiling - self._floor + 1, 1)

    def every_point(self) -> np.ndarray:
        counts = self._counts().astype(int)
        strides = np.cumprod(counts) // counts
        return self.encode(self._floor + np.arange(counts.prod())[:, None] // strides % counts)

    def names(self, count: int) -> list[str]:
        return [str(name) for name in itertools.islice(self._variables, count)]

    def encode(self, rows: np.ndarray) -> np.ndarray:
        points = np.empty((len(rows), self.dim))
        points[:, : len(self._numbers)] = rows[:, self._numbers]
        points[:, self._logs] = np.log(points[:, self._logs])
        for variable, first, stop in self._choices:
            picked = rows[:, [variable]]
            points[:, first:stop] = (picked == np.arange(stop - first)) + 0 * picked  # keeps NaN
        return points

    def _decode(self, points: np.ndarray) -> np.ndarray:
        numbers = points[:, : len(self._numbers)].copy()
        if len(self._logs):
            numbers[:, self._logs] = np.exp(np.minimum(numbers[:, self._logs], 700))
        if len(self._integers):
            numbers[:, self._integers] = np.rint(numbers[:, self._integers])
        rows = np.zeros((len(points), self.size))
        rows[:, self._numbers] = numbers
        for variable, first, stop in self._choices:
            rows[:, variable] = points[:, first:stop].argmax(axis=1)
        return np.minimum(np.maximum(rows, self._floor), self._ceiling)

    def snap(self, points: np.ndarray) -> np.ndarray:
        if self.discrete is None:
            return points
        return np.where(self.discrete, self.encode(self._decode(self.fold(points))), points)

    def unit(self, point: np.ndarray) -> np.ndarray:
        if self.discrete is None:
            return super().unit(point)
        unit = self.discrete.astype(float)
        unit[self._logs] *= np.log1p(np.exp(-self.clip(point)[self._logs]))
        return unit

    def neighbours(self, point: np.ndarray, reach: int = 1) -> np.ndarray:
        if self.discrete is None:
            return super().neighbours(point)
        row = self._decode(self.fold(point[None]))[0]
        moves = [(i, row[i] + s) for i in self._numbers[self._integers] for s in (-reach, reach)]
        moves += [(i, option) for i, a, b in self._choices for option in range(b - a)]
        moves = [(i, min(max(to, self._floor[i]), self._ceiling[i])) for i, to in moves]
        moves = [(i, to) for i, to in moves if to != row[i]]
        check_memory(f"listing {len(moves):,} neighbours", 8 * 4 * len(moves) * self.dim)
        rows = np.tile(row, (len(moves), 1))
        for changed, (i, to) in zip(rows, moves):
            changed[i] = to
        return np.where(self.discrete, self.encode(rows), point)

    def stack(self, rows: np.ndarray) -> list[dict[str, Any]]:
        values = [dict(zip(self._variables, row)) for row in rows.tolist()]
        for name, variable in self._not_floats:
            for value in values:
                value[name] = variable.value(value[name])
        return values

    def point(self, value: Any, name: str) -> np.ndarray:
        return self.encode(self._flatten(value, name)[None])[0]

    def read_row(self, value: Any, name: str) -> np.ndarray:
        return self._check_linear(self._flatten(value, name), name)

    def _flatten(self, value: Any, name: str) -> np.ndarray:
        self._check_names(value, name)
        variables = self._variables.items()
        return np.array([kind.number(value[key], f"{name}[{key!r}]") for key, kind in variables])

    def _check_names(self, given: Any, name: str) -> None:
        if not isinstance(given, Mapping):
            raise TypeError(f"{name} must be a dict of the space's variables; got {given!r:.80}")
        for key in given.keys() - self._variables.keys():
            raise ValueError(f"{name}: {unknown_name('variable', key, self.names(self.size))}")
        for key in self._variables.keys() - given.keys():
            raise ValueError(f"{name} lacks the variable {key!r}")

    def gradient(self, slopes: np.ndarray, point: np.ndarray, per_log: bool = True) -> Any:
        row = np.zeros(self.size)
        row[self._numbers] = slopes[: len(self._numbers)]
        if per_log:
            row[self._numbers] /= self._number_slopes(point)[1]
        return self.for_each_variable(row)

    def for_each_variable(self, numbers: np.ndarray) -> dict[str, float]:
        return dict(zip(self._variables, numbers.tolist()))

    def by_variable(self, given: Any, name: str) -> np.ndarray:
        if isinstance(given, Mapping):
            self._check_names(given, name)
            given = [given[key] for key in self._variables]
        return super().by_variable(given, name)

    def _by_coordinate(self, by_variable: np.ndarray) -> np.ndarray:
        options = [np.full(stop - first, by_variable[i]) for i, first, stop in self._choices]
        return np.concatenate([by_variable[self._numbers], *options])

    def grid_axes(self, low: np.ndarray, high: np.ndarray, levels: int) -> Iterable[np.ndarray]:
        count = len(self._numbers)
        ends = self.snap(np.array([low, high]))
        table = self.snap(np.linspace(ends[0], ends[1], levels))
        numbers = [np.unique(table[:, i])[:, None] for i in range(count)]
        check_memory(
            "a grid over so many options", 8 * sum((b - a) ** 2 for _, a, b in self._choices)
        )
        return numbers + [np.eye(stop - first) for _, first, stop in self._choices]


def variables_of(space: Space) -> dict[str, Float | Choice]:
    """Each variable by the name of its column in a table."""
    if isinstance(space, NamedSpace):
        return dict(space.variables)
    record = space.to_record()
    starts = arrays.to_numpy(record["x0"]).ravel().tolist()
    bounds = [(None, None)] * space.size if record["bounds"] is None else record["bounds"].tolist()
    return {f"x{i}": Float(low, high, start=starts[i]) for i, (low, high) in enumerate(bounds)}


def variable_columns(space: Space, rows: np.ndarray) -> dict[str, Any]:
    """A column for each variable: an array of numbers, or a list of a choice's options."""
    if not isinstance(space, NamedSpace):
        return {f"x{i}": numbers for i, numbers in enumerate(rows.T)}
    pairs = zip(space.variables.items(), rows.T)
    return {name: variable.column(numbers) for (name, variable), numbers in pairs}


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
