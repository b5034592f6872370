"""Evaluations that check what a run reports, and which must be made before it may end."""

import math

import numpy as np

from asktell.arrays import Array
from asktell.storage import Record, Savable

from .algorithm import Algorithm
from .generation import Generation
from .goals import ScalarGoal
from .ledger import Entry, Ledger
from .limits import OUT_OF_TIME, Limits
from .noise.detection import NoiseTest
from .noise.measurement import Measurement, repeated
from .noise.recommendation import MOST_REPEATS, NoisyRecommendation, largest_jump, report_size
from .noise.statistics import NoiseHints, summarize
from .tally import Tally, Verdict
lazy from .front.recommendation import CompromiseRecommendation

TARGET_REACHED = "target reached"
# Smaller budgets cannot spare their last evaluation, or one before their last few, for a test.
_BUDGET_FOR_A_LAST_TEST, _BUDGET_FOR_A_LATE_TEST = 12, 30


class Verifier(Savable):
    """Without known noise it repeats the best point: now and then, and before the run ends.
    Under noise it measures the recommendation. Under constraints it has the start evaluated.

    A reason to end is only a wish until those checks have `settled` it.
    """

    def __init__(
        self, ledger: Ledger, tally: Tally, limits: Limits, goal: ScalarGoal, noisy: bool
    ) -> None:
        self._ledger, self._tally, self._limits, self._goal = ledger, tally, limits, goal
        self._space = space = ledger.origin.space
        self.noisy = noisy
        self.tests_without_limits = False
        self.ending: str | None = None
        self.settled = False
        self._test = NoiseTest()
        self._tested: Verdict | None = None  # the candidate whose repeats are out
        self._test_settles = self._tested_late = False
        self._recommendation = NoisyRecommendation(space, tally)
        if goal.kind == "front":
            self._recommendation = CompromiseRecommendation(space, tally)
        self._measurement: Measurement | None = None
        self._restart_is_due = False
        self._largest_jump = 0.0
        self._start_row = space.rows(space.start[None])[0]
        self._start_is_told = False

    # What the run should report, and whether it should end.

    def verdict(self, algorithm: Algorithm, check: Entry | None) -> Verdict:
        if not self.noisy:
            return self._tally.best
        measurement, so_far = self._measurement, None
        if check and measurement and measurement.steps == ["report"]:
            so_far = summarize(measurement.row, check.told_so_far(), self._hints())
        return so_far or self._recommendation.verdict(algorithm.estimate())

    def wish(self) -> str | None:
        limits, tally = self._limits, self._tally
        is_seen = limits.target is not None and tally.best.loss <= self._goal.sign * limits.target
        if is_seen and not (self.noisy or tally.best.violation):
            return TARGET_REACHED
        if self.ending is None and limits.patience is not None:
            improved_at = tally.improved_at
            if self.noisy and self._goal.kind != "front":
                improved_at = self._recommendation.level.improved_at
            if tally.evaluations - improved_at >= limits.patience:
                self.ending = f"stalled: no improvement in {limits.patience} evaluations"
        return self.ending

    def has_settled(self, algorithm: Algorithm) -> bool:
        can_check = self._tally.any_succeeded and (self.noisy or algorithm.allows_repeats())
        return self.settled or not can_check

    def reopen(self) -> None:
        self.ending, self.settled = None, False
        self._tally.improved_at = self._recommendation.level.improved_at = self._tally.evaluations

    # What the optimizer reports to it.

    def see_results(self, entry: Entry, start: int, stop: int) -> None:
        if self._test.has_few_values and (entry.role != "check" or self._tested is None):
            self._test.see(entry.losses[start:stop])
        if self.noisy and not self._recommendation.level.is_known:
            self._recommendation.level.see_early(entry.losses[start:stop])
        if entry.constraints is not None and not self._start_is_told and start == 0:
            self._start_is_told = bool((entry.draw.rows(0, 1)[0] == self._start_row).all())
            if self._start_is_told and (entry.constraints[0] <= 0).all():
                self._recommendation.feasible_start = self._start_row

    def see_generation(self, generation: Generation, algorithm: Algorithm) -> None:
        self._recommendation.see(generation, algorithm.proposes_mean)

    def search_moves_on(self) -> None:
        self._recommendation.measured = None

    def budget_changed(self) -> None:
        self._tested_late = False

    def before_restart(self) -> None:
        self._restart_is_due = self.noisy

    # The checks.

    def cuts_batch(self, algorithm: Algorithm) -> bool:
        """Whether the budget's last evaluation is kept for a test."""
        has_room = self._limits.budget >= _BUDGET_FOR_A_LAST_TEST
        return has_room and not self.noisy and algorithm.allows_repeats()

    def rows_to_check(self, algorithm: Algorithm, next_size: int | None) -> Array:
        """What to evaluate before the search goes on, or `None`.

        `next_size` is that of the coming generation, or `None` in the middle of one.
        """
        left = self._limits.budget - self._ledger.asked
        start_is_due = self._goal.constraint_count and not self._start_is_told
        if start_is_due and next_size is not None and self._measurement is None:
            return self._start_row[None]
        if self.noisy:
            return self._rows_to_measure(algorithm, left, next_size)
        count = self._repeats_to_test(algorithm, left, next_size)
        if not count or not (self._tally.any_succeeded and algorithm.allows_repeats()):
            return None
        self._tested = self._tally.best
        count += -count % algorithm.workers
        return repeated(self._tested.row, int(min(count, left)))

    def _repeats_to_test(self, algorithm: Algorithm, left: float, next_size: int | None) -> float:
        if not (self._limits.any_set or self.tests_without_limits or self.ending):
            return 0  # a loop without limits is not interrupted by routine tests
        test, evaluations, budget = self._test, self._tally.evaluations, self._limits.budget
        self._test_settles = not self.settled and self.wish() is not None
        if self._test_settles or (left == 1 and budget >= _BUDGET_FOR_A_LAST_TEST):
            return test.repeats(evaluations, final=True, points=self._space.point_count)
        if next_size is None or self.settled:
            return 0
        is_due = test.is_routine_due(evaluations, algorithm.first_noise_test)
        # Noise that is found now can still be measured properly.
        is_late = left - next_size <= MOST_REPEATS and left - next_size <= report_size(budget)
        if is_late and not self._tested_late:
            self._tested_late = True
            is_due = is_due or budget >= _BUDGET_FOR_A_LATE_TEST
        if not is_due:
            return 0
        repeats = test.repeats(evaluations, final=False, points=self._space.point_count)
        return min(repeats, left / 3 + 1) // 1

    def _rows_to_measure(self, algorithm: Algorithm, left: float, next_size: int | None) -> Array:
        while self._measurement or self._plan(algorithm, left, next_size):
            assert self._measurement is not None
            if (rows := self._measurement.next_rows(left)) is not None:
                return rows
            self._conclude(self._measurement)
        return None

    def _plan(self, algorithm: Algorithm, left: float, next_size: int | None) -> bool:
        """Whether a measurement is due. If so, it is begun."""
        recommendation, limits = self._recommendation, self._limits
        evaluations = self._tally.evaluations
        if not self._tally.any_succeeded:
            return False
        if not self.settled and self.wish():
            self._measurement = recommendation.plan_report(algorithm.estimate(), left)
        elif next_size is None or not (recommendation.level.is_known or self._test.last_at):
            return False
        elif left < math.inf and left - next_size < recommendation.reserve(limits.budget):
            size = report_size(limits.budget)
            self._measurement = recommendation.plan_report(algorithm.estimate(), left, size)
            self._measurement.reports_all_left = True
        elif self.settled:
            return False
        elif not limits.time_suffices(evaluations, next_size + report_size(evaluations)):
            self.ending, size = OUT_OF_TIME, report_size(evaluations)
            self._measurement = recommendation.plan_report(algorithm.estimate(), left, size)
        elif self._restart_is_due:
            self._measurement = recommendation.plan_restart(algorithm.estimate(), left)
        elif limits.target is not None:
            target_loss = self._goal.sign * limits.target
            self._measurement = recommendation.plan_test(algorithm.estimate(), left, target_loss)
        return self._measurement is not None

    def take(self, check: Entry) -> bool:
        """Take in the results of a check. Returns whether they are the first sign of noise."""
        if self._tested is not None:
            tested, self._tested = self._tested, None
            return self._judge(tested, check)
        measurement = self._measurement
        if measurement is None:  # the start, which may have failed
            self._start_is_told = True
            return False
        if measurement.steps[0] != "compare":
            self._largest_jump = max(self._largest_jump, largest_jump(check.losses))
        measurement.take(check, self._hints())
        if measurement.reached_target:
            self.ending = TARGET_REACHED
        if not measurement.steps:
            self._conclude(measurement)
        return False

    def _judge(self, tested: Verdict, repeats: Entry) -> bool:
        is_front = self._goal.kind == "front"
        is_noisy = self._test.judge(tested, repeats, self._tally.evaluations, is_front)
        if is_noisy is None:
            self._tested_late = False
        elif not is_noisy:
            self.settled |= self._test_settles
        else:
            self._largest_jump = largest_jump(np.append(repeats.losses, tested.loss))
            self._recommendation.measured = summarize(tested.row, repeats, self._hints())
            self._recommendation.level.see_early(repeats.losses)
            self.reopen()  # what looked like the target or like convergence was luck
        return bool(is_noisy)

    def _conclude(self, measurement: Measurement) -> None:
        self._measurement = None
        if measurement.purpose == "restart":
            self._restart_is_due = False
            self._recommendation.restart(measurement.verdict)
            return
        self._recommendation.measured = measurement.verdict
        if measurement.purpose == "report" or measurement.reached_target:
            self.settled = self.ending is not None

    def _hints(self) -> NoiseHints:
        best = self._tally.best
        jump = max(self._largest_jump, self._test.range_of_few_values)
        return NoiseHints(
            math.nan if best.violation else best.loss, jump, self._goal.kind == "front"
        )

    def to_record(self, now: Verdict) -> Record:
        recommendation = now.to_record() if self.noisy else None
        ending = self.wish() if self.settled else None
        return {"recommendation": recommendation, "ending": ending}

    def restore(self, record: Record) -> None:
        self.reopen()
        self.ending, self.settled = record["ending"], record["ending"] is not None
        self._test.last_at = self._tally.evaluations
        self._test.has_few_values = not self._tally.any_succeeded
        if record["recommendation"] is not None:
            self._recommendation.measured = Verdict(**record["recommendation"])
