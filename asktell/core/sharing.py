"""An optimizer whose evaluators are not in step: they ask at any time, answer by id in any
order, may run other settings than they were given, and may never answer.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.signatures import parameters_of
from asktell.storage import is_ours, make_generator

from .batch import Batch, Draw, Origin, Span
from .generation import Generation, Recipe
from .goals import ScalarGoal
from .ledger import Entry
from .noise.detection import differs
from .noise.measurement import repeated
from .optimizer import Optimizer
from .records import unused_like
from .repeats import best_repeated, holds_noise
from .restarts import spare_steps
from .result import Result
from .trials import Table, Trials
from .vector_goals import ResidualsGoal
from .vectors import Vector

_SAME_SETTINGS = 0.1  # first step sizes: rounding, which the noise of a measurement hides
_LAST_SHARE = 0.4  # of a budget, within which a noisy result is measured
_FAR_MORE_PRECISE = 2.0  # a ratio of standard errors


class Outcome(NamedTuple):
    """What came back for one id. `row` is what was really run."""

    id: int
    row: Array
    result: Vector
    constraints: np.ndarray | None


class SharedSearch:
    """Drives `opt`, in which all of its state lies."""

    def __init__(self, opt: Optimizer) -> None:
        self.opt = opt
        self._books, self._algorithm, self._learn = opt.internals()
        self._ledger, self._space = self._books.ledger, self._books.space
        self._out: dict[int, Span] = {}
        self._note_out(opt.pending)

    def _note_out(self, batch: Batch) -> None:
        for draw, start, stop in batch.runs:
            self._out |= {draw.key + i: (draw, i, i + 1) for i in range(start, stop)}

    @property
    def origin(self) -> Origin:
        return self._ledger.origin

    @property
    def goal(self) -> ScalarGoal:
        return self._books.goal

    @property
    def seconds(self) -> float:
        return self._books.limits.elapsed

    @property
    def options_taken(self) -> Collection[str]:
        """A user's subclass may have options of the same names, with meanings of its own."""
        return parameters_of(type(self.opt)) if is_ours(type(self.opt)) else ()

    @property
    def learns_from_surplus(self) -> bool:
        return self._algorithm.learns_from_surplus

    @property
    def popsize(self) -> int | None:
        return self._algorithm.summary().popsize

    @property
    def next_id(self) -> int:
        return self._ledger.next_id

    def expect(self, outstanding: int, next_id: int = 0) -> None:
        """So many more results will come. The budget has room for all others that were asked."""
        self._ledger.recount(self.opt.evaluations + outstanding, next_id)

    def set_seconds(self, seconds: float) -> None:
        self._books.limits.set_elapsed(seconds)

    def forget_trials(self) -> None:
        self._books.trials.clear()

    # Asking.

    def ask(self, n: int | None, workers: int | None) -> Batch:
        """`n` candidates unless the budget is too small; by default, at least one."""
        books, algorithm = self._books, self._algorithm
        if n and books.remaining:
            self._plan(n, workers)
        wanted = int(min(1 if n is None else n, books.remaining))
        check = self._last_measurement() if n else None
        offered = n if check is None else min(wanted, check.size - check.asked)
        spans = list(self.opt.ask(offered).runs)
        missing = wanted - sum(stop - start for _, start, stop in spans)
        if missing > 0 and n is None:
            return self.ask(1, workers)
        if missing > 0:
            entry = self._fillers(missing) if check is None else self._repeats(check, missing)
            spans.append(self._ledger.hand_out(entry, missing))
        if any(self._ledger.entries[draw.number].role == "surplus" for draw, _, _ in spans):
            books.expect_arrivals(algorithm)
        batch = Batch(self.origin, tuple(spans))
        self._note_out(batch)
        return batch

    def _plan(self, n: int, workers: int | None) -> None:
        """A test for noise need not fill a round, as it would alone: surplus candidates do."""
        has_workers = workers is not None and "workers" in self.options_taken
        if has_workers:
            self._algorithm.set_workers(1)
        # Surplus candidates could use up the budget before the generation is complete.
        self._books.check_to_make(self._algorithm, n if self._is_ending_under_noise else None)
        if has_workers and workers:
            self._algorithm.set_workers(workers)

    @property
    def _is_ending_under_noise(self) -> bool:
        return self.opt.noisy and self._books.remaining < _LAST_SHARE * self._books.limits.budget

    def _last_measurement(self) -> Entry | None:
        """The repeats that are out, if they measure a noisy result at the end of the budget."""
        entry = None if self._books.is_surveying else self._books.awaited
        return entry if self._is_ending_under_noise and entry and entry.role == "check" else None

    def _repeats(self, check: Entry, count: int) -> Entry:
        """The search is over, so what is left can only make its result more precise."""
        return self._ledger.open_rows(repeated(check.draw.rows(0, 1)[0], count), "outside")

    def _fillers(self, count: int) -> Entry:
        """Points about the estimate, for a method that has none to offer while it waits."""
        space, rng = self._space, make_generator([self._ledger.origin.seed, self.next_id])
        steps = arrays.like(spare_steps(count, space.dim, rng), space.start)
        points = self._algorithm.estimate() + self._algorithm.sigma0 * steps
        return self._ledger.open(self.opt.unrepeated(space.snap(space.fold(points))), "outside")

    # Telling.

    def tell(self, outcome: Outcome) -> None:
        """For a candidate that is out, one that was given up, or a point that was never asked."""
        span = self._out.pop(outcome.id, None)
        if span is None:
            self._look_for_noise(outcome)
            span = self._ledger.open_outside(outcome.row, outcome.id)
        elif not (span[0].rows(span[1], span[2])[0] == outcome.row).all():
            span = self._moved(span, outcome)
        rows = None if outcome.constraints is None else outcome.constraints[None]
        self.opt.tell(Batch(self.origin, (span,)), [outcome.result], rows)
        self._learn_from_backlog()

    def _moved(self, span: Span, outcome: Outcome) -> Span:
        draw, position, _ = span
        entry, point = self._ledger.entries[draw.number], self._space.encode(outcome.row[None])[0]
        if entry.role == "check":
            asked = self._space.encode(draw.rows(position, position + 1))[0]
            is_near = (abs(point - asked) <= _SAME_SETTINGS * self._algorithm.sigma0).all()
            if not (is_near and self.opt.noisy):  # it is no repeat, and would pass for noise
                self._stop_waiting(draw, position)
                return self._ledger.open_outside(outcome.row, outcome.id)
        else:
            self._move_point(entry, position, point)
        return draw.with_row(position, outcome.row), position, position + 1

    def _move_point(self, entry: Entry, position: int, point: Array) -> None:
        """A method that reads a recipe takes the result for that of the point which it asked."""
        is_foreign = self._algorithm.learns_from_any
        if is_foreign or entry.role != "generation" or not isinstance(entry.points, Recipe):
            entry.move(position, point)
            entry.foreign = is_foreign

    def _look_for_noise(self, outcome: Outcome) -> None:
        """People repeat their best experiment without being asked to."""
        best, books = self._books.tally.best, self._books
        if self.opt.noisy or not (best.row == outcome.row).all():
            return
        goal, result = books.goal, outcome.result
        if not isinstance(result, np.ndarray):
            is_noisy = differs(best.loss, goal.sign * result, math.inf)
        elif isinstance(goal, ResidualsGoal):
            is_noisy = differs(best.loss, goal.losses_of(result[None]), math.inf)
        else:
            is_noisy = best.vector is not None and differs(
                best.vector, goal.turned(result), math.inf
            )
        if is_noisy:
            books.found_noise(self._algorithm)

    def _learn_from_backlog(self) -> None:
        """More may have been asked at once than a generation holds."""
        books, algorithm = self._books, self._algorithm
        if books.arrivals is None or books.open is not None or not algorithm.learns_from_any:
            return
        if 0 < books.last_size <= len(books.arrivals):
            books.last_size = len(algorithm.propose())
            if books.last_size <= len(books.arrivals):
                self._learn(books.arrivals.take(books.last_size))

    # Going on without a result.

    def stragglers(self, share: float) -> list[int]:
        """The ids that the search waits for, if they are at most `share` of their generation."""
        entry = self._books.awaited
        if entry is None or entry.asked < entry.size or entry.missing > share * entry.size:
            return []
        return Batch(self.origin, tuple(entry.pending())).ids

    def stop_waiting_for(self, ids: Collection[int]) -> None:
        """Their results may still be told."""
        for id_ in sorted(self._out.keys() & ids):
            draw, position, _ = self._out.pop(id_)
            self._stop_waiting(draw, position)

    def _stop_waiting(self, draw: Draw, position: int) -> None:
        books, entry = self._books, self._ledger.entries[draw.number]
        entry.pass_over(position)
        if entry.missing:
            return
        del self._ledger.entries[draw.number]
        if entry is books.open and entry.role == "generation" and entry.all_passed_over:
            books.open = None  # nothing was learned, so the method proposes anew
        self.opt.tell(Batch(self.origin, ()), [])

    # The result.

    def result(self, table: Table) -> Result:
        """`table` holds every evaluation, in the order of their ids.

        A noisy result is measured in several rounds, for which full batches may leave no room. The
        repeats that were made then show a better one than the optimizer has.
        """
        space, goal = self._space, self.goal
        result = dataclasses.replace(self.opt.result, _trials=Trials.of(table, space, goal))
        if result.standard_error is None or result.stop_reason is None or goal.form is not None:
            return result
        last = best_repeated(table.select(slice(int((1 - _LAST_SHARE) * len(table.ids)), None)))
        if last is None or not _FAR_MORE_PRECISE * (last.error or 0) < result.standard_error:
            return result
        x = space.value(arrays.like(last.row, space.start))
        return dataclasses.replace(
            result,
            x=x,
            value=goal.value(last.loss, last.vector),
            standard_error=last.error,
            feasible=True,
            constraints=last.constraints,
        )

    # Starting again.

    def begun_again(self, table: Table, options: Mapping[str, object]) -> SharedSearch:
        """A search that has learned from `table` alone, with these changes to the options.

        It takes the results as if they came from elsewhere, since it would not have asked them.
        """
        record = self.opt.to_record()
        again = SharedSearch(unused_like(type(self.opt), record, options))
        books, algorithm = again._books, again._algorithm
        books.succeed(self._books)
        if not len(table.ids):
            return again
        if not again.opt.noisy and holds_noise(table, self.goal.kind == "front"):
            books.found_noise(algorithm)
        again._take_in(table)
        if visited := record["summary"]["visited"]:
            algorithm.resume(algorithm.summary()._replace(visited=visited))
        return again

    def _take_in(self, table: Table) -> None:
        books, algorithm, space = self._books, self._algorithm, self._space
        rows = arrays.like(table.rows, space.start)
        constraints = table.constraints if table.constraints.shape[1] else None
        goal, has_vectors = books.goal, table.vectors.shape[1] > 0
        vectors = goal.for_search(table.vectors) if has_vectors else None
        everything = Generation(space.encode(rows), table.losses, constraints, vectors)
        if books.guesses is None and space.dim:  # or else they come after the guesses
            books.show_earlier_to(algorithm, everything)
        follows = algorithm.learns_from_any
        size = len(algorithm.propose()) if follows else 0
        for i, id_ in enumerate(table.ids.tolist()):
            at_row = None if constraints is None or math.isnan(table.losses[i]) else constraints[i]
            span = self._ledger.open_outside(rows[i], id_)
            value = goal.turned(table.vectors[i]) if has_vectors else goal.sign * table.losses[i]
            self.opt.tell(Batch(self.origin, (span,)), [value], at_row)
            if follows and (i + 1) % size == 0:  # the distribution retraces its path
                generation = everything.part(i + 1 - size, i + 1)
                generation.foreign = True
                algorithm.propose()
                self._learn(generation)
                follows = algorithm.learns_from_any
            else:
                books.log_if_due(algorithm)
        has_own_estimate = algorithm.learns_from_any or algorithm.learns_from_surplus
        if books.tally.any_succeeded and space.dim and not has_own_estimate:
            self.opt.x = space.value(books.tally.best.row)
