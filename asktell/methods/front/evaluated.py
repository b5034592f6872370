"""The points that the search remembers, and which of them form the front."""

import numpy as np

from asktell.core.front import measures
from asktell.core.generation import Generation
from asktell.methods.trust.samples import HUGE
from asktell.storage import Savable

_MOST_POINTS, _FEWEST_POINTS, _MOST_NUMBERS = 2400, 300, 2**21
_MOST_ON_THE_FRONT = {2: 1000, 3: 800}  # by the number of objectives
_MOST_ON_A_WIDE_FRONT = 300
_MOST_FAILURES = 200
_MARGIN = 0.5  # of the reference point behind the front's worst values, beside their range
_FEW = 4  # points; the range of a smaller front says little about the objectives' sizes
_PATIENCE = 0.7  # what a parent's chance is multiplied by after each step that gained nothing
_GROWTH, _SHRINKAGE = 2.0, 0.6  # of a step, by its success
_GOLDEN = 0x9E3779B97F4A7C15  # spreads the bits of a hash
_SHORTEST_STEP = 1e-9  # below it, steps begin anew
_LEAST_TRADE = 0.003  # what a point must gain in one objective for each unit lost in another


class Evaluated(Savable):
    """`outputs` has a row for each point: the objectives, then the constraints.

    Choices go by `estimates`, which are the outputs unless noise has been smoothed out of them.
    `steps` says how far from a point to look next, in first step sizes. `front` has the rows of
    the feasible points that nothing dominates, or else of the one that is nearest to feasible.
    """

    def __init__(self, dim: int, objectives: int) -> None:
        self.objectives = objectives
        self.points, self.failures = np.empty((0, dim)), np.empty((0, dim))
        self.keys = keys_of(self.points)
        self.outputs = self.estimates = np.empty((0, objectives))
        self.steps, self.misses = np.empty(0), np.empty(0)
        self.smoothed_at = np.empty(0)  # the count of results then; 0 if never
        self.front, self.population = np.empty(0, int), np.empty(0, int)
        self.ideal, self.span = np.zeros(objectives), np.ones(objectives)
        self.told = 0
        self._capacity = int(np.clip(_MOST_NUMBERS // dim, _FEWEST_POINTS, _MOST_POINTS))

    def __len__(self) -> int:
        return len(self.points)

    def add(self, generation: Generation, points: np.ndarray) -> np.ndarray:
        """Returns the row of each result, or -1 where it failed. Call `sort_out` after it."""
        self.told += len(points)
        outputs = np.full((len(points), 1), np.nan)
        if generation.vectors is not None:
            outputs = generation.vectors
        if generation.constraints is not None:
            outputs = np.hstack([outputs, np.maximum(generation.constraints, -HUGE / 2)])
        worked = (np.abs(outputs) < HUGE).all(axis=1) & ~np.isnan(generation.losses)
        self.failures = np.vstack([self.failures, points[~worked]])[-_MOST_FAILURES:]
        if not worked.any():
            return np.full(len(points), -1)
        if outputs.shape[1] != self.outputs.shape[1]:  # earlier points came without constraints
            self._keep(np.empty(0, int))
            self.outputs = self.estimates = outputs[:0]
        rows, count = np.where(worked, len(self) + worked.cumsum() - 1, -1), worked.sum()
        self.points = np.vstack([self.points, points[worked]])
        self.keys = np.append(self.keys, keys_of(points[worked]))
        self.outputs = np.vstack([self.outputs, outputs[worked]])
        self.estimates = np.vstack([self.estimates, outputs[worked]])
        self.steps = np.append(self.steps, np.ones(count))
        self.misses = np.append(self.misses, np.zeros(count))
        self.smoothed_at = np.append(self.smoothed_at, np.zeros(count))
        self.population = np.append(self.population, rows[worked])
        return rows

    def _keep(self, rows: np.ndarray) -> None:
        """`rows` are in order."""
        self.points, self.keys, self.outputs = (
            self.points[rows],
            self.keys[rows],
            self.outputs[rows],
        )
        self.estimates, self.smoothed_at = self.estimates[rows], self.smoothed_at[rows]
        self.steps, self.misses = self.steps[rows], self.misses[rows]
        self.front = np.searchsorted(rows, self.front[np.isin(self.front, rows)])
        self.population = np.searchsorted(rows, self.population[np.isin(self.population, rows)])

    def results(self, rows: np.ndarray, table: np.ndarray) -> Generation:
        """With these rows of `outputs` or `estimates`."""
        vectors, constraints = np.hsplit(table[rows], [self.objectives])
        told = constraints if constraints.size else None
        return Generation(self.points[rows], vectors[:, 0], told, vectors)

    # The front.

    def violations(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.maximum(self.estimates[rows, self.objectives :], 0).sum(axis=1)

    @property
    def any_feasible(self) -> bool:
        return len(self.front) > 0 and not self.violations(self.front[:1])[0]

    def sort_out(self) -> None:
        """Find the front, and the scale that it gives the objectives."""
        if not len(self):
            return
        violations, values = self.violations(), self.estimates[:, : self.objectives]
        least = np.flatnonzero(violations == violations.min())
        front = least[measures.nondominated(values[least])]
        # A point that gains next to nothing at a huge price would stretch the scale.
        scaled = measures.rescaled(values[front])
        tilted = scaled + _LEAST_TRADE * scaled.sum(axis=1, keepdims=True)
        spanning = self.front = front[measures.nondominated(tilted)]
        if len(spanning) < _FEW:
            spanning = least[measures.layers(values[least]).argsort(kind="stable")[:_FEW]]
        self.ideal, span = values[self.front].min(axis=0), np.ptp(values[spanning], axis=0)
        span = np.where(span > 0, span, np.ptp(values, axis=0))
        self.span = np.maximum(np.where(span > 0, span, 1), 1 / HUGE)

    def forget(self) -> None:
        """Keep the front, the population and the latest points."""
        most = _MOST_ON_THE_FRONT.get(self.objectives, _MOST_ON_A_WIDE_FRONT)
        most = min(most, self._capacity // 2)
        if len(self) <= self._capacity and len(self.front) <= most:
            return
        is_kept = np.arange(len(self)) >= len(self) - self._capacity // 3
        is_kept[self.front] = False
        is_kept[self.front[measures.thinned(self.scaled(self.front), 3 * most // 4)]] = True
        is_kept[self.population] = True
        self._keep(np.flatnonzero(is_kept))

    def scale(self, outputs: np.ndarray) -> np.ndarray:
        """The objectives, with the front from 0 to 1."""
        return np.minimum((outputs[:, : self.objectives] - self.ideal) / self.span, 1e30)

    def scaled(self, rows: np.ndarray) -> np.ndarray:
        return self.scale(self.estimates[rows])

    @property
    def reference(self) -> np.ndarray:
        return np.full(self.objectives, 1 + _MARGIN)

    def improvements(self, scaled: np.ndarray, front: np.ndarray) -> np.ndarray:
        """The hypervolume that each would add. One that extends the front counts as at its end."""
        within = np.clip(scaled, -1, 1 + _MARGIN / 2)
        return measures.improvements(within, front, self.reference)

    def gains(self, outputs: np.ndarray) -> np.ndarray:
        """What each result adds to the front, or until there is one, takes off the violation."""
        violations = np.maximum(outputs[:, self.objectives :], 0).sum(axis=1)
        if not self.any_feasible:
            return np.maximum(1 - violations / self.violations(self.front[:1]), 0)
        gains = self.improvements(self.scale(outputs), self.scaled(self.front))
        return np.where(violations > 0, 0, gains)

    def closeness(self, rows: np.ndarray) -> np.ndarray:
        """How near each row is to the front: the higher, the better. Infeasible ones are last."""
        margins = measures.margins(self.scaled(rows), self.scaled(self.front))
        violations = self.violations(rows)
        return np.where(violations > 0, -1e31 * (1 + violations), margins)

    def find(self, points: np.ndarray) -> np.ndarray:
        """The latest row at each point, or -1."""
        is_same = keys_of(points)[:, None] == self.keys
        return np.where(is_same, np.arange(len(self)), -1).max(axis=1, initial=-1)

    # Where to look next.

    def chances(self) -> np.ndarray:
        """Of each point of the front to be a parent: high beside a gap, low after many misses."""
        weights = measures.shares(self.scaled(self.front), self.reference) + 1e-200
        misses = self.misses[self.front]
        weights *= _PATIENCE ** (misses - misses.min()) + 1e-100
        return weights / weights.sum()

    def judge_step(self, parent: int, child: int, length: float, gained: bool) -> None:
        """`child` is -1 if it failed."""
        step = self.steps[parent]
        if gained:
            self.steps[parent] = self.steps[child] = max(_GROWTH * length, _SHRINKAGE * step)
            return
        self.misses[parent] += 1
        step = _SHRINKAGE * np.clip(length, _SHRINKAGE * step, step)
        self.steps[parent] = step if step > _SHORTEST_STEP else 1.0

    def select_population(self, size: int) -> None:
        """Layer by layer, feasible points first. The last layer to fit is thinned."""
        rows = self.population
        if len(rows) <= size:
            return
        values, violations = self.scaled(rows), self.violations(rows)
        ranks = np.zeros(len(rows))
        if (feasible := violations == 0).any():
            ranks[feasible] = measures.layers(values[feasible])
        ranks[~feasible] = len(rows) + 1 + violations[~feasible].argsort().argsort()
        last = np.sort(ranks)[size - 1]
        ahead, level = np.flatnonzero(ranks < last), np.flatnonzero(ranks == last)
        level = level[measures.thinned(values[level], size - len(ahead))]
        self.population = np.sort(rows[np.append(ahead, level)])


def keys_of(points: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each point."""
    bits = np.ascontiguousarray(points + 0.0).view(np.uint64)
    factors = np.arange(1, 2 * points.shape[1], 2, dtype=np.uint64) * np.uint64(_GOLDEN)
    mixed = (bits ^ (bits >> np.uint64(32))) * factors
    return (mixed ^ (mixed >> np.uint64(29))).sum(axis=1)
