"""Gymnasium's spaces as plain data: how observations become vectors and outputs become actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from asktell.policies import Categorical, Distribution, Gaussian
from asktell.policies.distributions import as_indices
from asktell.storage import Savable


class ObservationLayout(Savable):
    """The leaves of an observation space in a fixed order, each found by its path of keys.

    `states` is the size of a plain `Discrete` space that is passed on as an index, else 0.
    """

    def __init__(self, space: spaces.Space, as_index: bool) -> None:
        self.leaves = _leaves(space, ())
        self.states = int(space.n) if as_index and isinstance(space, spaces.Discrete) else 0
        widths = [1 if self.states else leaf.width for leaf in self.leaves]
        self.continuous = np.repeat([leaf.continuous for leaf in self.leaves], widths)

    def encode(self, observations: Any) -> np.ndarray:
        """One row, or one index, for each of a sequence of observations."""
        if self.states:
            return np.array(observations, dtype=np.intp).reshape(-1) - self.leaves[0].starts[0]
        if len(self.leaves) == 1:
            return self.leaves[0].encode(observations)
        return np.concatenate([leaf.encode(observations) for leaf in self.leaves], axis=1)

    def signature(self) -> list[Any]:
        """Equal for two spaces that differ at most in the order of their keys."""
        return sorted((repr(leaf.path), leaf.width) for leaf in self.leaves)


class Leaf(Savable):
    """Numbers, copied as they are."""

    def __init__(self, path: tuple[Any, ...], width: int, continuous: bool) -> None:
        self.path, self.width, self.continuous = path, width, continuous
        self.starts = np.zeros(0, dtype=np.intp)

    def encode(self, observations: Any) -> np.ndarray:
        for key in self.path:
            observations = [observation[key] for observation in observations]
        return self._rows(observations)

    def _rows(self, values: Any) -> np.ndarray:
        return np.array(values).reshape(len(values), self.width)


class OneHotLeaf(Leaf):
    def __init__(self, path: tuple[Any, ...], counts: Any, starts: Any) -> None:
        counts = np.ravel(counts).astype(np.intp)
        super().__init__(path, int(counts.sum()), continuous=False)
        self.starts = np.ravel(starts).astype(np.intp)
        self.counts, self.offsets = counts, np.cumsum(counts) - counts

    def _rows(self, values: Any) -> np.ndarray:
        rows = np.zeros((len(values), self.width))
        given = np.array(values).reshape(len(values), len(self.counts)) - self.starts
        columns = as_indices("observation", given, self.counts) + self.offsets
        rows[np.arange(len(values))[:, None], columns] = 1
        return rows


class TextLeaf(Leaf):
    """Each character's place in the alphabet, padded with the alphabet's size."""

    def __init__(self, path: tuple[Any, ...], space: spaces.Text) -> None:
        super().__init__(path, space.max_length, continuous=True)
        self.alphabet = "".join(sorted(space.character_set))

    def _rows(self, values: Any) -> np.ndarray:
        rows = np.full((len(values), self.width), float(len(self.alphabet)))
        for row, text in zip(rows, values):
            row[: len(text)] = [self.alphabet.index(character) for character in text]
        return rows


class OneOfLeaf(Leaf):
    """Which alternative it is, then a block for each alternative: zeros for all but that one."""

    def __init__(self, path: tuple[Any, ...], space: spaces.OneOf) -> None:
        self.options = [ObservationLayout(option, as_index=False) for option in space.spaces]
        widths = [len(self.options)] + [len(option.continuous) for option in self.options]
        self.ends = np.cumsum(widths)
        super().__init__(path, int(self.ends[-1]), continuous=True)

    def _rows(self, values: Any) -> np.ndarray:
        rows = np.zeros((len(values), self.width))
        for row, (which, value) in zip(rows, values):
            row[which] = 1
            row[self.ends[which] : self.ends[which + 1]] = self.options[which].encode([value])[0]
        return rows


def _leaves(space: spaces.Space, path: tuple[Any, ...]) -> list[Leaf]:
    match space:
        case spaces.Box() | spaces.MultiBinary():
            return [Leaf(path, int(np.prod(space.shape)), isinstance(space, spaces.Box))]
        case spaces.Discrete():
            return [OneHotLeaf(path, space.n, space.start)]
        case spaces.MultiDiscrete():
            return [OneHotLeaf(path, space.nvec, space.start)]
        case spaces.Text():
            return [TextLeaf(path, space)]
        case spaces.OneOf():
            return [OneOfLeaf(path, space)]
        case spaces.Dict():
            return [leaf for key, part in space.items() for leaf in _leaves(part, (*path, key))]
        case spaces.Tuple():
            return [leaf for key, part in enumerate(space) for leaf in _leaves(part, (*path, key))]
    where = "".join(f"[{key!r}]" for key in path)
    raise ValueError(
        f"observation{where} is a {type(space).__name__} space, which cannot be flattened to a "
        "vector of fixed length; wrap the environment in TransformObservation to give it one"
    )


class ActionLayout(Savable):
    """Turns a policy's actions into an environment's. For a `Box`, -1 and 1 are its bounds."""

    def __init__(self, space: spaces.Space) -> None:
        self.choices: Any = None
        match space:
            case spaces.Discrete():
                self.choices, self.offset = int(space.n), np.array(space.start)
            case spaces.MultiDiscrete():
                self.choices, self.offset = space.nvec.ravel().tolist(), space.start.ravel()
            case spaces.MultiBinary():
                self.choices, self.offset = [2] * int(np.prod(space.shape)), np.array(0)
            case spaces.Box():
                self.low, self.high = space.low.ravel().astype(float), space.high.ravel() + 0.0
                # Bounds such as float32's largest number mean "none", and make no useful scale.
                bounded = (self.low > -1e15) & (self.high < 1e15)
                low, high = np.where(bounded, self.low, -1), np.where(bounded, self.high, 1)
                self.radius = (high - low) / 2
                self.offset = np.where(
                    bounded, (high + low) / 2, np.clip(0, self.low + 1, self.high - 1)
                )
            case _:
                raise ValueError(
                    f"actions in a {type(space).__name__} space are not supported; use Discrete, "
                    "MultiDiscrete, MultiBinary or Box (TransformAction converts between spaces)"
                )
        self.shape = tuple(int(length) for length in space.shape or ())
        self.dtype = np.dtype(space.dtype).name

    def distribution(self, learn_std: bool) -> Distribution:
        if self.choices is None:
            return Gaussian(len(self.low), learn_std=learn_std)
        return Categorical(self.choices)

    def decode(self, actions: np.ndarray) -> Any:
        """A sequence of what `env.step` takes, one for each row."""
        if isinstance(self.choices, int):
            return (actions + self.offset if self.offset else actions).astype(
                self.dtype, copy=False
            )
        if self.choices is None:
            values = np.minimum(
                np.maximum(actions * self.radius + self.offset, self.low), self.high
            )
            values = values if self.dtype.startswith("float") else values.round()
        else:
            values = actions + self.offset
        return values.astype(self.dtype).reshape(len(actions), *self.shape)

    def signature(self) -> list[Any]:
        return [self.choices, self.shape, self.offset.tolist()]
