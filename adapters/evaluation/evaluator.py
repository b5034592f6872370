"""Batches shared out among workers."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from ...batch import Batch
from ..function import Evaluated, FunctionSource
from .parcel import Parcel
from .pool import Pool, WorkerLost

_RECIPE_FROM = 2048  # variables; smaller candidates are quicker to send than to regenerate


def _evaluate(source: FunctionSource, item: Any, draw: Any = None) -> Evaluated:
    return source.evaluate(item if draw is None else draw.batch(*item))


class Evaluator:
    """Evaluates pieces of batches, and hands them back as they finish."""

    def __init__(
        self, source: FunctionSource, workers: int | None, executor: Any, timeout: float | None
    ) -> None:
        self.source = source
        self.pool = Pool(functools.partial(_evaluate, source), workers, executor, timeout)
        self._recipe: Parcel | None = None

    def stream(self, batch: Batch) -> Iterator[tuple[Batch, Evaluated]]:
        """All of `batch`, in the smallest pieces that the function allows."""
        size = math.ceil(len(batch) / self.pool.workers) if self.source.vectorized else 1
        for start in range(0, len(batch), size or 1):
            piece = batch if size == len(batch) else batch[start : start + size]
            if self.pool.is_serial:
                yield piece, self.source.evaluate(piece)
                continue
            self.submit(piece)
            # One spare task, to start the moment that a worker is free.
            if len(self.pool) > self.pool.workers:
                yield self.collect()
        while len(self.pool):
            yield self.collect()

    def submit(self, piece: Batch) -> None:
        (draw, start, stop), *others = piece.runs
        if others or not draw.is_recipe or piece.origin.space.size < _RECIPE_FROM:
            self.pool.submit(piece, piece, weight=len(piece))
            return
        if self._recipe is None or self._recipe.content is not draw:
            self._recipe = Parcel(draw)
        self.pool.submit(piece, (start, stop), self._recipe, weight=len(piece))

    def collect(self) -> tuple[Batch, Evaluated]:
        while True:
            piece, reply = self.pool.collect()
            if not isinstance(reply, WorkerLost):
                return piece, reply
            if len(piece) == 1:
                return piece, Evaluated.failed(str(reply))
            for position in range(len(piece)):  # to find the candidate that is to blame
                self.submit(piece[position : position + 1])
