"""The goals whose results are vectors, and the choice of a goal from a run's options."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from asktell.errors import check_count, check_flag
from asktell.storage import Record
from asktell.storage.result_columns import MOST_LOGGED_RESIDUALS, objective_names, residual_name

from .algorithm import Algorithm
from .fitting.robust import RobustLoss
from .goals import Outcomes, ReturnGoal, ScalarGoal
from .options import Directions, Objectives
from .outcomes import read_constraints
from .vectors import VectorForm
lazy from .optimizer import Optimizer

MOST_OBJECTIVES = 20
_FRONT_METHODS = 'the default method, "auto"'  # those that say `serves_fronts`


class VectorGoal(ScalarGoal):
    """A row of numbers for each candidate. The books go by one loss that stands for it."""

    form: VectorForm

    def read(
        self, results: Any, constraints: Any, candidates: Sequence[Any], algorithm: Algorithm
    ) -> Outcomes:
        losses, vectors = self.measure(results, candidates)
        count = 0
        if constraints is not None and len(losses):
            constraints = read_constraints(constraints, len(losses), self.constraint_count)
            count, failed = constraints.shape[1], np.isnan(constraints).any(axis=1)
            losses[failed] = np.nan
            if vectors is not None:
                vectors[failed] = np.nan
        self._settle_kind(losses, None, count, algorithm)
        if vectors is not None:
            self.form.length = vectors.shape[1]
        return losses, constraints, None, vectors

    def measure(
        self, results: Any, candidates: Sequence[Any]
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The losses and the vectors. Changes nothing."""
        told = self.form.table(results, candidates)
        if told is None:
            return np.full(len(candidates), np.nan), None
        vectors = self.turned(told)
        return self.losses_of(vectors), vectors

    def losses_of(self, vectors: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class ResidualsGoal(VectorGoal):
    """The smallest sum of squares."""

    kind = "residuals"

    def __init__(self, robust: RobustLoss) -> None:
        super().__init__(maximize=False)
        self.form, self.robust = VectorForm(), robust

    def for_search(self, vectors: np.ndarray) -> np.ndarray:
        return self.robust.soften(vectors)

    def losses_of(self, vectors: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.array([np.square(self.for_search(row)).sum() for row in vectors])

    def for_trials(self, vectors: np.ndarray) -> np.ndarray:
        return vectors if vectors.shape[1] <= MOST_LOGGED_RESIDUALS else vectors[:, :0]

    def columns(self, losses: np.ndarray, vectors: np.ndarray) -> dict[str, np.ndarray]:
        kept = self.for_trials(vectors).T
        return {"value": losses.copy(), **{residual_name(i): c for i, c in enumerate(kept)}}

    def options(self) -> dict[str, object]:
        return {"residuals": True, "loss": self.robust.name, "f_scale": self.robust.scale}

    def to_record(self) -> Record:
        return {**super().to_record(), "residual_count": self.form.length}

    def restore(self, record: Record) -> None:
        super().restore(record)
        self.form.length = record["residual_count"]


class FrontGoal(VectorGoal):
    """The points that no other beats in every objective. The books' loss is the first's."""

    kind = "front"

    def __init__(self, names: Sequence[str], directions: Sequence[bool]) -> None:
        super().__init__(maximize=directions[0])
        self.form, self.names = VectorForm(names), list(names)
        self.signs = np.where(directions, -1.0, 1.0)

    @property
    def directions(self) -> list[bool]:
        return (self.signs < 0).tolist()

    def turned(self, vectors: np.ndarray) -> np.ndarray:
        return self.signs * vectors

    def losses_of(self, vectors: np.ndarray) -> np.ndarray:
        return vectors[:, 0].copy()

    def value(self, loss: float, vector: np.ndarray | None) -> np.ndarray:
        return np.full(len(self.names), np.nan) if vector is None else self.turned(vector)

    def columns(self, losses: np.ndarray, vectors: np.ndarray) -> dict[str, np.ndarray]:
        if not vectors.shape[1]:
            vectors = np.full((len(losses), len(self.names)), np.nan)
        return dict(zip(self.names, self.turned(vectors).T))

    def options(self) -> dict[str, object]:
        return {"objectives": self.names, "maximize": self.directions}


def choose_goal(
    maximize: Directions, residuals: bool, loss: str, f_scale: float, objectives: Objectives
) -> ScalarGoal:
    """The goal that these options of `Optimizer` describe."""
    names = _read_names(objectives)
    directions = read_directions(maximize, names)
    if check_flag("residuals", residuals):
        if len(names) > 1:
            raise ValueError(
                "pass residuals=True for a sum of squares, or objectives= for a front; not both"
            )
        if directions[0]:
            raise ValueError("with residuals=True the sum of squares is minimized, not maximized")
        return ResidualsGoal(RobustLoss(loss, f_scale))
    if loss != "linear" or f_scale != 1:
        raise ValueError("loss and f_scale weigh residuals, so they need residuals=True")
    return FrontGoal(names, directions) if len(names) > 1 else ScalarGoal(directions[0])


def suited_to(method: type[Optimizer], goal: ScalarGoal, target: float | None) -> ScalarGoal:
    """The goal that `method` pursues when the options describe `goal`."""
    name = method.__name__
    if method.learns_from_episodes:
        if goal.form is not None:
            raise ValueError(f"{name} maximizes the return, so it takes no residuals or objectives")
        return ReturnGoal(name)
    if goal.kind == "front" and not method.serves_fronts:
        raise ValueError(
            f"{name} seeks one best point; for several objectives, use {_FRONT_METHODS}"
        )
    if goal.kind == "front" and target is not None:
        raise ValueError(
            "target is one value, and several objectives have a front; stop by budget, max_time "
            "or patience, or make a constraint of what an objective must reach"
        )
    return goal


def _read_names(objectives: Objectives) -> list[str]:
    if objectives is None:
        return ["value"]
    is_list = isinstance(objectives, Sequence) or np.ndim(objectives) > 0
    if isinstance(objectives, str) or (isinstance(objectives, Iterable) and not is_list):
        raise TypeError(
            f"objectives must be their number or a list of their names; got {objectives!r:.200}"
        )
    if isinstance(objectives, Iterable):
        given = [str(name) if isinstance(name, str) else name for name in objectives]
        count = len(given)
        if not all(isinstance(name, str) and name for name in given) or len(set(given)) < count:
            raise ValueError(f"objectives needs a different name for each; got {given!r:.200}")
    else:
        given, count = [], check_count("objectives", objectives)
    if not 1 <= count <= MOST_OBJECTIVES:
        raise ValueError(f"there can be from 1 to {MOST_OBJECTIVES} objectives; got {count}")
    return objective_names(given or count)


def read_directions(maximize: Directions, names: Sequence[str]) -> list[bool]:
    """For each objective, whether it is maximized."""
    if not (isinstance(maximize, list | tuple) or np.ndim(maximize)):
        return [check_flag("maximize", maximize)] * len(names)
    flags = [check_flag("each entry of maximize", flag) for flag in np.array(maximize, object)]
    if len(flags) != len(names):
        raise ValueError(
            f"maximize needs one True or False, or one for each of the {len(names)} "
            f"objective{'s' * (len(names) > 1)} that objectives= gives; got {len(flags)}"
        )
    return flags
