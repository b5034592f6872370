"""Batches shared out among workers."""

import functools
import math
import time
from collections.abc import Iterator
from typing import Any

from asktell import methods
from asktell.adapters.function import Evaluated, FunctionSource
from asktell.core.batch import Batch, Draw, Origin
from asktell.core.optimizer import Optimizer

from .pool import Pool, WorkerLost
from .transport import Parcel

# A message to a worker costs about a millisecond, so quick evaluations travel together.
_BUNDLE_SECONDS = 0.06


def _evaluate(
    source: FunctionSource, origin: Origin, _method: Any, runs: Any, recipe: Any = None
) -> Evaluated:
    runs = tuple((_with_origin(draw or recipe, origin), start, stop) for draw, start, stop in runs)
    return source.evaluate(Batch(origin, runs))


def _with_origin(draw: Draw, origin: Any) -> Draw:
    """Draws travel without their origin, which holds the whole space and so is sent once."""
    moved = object.__new__(Draw)
    vars(moved).update(vars(draw), origin=origin)
    return moved


class Evaluator:
    """Evaluates pieces of batches, and hands them back as they finish."""

    def __init__(
        self, source: FunctionSource, opt: Optimizer, workers: Any, executor: Any, timeout: Any
    ) -> None:
        self.source = source
        # Workers then import the method as they start, and not within an evaluation's timeout.
        method = [
            kind for kind in type(opt).__mro__ if kind.__module__.startswith(methods.__name__)
        ]
        function = functools.partial(_evaluate, source, opt.pending.origin, method)
        self.pool = Pool(function, workers, executor, timeout)
        self._recipe: Parcel | None = None
        self._may_bundle = timeout is None and executor is None and not self.pool.is_serial
        self._longest = 0.0  # seconds for one evaluation

    def stream(
        self, batch: Batch, deadline: float, one_by_one: bool
    ) -> Iterator[tuple[Batch, Evaluated]]:
        """`batch` in pieces, none of which starts after `deadline`."""
        count, workers = len(batch), self.pool.workers
        pieces = workers if self.source.vectorized else count
        if self._may_bundle and self._longest and not one_by_one and deadline == math.inf:
            rounds = math.ceil(count / workers * self._longest / _BUNDLE_SECONDS)
            pieces = min(pieces, workers * rounds)
        pieces = min(pieces, count)
        size, larger = divmod(count, pieces or 1)  # the larger ones first, so workers end together
        for i in range(pieces):
            if i and time.monotonic() > deadline:
                break
            start = i * size + min(i, larger)
            piece = batch if pieces == 1 else batch[start : start + size + (i < larger)]
            if self.pool.is_serial:
                yield piece, self.source.evaluate(piece)
                continue
            self.submit(piece)
            if len(self.pool) >= self.pool.workers:
                yield self.collect()
        while len(self.pool):
            yield self.collect()

    def submit(self, piece: Batch) -> None:
        (draw, start, stop), *others = piece.runs
        runs: list[Any]
        if draw.is_recipe and not others:  # the mean goes once a generation, then only positions
            if self._recipe is None or self._recipe.content.key != draw.key:
                self._recipe = Parcel(_with_origin(draw, None))
            runs, shared = [(None, start, stop)], [self._recipe]
        else:
            runs = [(_with_origin(d.trimmed(i, j), None), i, j) for d, i, j in piece.runs]
            shared = []
        self.pool.submit(piece, runs, shared, weight=len(piece))

    def collect(self) -> tuple[Batch, Evaluated]:
        while True:
            piece, reply = self.pool.collect()
            if not isinstance(reply, WorkerLost):
                self._longest = max(self._longest, reply.seconds / len(piece))
                return piece, reply
            self._may_bundle = False  # a lost bundle has to be evaluated again
            if len(piece) == 1:
                return piece, Evaluated.failed(str(reply))
            for position in range(len(piece)):  # to find the candidate that is to blame
                self.submit(piece[position : position + 1])
