"""The user's reasons to end a run."""

import math
import time

from asktell.errors import check_count, check_number, check_positive
from asktell.storage import Savable

OUT_OF_TIME = "time limit reached"
NO_SUCCESS = "no evaluation succeeded"
# Failures in a row after which waiting for a success is hopeless. Both must be passed.
_HOPELESS_EVALUATIONS, _HOPELESS_GENERATIONS = 200, 10


class Limits(Savable):
    state_version = 2
    _transient = ("_last_tick",)
    _last_tick: float | None = None  # time between saving and loading does not count

    def __init__(
        self, budget: int | None, target: float | None, max_time: float | None, patience: int | None
    ) -> None:
        self.target = None if target is None else check_number("target", target)
        self.patience = None if patience is None else check_count("patience", patience)
        self.max_time: float | None = None
        self.set_budget(budget)
        self.set_max_time(max_time)
        self.elapsed = 0.0
        self.failed_in_a_row = self._failed_generations = 0
        self.hopeless = False

    def set_budget(self, budget: int | None) -> None:
        self.budget: float = math.inf if budget is None else check_count("budget", budget)
        self._note_any_set()

    def set_max_time(self, seconds: float | None) -> None:
        self.max_time = None if seconds is None else check_positive("max_time", seconds)
        self._note_any_set()

    def _note_any_set(self) -> None:
        others = self.target, self.max_time, self.patience
        self.any_set = self.budget < math.inf or others != (None, None, None)

    def set_elapsed(self, seconds: float) -> None:
        self.elapsed, self._last_tick = seconds, None

    def tick(self) -> None:
        now = time.monotonic()
        self.elapsed += now - (self._last_tick or now)
        self._last_tick = now

    def time_suffices(self, done: int, more: int) -> bool:
        """Whether `more` evaluations fit in the time left, at the pace of those `done`."""
        return self.max_time is None or self.elapsed * (done + more) < self.max_time * done

    def count_failed_generation(self, size: int) -> None:
        self.hopeless = (
            self.failed_in_a_row >= _HOPELESS_EVALUATIONS
            and self._failed_generations >= _HOPELESS_GENERATIONS
        )
        self.failed_in_a_row += size
        self._failed_generations += 1

    def forget_failures(self) -> None:
        self.failed_in_a_row = self._failed_generations = 0
        self.hopeless = False

    def reason(self, evaluations: int) -> str | None:
        """Why no further evaluation should start."""
        if self.hopeless:
            return f"the last {self.failed_in_a_row} evaluations failed"
        if evaluations >= self.budget:
            return "budget spent"
        if self.max_time is not None and self.elapsed >= self.max_time:
            return OUT_OF_TIME
        return None
