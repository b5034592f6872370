"""The points near a parent that the models expect to add most to the front."""

import numpy as np
import scipy  # loads its parts when they are first used

from asktell.core.front import measures

from .surrogates import Surrogates, TaylorSurrogate
from .variation import Variation

_FIRST_OPTIONS, _BLENDS, _LATER_OPTIONS, _LEADERS = 80, 10, 40, 6
_REFINING_RADII = (0.5, 0.2)  # of a leading option's distance from the parent
_WEIGHTINGS = 4  # of the objectives: so many at random, and as many that lower all of them
_DAMPINGS = np.array([1e-4, 1e-2, 0.1, 0.4, 1, 3])  # at 1, a Newton step is at most the parent's
_MOST_OPTIMISM, _CAUTION = 1.0, 0.3  # deviations: for the objectives, and for the constraints
_MOST_CONSTRAINTS = 6  # those nearest to being broken are modelled
_REPAIRS, _OVERSHOOT = 4, 0.05  # the latter beside the violation
_SHORTEST_STEP_UNDER_NOISE = 0.5  # nearer points would show nothing but noise
_WORST_MARGIN = 1e3  # options with a penalty rank below it
_LIKELY_TO_FAIL, _USELESS = 1e3, 1e6  # penalties, beside a constraint broken by its whole range


class ModelStep:
    """Making one fits the models. `front` is scaled, and grows by what each choice should add."""

    def __init__(
        self,
        variation: Variation,
        surrogates: Surrogates,
        parent: int,
        front: np.ndarray,
        noisy: bool,
    ) -> None:
        self._variation, self._parent, self.front = variation, parent, front
        self._rng, self._space, self._sigma = variation.rng, variation.space, variation.sigma
        known = self._known = variation.known
        self._centre = known.points[parent]
        self._step = max(known.steps[parent], noisy * _SHORTEST_STEP_UNDER_NOISE)
        self._optimism = _MOST_OPTIMISM * self._rng.random()

        constraints = known.outputs[:, known.objectives :]
        ranges = np.maximum(np.ptp(constraints, axis=0), 1e-100)
        nearest = np.argsort(-constraints[parent] / ranges, kind="stable")
        nearest = nearest[constraints.max(axis=0)[nearest] > 0][:_MOST_CONSTRAINTS]
        self._ranges, self._slacks = ranges[nearest], -constraints[parent, nearest]
        columns = [*range(known.objectives), *(known.objectives + nearest).tolist()]
        self._models = [surrogates[column] for column in columns]
        for column, model in zip(columns, self._models):
            self._near = model.fit(known, column, parent, noisy)

    def best(self, count: int) -> np.ndarray:
        """At least one point; more only if they too promise a gain."""
        options = self._repaired(self._first_options())
        values, penalties = self._predict(options)
        margins = measures.margins(values, self.front)
        for radius in _REFINING_RADII:
            leaders = np.argsort(-_scores(margins, penalties))[:_LEADERS]
            fresh = self._repaired(self._within_step(self._refined(options[leaders], radius)))
            more_values, more_penalties = self._predict(fresh)
            options, values = np.vstack([options, fresh]), np.vstack([values, more_values])
            penalties = np.append(penalties, more_penalties)
            margins = np.append(margins, measures.margins(more_values, self.front))

        scores = _scores(margins, penalties)
        chosen: list[int] = []
        while not chosen or (len(chosen) < count and scores.max() > 0):
            leaders = np.argsort(-scores)[: np.clip(np.count_nonzero(scores > 0), 1, _LEADERS)]
            best = leaders[self._known.improvements(values[leaders], self.front).argmax()]
            chosen.append(best)
            if not penalties[best]:
                self.front = np.vstack([self.front, values[best]])
            scores = np.minimum(scores, measures.margins(values, values[best, None]))
        return options[chosen]

    def _predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The scaled objectives, and a penalty that is 0 where a point should be of use."""
        known, count = self._known, self._known.objectives
        values = [model.predict(points, -self._optimism) for model in self._models[:count]]
        penalties = _USELESS * (points == self._centre).all(axis=1)
        for model, size in zip(self._models[count:], self._ranges):
            penalties += np.maximum(model.predict(points, _CAUTION), 0) / size
        if len(known.failures):
            to_failure, to_success = (
                scipy.spatial.distance.cdist(points / self._sigma, others / self._sigma).min(axis=1)
                for others in (known.failures, known.points[self._near])
            )
            penalties += _LIKELY_TO_FAIL * (to_failure < to_success)
        return np.clip(known.scale(np.column_stack(values)), -1, _WORST_MARGIN), penalties

    def _repaired(self, points: np.ndarray) -> np.ndarray:
        """Newton steps back inside the modelled constraints, along which fronts often run.

        They aim no deeper than the parent lies, so they also stay in an equality's thin band.
        """
        points, constraints = self._space.project(points), self._models[self._known.objectives :]
        for _ in range(_REPAIRS):
            moved = [
                self._repair(points, model, slack if slack > 0 else np.inf)
                for model, slack in zip(constraints, self._slacks)
                if isinstance(model, TaylorSurrogate)
            ]
            if not any(moved):
                break
        return points

    def _repair(self, points: np.ndarray, model: TaylorSurrogate, deepest: float) -> bool:
        """Move those of `points` that break the constraint. Returns whether there were any."""
        excess = model.predict(points, 0)
        rows = np.flatnonzero(excess > 0)
        if not len(rows):
            return False
        slopes = (model.slope + (points[rows] - self._centre) @ model.hessian) * self._sigma
        sizes = np.hypot.reduce(slopes, axis=1, initial=1e-100)
        drops = excess[rows] + np.minimum(_OVERSHOOT * excess[rows], deepest)
        moves = (np.minimum(drops / sizes, self._step) / sizes)[:, None] * slopes * self._sigma
        points[rows] = self._space.project(points[rows] - moves)
        return True

    def _first_options(self) -> np.ndarray:
        radii = self._step * 10 ** self._rng.uniform(-1, 0, (_FIRST_OPTIONS, 1))
        options = [self._varied(np.tile(self._centre, (_FIRST_OPTIONS, 1)), radii)]
        if self._parent in self._known.front:
            options.append(self._variation.blends(np.full(_BLENDS, self._parent)))
        objectives = self._models[: self._known.objectives]
        if smooth := [model for model in objectives if isinstance(model, TaylorSurrogate)]:
            options.append(self._within_step(self._newton_points(smooth)))
        return np.vstack(options)

    def _newton_points(self, models: list[TaylorSurrogate]) -> np.ndarray:
        """Damped Newton steps on weighted sums of the objectives."""
        rng, sigma, ones = self._rng, self._sigma, np.ones(len(models))
        spans = self._known.span[:, None]
        slopes = np.array([model.slope for model in models]) * sigma / spans
        hessians = np.array([model.hessian for model in models]) * sigma * sigma[:, None]
        sizes = np.hypot.reduce(slopes, axis=1, initial=1e-100)
        even = rng.dirichlet(8 * ones, _WEIGHTINGS) * sizes.min() / sizes
        weights = np.vstack([rng.dirichlet(ones, _WEIGHTINGS), even])
        curvatures, axes = np.linalg.eigh(np.tensordot(weights / spans.T, hessians, 1))
        along = (weights @ slopes)[:, None] @ axes
        damping = np.hypot.reduce(along, axis=2, initial=1e-100) / self._step * _DAMPINGS
        moves = -(along / (np.abs(curvatures)[:, None] + damping[:, :, None])) @ axes.mT
        return self._centre + moves.reshape(-1, len(sigma)) * sigma

    def _refined(self, leaders: np.ndarray, radius: float) -> np.ndarray:
        """Some add up the leaders' moves, some mix them, and half vary them at random."""
        first, second, third = self._rng.choice(leaders, (3, _LATER_OPTIONS))
        adds, varies, shares = self._rng.random((3, _LATER_OPTIONS, 1))
        mixed = first + shares * (second - np.where(adds < 0.5, self._centre, third))
        return np.where(varies < 0.5, self._varied(first, radius * self._lengths(first)), mixed)

    def _varied(self, points: np.ndarray, radii: np.ndarray) -> np.ndarray:
        """Moved by about `radii`, in anything from one coordinate to all."""
        rng, (count, dim) = self._rng, points.shape
        moved = rng.random(points.shape) < rng.uniform(1 / dim, 1, (count, 1)) ** 2
        moved[np.arange(count), rng.integers(dim, size=count)] = True
        noise = moved * rng.standard_normal(points.shape) / np.sqrt(moved.sum(axis=1))[:, None]
        return points + radii * self._sigma * noise

    def _lengths(self, points: np.ndarray) -> np.ndarray:
        return np.hypot.reduce((points - self._centre) / self._sigma, axis=1, initial=0)[:, None]

    def _within_step(self, points: np.ndarray) -> np.ndarray:
        shares = self._step / np.maximum(self._lengths(points), self._step)
        return self._centre + shares * (points - self._centre)


def _scores(margins: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    return np.where(penalties > 0, -2 * _WORST_MARGIN * (1 + penalties), margins)
