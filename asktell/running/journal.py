"""How `minimize` uses a checkpoint: every evaluation is logged, and the optimizer now and then.

An optimizer is a function of its results, so the last snapshot and the rows after it give
its exact state.
"""

import json
import math
import os
from collections.abc import Collection
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from asktell.adapters.function import Evaluated
from asktell.arrays import to_numpy
from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer
from asktell.storage.checkpoint import Checkpoint
from asktell.storage.fingerprint import describe

MOST_LOGGED_VARIABLES = 10_000
_SHORTEST_INTERVAL = 0.5  # seconds between snapshots
_INTERVAL_IN_COSTS = 20  # so that snapshots take at most a twentieth of the time


class _Row(NamedTuple):
    candidate: int
    value: float | None
    failure: str | None
    seconds: float | None
    asked: Any  # in the asynchronous mode, the candidates asked when this one finished
    constraints: bytes | None
    x: bytes | str | None

    def evaluated(self) -> Evaluated:
        rows = [] if self.constraints is None else [np.frombuffer(self.constraints, "<f8")]
        failures = {0: self.failure} if self.failure else {}
        return Evaluated([math.nan if self.value is None else self.value], rows, failures, 0.0)


class Journal(Checkpoint):
    def __init__(
        self, path: str | os.PathLike[str], settings: dict[str, Any], may_change: Collection[str]
    ) -> None:
        super().__init__(path, settings, _Row._fields, may_change)
        self._due = 0.0

    def record(self, piece: Batch, evaluated: Evaluated, asked: int | None) -> None:
        values, constraints, failures, seconds = evaluated
        if not isinstance(values[0], float):
            raise TypeError("checkpoint needs an objective that returns numbers; see asktell.train")
        seconds, rows = seconds / len(values), []
        for i, (candidate, x) in enumerate(zip(piece.ids, _points(piece))):
            row = constraints[i] if constraints else None
            packed = None if row is None else row.astype("<f8").tobytes()
            rows.append((candidate, values[i], failures.get(i), seconds, asked, packed, x))
        self.append(*rows, seconds=evaluated.seconds)

    def snapshot_if_due(self, opt: Optimizer) -> None:
        """Call this only when every logged result has been told."""
        if perf_counter() >= self._due:
            self.snapshot(opt)

    def snapshot(self, opt: Optimizer) -> None:
        start = perf_counter()
        self.save(opt)
        end = perf_counter()
        self._due = end + max(_INTERVAL_IN_COSTS * (end - start), _SHORTEST_INTERVAL)

    def replay(self, opt: Optimizer, asynchronous: bool) -> dict[int, Evaluated]:
        """Tell a loaded snapshot what followed it. Returns, by id, the results of a part batch.

        Other hardware may round differently and so ask other candidates. Replay ends there.
        """
        rows = [_Row(*row) for row in self.rows(after=opt.evaluations)]
        if not rows:
            return {}
        known = _replay_arrivals(opt, rows) if asynchronous else _replay_batches(opt, rows)
        self.snapshot(opt)
        return known


def _replay_batches(opt: Optimizer, rows: list[_Row]) -> dict[int, Evaluated]:
    logged = {row.candidate: row for row in rows}
    while logged and opt.remaining + len(opt.pending):
        batch = opt.pending or opt.ask()
        found = [(logged.pop(i), x) for i, x in zip(batch.ids, _points(batch)) if i in logged]
        if any(row.x != x for row, x in found):
            break
        if len(found) < len(batch):
            return {row.candidate: row.evaluated() for row, _ in found}
        Evaluated.join([row.evaluated() for row, _ in found]).tell(opt, batch)
    return {}


def _replay_arrivals(opt: Optimizer, rows: list[_Row]) -> dict[int, Evaluated]:
    pending = opt.pending
    out = {candidate: pending[i : i + 1] for i, candidate in enumerate(pending.ids)}
    for row in rows:
        while opt.evaluations + len(out) < row.asked and (piece := opt.ask(1)):
            out[piece.ids[0]] = piece
        if row.candidate not in out or _points(out[row.candidate]) != [row.x]:
            break
        row.evaluated().tell(opt, out.pop(row.candidate))
    return {}


def _points(batch: Batch) -> list[Any]:
    """Each candidate as it is logged: JSON for a named space, and otherwise the bytes."""
    if batch.origin.space.size > MOST_LOGGED_VARIABLES:
        return [None] * len(batch)
    points = batch.stacked()
    if isinstance(points, list):
        return [json.dumps(point, default=describe) for point in points]
    return [row.tobytes() for row in to_numpy(points).astype("<f8", copy=False)]
