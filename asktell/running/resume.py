"""Opening the checkpoint of a call of `minimize`, and going on from what it holds."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping

from asktell.adapters.function import FunctionSource
from asktell.core.optimizer import Optimizer
from asktell.core.result import Result
from asktell.errors import check_count
from asktell.storage.checkpoint import Checkpoint, OtherSettings
from asktell.storage.fingerprint import defaults_of

from .evaluator import Evaluator
from .journal import MAY_CHANGE, OBJECTIVE_SINCE, Journal
from .recheck import Recheck
from .replay import Replayed, replay
from .rows import HistoryRow

_FUNCTION_IS_DOWN = "the function fails at points where it worked before"


def open_checkpoint(
    path: str | os.PathLike[str],
    source: FunctionSource,
    kind: type[Optimizer],
    x0: object,
    options: Mapping[str, object],
) -> Checkpoint:
    """Its settings are all that decides which candidates are asked, and what their results mean."""
    constraints = [
        (functools.partial(each.function, *each.args), each.low, each.high)
        for each in source.constraints
    ]
    settings = {
        **options,
        "objective": functools.partial(source.function, *source.args),
        "constraints": constraints,
        "method": kind,
        "x0": x0,
        "pass_seed": source.pass_seed,
    }
    return Checkpoint(path, settings, HistoryRow._fields, MAY_CHANGE, defaults_of(kind))


def resume(
    journal: Journal,
    unused: Optimizer,
    evaluator_for: Callable[[Optimizer], Evaluator],
    asynchronous: bool,
    allow_changed_objective: bool,
) -> tuple[Replayed, bool]:
    """The run that the journal holds. Also whether the function works, so that it can go on.

    `unused` is a new optimizer with the run's settings, for want of a snapshot.
    """
    replayed = replay(journal, len(journal.counted), unused, asynchronous)
    opt = replayed.opt
    with evaluator_for(opt) as evaluator, carrying_result(lambda: opt.result):
        recheck = Recheck(journal, opt, evaluator)
        if allow_changed_objective:
            journal.checkpoint.settings[OBJECTIVE_SINCE] = len(journal.values)
        elif not recheck.confirm_function():
            return replayed, False
        outage_is_over = recheck.outage_is_over()
    if outage_is_over:
        # Those failures say nothing about their points, so the method is better off without them.
        length = journal.until_last_success
        replayed = replay(journal, length, unused, asynchronous)
        replayed.candidates.update(dict.fromkeys(journal.counted[length:]))
    if journal.was_paused:
        replayed.opt.reopen()
    return replayed, True


def with_function_down(result: Result) -> Result:
    result.notes.append(_FUNCTION_IS_DOWN)
    return dataclasses.replace(result, stop_reason=result.stop_reason or _FUNCTION_IS_DOWN)


def set_limits(opt: Optimizer, budget: int | None, max_time: float | None, name: str) -> None:
    if budget is not None:
        if check_count("budget", budget) < (asked := opt.evaluations + len(opt.pending)):
            raise OtherSettings(
                f"{name} already holds {asked} candidates, more than the budget of {budget}"
            )
        opt.budget = budget
    opt.max_time = max_time


@contextlib.contextmanager
def carrying_result(result: Callable[[], Result]) -> Iterator[None]:
    """Give any exception, Ctrl-C included, the result so far."""
    try:
        yield
    except BaseException as error:
        if not isinstance(error, OtherSettings):  # that result belongs to another function
            with contextlib.suppress(Exception):  # Ctrl-C may have struck in mid-update
                vars(error).setdefault("result", result())
        raise
