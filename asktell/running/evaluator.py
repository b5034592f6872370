"""Batches shared out among workers."""

import math
import os
import time
import uuid
from collections.abc import Iterator, Sequence

from asktell import methods
from asktell.adapters.function import Evaluated, FunctionSource, Point
from asktell.core.batch import Batch, Draw, Origin
from asktell.core.optimizer import Optimizer

from .executors import Executor
from .generators import OwnStreams
from .pool import Pool, WorkerLost
from .transport import Broadcast

# A message to a worker costs about a millisecond, so quick evaluations travel together.
_BUNDLE_SECONDS = 0.06
_IMPORT = uuid.uuid4().hex  # tells apart processes on two machines that have the same number

_Span = tuple[Draw | None, int, int]  # of candidates; None stands for the draw that was broadcast


class _Evaluation:
    """What a worker keeps: the function, and what all candidates share."""

    def __init__(self, source: FunctionSource, opt: Optimizer) -> None:
        self._source, self._origin = source, opt.pending.origin
        # Workers then import the method as they start, and not within an evaluation's timeout.
        self._method = [
            kind for kind in type(opt).__mro__ if kind.__module__.startswith(methods.__name__)
        ]
        self._home = _IMPORT, os.getpid()
        self._streams: OwnStreams | None = None

    def start_in_worker(self) -> None:
        if self._home != (_IMPORT, os.getpid()):  # Dask's workers may be threads of the caller
            source = self._source
            constraints = [(each.function, each.args) for each in source.constraints]
            self._streams = OwnStreams([source.function, source.args, constraints])

    def __call__(self, work: list[_Span] | Point, broadcast: Draw | None = None) -> Evaluated:
        try:
            if isinstance(work, Point):
                return self._source.evaluate(work)
            spans = [
                (_with_origin(draw or broadcast, self._origin), start, stop)
                for draw, start, stop in work
            ]
            return self._source.evaluate(Batch(self._origin, tuple(spans)))
        finally:
            if self._streams:
                self._streams.after_evaluation()


def _with_origin(draw: Draw | None, origin: Origin | None) -> Draw:
    """Draws travel without their origin, which holds the whole space and so is sent once."""
    moved = object.__new__(Draw)
    vars(moved).update(vars(draw), origin=origin)
    return moved


class Evaluator:
    """Evaluates pieces of batches, and hands them back as they finish. A context manager."""

    def __init__(
        self,
        source: FunctionSource,
        opt: Optimizer,
        workers: int | None,
        executor: Executor | None,
        timeout: float | None,
    ) -> None:
        self.source = source
        evaluation = _Evaluation(source, opt)
        self.pool = Pool(evaluation, workers, executor, timeout, _Evaluation.start_in_worker)
        self._recipe: Broadcast[Draw] | None = None
        self._may_bundle = timeout is None and executor is None and not self.pool.is_serial
        self._longest_seconds = 0.0  # for one evaluation

    def stream(
        self, batch: Batch, deadline: float, one_by_one: bool
    ) -> Iterator[tuple[Batch, Evaluated]]:
        """`batch` in pieces, none of which starts after `deadline`."""
        pieces = self._count_pieces(len(batch), one_by_one or deadline < math.inf)
        for position, piece in enumerate(_split(batch, pieces)):
            if position and time.monotonic() > deadline:
                break
            if self.pool.is_serial:
                yield piece, self.source.evaluate(piece)
                continue
            self.submit(piece)
            if len(self.pool) >= self.pool.workers:
                yield self.collect()
        while len(self.pool):
            yield self.collect()

    def _count_pieces(self, candidates: int, one_by_one: bool) -> int:
        workers = self.pool.workers
        if self.source.vectorized:
            return min(workers, candidates)
        if one_by_one or not (self._may_bundle and self._longest_seconds):
            return candidates
        rounds = math.ceil(candidates / workers * self._longest_seconds / _BUNDLE_SECONDS)
        return min(workers * rounds, candidates)

    def submit(self, piece: Batch) -> None:
        (draw, start, stop), *others = piece.runs
        if draw.is_recipe and not others:  # the mean goes once a generation, then only positions
            if self._recipe is None or self._recipe.value.number != draw.number:
                self._recipe = Broadcast(_with_origin(draw, None))
            self.pool.submit(piece, [(None, start, stop)], [self._recipe], weight=len(piece))
            return
        spans = [
            (_with_origin(draw.trimmed(start, stop), None), start, stop)
            for draw, start, stop in piece.runs
        ]
        self.pool.submit(piece, spans, weight=len(piece))

    def collect(self) -> tuple[Batch, Evaluated]:
        while True:
            piece, reply = self.pool.collect()
            if not isinstance(reply, WorkerLost):
                self._longest_seconds = max(self._longest_seconds, reply.seconds / len(piece))
                return piece, reply
            self._may_bundle = False  # a lost bundle has to be evaluated again
            if len(piece) == 1:
                return piece, Evaluated.failed(str(reply))
            for position in range(len(piece)):  # to find the candidate that is to blame
                self.submit(piece[position : position + 1])

    def evaluate_points(self, points: Sequence[Point]) -> list[Evaluated]:
        """Results for points outside any batch, in their order."""
        for position, point in enumerate(points):
            self.pool.submit(position, point)
        replies = dict(self.pool.collect() for _ in points)
        return [
            Evaluated.failed(str(reply)) if isinstance(reply, WorkerLost) else reply
            for _, reply in sorted(replies.items())
        ]

    def __enter__(self) -> Evaluator:
        return self

    def __exit__(self, *_: object) -> None:
        self.pool.close()


def _split(batch: Batch, pieces: int) -> Iterator[Batch]:
    """Nearly equal pieces, the larger ones first, so that workers end together."""
    if pieces == 1:
        yield batch
        return
    size, larger = divmod(len(batch), max(pieces, 1))
    stop = 0
    for position in range(pieces):
        start, stop = stop, stop + size + (position < larger)
        yield batch[start:stop]
