"""An evaluation as a row of a checkpoint's history, and back."""

import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from asktell import arrays
from asktell.adapters.function import Evaluated
from asktell.core.batch import Batch
from asktell.spaces.space import Space
from asktell.spaces.variables import Choice
from asktell.storage.fingerprint import describe
from asktell.storage.history import NUMBER

MOST_LOGGED_VARIABLES = 10_000
LoggedPoint = bytes | str | None  # an array, the JSON of named values, or too large


class HistoryRow(NamedTuple):
    candidate: int | None  # None once the row no longer counts for the run
    value: float | None
    failure: str | None
    seconds: float | None
    asked: int | None  # in the asynchronous mode, the candidates asked when this one finished
    constraints: bytes | None
    x: LoggedPoint
    seed: int | None

    def constraint_values(self) -> np.ndarray | None:
        return None if self.constraints is None else np.frombuffer(self.constraints, NUMBER)

    def evaluated(self) -> Evaluated:
        value = math.nan if self.value is None else self.value
        constraints = [] if self.constraints is None else [self.constraint_values()]
        return Evaluated([value], constraints, {0: self.failure} if self.failure else {}, 0.0)

    def is_well_formed(self) -> bool:
        return (
            isinstance(self.candidate, int | None)
            and isinstance(self.value, float | int | None)
            and isinstance(self.asked, int | None)
            and isinstance(self.seed, int | None)
            and isinstance(self.x, LoggedPoint)
            and isinstance(self.constraints, bytes | None)
            and len(self.constraints or b"") % NUMBER.itemsize == 0
        )


def as_rows(
    piece: Batch, evaluated: Evaluated, asked: int | None, with_seeds: bool
) -> list[HistoryRow]:
    if not isinstance(evaluated.values[0], float):
        raise TypeError("checkpoint needs an objective that returns numbers; see asktell.train")
    seconds = evaluated.seconds / len(piece)
    seeds = piece.seeds if with_seeds else None
    rows = []
    for i, (candidate, x) in enumerate(zip(piece.ids, logged_points(piece))):
        value, failure = evaluated.values[i], evaluated.failures.get(i)
        constraints = evaluated.constraints[i] if evaluated.constraints else None
        packed = None if constraints is None else constraints.astype(NUMBER).tobytes()
        seed = seeds[i] if seeds else None
        rows.append(HistoryRow(candidate, value, failure, seconds, asked, packed, x, seed))
    return rows


def logged_points(batch: Batch) -> list[LoggedPoint]:
    if batch.origin.space.size > MOST_LOGGED_VARIABLES:
        return [None] * len(batch)
    points = batch.stacked()
    if isinstance(points, list):
        return [_as_json(point) for point in points]
    return [row.tobytes() for row in arrays.to_numpy(points).astype(NUMBER, copy=False)]


def read_point(logged: bytes | str, space: Space, x0: object) -> Any:
    """The logged point exactly as the function got it. `x0` supplies the options of choices."""
    if isinstance(logged, bytes):
        return space.value(arrays.like(np.frombuffer(logged, NUMBER).copy(), space.start))
    point = json.loads(logged)
    for name, variable in x0.items() if isinstance(x0, Mapping) else ():
        (key,) = json.loads(_as_json({name: None}))  # JSON turns any name into text
        value = point.pop(key)
        if isinstance(variable, Choice):  # and a tuple into a list
            value = {_as_json(option): option for option in variable.options}[_as_json(value)]
        point[name] = value
    return point


def _as_json(thing: object) -> str:
    return json.dumps(thing, default=describe)
