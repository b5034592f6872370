"""The loop behind `minimize`."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from asktell.adapters.function import Evaluated
from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer
from asktell.core.result import Result

from .evaluator import Evaluator
from .journal import Journal


class Run:
    def __init__(
        self,
        opt: Optimizer,
        evaluator: Evaluator,
        journal: Journal | None,
        callback: Callable[[Result], Any] | None,
        bar: Any,
        ceiling: int | None,
    ) -> None:
        self._opt, self._evaluator, self._journal = opt, evaluator, journal
        self._callback, self._bar = callback, bar
        self._ceiling = ceiling if opt.budget is None else None
        self._deadline = time.monotonic() + (opt.max_time or math.inf)
        self._first_failure: str | None = None
        self._stop_reason: str | None = None  # not the optimizer's, so that a resumed run goes on

    def in_batches(self, known: dict[int, Evaluated]) -> None:
        """Tell whole batches, in the order of asking, so that timing changes nothing."""
        opt, journal, source = self._opt, self._journal, self._evaluator.source
        is_watched = journal or opt.max_time or self._bar is not None
        in_one_piece = self._evaluator.pool.is_serial and not is_watched
        batch = _NOTHING if opt.stop_reason else opt.pending
        while batch or not (self._stop_reason or opt.stop_reason):
            if self._ceiling and not batch:
                self._mind_ceiling(self._ceiling)
            batch = batch or opt.ask()
            if journal and not known:
                journal.snapshot_if_due(opt)
            if in_one_piece:
                self._tell(batch, source.evaluate(batch))
            else:
                self._tell(*self._gather(batch, known))
            batch, known = _NOTHING, {}

    def _gather(self, batch: Batch, known: dict[int, Evaluated]) -> tuple[Batch, Evaluated]:
        """The candidates that were evaluated, which are all unless time ran out, with results."""
        parts, rest = dict(known), batch
        if known:
            rest = batch[[i for i, candidate in enumerate(batch.ids) if candidate not in known]]
        one_by_one = self._journal is not None
        for piece, evaluated in self._evaluator.stream(rest, self._deadline, one_by_one):
            self._finished(piece, evaluated)
            draw, start, _ = piece.runs[0]
            parts[draw.key + start] = evaluated
        whole = Evaluated.join([parts[first_id] for first_id in sorted(parts)])
        if len(whole.values) < len(batch):
            self._stop_reason = "time limit reached"
            done = {first + i for first, part in parts.items() for i in range(len(part.values))}
            batch = batch[[i for i, candidate in enumerate(batch.ids) if candidate in done]]
        return batch, whole

    def as_they_come(self) -> None:
        """The asynchronous mode: a worker that finishes gets a new candidate at once."""
        opt, evaluator, pool = self._opt, self._evaluator, self._evaluator.pool
        pending = opt.pending
        for position in range(0 if opt.stop_reason else len(pending)):
            evaluator.submit(pending[position : position + 1])
        while not (self._stop_reason or opt.stop_reason):
            if self._ceiling:
                self._mind_ceiling(self._ceiling)
            while len(pool) < pool.workers and opt.remaining and (piece := opt.ask(1)):
                evaluator.submit(piece)
            if self._journal:
                self._journal.snapshot_if_due(opt)
            piece, evaluated = evaluator.collect()
            self._finished(piece, evaluated, asked=opt.evaluations + len(pool) + 1)
            self._tell(piece, evaluated)

    def _mind_ceiling(self, ceiling: int) -> None:
        """A run that does not stop by itself gets a budget, in time to plan its ending."""
        if self._opt.evaluations >= 0.75 * ceiling:
            self._opt.budget = max(ceiling, self._opt.evaluations + len(self._opt.pending) + 1)
            self._ceiling = None
            if self._journal:
                self._journal.snapshot(self._opt)

    def _finished(self, piece: Batch, evaluated: Evaluated, asked: int | None = None) -> None:
        if self._journal:
            self._journal.record(piece, evaluated, asked)
        if self._bar is not None and self._bar.update(len(piece)) and self._opt.evaluations:
            self._bar.set_postfix_str(f"value {self._opt.result.value:.6g}")

    def _tell(self, batch: Batch, evaluated: Evaluated) -> None:
        evaluated.tell(self._opt, batch)
        if evaluated.failures and not self._first_failure:
            self._first_failure = next(iter(evaluated.failures.values()))
        if self._callback:
            try:
                reply = self._callback(self.result)
            except StopIteration:
                reply = True
            # Only a real True: `lambda r: log.write(...)` returns a number.
            if reply is True or reply is np.True_:
                self._stop_reason = "stopped by the callback"

    @property
    def result(self) -> Result:
        result = self._opt.result
        if self._first_failure:
            result.notes.append(f"an evaluation failed: {self._first_failure:.300}")
        if self._stop_reason and not result.stop_reason:
            return dataclasses.replace(result, stop_reason=self._stop_reason)
        return result


_NOTHING: Any = ()
