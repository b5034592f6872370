"""The candidates of one iteration, all from one fit of the models."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from asktell.spaces.space import Space
from asktell.storage import Savable

from .merit import Merit
from .model import Model
from .region import Region
from .samples import Samples
from .subproblem import Ball, Step, best_step
from .walls import wall_against_failures, walls_of_space

_AT_THE_RIM = 0.9  # radii
_REACHES = (2.5, 0.4, 6.0, 0.15)  # of further steps in a batch, beside the first one's length
_WORKERS_A_STEP = 4
_SIMILAR_REACH = 0.7  # two ends that go this nearly as far are chosen between by their merit
_LEAST_REACH = 0.3  # of a sample along its direction, once the bounds have cut it


class Trial(NamedTuple):
    """A step: where it ends, its length in radii, and the gain that the model predicts."""

    point: np.ndarray
    length: float
    promise: float

    @property
    def is_held_back(self) -> bool:
        """By the region: it ends at the rim."""
        return self.length > _AT_THE_RIM


class PendingSteps(Savable):
    """The steps that are out, at the head of their generation, and what they are measured by."""

    def __init__(self, trials: list[Trial], before: np.ndarray, is_jump: bool = False) -> None:
        self.lengths = np.array([trial.length for trial in trials])
        self.promises = np.array([trial.promise for trial in trials])
        self.before, self.is_jump = before, is_jump


class Planner:
    """For continuous variables. Making one adapts `merit` to the step that it finds."""

    def __init__(
        self, space: Space, region: Region, samples: Samples, model: Model, merit: Merit
    ) -> None:
        self.space, self.region, self.samples = space, region, samples
        self.model, self.merit = model, merit
        self.walls = walls_of_space(space, region)
        if (wall := wall_against_failures(samples, region)) is not None:
            self.walls = self.walls.joined(wall)
        self._main = self.solve(1.0)
        merit.adapt(model, self._main)
        self.noise = model.noise(merit.lagrangian)

    def solve(self, reach: float) -> Step:
        dim = self.space.dim
        return best_step(self.model.mean, self.walls, Ball(np.zeros(dim), np.eye(dim), reach))

    def step(self, reach: float = 1.0) -> Trial:
        """The best point within `reach` radii."""
        return self.trial(self._main if reach == 1 else self.solve(reach))

    def further_steps(self, first: Trial, workers: int) -> list[Trial]:
        """Shorter ones, and longer ones if the region held the first back."""
        reaches = [reach for reach in _REACHES if reach < 1 or first.is_held_back]
        steps = [first]
        for reach in reaches[: workers // _WORKERS_A_STEP]:
            trial = self.step(reach * first.length)
            if trial.promise > 0 and all((trial.point != other.point).any() for other in steps):
                steps.append(trial)
        return steps[1:]

    def trial(self, step: Step) -> Trial:
        offset = step.offset
        if len(step.multipliers):
            offset = self.merit.keep_inside(self.model, self.region, self.walls, step, self.free())
        return self.trial_at(self.place(offset[None])[0])

    def trial_at(self, point: np.ndarray) -> Trial:
        offset = self.region.offsets(point)
        promise = self.merit.promise(self.model.mean, offset)
        return Trial(point, float(np.linalg.norm(offset)), promise)

    def free(self) -> np.ndarray:
        """An orthonormal basis of the offsets that change no discrete coordinate."""
        return np.eye(self.space.dim)

    def place(self, offsets: np.ndarray) -> np.ndarray:
        return self.space.project(self.region.points(offsets))

    def least_known_slope(self) -> tuple[np.ndarray, float]:
        """The direction in which the merit's slope is least certain, and its deviation there."""
        basis = self.movable()
        covariance = basis.T @ self.model.slope_covariance(self.merit.lagrangian) @ basis
        if not len(covariance):
            return np.zeros(self.space.dim), 0.0
        variances, directions, _ = lapack.dsyevd(covariance)
        return basis @ directions[:, -1], max(float(variances[-1]), 0.0) ** 0.5

    def movable(self) -> np.ndarray:
        """An orthonormal basis of the offsets that can be sampled within the region."""
        return np.eye(self.space.dim)

    def sample_along(self, direction: np.ndarray) -> np.ndarray | None:
        """A new point on the region's rim that improves the model, on the more promising side."""
        ends = [self.trial_at(point) for point in self.place(np.array([direction, -direction]))]
        reaches = [abs(self.region.offsets(end.point) @ direction) for end in ends]
        least = max(_LEAST_REACH, _SIMILAR_REACH * max(reaches))
        options = [
            end
            for end, reach in zip(ends, reaches)
            if reach >= least and not self.samples.has_tried(end.point)
        ]
        return max(options, key=lambda end: end.promise).point if options else None

    def signal(self) -> float:
        """About how much the merit changes over the region."""
        return float(self.model.mean.sizes() @ self.merit.lagrangian)
