"""The books of one run: what was asked, what came back, and what is reported."""

from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.errors import BudgetExhausted, check_count, check_memory
from asktell.storage import Record, Savable

from .algorithm import Algorithm
from .arrivals import Arrivals
from .batch import Batch, Origin
from .generation import Generation
from .goals import Outcomes, ScalarGoal
from .ledger import Entry, Ledger
from .limits import NO_SUCCESS, Limits
from .result import HISTORY_VARIABLES, Result
from .sieve import Sieve
from .tally import Tally, Verdict
from .trials import TrialLog
from .vector_goals import ResidualsGoal
from .verifier import Verifier
lazy from .fitting.surveyor import Surveyor
lazy from .front.books import FrontBooks

_EMPTY_TELLS_ALLOWED = 100_000
_EARLY_NOTES_KEPT = 40
_BYTES_A_CANDIDATE = 64  # its result, and its place in a ranking

Told = tuple[Entry, int, int]  # consecutive results of an entry


class Books(Savable):
    state_version = 3

    def __init__(self, origin: Origin, goal: ScalarGoal, limits: Limits, noisy: bool) -> None:
        self.space = space = origin.space
        self.goal, self.limits = goal, limits
        self.ledger = Ledger(origin)
        self.tally = Tally(space.rows(space.start[None])[0], space)
        self.verifier = Verifier(self.ledger, self.tally, limits, goal, noisy)
        can_repeat = space.discrete is not None and not noisy
        self.sieve = Sieve(self.ledger, self.verifier) if can_repeat else None
        self.trials = TrialLog(space)
        self.front: FrontBooks | None = None
        self._surveyor: Surveyor | None = None  # of a fit's errors
        if goal.kind == "front":
            self.front = FrontBooks(space, goal)
        elif isinstance(goal, ResidualsGoal):
            self._surveyor = Surveyor(space, self.tally, self.verifier, goal.robust)
        self.open: Entry | None = None  # must come back before anything new is proposed
        self.last_size = 0  # of a generation
        self.arrivals: Arrivals | None = None  # in the asynchronous mode
        self.guesses: Array = None  # to be asked first
        self.earlier: Generation | None = None  # from another run
        self.stopped: str | None = None  # by the user, at once
        self._check: Entry | None = None  # must come back before the search goes on
        self._notes: list[str] = []
        self._empty_tells = 0

    @property
    def remaining(self) -> float:
        return max(self.limits.budget - self.ledger.asked, 0)

    @property
    def awaited(self) -> Entry | None:
        return self._check or self.open

    @property
    def awaits_last_points(self) -> bool:
        """Whether a finite space's last points are out, so that any candidate would be a repeat."""
        if not (self.sieve and self.sieve.has_nothing_new):
            return False
        return len(self.ledger.pending()) > 0

    @property
    def is_surveying(self) -> bool:
        """Whether the check that is out is for a fit's errors, and so holds no repeats."""
        return self._surveyor is not None and self._surveyor.is_out

    def room(self, n: int | None) -> float:
        """How many candidates a call of `ask(n)` may hand out."""
        limits = self.limits
        left = limits.budget - self.ledger.asked
        if n is not None:
            n = check_count("n", n, 0)
        if left <= 0:
            raise BudgetExhausted(f"all {limits.budget} evaluations of the budget have been asked")
        if limits.max_time is not None:
            limits.tick()
        if n is None:
            return left
        check_memory(f"asking for {n:,} candidates", _BYTES_A_CANDIDATE * min(n, left))
        return min(n, left)

    def check_to_make(self, algorithm: Algorithm, next_size: int | None = None) -> Entry | None:
        """The evaluations that the verifier wants before the search goes on, if any.

        Unless `next_size` more are about to be asked, most wait for the end of a generation.
        """
        if self._check is None:
            next_size = next_size or (None if self.open else self.last_size)
            rows = None
            if self._surveyor:
                rows = self._surveyor.rows_to_check(algorithm, self.remaining, next_size)
            if rows is None:
                rows = self.verifier.rows_to_check(algorithm, next_size)
            if rows is not None:
                self._check = self.ledger.open_rows(rows, "check")
        return self._check

    def enter(
        self, batch: Batch, results: Any, constraints: Any, algorithm: Algorithm
    ) -> list[Told]:
        """Raises, and changes nothing, if the batch or its results are wrong."""
        self.ledger.check(batch)
        outcomes = self.goal.read(results, constraints, batch, algorithm)
        self._empty_tells = 0 if batch.runs else self._empty_tells + 1
        if self._empty_tells > _EMPTY_TELLS_ALLOWED:
            raise RuntimeError(
                f"this loop cannot end: the method waits for {len(self.ledger.pending())} earlier "
                "candidates; evaluate opt.pending and tell it"
            )
        return self._book(batch, outcomes, algorithm)

    def enter_outside(self, x: Any, value: Any, constraints: Any, algorithm: Algorithm) -> Told:
        row = self.space.read_row(x, "x")
        outcomes = self.goal.read([value], constraints, [x], algorithm)
        span = self.ledger.open_outside(row)
        return self._book(Batch(self.ledger.origin, (span,)), outcomes, algorithm)[0]

    def _book(self, batch: Batch, outcomes: Outcomes, algorithm: Algorithm) -> list[Told]:
        losses, constraints, episodes, vectors = outcomes
        if self.limits.max_time is not None:
            self.limits.tick()
        if episodes is not None:
            if not self.verifier.noisy:
                self.expect_noise(algorithm)
            self.trials.leave_out_rows()  # a policy's parameters, once for each of its episodes
            episodes = episodes if self.ledger.origin.sample_actions else None
        entries, told, end = self.ledger.entries, [], 0
        for draw, start, stop in batch.runs:
            part = slice(end, end := end + stop - start)
            entry = entries[draw.number]
            table = None if constraints is None else constraints[part]
            booked = losses if len(batch.runs) == 1 else losses[part]
            entry.fill(start, stop, booked, table, episodes and episodes[part])
            own = logged = None
            if vectors is not None:
                own, logged = vectors[part], self.goal.for_trials(vectors[part])
                # No algorithm sees a check, whose mean is reported as it was told.
                entry.fill_vectors(
                    start, own if entry.role == "check" else self.goal.for_search(own)
                )
            self.tally.add(draw, start, booked, table, own)
            self.trials.add(draw, start, booked, table, logged)
            if self.front and own is not None and self.front.archive.add(draw, start, own, table):
                self.tally.improved_at = self.tally.evaluations
            self.verifier.see_results(entry, start, stop)
            if not entry.missing:
                del entries[draw.number]
            told.append((entry, start, stop))
        if self._surveyor:
            self._surveyor.see_results(losses)
        if self._check is not None and not self._check.missing:
            check, self._check = self._check, None
            if self._surveyor and self.is_surveying:
                self._surveyor.take(check, algorithm)
            elif self.verifier.take(check):
                self.found_noise(algorithm)
        if self.sieve:
            self.sieve.see(batch, told)
        return told

    def pass_on(self, told: list[Told], algorithm: Algorithm) -> bool:
        """Route the results that do not wait for a generation. True if none does."""
        arrivals = (
            self.arrivals if self.arrivals is not None and algorithm.learns_from_any else None
        )
        for entry, start, stop in told:
            if arrivals is not None and entry.role in ("generation", "surplus"):
                arrivals.add(entry.part(start, stop), entry.draw.generation)
            elif entry.role == "outside" or (
                entry.role == "surplus" and algorithm.learns_from_surplus
            ):
                algorithm.take_in(entry.part(start, stop))
        return arrivals is not None

    def arrived_generation(self) -> Generation | None:
        """In the asynchronous mode: a generation's worth of results, if so many have come in."""
        assert self.arrivals is not None and self.open is not None
        is_enough = len(self.arrivals) >= self.last_size
        if is_enough or not self.open.missing:
            self.close_early()
        return self.arrivals.take(self.last_size) if is_enough else None

    def close_early(self) -> None:
        if self.open is not None:
            self.ledger.abandon(self.open)
        self.open = None

    def expect_arrivals(self, algorithm: Algorithm) -> None:
        """Enter the asynchronous mode, if the algorithm gains by it."""
        if self.arrivals is not None or not algorithm.learns_from_any:
            return
        self.arrivals, entry = Arrivals(), self.open
        if entry is not None and entry.role == "generation":
            for i in set(np.flatnonzero(entry.told).tolist()) - set(entry.passed_over):
                self.arrivals.add(entry.part(i, i + 1), entry.draw.generation)

    def show_earlier_to(self, algorithm: Algorithm, results: Generation) -> None:
        """Another run's values teach only if they came with as many numbers as `results`."""
        if self.earlier is not None and _widths(self.earlier) == _widths(results):
            algorithm.take_in(self.earlier)

    def succeed(self, other: Books) -> None:
        """Take the place of `other`, without its results."""
        origin, theirs = self.ledger.origin, other.ledger.origin
        origin.token, origin.seed = theirs.token, theirs.seed
        self.ledger.recount(0, other.ledger.next_id)
        self.ledger.generations = other.ledger.generations  # so that no seeds come again
        self.earlier, self.guesses = other.earlier, other.guesses
        self.limits.set_elapsed(other.limits.elapsed)

    def found_noise(self, algorithm: Algorithm) -> None:
        self.note("the same point gave two values: the objective is noisy")
        self.expect_noise(algorithm)

    def expect_noise(self, algorithm: Algorithm) -> None:
        self.verifier.noisy = True
        if not algorithm.noisy:
            algorithm.expect_noise()

    def open_generation(self, generation: Generation, algorithm: Algorithm) -> None:
        """Before the algorithm learns from it, which may turn its losses into merits."""
        self.ledger.generations += 1
        if self.tally.failures and generation.all_failed:
            self.limits.count_failed_generation(len(generation.losses))
        elif self.limits.failed_in_a_row:
            self.limits.forget_failures()
        if self.verifier.noisy:
            self.verifier.see_generation(generation, algorithm)

    def close_generation(self, algorithm: Algorithm) -> None:
        if algorithm.noisy and not self.verifier.noisy:
            self.expect_noise(algorithm)
        if algorithm.notes:
            self.take_notes(algorithm)
        self.log_if_due(algorithm)

    def log_if_due(self, algorithm: Algorithm) -> None:
        if self.tally.evaluations >= self.tally.next_log:
            self.tally.log(self.verdict(algorithm), algorithm.step_size())

    def take_notes(self, algorithm: Algorithm) -> None:
        while algorithm.notes:
            self.note(algorithm.notes.pop(0))

    def note(self, text: str) -> None:
        self._notes[_EARLY_NOTES_KEPT:] = [f"{self.tally.evaluations}: {text}"]

    def verdict(self, algorithm: Algorithm) -> Verdict:
        now = self.tally.best
        if self.verifier.noisy:
            now = self.verifier.verdict(algorithm, None if self.is_surveying else self._check)
        return self.front.verdict(now, self.tally.best, algorithm) if self.front else now

    def stop_reason(self, algorithm: Algorithm) -> str | None:
        tally, wish = self.tally, self.verifier.wish()
        reason = self.limits.reason(tally.evaluations)
        if wish and (reason or self._has_settled(algorithm)):
            reason = wish
        reason = self.stopped or reason
        if reason is None:
            return None
        if tally.evaluations and not tally.any_succeeded:
            return NO_SUCCESS
        if self.goal.constraint_count and self.verdict(algorithm).violation:
            return f"{reason}; nothing feasible was found"
        return reason

    def _has_settled(self, algorithm: Algorithm) -> bool:
        is_surveying = self._surveyor and self._surveyor.holds_up_the_end(algorithm, self.remaining)
        return self.verifier.has_settled(algorithm) and not is_surveying

    def result(self, algorithm: Algorithm) -> Result:
        tally, now, sign = self.tally, self.verdict(algorithm), self.goal.sign
        result = Result(
            x=self.space.value(now.row),
            value=self.goal.value(now.loss, now.vector),
            standard_error=now.error if now.errors is None else now.errors,
            feasible=not now.violation and (tally.any_succeeded or not self.goal.constraint_count),
            constraints=None if now.constraints is None else arrays.copy(now.constraints),
            evaluations=tally.evaluations,
            failures=tally.failures,
            stop_reason=self.stop_reason(algorithm),
            notes=list(self._notes),
            history=tally.progress(now, algorithm.step_size(), sign),
            names=self.space.names(HISTORY_VARIABLES),
            _trials=self.trials.so_far(self.goal),
            _front=self.front.so_far(algorithm) if self.front else None,
        )
        return self._surveyor.complete(result, now) if self._surveyor else result

    def show_best_to(self, algorithm: Algorithm) -> None:
        """For an algorithm that goes on from a summary. Under noise the best is only luck."""
        best, count = self.tally.best, self.goal.constraint_count
        if self.verifier.noisy or not self.tally.any_succeeded:
            return
        constraints = best.constraints
        if constraints is None and count:  # format 1 kept only the sum of the violations
            constraints = np.full(count, best.violation / count)
        table = None if constraints is None else constraints[None]
        point = self.space.encode(best.row[None])
        vectors = None if best.vector is None else self.goal.for_search(best.vector[None])
        algorithm.take_in(Generation(point, np.array([best.loss]), table, vectors))

    def to_record(self, algorithm: Algorithm) -> Record:
        now, guesses = self.verdict(algorithm), self.guesses
        if self.open is not None and self.open.role == "guesses":
            guesses = self.open.points[self.open.asked :]
        return {
            **self.goal.to_record(),
            **self.ledger.to_record(),
            **self.tally.to_record(now, algorithm.step_size()),
            **self.verifier.to_record(now),
            **self.trials.to_record(),
            **(self.front.archive.to_record() if self.front else {}),
            **(self._surveyor.to_record() if self._surveyor else {}),
            "guesses": guesses if guesses is not None and len(guesses) else None,
            "stopped": self.stopped,
            "seconds": self.limits.elapsed,
            "notes": self._notes,
        }

    def restore(self, record: Record) -> None:
        for part in self.goal, self.ledger, self.tally, self.verifier, self.trials:
            part.restore(record)
        if self.front:
            self.front.archive.restore(record)
        if self._surveyor:
            self._surveyor.restore(record)
        self.guesses = record["guesses"]
        self.stopped, self.limits.elapsed = record["stopped"], record["seconds"]
        self._notes = record["notes"]
        self._notes.append(
            f"{self.tally.evaluations}: saved by another version or on another device, so the "
            "search goes on from the file's record"
        )


def _widths(results: Generation) -> list[int]:
    tables = results.constraints, results.vectors
    return [0 if table is None else table.shape[1] for table in tables]
