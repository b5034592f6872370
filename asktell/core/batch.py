"""Candidates on their way from `ask` to `tell`."""

import copy
import operator
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.spaces.bounds import mirror
from asktell.spaces.space import Space
from asktell.storage import Savable

from .generation import Recipe
from .vectors import VectorForm

_CHUNK = 2**20  # numbers that iteration holds at once


class Origin(Savable):
    """What all candidates of one optimizer share."""

    state_version = 2

    def __init__(
        self, space: Space, seed: int, sample_actions: bool, form: VectorForm | None
    ) -> None:
        self.token = uuid.uuid4().hex  # not from the seed: a twin's batches are foreign too
        self.space = space
        self.seed = seed
        self.sample_actions = sample_actions
        self.form = form  # of their results, if those are vectors


class Draw(Savable):
    """Candidates that were sampled together, as rows or as a recipe for their points.

    Candidate `i` has the id `key + i`. The ledger knows the draw by its `number`.
    """

    state_version = 2

    def __init__(
        self,
        origin: Origin,
        number: int,
        key: int,
        held: Array,
        generation: int,
        seed_stream: int,
        seed_group: int,
    ) -> None:
        self.origin = origin
        self.number, self.key = number, key
        self.generation = generation
        self.seed_stream, self.seed_group = seed_stream, seed_group
        self.is_recipe = isinstance(held, Recipe)
        self.held = held
        self.offset = 0  # the first candidate that a trimmed copy still holds

    def rows(self, start: int, stop: int) -> Array:
        if self.is_recipe:
            return self.origin.space.rows(self.held[start:stop])
        return self.held[start - self.offset : stop - self.offset]

    def fresh_row(self, position: int) -> Array:
        if self.is_recipe:
            return self.rows(position, position + 1)[0]
        return arrays.copy(self.held[position - self.offset])

    def fresh_rows(self, start: int, stop: int) -> Array:
        rows = self.rows(start, stop)
        return rows if self.is_recipe else arrays.copy(rows)

    def pieces(self, position: int) -> Iterator[Array]:
        """One row in consecutive pieces, which must not be changed. For spaces of arrays."""
        space, end = self.origin.space, 0
        if not self.is_recipe or space.dim < space.size or space.polytope is not None:
            yield self.rows(position, position + 1)[0]
            return
        for piece in self.held.pieces(position):
            place = slice(end, end := end + len(piece))
            yield mirror(piece, space.low[place], space.high[place]) if space.bounded else piece

    def seeds(self, start: int, stop: int) -> list[int]:
        base = _scramble(self.origin.seed + self.seed_stream)
        return [_scramble(base + i // self.seed_group) >> 33 for i in range(start, stop)]

    def renumbered(self, key: int) -> Draw:
        renumbered = copy.copy(self)
        renumbered.key = key
        return renumbered

    def with_row(self, position: int, row: Array) -> Draw:
        """A copy that holds one candidate, which was run at `row`."""
        moved = copy.copy(self)
        moved.held, moved.offset, moved.is_recipe = row[None], position, False
        return moved

    def trimmed(self, start: int, stop: int) -> Draw:
        """A copy that is cheap to send: it holds only these candidates."""
        if self.is_recipe:
            return self
        trimmed = copy.copy(self)
        trimmed.held, trimmed.offset = self.rows(start, stop), start
        return trimmed


class ListedDraw(Draw):
    """One candidate as a study's file lists it. No ledger knows it."""

    def __init__(self, origin: Origin, id_: int, row: Array, seed: int) -> None:
        super().__init__(origin, 0, id_, row[None], 0, 0, 1)
        self._seed = seed

    def seeds(self, start: int, stop: int) -> list[int]:
        return [self._seed] * (stop - start)


def _scramble(number: int) -> int:
    """The SplitMix64 hash: seeds cost nothing until they are read, and need no state."""
    number = (number + 0x9E3779B97F4A7C15) % 2**64
    number = (number ^ number >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    number = (number ^ number >> 27) * 0x94D049BB133111EB % 2**64
    return number ^ number >> 31


Span = tuple[Draw, int, int]


class Batch(Sequence[Any]):
    """The candidates that `ask` returns, as a sequence of what to evaluate.

    Iteration and `batch[i]` give copies in the form of `x0`, which `f` may change. A slice or a
    list of positions gives a smaller batch, which can be told by itself. Batches pickle.

    Examples:
        >>> import asktell
        >>> batch = asktell.CMAES([0.0, 0.0], popsize=6).ask()
        >>> batch[0].shape, batch.stacked().shape, batch[[4, 1]].ids
        ((2,), (6, 2), [4, 1])
    """

    __slots__ = ("_length", "origin", "runs")

    def __init__(self, origin: Origin, runs: tuple[Span, ...]) -> None:
        self.origin = origin
        self.runs = runs
        self._length = 0
        for _, start, stop in runs:
            self._length += stop - start

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        return f"<Batch of {len(self)} candidates>"

    def __reduce__(self) -> tuple[Any, ...]:
        runs = tuple((draw.trimmed(start, stop), start, stop) for draw, start, stop in self.runs)
        return Batch, (self.origin, runs)

    def __iter__(self) -> Iterator[Any]:
        space = self.origin.space
        step = _CHUNK // space.size + 1
        for draw, start, stop in self.runs:
            for first in range(start, stop, step):
                yield from space.stack(draw.fresh_rows(first, min(first + step, stop)))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            wanted = range(self._length)[index]
            if wanted.step == 1:
                return Batch(self.origin, tuple(self._between(wanted.start, wanted.stop)))
            index = wanted
        elif isinstance(index, int) or np.ndim(index) == 0:
            draw, start, stop = self._at(index)
            return self.origin.space.stack(draw.fresh_rows(start, stop))[0]
        elif np.asarray(index).dtype == bool:
            index = np.arange(self._length)[np.asarray(index)]
        return Batch(self.origin, tuple(self._at(position) for position in index))

    def _at(self, position: Any) -> Span:
        if not -self._length <= operator.index(position) < self._length:
            raise IndexError(f"index {position} is outside a batch of {self._length}")
        position = int(position) % self._length
        return next(self._between(position, position + 1))

    def _between(self, first: int, last: int) -> Iterator[Span]:
        for draw, start, stop in self.runs:
            low, high = start + max(first, 0), min(start + last, stop)
            if low < high:
                yield draw, low, high
            first, last = first - (stop - start), last - (stop - start)

    def _rows(self) -> Array:
        if len(self.runs) == 1:
            draw, start, stop = self.runs[0]
            return draw.rows(start, stop)
        parts = [draw.rows(start, stop) for draw, start, stop in self.runs]
        space = self.origin.space
        return arrays.namespace(space.start).concat(parts or [space.rows(space.start[None])[:0]])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        """A read-only `(n, d)` view. A named space has the index of each choice."""
        rows = self._rows()
        if copy:
            return np.asarray(rows, dtype).copy()
        view = np.asarray(rows, dtype)
        view.setflags(False)  # not writable; the keyword would cost more than the rest
        return view

    def stacked(self) -> Any:
        """All candidates as the writable argument of a vectorized function.

        That is an array or tensor of shape `(n, *x0.shape)`, or a list of dicts.
        """
        shared = len(self.runs) == 1 and not self.runs[0][0].is_recipe
        return self.origin.space.stack(arrays.copy(self._rows()) if shared else self._rows())

    @property
    def ids(self) -> list[int]:
        """Each candidate's number, counted from 0 in the order of asking."""
        return [draw.key + i for draw, start, stop in self.runs for i in range(start, stop)]

    @property
    def seeds(self) -> list[int]:
        """An evaluation seed for each candidate, shared where common random numbers help."""
        return [seed for draw, start, stop in self.runs for seed in draw.seeds(start, stop)]

    @property
    def generation(self) -> int:
        """The number of the newest generation among the candidates."""
        return max((draw.generation for draw, _, _ in self.runs), default=0)

    @property
    def sample_actions(self) -> bool:
        """Whether the method needs episodes whose actions are drawn from the policy."""
        return self.origin.sample_actions
