"""Steps among whole numbers and choices, which the models treat like any other coordinate."""

from functools import cached_property

import numpy as np
from scipy.linalg import null_space

from .planner import Planner, Trial
from .subproblem import Ball, Step, best_step

_ROUNDINGS = 8  # of each kind that are tried for one relaxed step
_SETTLED = 3  # assignments whose continuous variables are solved for
_FARTHEST_ROUNDING = 2.0  # reaches
_MOST_VISITS = 4  # to an assignment that never becomes the centre
_SAME_POINT = 1e-3  # sigmas
_ROOM_TO_ADJUST = 15.0  # for the continuous variables, beside the length of a discrete move


class LatticePlanner(Planner):
    """An *assignment* is the values of the discrete coordinates. A step relaxes the whole numbers,
    rounds them in several ways, and solves again for the continuous variables.
    """

    @property
    def _discrete(self) -> np.ndarray:
        assert self.space.discrete is not None
        return self.space.discrete

    @cached_property
    def _inactive(self) -> np.ndarray:
        return ~self.space.active(self.region.centre[None])[0]

    def solve(self, reach: float) -> Step:
        basis = self._free
        if self._can_step(reach):
            basis = self._keeping(self.space.one_hot | self._inactive)
        return best_step(self.model.mean, self.walls, Ball(np.zeros(self.space.dim), basis, reach))

    def _can_step(self, reach: float) -> bool:
        """Whether any whole number's next value is near enough for a step."""
        is_near = self._units <= _FARTHEST_ROUNDING * reach * self.region.widths
        return bool((is_near & self._discrete & ~self.space.one_hot).any())

    @cached_property
    def _units(self) -> np.ndarray:
        return self.space.unit(self.region.centre)

    def free(self) -> np.ndarray:
        return self._free

    @cached_property
    def _free(self) -> np.ndarray:
        return self._keeping(self._discrete | self._inactive)

    def movable(self) -> np.ndarray:
        too_narrow = self.region.widths < self._units / 2
        return self._keeping(too_narrow | self.space.one_hot | self._inactive)

    def _keeping(self, held: np.ndarray) -> np.ndarray:
        """An orthonormal basis of the offsets that leave the `held` coordinates as they are."""
        rows = self.region.axes[held]
        if not len(rows):
            return np.eye(self.space.dim)
        return null_space(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    def step(self, reach: float = 1.0) -> Trial:
        """The best point within about `reach` radii."""
        centre = self.region.centre
        relaxed = self._main if reach == 1 else self.solve(reach)
        if not self._can_step(reach):
            return self._freshest([self._completed(centre, relaxed)])
        roundings = self._roundings(self.region.points(relaxed.offset))
        near = roundings[
            np.linalg.norm(self._shifts(roundings), axis=1) <= _FARTHEST_ROUNDING * reach
        ]
        return self._best_settled(np.vstack([centre, near]), reach, must_gain=False)

    def jump(self) -> Trial:
        """The best change of assignment, however narrow the region has become."""
        space, region = self.space, self.region
        options = space.neighbours(region.centre)
        ordered = self._discrete & ~space.one_hot
        if ordered.any():
            reach = _ROOM_TO_ADJUST * (self._units / region.widths)[ordered].max()
            relaxed = region.points(self.solve(max(reach, 1.0)).offset)
            options = np.vstack([options, self._roundings(relaxed)])
        visits = self._visits(options)
        return self._best_settled(options[visits < _MOST_VISITS], 1.0, must_gain=True)

    def untried_neighbour(self) -> Trial:
        """The most promising assignment next to the centre's that has never been evaluated.

        After those come the neighbours as they are, in case the models misjudged them.
        """
        options = self.space.neighbours(self.region.centre)
        trial = self._best_settled(options[self._visits(options) == 0], 1.0, must_gain=False)
        tried = np.vstack([self.samples.points, self.samples.failures])
        tolerance = _SAME_POINT * self.space.local_sigma() * ~self._discrete
        for option in () if trial.length else options[self.space.admits(options)]:
            if not (np.abs(tried - option) <= tolerance).all(axis=1).any():
                return self.trial_at(option)
        return trial

    def _visits(self, points: np.ndarray) -> np.ndarray:
        discrete, samples = self._discrete, self.samples
        tried = np.vstack([samples.points, samples.failures])[:, discrete]
        visits = (points[:, None, discrete] == tried).all(axis=2).sum(axis=1)
        is_own = (points == self.region.centre)[:, discrete].all(axis=1)
        return np.where(is_own, _MOST_VISITS, visits)

    def _roundings(self, point: np.ndarray) -> np.ndarray:
        """The nearest; those with one threshold for all, which keep ties; and scattered ones."""
        space = self.space
        even = (np.arange(_ROUNDINGS)[:, None] + 0.5) / _ROUNDINGS
        scattered = (
            np.arange(1, _ROUNDINGS + 1)[:, None] * np.sqrt(2.5 + np.arange(space.dim))
        ) % 1
        shifts = np.vstack([np.full(space.dim, 0.5), even + 0 * scattered, scattered]) - 0.5
        moved = point + shifts * space.unit(point) * ~space.one_hot
        return space.settle(space.snap(space.clip(moved)))

    def _shifts(self, points: np.ndarray) -> np.ndarray:
        """The shortest offsets that reach the assignments of `points`."""
        return (points - self.region.centre)[:, self._discrete] @ self._offsets_by_change

    @cached_property
    def _offsets_by_change(self) -> np.ndarray:
        widths = self.region.widths[self._discrete, None]
        return np.linalg.pinv(self.region.frame[self._discrete] / widths).T / widths

    def _best_settled(self, options: np.ndarray, reach: float, must_gain: bool) -> Trial:
        """Rank the assignments of `options` cheaply, and settle the best few.

        With `must_gain`, one that ranks as no gain is not worth that. Under constraints the ranking
        is too crude to tell, and the centre's own assignment is always settled.
        """
        discrete, centre = self._discrete, self.region.centre
        options = np.unique(np.where(discrete, options, centre), axis=0)
        if discrete.all():
            admitted = options[self.space.admits(options)]
            return self._freshest([self.trial_at(point) for point in admitted])
        if len(self.merit.multipliers):
            mean = self.model.mean
            promises = np.array([self.merit.promise(mean, u) for u in self._shifts(options)])
            is_chosen = (options == centre).all(axis=1)
            is_chosen[np.argsort(-promises)[:_SETTLED]] = True
            chosen = options[is_chosen]
        else:
            rises = self._settled_rises(options, reach)
            best = rises.argsort()[:_SETTLED]
            chosen = options[best[rises[best] < 0] if must_gain else best]
        return self._freshest([self._settle(point, reach) for point in chosen])

    def _freshest(self, trials: list[Trial]) -> Trial:
        fresh = [trial for trial in trials if not self.samples.has_tried(trial.point)]
        stay = Trial(self.region.centre, 0.0, 0.0)
        return max(fresh, key=lambda trial: trial.promise, default=stay)

    def _settled_rises(self, options: np.ndarray, reach: float) -> np.ndarray:
        """By the loss's quadratic part, after a damped Newton step in the continuous variables."""
        slope, hessian = self.model.mean.slopes[0], self.model.mean.hessians[0]
        shifts = self._shifts(options)
        curvatures, directions = np.linalg.eigh(self._free.T @ hessian @ self._free)
        axes = self._free @ directions
        pulls = (slope + shifts @ hessian) @ axes
        damping = np.linalg.norm(pulls, axis=1) / _room(shifts, reach) + 1e-300
        offsets = shifts - pulls / np.maximum(curvatures, damping[:, None]) @ axes.T
        return np.vecdot(slope + offsets @ hessian / 2, offsets)

    def _settle(self, point: np.ndarray, reach: float) -> Trial:
        """The best values of the continuous variables for the assignment of `point`."""
        origin = self._shifts(point[None])[0]
        ball = Ball(origin, self._free, float(_room(origin, reach)))
        return self._completed(point, best_step(self.model.mean, self.walls, ball))

    def _completed(self, point: np.ndarray, step: Step) -> Trial:
        settled = self.trial(step).point
        return self.trial_at(self.space.project(np.where(self._discrete, point, settled)[None])[0])


def _room(shifts: np.ndarray, reach: float) -> np.ndarray:
    """How far the continuous variables may move to make up for each shift."""
    lengths = np.linalg.norm(shifts, axis=-1)
    return np.where(lengths > reach, _ROOM_TO_ADJUST * lengths, reach)
