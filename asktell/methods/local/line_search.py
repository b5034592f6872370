"""A line search on values alone. A gradient costs many evaluations, so it pays to be exact."""

import math

from asktell.storage import Savable

_MOST_ROUNDS = 24
_ROUNDING = 1e-15  # of the value: a smaller gain could not be seen
_MOST_RETREATS = 9
_GENTLE_CUT, _HARSH_CUT = 10, 100  # the most by which a retreat divides the length
_GENTLE_RETREATS = 2
_MOST_MISSES, _FEWEST_TRIALS = 3, 5  # before giving up on a line that parabolas do not fit
_FAR = 4  # times the best length: a trial beyond this says less than the slope at 0
_LARGEST_EXTENSION = 10
_NEAREST_TO_NEIGHBOUR = 0.7  # of the way there, so that the bracket keeps shrinking
_PARALLEL_SPAN = 4  # so that many trials side by side span a factor of about e**4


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
        self._tried = [(0.0, value)]  # lengths and values, shortest first
        self._slope = slope
        self._nearest, self._farthest = limits
        self._tolerance = tolerance
        self._misses = 0  # rounds that found nothing lower
        self.next: float | None = min(first, self._farthest)
        self.best, self.lowest = 0.0, value

    def trials(self, count: int) -> list[float]:
        """`count` lengths around the most promising one, to be evaluated side by side."""
        assert self.next is not None
        ratio = 1 + _PARALLEL_SPAN / count
        powers = [(i + 1) // 2 * (-1) ** i for i in range(count)]  # 0, -1, 1, -2, 2, ...
        return sorted({min(self.next * ratio**power, self._farthest) for power in powers})

    def add(self, lengths: list[float], values: list[float]) -> None:
        self._tried += [(t, v if math.isfinite(v) else math.inf) for t, v in zip(lengths, values)]
        self._tried.sort()
        i = min(range(len(self._tried)), key=lambda i: self._tried[i][1])
        self._misses += self._tried[i][0] == self.best
        self.best, self.lowest = self._tried[i]
        self.next = self._refine(i) if i else self._retreat()
        if len(self._tried) > _MOST_ROUNDS * len(lengths):
            self.next = None

    def _retreat(self) -> float | None:
        """A shorter length, while every trial is worse than the start."""
        (_, start), (t, value) = self._tried[:2]
        gain_is_invisible = -self._slope * t <= _ROUNDING * abs(start)
        if t <= self._nearest or gain_is_invisible or self._misses > _MOST_RETREATS:
            return None
        vertex = -self._slope * t / (2 * (value - start - self._slope * t)) * t
        cut = _GENTLE_CUT if self._misses < _GENTLE_RETREATS or value == math.inf else _HARSH_CUT
        return min(max(vertex, t / cut), t / 2)

    def _refine(self, i: int) -> float | None:
        """The vertex of the parabola around the best trial, `i`, if that is worth evaluating."""
        tried, (t, value) = self._tried, self._tried[i]
        if (parabola := self._parabola_around(i)) is None:
            return None
        slope, curvature = parabola
        vertex = t - slope / (2 * curvature) if curvature > 0 else math.inf
        promise = slope * slope / (4 * curvature) if curvature > 0 else math.inf
        fits_badly = self._misses > _MOST_MISSES and len(tried) > _FEWEST_TRIALS
        if fits_badly or promise <= self._tolerance * (tried[0][1] - value):
            return None
        if i == len(tried) - 1 and vertex > t:
            longest = min(_LARGEST_EXTENSION * t, self._farthest)
            return min(vertex, longest) if t < self._farthest else None
        neighbour = tried[i + 1 if vertex > t else i - 1][0]
        return t + (neighbour - t) * min((vertex - t) / (neighbour - t), _NEAREST_TO_NEIGHBOUR)

    def _parabola_around(self, i: int) -> tuple[float, float] | None:
        """Its slope at trial `i` and half its second derivative; `None` beside a failure."""
        tried, (t, value) = self._tried, self._tried[i]
        is_last = i == len(tried) - 1
        if i == 1 and (is_last or tried[2][0] > _FAR * t or tried[2][1] == math.inf):
            curvature = ((value - tried[0][1]) / t - self._slope) / t
            return self._slope + 2 * curvature * t, curvature
        (a, value_a), (b, value_b) = tried[i - 1], tried[i - 2 if is_last else i + 1]
        if math.inf in (value_a, value_b):
            return None
        chord = (value - value_a) / (t - a)
        curvature = ((value_b - value) / (b - t) - chord) / (b - a)
        return chord + curvature * (t - a), curvature
