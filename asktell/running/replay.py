"""From a snapshot and the rows after it, the optimizer as it was."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

from asktell.adapters.function import Evaluated
from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer

from .journal import Journal
from .rows import HistoryRow, logged_points

_FROM_THE_RECORD = "from the file's record"  # the end of the note that says so


class Replayed(NamedTuple):
    """An optimizer that has taken in a history.

    Attributes:
        opt: The optimizer.
        untold: By id, the results for part of its pending batch.
        candidates: By number, the rows that it knows under another id, or not at all (None).
    """

    opt: Optimizer
    untold: dict[int, Evaluated]
    candidates: dict[int, int | None]


def replay(journal: Journal, length: int, unused: Optimizer, asynchronous: bool) -> Replayed:
    """Tell a snapshot, or else a copy of `unused`, the rest of the first `length` rows that count.

    Another version, or hardware that rounds differently, may ask other candidates than those that
    were logged. From there on, the rows are added as results for points that were not asked.
    """
    saved = journal.load(length)
    opt = saved or copy.deepcopy(unused)
    journal.restore_trials(opt)
    numbers = journal.counted[opt.evaluations : length]
    rows = [journal.row(number, whole=True) for number in numbers]
    # Points that were too large to log cannot be compared with what is asked now.
    is_exact = saved and not any(note.endswith(_FROM_THE_RECORD) for note in opt.result.notes[-1:])
    can_match = is_exact or all(row.x is not None for row in rows)
    matched, untold = tell_logged_rows(opt, rows if can_match else [], asynchronous)
    if matched + len(untold) == len(rows):
        return Replayed(opt, untold, {})

    opt = journal.load(length) or copy.deepcopy(unused)  # it has asked other candidates by now
    journal.restore_trials(opt)
    tell_logged_rows(opt, rows[:matched], asynchronous)
    rest = sorted(zip(numbers[matched:], rows[matched:]), key=lambda pair: pair[1].candidate or 0)
    pending = _by_id(opt.pending)
    candidates = {number: _take_in(opt, row, pending, journal) for number, row in rest}
    return Replayed(opt, {}, candidates)


def tell_logged_rows(
    opt: Optimizer, rows: Sequence[HistoryRow], asynchronous: bool
) -> tuple[int, dict[int, Evaluated]]:
    """Ask and tell for as long as the candidates are those of `rows`.

    Returns how many rows were told, and the results for the part of a batch that follows.
    """
    return (_tell_as_they_came if asynchronous else _tell_in_batches)(opt, rows)


def _tell_in_batches(
    opt: Optimizer, rows: Sequence[HistoryRow]
) -> tuple[int, dict[int, Evaluated]]:
    told = 0
    while told < len(rows) and (opt.pending or opt.remaining):
        batch = opt.pending or opt.ask()
        asked = dict(zip(batch.ids, logged_points(batch)))
        logged = {row.candidate: row for row in rows[told : told + len(batch)]}
        if not batch or any(id_ not in asked or asked[id_] != row.x for id_, row in logged.items()):
            break
        results = {id_: logged[id_].evaluated() for id_ in asked if id_ in logged}
        if len(results) < len(batch):
            return told, results
        Evaluated.join(list(results.values())).tell(opt, batch)
        told += len(batch)
    return told, {}


def _tell_as_they_came(
    opt: Optimizer, rows: Sequence[HistoryRow]
) -> tuple[int, dict[int, Evaluated]]:
    pending = _by_id(opt.pending)
    for told, row in enumerate(rows):
        while opt.evaluations + len(pending) < (row.asked or 0) and opt.remaining:
            if not (piece := opt.ask(1)):
                break
            pending |= _by_id(piece)
        if not _tell_if_pending(opt, row, pending):
            return told, {}
    return len(rows), {}


def _take_in(
    opt: Optimizer, row: HistoryRow, pending: dict[int | None, Batch], journal: Journal
) -> int | None:
    """Returns the id that the row now has."""
    if _tell_if_pending(opt, row, pending):
        return row.candidate
    if (x := journal.point(row, opt)) is None:
        return None
    return opt.add(x, row.result(), row.constraint_values())


def _tell_if_pending(opt: Optimizer, row: HistoryRow, pending: dict[int | None, Batch]) -> bool:
    if row.candidate not in pending or logged_points(pending[row.candidate]) != [row.x]:
        return False
    row.evaluated().tell(opt, pending.pop(row.candidate))
    return True


def _by_id(batch: Batch) -> dict[int | None, Batch]:
    return {id_: batch[position : position + 1] for position, id_ in enumerate(batch.ids)}
