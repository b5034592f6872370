"""The books of one run: what was asked, what came back, and what is reported."""

from typing import Any

import numpy as np

from asktell import arrays
from asktell.errors import BudgetExhausted, check_count, check_memory
from asktell.storage import Record, Savable

from .algorithm import Algorithm
from .batch import Batch, Origin
from .generation import Generation
from .goals import Outcomes, ScalarGoal
from .ledger import Entry, Ledger
from .limits import Limits
from .result import HISTORY_VARIABLES, Result
from .tally import Tally, Verdict
from .verifier import Verifier

_EMPTY_TELLS_ALLOWED = 100_000
_EARLY_NOTES_KEPT = 40
_BYTES_A_CANDIDATE = 64  # its result, and its place in a ranking

Told = tuple[Entry, int, int]  # consecutive results of an entry


class Books(Savable):
    def __init__(self, origin: Origin, goal: ScalarGoal, limits: Limits, noisy: bool) -> None:
        self.space = space = origin.space
        self.goal, self.limits = goal, limits
        self.ledger = Ledger(origin)
        self.tally = Tally(space.rows(space.start[None])[0])
        self.verifier = Verifier(self.ledger, self.tally, limits, goal, noisy)
        self.stopped: str | None = None  # by the user, at once
        self._check: Entry | None = None  # must come back before the search goes on
        self._notes: list[str] = []
        self._empty_tells = 0

    @property
    def remaining(self) -> float:
        return max(self.limits.budget - self.ledger.asked, 0)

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

    def check_to_make(self, algorithm: Algorithm, next_size: int | None) -> Entry | None:
        """The evaluations that the verifier wants before the search goes on, if any."""
        if self._check is None:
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
        span = self.ledger.hand_out(self.ledger.open_rows(row[None], "outside"), 1)
        return self._book(Batch(self.ledger.origin, (span,)), outcomes, algorithm)[0]

    def _book(self, batch: Batch, outcomes: Outcomes, algorithm: Algorithm) -> list[Told]:
        losses, constraints, episodes = outcomes
        if self.limits.max_time is not None:
            self.limits.tick()
        if episodes is not None:
            if not self.verifier.noisy:
                self.expect_noise(algorithm)
            episodes = episodes if self.ledger.origin.sample_actions else None
        entries, told, end = self.ledger.entries, [], 0
        for draw, start, stop in batch.runs:
            part = slice(end, end := end + stop - start)
            entry = entries[draw.number]
            table = None if constraints is None else constraints[part]
            entry.fill(start, stop, losses[part], table, episodes and episodes[part])
            self.tally.add(draw, start, entry.losses[start:stop], table)
            self.verifier.see_results(entry, start, stop)
            if not entry.missing:
                del entries[draw.number]
            told.append((entry, start, stop))
        if self._check is not None and not self._check.missing:
            check, self._check = self._check, None
            if self.verifier.take(check):
                self.note("the same point gave two values: the objective is noisy")
                self.expect_noise(algorithm)
        return told

    def expect_noise(self, algorithm: Algorithm) -> None:
        self.verifier.noisy = True
        if not algorithm.noisy:
            algorithm.expect_noise()

    def open_generation(self, generation: Generation, algorithm: Algorithm) -> None:
        """Before the algorithm learns from it, which may turn its losses into merits."""
        self.ledger.generations += 1
        if generation.all_failed:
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
        if self.tally.evaluations >= self.tally.next_log:
            self.tally.log(self.verdict(algorithm), algorithm.step_size())

    def take_notes(self, algorithm: Algorithm) -> None:
        while algorithm.notes:
            self.note(algorithm.notes.pop(0))

    def note(self, text: str) -> None:
        self._notes[_EARLY_NOTES_KEPT:] = [f"{self.tally.evaluations}: {text}"]

    def verdict(self, algorithm: Algorithm) -> Verdict:
        return self.verifier.verdict(algorithm, self._check)

    def stop_reason(self, algorithm: Algorithm) -> str | None:
        tally, wish = self.tally, self.verifier.wish()
        reason = self.limits.reason(tally.evaluations)
        if wish and (reason or self.verifier.has_settled(algorithm)):
            reason = wish
        reason = self.stopped or reason
        if reason is None:
            return None
        if tally.evaluations and not tally.any_succeeded:
            return "no evaluation succeeded"
        if self.goal.constraint_count and self.verdict(algorithm).violation:
            return f"{reason}; nothing feasible was found"
        return reason

    def result(self, algorithm: Algorithm) -> Result:
        tally, now, sign = self.tally, self.verdict(algorithm), self.goal.sign
        return Result(
            x=self.space.value(now.row),
            value=sign * now.loss,
            standard_error=now.error,
            feasible=not now.violation and (tally.any_succeeded or not self.goal.constraint_count),
            constraints=None if now.constraints is None else arrays.copy(now.constraints),
            evaluations=tally.evaluations,
            failures=tally.failures,
            stop_reason=self.stop_reason(algorithm),
            notes=list(self._notes),
            history=tally.progress(now, algorithm.step_size(), sign),
            names=self.space.names(HISTORY_VARIABLES),
        )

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
        algorithm.take_in(Generation(point, np.array([best.loss]), table))

    def to_record(self, algorithm: Algorithm) -> Record:
        now = self.verdict(algorithm)
        return {
            **self.goal.to_record(),
            **self.ledger.to_record(),
            **self.tally.to_record(now, algorithm.step_size()),
            **self.verifier.to_record(now),
            "stopped": self.stopped,
            "seconds": self.limits.elapsed,
            "notes": self._notes,
        }

    def restore(self, record: Record) -> None:
        for part in self.goal, self.ledger, self.tally, self.verifier:
            part.restore(record)
        self.stopped, self.limits.elapsed = record["stopped"], record["seconds"]
        self._notes = record["notes"]
        self._notes.append(
            f"{self.tally.evaluations}: saved by another version or on another device, so the "
            "search goes on from the file's record"
        )
