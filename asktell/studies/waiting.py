"""Asking a study: how many evaluate at once, and which candidates will not come back."""

import math
import time
from collections.abc import Sequence

from asktell.core.batch import Batch
from asktell.core.sharing import SharedSearch
from asktell.errors import BudgetExhausted
from asktell.running.journal import STUDY
from asktell.storage.study_file import PendingRow, Transaction

from .state import State, as_pending

_ROUNDS_UNTIL_LOST = 3  # of all the workers, each asked later and told sooner
_TIMES_THE_SLOWEST, _SLOWEST_OF = 5, 100  # latest evaluations
_SHORTEST_WAIT = 60.0  # seconds
_STRAGGLING_SHARE = 0.25  # of a batch, without which the next one may be planned


def _count_workers(n: int, out: int, search: SharedSearch) -> int:
    """Who asks for several runs them as a batch. Who asks for one is one of those at work.

    A generation for all of those would wait for the slowest. So it stays as small as it can be,
    if the method learns from the surplus candidates that the others then get.
    """
    return n if n > 1 or search.learns_from_surplus else out + 1


def _lost_among(out: Sequence[PendingRow], file: Transaction, state: State) -> list[int]:
    if not out:
        return []
    own = state.settings[STUDY]
    lost_after, at_once = own.get("lost_after"), len(out) + own.get("batch", 1)
    overtaken = 0
    if lost_after is None:
        overtaken = file.overtaken_below(_ROUNDS_UNTIL_LOST * at_once)
        slowest = file.longest_seconds(_SLOWEST_OF)
        if slowest is None:
            return []
        lost_after = max(_TIMES_THE_SLOWEST * slowest, _SHORTEST_WAIT)
    asked_by = time.time() - lost_after
    return [row.candidate for row in out if row.candidate < overtaken or row.since < asked_by]


def give_up(file: Transaction, state: State, ids: Sequence[int]) -> None:
    file.mark_lost(ids)
    state.change().stop_waiting_for(ids)
    state.search.expect(len(file.pending(with_lost=False)))


def remaining(file: Transaction, state: State) -> float:
    """What the next `ask` will find left of the budget."""
    if not state.is_study:
        return state.search.opt.remaining
    out = file.pending(with_lost=False)
    lost = _lost_among(out, file, state)
    opt = state.search.opt
    return max((opt.budget or math.inf) - opt.evaluations - len(out) + len(lost), 0)


def ask(file: Transaction, state: State, n: int | None) -> Batch:
    own = state.settings[STUDY]
    state.catch_up(file)
    out = file.pending(with_lost=False)
    if lost := _lost_among(out, file, state):
        give_up(file, state, lost)
    waited_for = len(out) - len(lost)
    if not state.search.opt.remaining:
        raise BudgetExhausted(_why_exhausted(state.search.opt.budget, waited_for))
    workers = own.get("workers") or (_count_workers(n, waited_for, state.search) if n else None)
    if workers and workers > 1 and "began" not in own:
        state.begin_for(file, workers)
    search = state.change()
    if n and n > 1:
        search.stop_waiting_for(search.stragglers(_STRAGGLING_SHARE))
    batch = search.ask(n, workers)
    file.hand_out(as_pending(batch))
    if batch and own.get("batch") != len(batch):
        own |= {"began": own.get("began", time.time()), "batch": len(batch)}
        file.set_settings(state.settings)
    return batch


def _why_exhausted(budget: int | None, out: int) -> str:
    advice = f"tell or abandon the {out} that are pending, or raise" if out else "to go on, raise"
    return f"all {budget} evaluations of the budget have been asked; {advice} the study's budget"
