"""A line search on values alone. A gradient costs many evaluations, so it pays to be exact."""

import math

from asktell.storage import Savable

_MOST_TRIALS = 24


class LineSearch(Savable):
    """Seeks the lowest value for `0 < t <= farthest`, given the value and slope at 0.

    It ends once a parabola promises less than `tolerance` of what has been gained.
    """

    def __init__(
        self,
        value: float,
        slope: float,
        first: float,
        limits: tuple[float, float],
        tolerance: float,
    ) -> None:
        self._tried = [(0.0, value)]
        self._slope = slope
        self._nearest, self._farthest = limits
        self._tolerance = tolerance
        self._misses = 0
        self.next: float | None = min(first, self._farthest)
        self.best, self.lowest = 0.0, value

    def trials(self, count: int) -> list[float]:
        """`count` lengths around the most promising one, to be evaluated side by side."""
        assert self.next is not None
        ratio = 1 + 4 / count
        lengths = [self.next * ratio ** ((i + 1) // 2 * (-1) ** i) for i in range(count)]
        return sorted({min(length, self._farthest) for length in lengths})

    def add(self, lengths: list[float], values: list[float]) -> None:
        self._tried += [(t, v if math.isfinite(v) else math.inf) for t, v in zip(lengths, values)]
        self._tried.sort()
        i = min(range(len(self._tried)), key=lambda i: self._tried[i][1])
        self._misses += self._tried[i][0] == self.best
        self.best, self.lowest = self._tried[i]
        self.next = self._refine(i) if i else self._retreat()
        if len(self._tried) > _MOST_TRIALS * len(lengths):
            self.next = None

    def _retreat(self) -> float | None:
        (_, start), (t, value) = self._tried[:2]
        if t <= self._nearest or -self._slope * t <= 1e-15 * abs(start) or self._misses > 9:
            return None
        vertex = -self._slope * t / (2 * (value - start - self._slope * t)) * t
        return min(max(vertex, t / 10 if self._misses < 2 or value == math.inf else t / 100), t / 2)

    def _refine(self, i: int) -> float | None:
        tried, (t, value) = self._tried, self._tried[i]
        start, last = tried[0][1], i == len(tried) - 1
        if i == 1 and (last or tried[2][0] > 4 * t or tried[2][1] == math.inf):
            curvature = ((value - start) / t - self._slope) / t
            slope = self._slope + 2 * curvature * t
        else:
            (a, fa), (b, fb) = tried[i - 1], tried[i - 2 if last else i + 1]
            if math.inf in (fa, fb):
                return None
            chord = (value - fa) / (t - a)
            curvature = ((fb - value) / (b - t) - chord) / (b - a)
            slope = chord + curvature * (t - a)
        vertex = t - slope / (2 * curvature) if curvature > 0 else math.inf
        promise = slope * slope / (4 * curvature) if curvature > 0 else math.inf
        if promise <= self._tolerance * (start - value) or (self._misses > 3 and len(tried) > 5):
            return None
        if last and vertex > t:
            return min(vertex, 10 * t, self._farthest) if t < self._farthest else None
        neighbour = tried[i + 1 if vertex > t else i - 1][0]
        return t + (neighbour - t) * min((vertex - t) / (neighbour - t), 0.7)
