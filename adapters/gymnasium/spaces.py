"""Gymnasium's spaces as layouts, which are plain data."""

import numpy as np
from gymnasium import spaces

from asktell.training.layout import (
    ActionLayout,
    BoxActions,
    DiscreteActions,
    KeyPath,
    NumbersPart,
    ObservationLayout,
    ObservationPart,
    OneHotPart,
    OneOfPart,
    TextPart,
)


def observation_layout(space: spaces.Space, as_index: bool = False) -> ObservationLayout:
    if as_index and isinstance(space, spaces.Discrete):
        return ObservationLayout(_parts(space, ()), int(space.n), int(space.start))
    return ObservationLayout(_parts(space, ()))


def _parts(space: spaces.Space, path: KeyPath) -> list[ObservationPart]:
    match space:
        case spaces.Box() | spaces.MultiBinary():
            return [NumbersPart(path, int(np.prod(space.shape)), isinstance(space, spaces.Box))]
        case spaces.Discrete():
            return [OneHotPart(path, space.n, space.start)]
        case spaces.MultiDiscrete():
            return [OneHotPart(path, space.nvec, space.start)]
        case spaces.Text():
            return [TextPart(path, space.max_length, "".join(sorted(space.character_set)))]
        case spaces.OneOf():
            return [OneOfPart(path, [observation_layout(option) for option in space.spaces])]
        case spaces.Dict():
            return [part for key, inner in space.items() for part in _parts(inner, (*path, key))]
        case spaces.Tuple():
            return [part for key, inner in enumerate(space) for part in _parts(inner, (*path, key))]
    where = "".join(f"[{key!r}]" for key in path)
    raise ValueError(
        f"observation{where} is a {type(space).__name__} space, which cannot be flattened to a "
        "vector of fixed length; wrap the environment in TransformObservation to give it one"
    )


def action_layout(space: spaces.Space) -> ActionLayout:
    shape = tuple(int(length) for length in space.shape or ())
    dtype = np.dtype(space.dtype).name
    match space:
        case spaces.Discrete():
            return DiscreteActions(int(space.n), space.start, shape, dtype)
        case spaces.MultiDiscrete():
            return DiscreteActions(space.nvec.ravel().tolist(), space.start.ravel(), shape, dtype)
        case spaces.MultiBinary():
            return DiscreteActions([2] * int(np.prod(shape)), 0, shape, dtype)
        case spaces.Box():
            return BoxActions(
                space.low.ravel().astype(float), space.high.ravel() + 0.0, shape, dtype
            )
    raise ValueError(
        f"actions in a {type(space).__name__} space are not supported; use Discrete, "
        "MultiDiscrete, MultiBinary or Box (TransformAction converts between spaces)"
    )
