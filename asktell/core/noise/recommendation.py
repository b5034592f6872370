"""What to recommend under noise, and when to measure it."""

import math

import numpy as np

from asktell.arrays import Array
from asktell.core.generation import Generation
from asktell.core.tally import Tally, Verdict
from asktell.spaces.space import Space
from asktell.storage import Savable

from .feasibility import Projection, RecentSamples
from .level import RecentLevel
from .measurement import Measurement, Purpose, Step

_REPORT_SHARE, _FEWEST_REPEATS, MOST_REPEATS = 20, 4, 200  # a twentieth of the evaluations
_USUAL_REPEATS = 16
_PROJECTION_TRIES = 8
_LARGEST_RESERVE = 1 / 3  # of the budget
_TEST_GROWTH = 8  # more repeats in each test of the target, whose margin grows too
_SEARCH_BETWEEN_TESTS = 5  # times a test's repeats


def report_size(evaluations: float) -> int:
    return int(min(max(evaluations / _REPORT_SHARE, _FEWEST_REPEATS), MOST_REPEATS))


class NoisyRecommendation(Savable):
    """The best sample is lucky, so the algorithm's estimate is recommended instead.

    Its value comes from repeats of its own: `measured`, which holds until the search moves on.
    """

    def __init__(self, space: Space, tally: Tally) -> None:
        self._space, self._tally = space, tally
        self.level = RecentLevel(space.dim)
        self.measured: Verdict | None = None
        self.kept: Verdict | None = None  # the best of the searches before a restart
        self.feasible_start: Array = None  # its row, if there are constraints and it meets them
        self._samples: RecentSamples | None = None
        self._tests = self._next_test = 0

    def see(self, generation: Generation, all_at_mean: bool) -> None:
        self.level.see(generation.losses, all_at_mean, self._tally.evaluations)
        if generation.constraints is not None:
            self._samples = self._samples or RecentSamples(self._space)
            self._samples.see(generation)

    def verdict(self, estimate: Array) -> Verdict:
        if self.measured is not None:
            return self.measured
        now, kept = self._unmeasured(estimate), self.kept
        is_better = kept is None or (now.violation, now.loss) <= (kept.violation, kept.loss)
        return now if kept is None or is_better else kept

    def _unmeasured(self, estimate: Array) -> Verdict:
        """Under constraints only an evaluated point is known to be feasible."""
        best, (loss, error) = self._tally.best, self.level.loss_and_error()
        if math.isnan(loss) and self.kept is None:  # only infinities, or noise was only just found
            loss, error = best.loss, math.inf
        if best.constraints is None and self._samples is None:
            return Verdict(self._row(estimate), loss, error=error)
        nearby = self._samples and self._samples.feasible_near(estimate)
        if nearby:
            return Verdict(self._row(nearby[0]), loss, 0.0, nearby[1], error)
        error += abs(best.loss - loss)
        return Verdict(best.row, best.loss, best.violation, best.constraints, error, best.vector)

    def _row(self, point: Array) -> Array:
        return self._space.rows(point[None])[0]

    def _rivals(self) -> tuple[Array, ...]:
        rows = (self.kept and self.kept.row, self.feasible_start)
        return tuple(row for row in rows if row is not None)

    def reserve(self, budget: float) -> float:
        """The evaluations to leave for the final measurement."""
        size = report_size(budget)
        for_rivals = size / 2 * bool(self._rivals())
        for_projection = (_PROJECTION_TRIES + size / 2) * (self._samples is not None)
        return max(size, min(size + for_rivals + for_projection, _LARGEST_RESERVE * budget))

    def _plan(
        self, estimate: Array, purpose: Purpose, steps: list[Step], size: int, left: float
    ) -> Measurement:
        measurement = Measurement(self._space, self._unmeasured(estimate).row, purpose, size, left)
        measurement.steps, measurement.rivals = steps, self._rivals()
        if self._samples is not None:
            steps.insert(0, "project")
            measurement.projection = Projection(self._space, estimate, self._samples, size)
        return measurement

    def plan_report(self, estimate: Array, left: float, size: int | None = None) -> Measurement:
        steps: list[Step] = ["compare", "report"] if self._rivals() else ["report"]
        size = size or max(report_size(self._tally.evaluations), _USUAL_REPEATS)
        return self._plan(estimate, "report", steps, size, left)

    def plan_restart(self, estimate: Array, left: float) -> Measurement:
        size = _USUAL_REPEATS * (1 + len(self._rivals()))
        return self._plan(estimate, "restart", ["compare"], size, left)

    def plan_test(self, estimate: Array, left: float, target_loss: float) -> Measurement | None:
        """A test of the target, if that seems near and the last test is long enough ago."""
        evaluations = self._tally.evaluations
        if self.level.hope > target_loss or evaluations < self._next_test:
            return None
        size = min(_USUAL_REPEATS + _TEST_GROWTH * self._tests, MOST_REPEATS)
        self._tests += 1
        self._next_test = evaluations + max(
            _SEARCH_BETWEEN_TESTS * size, evaluations // _REPORT_SHARE
        )
        measurement = self._plan(estimate, "target", ["test", "report"], size, left)
        measurement.target_loss, measurement.attempt = target_loss, self._tests
        return measurement

    def restart(self, verdict: Verdict | None) -> None:
        self.kept = verdict or self.kept
        self.level.restart()
        self._samples = None


def largest_jump(losses: np.ndarray) -> float:
    finite = losses[np.abs(losses) < 1e150]
    return float(np.ptp(finite)) if len(finite) else 0.0
