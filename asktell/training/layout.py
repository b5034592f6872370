"""Spaces as plain data: how observations become vectors and outputs become actions."""

import contextlib
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.trajectory import as_booleans
from asktell.policies import Categorical, Distribution, Gaussian
from asktell.policies.distributions import as_indices
from asktell.storage import Record, Recordable

Observation = Any  # whatever an environment gives: an array, a number, text, or a nest of these
Mask = Any  # which actions are allowed: an array, or for several actions a tuple of arrays
KeyPath = tuple[Hashable, ...]

LARGEST_BOUND = 1e15  # beyond it, a bound means "none" and makes no useful scale
MISFITS = (KeyError, IndexError, TypeError, ValueError)  # what encoding a wrong observation raises


class ObservationPart(Recordable):
    """What lies at one `path` of keys in an observation. It becomes `width` numbers."""

    path: KeyPath
    width: int
    shape: tuple[int, ...] | None = None  # of an array; format 1 lacks it
    continuous = True  # whether the numbers are worth normalizing

    def encode(self, observations: Sequence[Observation]) -> np.ndarray:
        for key in self.path:
            observations = [observation[key] for observation in observations]
        return self._rows(observations)

    def encode_stacked(self, batch: Observation) -> np.ndarray:
        """For a vector environment's batch, in which `path` leads to all the values at once."""
        return self._rows(self._select(batch))

    def is_stacked(self, given: Observation) -> bool:
        if self.shape is None:
            return False
        shape = np.shape(self._select(given))
        return len(shape) > 0 and shape[1:] == self.shape

    def _select(self, observation: Observation) -> Observation:
        for key in self.path:
            observation = observation[key]
        return observation

    def _rows(self, values: Sequence[Observation]) -> np.ndarray:
        raise NotImplementedError


class NumbersPart(ObservationPart):
    """Numbers, copied as they are. For an image, `largest` is the size that no pixel passes."""

    state_version = 2

    def __init__(
        self,
        path: KeyPath,
        width: int,
        continuous: bool,
        shape: tuple[int, ...] | None = None,
        largest: float | None = None,
    ) -> None:
        self.path, self.width, self.continuous = path, width, continuous
        self.shape, self.largest = shape, largest

    def to_record(self) -> Record:
        return dict(vars(self))

    def _rows(self, values: Sequence[Observation]) -> np.ndarray:
        return np.array(values).reshape(len(values), self.width)


class OneHotPart(ObservationPart):
    """Whole numbers, each with `counts` values from `starts`."""

    continuous = False

    def __init__(
        self,
        path: KeyPath,
        counts: ArrayLike,
        starts: ArrayLike,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        self.counts = np.ravel(counts).astype(np.intp)
        self.starts = np.ravel(starts).astype(np.intp)
        self.path, self.width, self.shape = path, int(self.counts.sum()), shape
        self._first_columns = np.cumsum(self.counts) - self.counts

    def to_record(self) -> Record:
        values = {"counts": self.counts.tolist(), "starts": self.starts.tolist()}
        return {"path": self.path, **values, "shape": self.shape}

    def _rows(self, values: Sequence[Observation]) -> np.ndarray:
        rows = np.zeros((len(values), self.width))
        given = np.array(values).reshape(len(values), len(self.counts)) - self.starts
        columns = as_indices("observation", given, self.counts) + self._first_columns
        rows[np.arange(len(values))[:, None], columns] = 1
        return rows


class TextPart(ObservationPart):
    """Each character's place in the alphabet, padded with the alphabet's size."""

    def __init__(self, path: KeyPath, width: int, alphabet: str) -> None:
        self.path, self.width, self.alphabet = path, width, alphabet

    def to_record(self) -> Record:
        return {"path": self.path, "width": self.width, "alphabet": self.alphabet}

    def is_stacked(self, given: Observation) -> bool:
        return not isinstance(self._select(given), str)

    def _rows(self, values: Sequence[Observation]) -> np.ndarray:
        rows = np.full((len(values), self.width), float(len(self.alphabet)))
        for row, text in zip(rows, values):
            row[: len(text)] = [self.alphabet.index(character) for character in text]
        return rows


class OneOfPart(ObservationPart):
    """Which option it is, then a block for each option: zeros for all but that one."""

    def __init__(self, path: KeyPath, options: list[ObservationLayout]) -> None:
        self._ends = np.cumsum([len(options), *(option.width for option in options)])
        self.path, self.width, self.options = path, int(self._ends[-1]), options

    def to_record(self) -> Record:
        return {"path": self.path, "options": self.options}

    def is_stacked(self, given: Observation) -> bool:
        return isinstance(self._select(given)[0], tuple | list)

    def _rows(self, values: Sequence[Observation]) -> np.ndarray:
        rows = np.zeros((len(values), self.width))
        for row, (which, value) in zip(rows, values):
            row[which] = 1
            row[self._ends[which] : self._ends[which + 1]] = self.options[which].encode([value])[0]
        return rows


class ObservationLayout(Recordable):
    """The parts of an observation in a fixed order.

    With `states`, an observation is one of that many whole numbers from `first_state`, and is
    passed on as an index. With `shape`, it is one array and is passed on in that shape.
    """

    state_version = 2

    def __init__(
        self,
        parts: list[ObservationPart],
        states: int = 0,
        first_state: int = 0,
        shape: tuple[int, ...] | None = None,
    ) -> None:
        self.parts, self.states, self.first_state, self.shape = parts, states, first_state, shape
        widths = [1 if states else part.width for part in parts]
        self.width = sum(widths)
        self.continuous = np.repeat([part.continuous for part in parts], widths)

    def to_record(self) -> Record:
        index = {"states": self.states, "first_state": self.first_state}
        return {"parts": self.parts, **index, "shape": self.shape}

    def encode(self, observations: Sequence[Observation]) -> np.ndarray:
        """One row, index or array for each observation."""
        if self.states:
            return np.array(observations, dtype=np.intp).reshape(-1) - self.first_state
        if self.shape:
            return np.array(observations).reshape(len(observations), *self.shape)
        if len(self.parts) == 1:
            return self.parts[0].encode(observations)
        return np.concatenate([part.encode(observations) for part in self.parts], axis=1)

    def encode_one_or_many(self, given: Observation) -> tuple[np.ndarray, bool]:
        """Encode an observation, a list of them or a vector environment's batch.

        Also says whether it was one of the last two.
        """
        is_nested, may_be_list = bool(self.parts[0].path), isinstance(given, list | np.ndarray)
        if not (is_nested and may_be_list) and self.parts[0].is_stacked(given):
            if not is_nested:
                return self.encode(given), True
            return np.concatenate([part.encode_stacked(given) for part in self.parts], axis=1), True
        with contextlib.suppress(*MISFITS if may_be_list else ()):
            rows = self.encode([given])
            return rows, len(rows) > 1
        return self.encode(given), True

    def signature(self) -> list[tuple[str, int]]:
        """Equal for two spaces that differ at most in the order of their keys."""
        return sorted((repr(part.path), part.width) for part in self.parts)


class ActionLayout(Recordable):
    """Turns a policy's actions into an environment's, which have a `shape` and a `dtype`."""

    shape: tuple[int, ...]
    dtype: str
    choices: int | list[int] | None = None  # of discrete actions

    def distribution(self, learn_std: bool) -> Distribution:
        raise NotImplementedError

    def decode(self, actions: np.ndarray) -> np.ndarray:
        """What the environment takes, for each row."""
        raise NotImplementedError

    def encode_masks(self, masks: Sequence[Mask | None]) -> np.ndarray:
        """A row of booleans for each. `None` allows every action."""
        raise ValueError("only discrete actions can be masked")

    def signature(self) -> list[object]:
        """Equal for two spaces in which a policy's outputs mean the same."""
        raise NotImplementedError


class DiscreteActions(ActionLayout):
    """One of `choices` whole numbers from `start`, or one for each entry of a list of choices."""

    choices: int | list[int]

    def __init__(
        self, choices: int | list[int], start: ArrayLike, shape: tuple[int, ...], dtype: str
    ) -> None:
        self.choices, self.start, self.shape, self.dtype = choices, np.array(start), shape, dtype

    def to_record(self) -> Record:
        form = {"shape": self.shape, "dtype": self.dtype}
        return {"choices": self.choices, "start": self.start.tolist(), **form}

    def distribution(self, learn_std: bool) -> Distribution:
        return Categorical(self.choices)

    def decode(self, actions: np.ndarray) -> np.ndarray:
        if self.shape or self.start:
            actions = (actions + self.start).reshape(len(actions), *self.shape)
        return actions.astype(self.dtype, copy=False)

    def encode_masks(self, masks: Sequence[Mask | None]) -> np.ndarray:
        width = sum(self.choices) if isinstance(self.choices, list) else self.choices
        rows = [np.ones(width, bool) if mask is None else _end_to_end(mask) for mask in masks]
        for row in rows:
            if len(row) != width:
                raise ValueError(
                    f"an action mask needs {width} entries, one for each choice of each action; "
                    f"got {len(row)}. A wrapper that changes the actions must change the mask too"
                )
        return as_booleans(np.array(rows))

    def signature(self) -> list[object]:
        return [self.choices, self.shape, self.start.tolist()]


def _end_to_end(mask: Mask) -> np.ndarray:
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_end_to_end(each) for each in mask])
    return np.ravel(mask)


class BoxActions(ActionLayout):
    """Numbers from `low` to `high`. Where both are finite, the outputs -1 and 1 stand for them."""

    state_version = 2

    def __init__(
        self, low: np.ndarray, high: np.ndarray, shape: tuple[int, ...], dtype: str
    ) -> None:
        self.low, self.high, self.shape, self.dtype = low, high, shape, dtype
        bounded = (low > -LARGEST_BOUND) & (high < LARGEST_BOUND)
        self.is_bounded = bool(bounded.all())
        first, last = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self._radius = (last - first) / 2
        self._centre = np.where(bounded, (last + first) / 2, np.clip(0, low + 1, high - 1))

    def to_record(self) -> Record:
        return {"low": self.low, "high": self.high, "shape": self.shape, "dtype": self.dtype}

    def distribution(self, learn_std: bool) -> Distribution:
        return Gaussian(len(self.low), learn_std=learn_std)

    def decode(self, actions: np.ndarray) -> np.ndarray:
        values = actions * self._radius + self._centre
        values = np.minimum(np.maximum(values, self.low), self.high)  # np.clip is slower
        if not self.dtype.startswith("float"):
            values = values.round()
        return values.astype(self.dtype).reshape(len(actions), *self.shape)

    def signature(self) -> list[object]:
        return [self.shape, self._centre.tolist()]
