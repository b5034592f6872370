"""The loop behind `minimize`."""

import dataclasses
import math
import time
from collections.abc import Callable

import numpy as np
lazy from tqdm import tqdm

from asktell.adapters.function import Evaluated
from asktell.core.batch import Batch
from asktell.core.limits import NO_SUCCESS, OUT_OF_TIME
from asktell.core.optimizer import Optimizer
from asktell.core.result import FAILED, Result, shown

from .evaluator import Evaluator
from .journal import Journal

Callback = Callable[[Result], object]

_STOPPED_BY_THE_CALLBACK = "stopped by the callback"
_SHARE_BEFORE_A_BUDGET = 0.75  # of the ceiling; the rest gives the method time to plan its ending

_ERRORS_WITHOUT_A_SUCCESS, _BUDGET_SHARE_FOR_ERRORS = 16, 0.1  # the run ends at the larger


class Driver:
    """Asks, has the candidates evaluated and tells, until the run ends.

    `ceiling` is the budget that a run without one gets if it does not stop by itself.
    """

    def __init__(
        self,
        opt: Optimizer,
        evaluator: Evaluator,
        journal: Journal | None,
        callback: Callback | None,
        bar: tqdm | None,
        ceiling: int | None,
    ) -> None:
        self._opt, self._evaluator, self._journal = opt, evaluator, journal
        self._callback, self._bar = callback, bar
        self._ceiling = ceiling if opt.budget is None else None
        self._deadline = time.monotonic() + (opt.max_time or math.inf)
        self._has_own_budget = ceiling is None
        self._first_failure: str | None = None
        self._explained_failures = 0
        self._books = opt.internals()[0]
        self._stop_reason: str | None = None  # not the optimizer's, so that a resumed run goes on
        if journal and opt.evaluations and not self._books.tally.any_succeeded:
            self._note_failures(journal.failure_reasons()[: opt.evaluations])

    def in_batches(self, untold: dict[int, Evaluated]) -> None:
        """Tell whole batches, in the order of asking, so that timing changes nothing.

        `untold` holds, by id, results for part of the pending batch.
        """
        opt, journal, source = self._opt, self._journal, self._evaluator.source
        if untold or (opt.pending and not opt.stop_reason):
            self._tell(*self._gather(opt.pending, untold))
        is_watched = journal or opt.max_time or self._bar is not None
        in_one_piece = self._evaluator.pool.is_serial and not is_watched
        while not (self._stop_reason or opt.stop_reason):
            if self._ceiling:
                self._mind_ceiling(self._ceiling)
            batch = opt.ask()
            if in_one_piece:
                self._tell(batch, source.evaluate(batch))
                continue
            if journal:
                journal.snapshot_if_due(opt)
            self._tell(*self._gather(batch, {}))

    def _gather(self, batch: Batch, untold: dict[int, Evaluated]) -> tuple[Batch, Evaluated]:
        """The candidates that were evaluated, which are all unless time ran out, with results."""
        ids, parts = list(untold), list(untold.values())
        rest = _select(batch, set(batch.ids) - set(untold)) if untold else batch
        one_by_one = self._journal is not None
        for piece, evaluated in self._evaluator.stream(rest, self._deadline, one_by_one):
            self._finished(piece, evaluated)
            ids += piece.ids
            parts.append(evaluated)
        if len(ids) < len(batch):
            self._stop_reason = OUT_OF_TIME
            batch = _select(batch, set(ids))
        order_of_asking = sorted(range(len(ids)), key=ids.__getitem__)
        return batch, Evaluated.join(parts).reordered(order_of_asking)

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
        opt = self._opt
        if opt.evaluations >= _SHARE_BEFORE_A_BUDGET * ceiling:
            opt.budget = max(ceiling, opt.evaluations + len(opt.pending) + 1)
            self._ceiling = None
            if self._journal:
                self._journal.snapshot(opt)

    def _finished(self, piece: Batch, evaluated: Evaluated, asked: int | None = None) -> None:
        if self._journal:
            workers = self._evaluator.pool.workers
            self._journal.record(piece, evaluated, self._books.goal, asked, workers)
        if self._bar is not None and self._bar.update(len(piece)) and self._opt.evaluations:
            self._bar.set_postfix_str(f"value {shown(self._opt.result.value)}")

    def _tell(self, batch: Batch, evaluated: Evaluated) -> None:
        evaluated.tell(self._opt, batch)
        if evaluated.failures:
            self._note_failures(list(evaluated.failures.values()))
        if self._callback and _asks_to_stop(self._callback, self.result):
            self._stop_for_callback()

    def _note_failures(self, reasons: list[str]) -> None:
        """An error from the very first evaluation on is seldom the fault of the points."""
        self._first_failure = self._first_failure or next(iter(reasons), None)
        self._explained_failures += len(reasons)
        budget = self._opt.budget if self._has_own_budget else None
        patience = max(_ERRORS_WITHOUT_A_SUCCESS, _BUDGET_SHARE_FOR_ERRORS * (budget or 0))
        if self._explained_failures >= patience and not self._books.tally.any_succeeded:
            self._stop_reason = self._stop_reason or NO_SUCCESS

    def _stop_for_callback(self) -> None:
        opt, self._callback = self._opt, None
        if not opt.noisy or opt.stop_reason or self._stop_reason:
            self._stop_reason = self._stop_reason or _STOPPED_BY_THE_CALLBACK
            return
        # The value that the callback liked may be luck, so fresh repeats measure the result.
        opt.finish(_STOPPED_BY_THE_CALLBACK)
        if self._journal:
            self._journal.pause(opt)

    @property
    def result(self) -> Result:
        result = self._opt.result
        if self._first_failure:
            result.notes.append(f"{FAILED}{self._first_failure:.300}")
        if self._stop_reason and not result.stop_reason:
            return dataclasses.replace(result, stop_reason=self._stop_reason)
        return result


def _asks_to_stop(callback: Callback, result: Result) -> bool:
    try:
        reply = callback(result)
    except StopIteration:
        return True
    return reply is True or reply is np.True_  # `lambda r: log.write(...)` returns a number


def _select(batch: Batch, ids: set[int]) -> Batch:
    return batch[[position for position, id_ in enumerate(batch.ids) if id_ in ids]]
