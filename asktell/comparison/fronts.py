"""Several objectives in a comparison: a run's loss is minus the hypervolume of its points."""

import math

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.front import measures

from .problem import Counter, Problem, Sample

SHORTFALLS = np.logspace(-0.5, -3.5, 13)  # the targets, as distances from the best run
MOST_OBJECTIVES = 4  # beyond that, exact hypervolumes take too long
_MARGIN = 0.1  # of the range, so that the ends of a front count too
_CHECKPOINTS = 200

Box = tuple[np.ndarray, np.ndarray]  # the ideal point, and the hypervolume's reference point


class FrontCounter(Counter):
    """`arrivals` has the count and the losses of each point that no earlier one dominated."""

    def __init__(self, problem: Problem, budget: int) -> None:
        super().__init__(problem, budget)
        self._front = np.empty((0, problem.objectives))

    def vector(self, x: ArrayLike) -> np.ndarray:
        self._admit()
        point = self._inside(x)
        losses = np.array(self._outside(lambda: self._problem.losses_at(point.copy())))
        self.evaluations += 1
        if self.evaluations >= self._next_sample or not self._samples:
            self._keep(Sample(point.tolist(), losses.tolist()))
        if np.isfinite(losses).all() and not (self._front <= losses).all(axis=1).any():
            self._front = np.vstack([self._front[(self._front < losses).any(axis=1)], losses])
            self.arrivals.append([self.evaluations, *losses.tolist()])
        return losses


def box_around(losses: np.ndarray) -> Box:
    """That of the front of all these points together."""
    front = losses[measures.nondominated(losses)]
    spans = np.ptp(front, axis=0)
    spans = np.where(spans > 0, spans, np.ptp(losses, axis=0))
    ideal = front.min(axis=0)
    return ideal, ideal + (1 + _MARGIN) * np.where(spans > 0, spans, 1)


def score(scaled: np.ndarray) -> float:
    """The hypervolume in the unit box; while no point lies in it, minus the distance to it."""
    inside = scaled[(scaled < 1).all(axis=1)]
    if len(inside):
        return measures.hypervolume(inside, np.ones(scaled.shape[1]))
    return -float(np.hypot.reduce(np.maximum(scaled - 1, 0), axis=1).min(initial=math.inf))


def trace_of(arrivals: list[list[float]], box: Box) -> list[tuple[int, float]]:
    """The loss after some of the arrivals, spaced evenly in their logarithm."""
    if not arrivals:
        return []
    table = np.array(arrivals)
    scaled = (table[:, 1:] - box[0]) / (box[1] - box[0])
    ends = np.unique(np.geomspace(1, len(table), _CHECKPOINTS).round().astype(int))
    return [(int(table[end - 1, 0]), -score(scaled[:end])) for end in ends]
