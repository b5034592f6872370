"""Reading `guesses` and `warm_start`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.spaces.space import Space

from .generation import Generation
from .outcomes import as_number
from .result import Result


def read_warm_start(
    space: Space, guesses: Any, earlier: Any, sign: float
) -> tuple[Array, Generation | None]:
    """The points to evaluate first, and the earlier points with their losses, best first.

    The best earlier point is evaluated again: a value from another run is never reported.
    """
    xp = arrays.namespace(space.start)
    guesses = [] if guesses is None else [guesses] if isinstance(guesses, Mapping) else guesses
    first = [space.point(guess, f"guesses[{i}]") for i, guess in enumerate(guesses)]
    known = []
    for i, item in enumerate([earlier] if isinstance(earlier, Result) else earlier or []):
        pair = (item.x, item.value) if isinstance(item, Result) else item
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise TypeError("warm_start must be a Result, or a list of Results or (x, value) pairs")
        loss = sign * as_number(pair[1], f"{i} of warm_start")
        if np.isfinite(loss):
            known.append((space.point(pair[0], f"warm_start[{i}]"), loss))
    known.sort(key=lambda pair: pair[1])
    first += [point for point, _ in known[:1]]
    if not first:
        return None, None
    points = xp.stack([*first, space.start])
    if not known:
        return points, None
    earlier_points, losses = zip(*known)
    return points, Generation(xp.stack(earlier_points), np.array(losses))
