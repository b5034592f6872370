"""One measurement of the recommendation, in steps. What is reported has decided nothing."""

import math
from typing import Literal

from asktell import arrays
from asktell.arrays import Array
from asktell.core.generation import Generation
from asktell.core.tally import Verdict
from asktell.spaces.space import Space
from asktell.storage import Savable

from .feasibility import Projection
from .statistics import NoiseHints, confirms, summarize

Step = Literal["project", "test", "compare", "report"]
Purpose = Literal["report", "restart", "target"]
_FEWEST_TO_REPORT = 2


def repeated(row: Array, count: int) -> Array:
    return arrays.namespace(row).broadcast_to(row, (count, len(row)))


class Measurement(Savable):
    """Takes `row` through some of these `steps`, in at most `allowance` evaluations.

    - project: move inside the constraints; failing that, fall back on `row`.
    - test: whether the target is reached. If not, the measurement ends.
    - compare: with `rivals`, one of which replaces it if clearly better.
    - report: fresh repeats, since those that made a decision are biased by it.
    """

    projection: Projection | None = None
    rivals: tuple[Array, ...] = ()
    target_loss, attempt = -math.inf, 1
    reports_all_left = False

    def __init__(
        self, space: Space, row: Array, purpose: Purpose, size: int, allowance: float
    ) -> None:
        self._space, self.row, self.purpose = space, row, purpose
        self.steps: list[Step] = []
        self._size, self._allowance = size, allowance
        self.verdict: Verdict | None = None
        self.reached_target = False

    def next_rows(self, left: float) -> Array:
        """What to evaluate next, or `None` if it has ended. `left` is what the budget holds."""
        left = min(left, self._allowance)
        while self.steps:
            rows = self._rows_for(self.steps[0], left)
            if len(rows):
                self._allowance -= len(rows)
                return rows
            self._leave_step()
        return None

    def _rows_for(self, step: Step, left: float) -> Array:
        """No rows if the step cannot be afforded."""
        if step == "report":
            return repeated(self.row, int(left if self.reports_all_left else min(self._size, left)))
        spare = max(min(left - _FEWEST_TO_REPORT, (left + 1) // 2), 0) if left < math.inf else left
        if step == "project":
            assert self.projection is not None
            row = self._space.rows(self.projection.point[None])[0]
            return repeated(row, int(min(self.projection.repeats, spare)))
        if step == "test":
            return repeated(self.row, int(min(self._size, spare)))
        contenders = [self.row, *self.rivals]
        each = int(min(self._size, spare)) // len(contenders)
        rows = [repeated(row, each if each > 1 else 0) for row in contenders]
        return arrays.namespace(self.row).concat(rows)

    def take(self, repeats: Generation, hints: NoiseHints) -> None:
        step = self.steps[0]
        if step == "project":
            assert self.projection is not None
            if not self.projection.take(repeats):
                return
        elif step == "compare":
            self._choose(repeats, hints)
        else:
            self.verdict = summarize(self.row, repeats, hints) or self.verdict
        if step == "test" and self.verdict is not None:
            self.reached_target = confirms(self.verdict, self.target_loss, self.attempt)
        self._leave_step()

    def _leave_step(self) -> None:
        step, projection = self.steps.pop(0), self.projection
        if step == "test" and not self.reached_target:
            self.steps.clear()
        # With noisy constraints, a sample that looked feasible is no safer than the last step.
        is_usable = projection and (projection.is_feasible or projection.constraints_are_noisy)
        if step == "project" and projection and is_usable:
            self.row = self._space.rows(projection.point[None])[0]

    def _choose(self, repeats: Generation, hints: NoiseHints) -> None:
        contenders = [self.row, *self.rivals]
        each = len(repeats.losses) // len(contenders)
        parts = [repeats.part(i * each, (i + 1) * each) for i in range(len(contenders))]
        own, *others = (summarize(row, part, hints) for row, part in zip(contenders, parts))
        projection = self.projection
        if own and own.violation and projection and projection.is_feasible:
            projection.take(parts[0])  # it passed by luck, and a small step mends that
            own.row, own.violation = self._space.rows(projection.point[None])[0], 0.0
        for verdict in own, *others:
            if verdict and (self.verdict is None or _is_clearly_better(verdict, self.verdict)):
                self.row, self.verdict = verdict.row, verdict


def _is_clearly_better(rival: Verdict, held: Verdict) -> bool:
    return (rival.violation, rival.loss + (rival.error or 0)) < (held.violation, held.loss)
