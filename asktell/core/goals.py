"""A goal reads what users tell, and turns it into losses to minimize and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asktell.storage import Record, Savable

from .algorithm import Algorithm, GoalKind
from .generation import Episodes
from .outcomes import read_constraints, read_results
from .vectors import VectorForm

# Losses, constraints, episodes and vectors: raw residuals, or objectives turned to be minimized.
Outcomes = tuple[np.ndarray, np.ndarray | None, Episodes | None, np.ndarray | None]


class ScalarGoal(Savable):
    """One number for each candidate, or an episode that stands for its return.

    The first usable results settle which of the two it is, and how many constraints there are.
    """

    kind: GoalKind = "scalar"
    names: Sequence[str] = ("value",)  # of the objectives
    form: VectorForm | None = None

    def __init__(self, maximize: bool) -> None:
        self.maximize = maximize
        self.takes_episodes: bool | None = None
        self.constraint_count: int | None = None

    @property
    def objectives(self) -> int:
        return len(self.names)

    @property
    def directions(self) -> list[bool]:
        """For each objective, whether it is maximized."""
        return [self.maximize]

    @property
    def sign(self) -> float:
        """Turns a value into a loss, and a loss into a value."""
        return -1.0 if self.maximize else 1.0

    def read(
        self, results: Any, constraints: Any, candidates: Sequence[Any], algorithm: Algorithm
    ) -> Outcomes:
        """Raises, and changes nothing, if the results cannot be used."""
        values, episodes = read_results(results, candidates)
        count = 0
        if constraints is not None and len(values):
            constraints = read_constraints(constraints, len(values), self.constraint_count)
            values = np.where(np.isnan(constraints).any(axis=1), np.nan, values)
            count = constraints.shape[1]
        is_usual = episodes is None and self.takes_episodes is False
        if not (is_usual and count == self.constraint_count):
            self._settle_kind(values, episodes, count, algorithm)
        return -values if self.maximize else values, constraints, episodes, None

    def turned(self, vectors: np.ndarray) -> np.ndarray:
        """Vectors as told into those that the books keep, and back."""
        return vectors

    def for_search(self, vectors: np.ndarray) -> np.ndarray:
        """Those of the books, as an algorithm gets them."""
        return vectors

    def for_trials(self, vectors: np.ndarray) -> np.ndarray:
        """Without columns, if they are too long to keep for every evaluation."""
        return vectors

    def value(self, loss: float, vector: np.ndarray | None) -> float | np.ndarray:
        """As a result shows it."""
        return self.sign * loss

    def columns(self, losses: np.ndarray, vectors: np.ndarray) -> dict[str, np.ndarray]:
        """As a table of trials shows them."""
        return {"value": self.sign * losses}

    def options(self) -> dict[str, object]:
        """Those of `Optimizer` that make this goal."""
        return {"maximize": self.maximize}

    def _settle_kind(
        self, values: np.ndarray, episodes: Episodes | None, count: int, algorithm: Algorithm
    ) -> None:
        if episodes is None and np.isnan(values).all():
            return
        if self.takes_episodes not in (None, episodes is not None):
            raise self._wrong_kind()
        if self.constraint_count and not count:
            raise ValueError("earlier results came with constraint values; these need them too")
        for episode in episodes or ():
            if episode is not None:
                algorithm.check_trajectory(episode)
        self.takes_episodes, self.constraint_count = episodes is not None, count
        self.maximize |= self.takes_episodes

    def _wrong_kind(self) -> TypeError:
        return TypeError("one optimizer takes either numbers or trajectories, not both")

    def to_record(self) -> Record:
        return {"takes_episodes": self.takes_episodes, "constraint_count": self.constraint_count}

    def restore(self, record: Record) -> None:
        self.takes_episodes = record["takes_episodes"]
        self.constraint_count = record["constraint_count"]


class ReturnGoal(ScalarGoal):
    """The largest mean return, for algorithms that learn from what happened in an episode."""

    def __init__(self, method: str) -> None:
        super().__init__(maximize=True)
        self.takes_episodes = True
        self._method = method

    def _wrong_kind(self) -> TypeError:
        return TypeError(
            f"{self._method} learns from what happened in an episode, so it needs a "
            "Trajectory(observations, actions, rewards) for each candidate, not a number; "
            "for plain numbers use CMAES, CEM, GaussianES or FiniteDifference"
        )
