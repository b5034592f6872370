"""The user's reasons to end a run."""

import math
import time
from typing import Any

from asktell.errors import check_count, check_number, check_positive
from asktell.storage import Savable

_HOPELESS_EVALUATIONS, _HOPELESS_GENERATIONS = 200, 10


class Limits(Savable):
    _transient = ("_last_tick",)
    _last_tick: float | None = None  # time between saving and loading does not count

    def __init__(self, budget: Any, target: Any, max_time: Any, patience: Any) -> None:
        self.set_budget(budget)
        self.target = None if target is None else check_number("target", target)
        self.set_max_time(max_time)
        self.patience = None if patience is None else check_count("patience", patience)
        self.elapsed = 0.0
        self._failed_in_a_row = (0, 0)
        self.hopeless = 0

    def set_budget(self, budget: Any) -> None:
        self.budget: float = math.inf if budget is None else check_count("budget", budget)

    def set_max_time(self, seconds: Any) -> None:
        self.max_time = None if seconds is None else check_positive("max_time", seconds)

    def tick(self) -> None:
        now = time.monotonic()
        self.elapsed += now - (self._last_tick or now)
        self._last_tick = now

    def count_generation(self, size: int, all_failed: bool) -> None:
        """`hopeless` becomes the length of a run of failures that is too long to sit out."""
        evaluations, generations = self._failed_in_a_row
        self._failed_in_a_row = (evaluations + size, generations + 1) if all_failed else (0, 0)
        too_long = evaluations >= _HOPELESS_EVALUATIONS and generations >= _HOPELESS_GENERATIONS
        self.hopeless = evaluations + size if all_failed and too_long else 0

    def reason(self, evaluations: int, improved_at: int) -> str | None:
        if self.hopeless:
            return f"the last {self.hopeless} evaluations failed"
        if evaluations >= self.budget:
            return "budget spent"
        if self.max_time is not None and self.elapsed >= self.max_time:
            return "time limit reached"
        if self.patience is not None and evaluations - improved_at >= self.patience:
            return f"stalled: no improvement in {self.patience} evaluations"
        return None
