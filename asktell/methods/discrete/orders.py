"""Moves that rearrange a permutation: swaps, reversals, shifts and insertions."""

import math
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from asktell.spaces.named import NamedSpace

from .bandit import Bandit
from .neighbourhood import Escape, Neighbourhood, Suggestion, averaged, heavy_tailed
from .trial import Trial

_COMPARED, _QUEUED = 400, 4  # moves at a time
_MOST_WEIGHTS = 2**16  # with more pairs, several share a weight
_MISFIT = 0.3  # the variance that a model leaves unexplained, beside that of a weight at first
_CAUTION = 0.5  # of what a variance would shrink by, as covariances are ignored
_JITTER = 0.3  # deviations, on each move's score
_DARING = (0.0, 1.0)  # deviations by which weights are drawn for a jump
_SCALE_MEMORY = 0.03
_SCREENED, _BLIND = 0, 1
_TWO_FOR_TWO = np.array([[1.0], [1], [-1], [-1]])
_THREE_FOR_THREE = np.array([[1.0], [1], [1], [-1], [-1], [-1]])
_FARTHEST_INSERTION = 64  # places
_MARGIN = 1.0  # misses, by which a move must improve: doubt is then worth something
_TAIL = 3  # the power by which a miss gets rarer with its size
_COST_OF_NO_EFFECT = 0.3  # typical changes
_SCREENING_MEMORY, _SCREENING_TRUST, _SCREENING_GREED = 60, 3, 2


class Pairs(NamedTuple):
    """What moves add (sign 1) and take away (sign -1): a row for each pair, a column a move."""

    left: np.ndarray
    right: np.ndarray
    signs: np.ndarray


class Rearrangements(Neighbourhood):
    """One kind of move, screened by a linear model of what it adds and takes away.

    A move is its first place, its last place and a length. The model has a weight for each pair,
    such as two items that are adjacent: a Kalman filter without covariances. Blind moves compete
    with the screened ones, in case the model misleads.
    """

    escapes: tuple[Escape, ...] = (Escape("rearrange", True),)
    _forgetting = 0.002  # of a variance, at each move of the search
    _compared = _COMPARED

    def __init__(self, space: NamedSpace, span: slice) -> None:
        self._layout, self._first, self.size = space.columns, span.start, span.stop - span.start
        self._weights = np.zeros(min((self.size + 2) ** 2, _MOST_WEIGHTS))
        self._variances = np.ones(len(self._weights))
        self._miss = self.typical_change = 0.0
        self._screening = Bandit(2, _SCREENING_MEMORY, _SCREENING_TRUST, _SCREENING_GREED)
        self._queues: list[list[tuple[float, list[int]]]] = [[], []]
        self._tried = np.zeros(0, int)  # from the present order
        self.breadth = self.size**2 / 2

    @property
    def _span(self) -> slice:
        return slice(self._first, self._first + self.size)

    def _pairs(self, order: np.ndarray, moves: np.ndarray) -> Pairs:
        """The order is closed into a ring by an item at each end, so its places count from 1."""
        raise NotImplementedError

    def _apply(self, stretch: np.ndarray, length: int) -> None:
        """To the items from a move's first place to its last."""
        raise NotImplementedError

    def _features(self, row: np.ndarray, moves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = row[self._span].astype(int)
        left, right, signs = self._pairs(np.concatenate([order[-1:], order, order[:1]]), moves)
        return (left * (self.size + 2) + right) % len(self._weights), signs

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        places = rng.integers(1, self.size + 1, size=(2, count))
        places = places[:, places[0] != places[1]]
        return np.array([places.min(axis=0), places.max(axis=0), 0 * places[0]])

    def _codes(self, moves: np.ndarray) -> np.ndarray:
        return (moves[2] * (self.size + 1) + moves[0]) * (self.size + 1) + moves[1]

    def _moved(self, row: np.ndarray, moves: list[list[int]]) -> np.ndarray:
        row = row.copy()
        for first, last, length in moves:
            self._apply(row[self._first + first - 1 : self._first + last], length)
        return row

    def suggest(
        self, here: Trial, least_chance: float, rng: np.random.Generator
    ) -> Suggestion | None:
        way = self._screening.ranking(rng)[0]
        if not self._queues[way]:
            self._fill_queues(here.row, rng)
        way = way if self._queues[way] else _SCREENED
        queue = self._queues[way]
        if not queue or queue[-1][0] <= least_chance:
            return None
        move = queue.pop()[1]
        self._tried = np.append(self._tried, self._codes(np.array(move)))
        return self._moved(here.row, [move]), (*move, way)

    def _fill_queues(self, row: np.ndarray, rng: np.random.Generator) -> None:
        if not self._layout.active(row[None])[0, self._first]:
            return
        moves = self._draw(self._compared, rng)
        codes, firsts = np.unique(self._codes(moves), return_index=True)
        moves = moves[:, np.sort(firsts[~np.isin(codes, self._tried)])]
        features, signs = self._features(row, moves)
        spreads = np.sqrt((self._variances[features] * signs**2).sum(axis=0) + _MISFIT)
        changes = (signs * self._weights[features]).sum(axis=0) / (self._miss + 1e-300)
        scores = (changes + _MARGIN) / spreads
        best = np.argsort(scores + rng.normal(0, _JITTER, len(scores)))[_QUEUED - 1 :: -1]
        chances = (0.5 / (1 + np.maximum(scores[best], 0)) ** _TAIL).tolist()
        blind = np.setdiff1d(np.arange(min(_QUEUED, len(scores))), best, assume_unique=True)
        self._queues = [list(zip(chances, moves[:, each].T.tolist())) for each in (best, blind)]

    def learn(self, trial: Trial, here: Trial, noise: float) -> None:
        parent, (*move, way) = trial.parent, trial.move
        assert parent is not None
        self._screening.reward(way, trial.gain, 1)
        if parent.has_failed:
            return
        features, signs = (
            each[:, 0] for each in self._features(parent.row, np.array(move)[:, None])
        )
        pulls = self._variances[features] * signs
        total = pulls @ signs + _MISFIT
        surprise = self._change(parent, trial) - signs @ self._weights[features]
        self._weights[features] += pulls * (surprise / total)
        self._variances[features] -= pulls**2 * (_CAUTION / total)
        self._miss = averaged(
            self._miss, abs(surprise) * math.sqrt(math.pi / 2 / total), _SCALE_MEMORY
        )

    def _change(self, parent: Trial, trial: Trial) -> float:
        """A move without effect counts as a small loss, or the model would seek such moves."""
        if trial.rank[0] != parent.rank[0]:
            return math.copysign(self.typical_change, trial.rank[0] - parent.rank[0])
        if change := trial.rank[1] - parent.rank[1]:
            self.typical_change = averaged(self.typical_change, abs(change), _SCALE_MEMORY)
        return change or _COST_OF_NO_EFFECT * self.typical_change

    def move(self, old: Trial, new: Trial, is_own: bool) -> None:
        self._queues, self._tried = [[], []], self._tried[:0]
        if new.rank != old.rank:
            self._variances += self._forgetting * (1 - self._variances)

    def jump(self, kind: str, here: Trial, rng: np.random.Generator) -> np.ndarray | None:
        count = heavy_tailed(2, self.size // 2, rng)
        return self._moved(here.row, self._draw(count, rng).T.tolist())

    def restart(self, row: np.ndarray, rng: np.random.Generator) -> None:
        rng.shuffle(row[self._span])


class Swaps(Rearrangements):
    """For assignments. A weight is that of an item being in a place."""

    escapes = Escape("rearrange", True), Escape("assign", True), Escape("assign", False)
    _forgetting = 0.01

    def jump(self, kind: str, here: Trial, rng: np.random.Generator) -> np.ndarray | None:
        """It can also go to the best assignment under weights that are drawn from the model."""
        if kind != "assign":
            return super().jump(kind, here, rng)
        if (self.size + 2) ** 2 > _MOST_WEIGHTS:
            return None
        spreads = rng.uniform(*_DARING) * self._miss * np.sqrt(self._variances)
        drawn = rng.normal(self._weights, spreads).reshape(self.size + 2, -1)
        row = here.row.copy()
        row[self._span] = linear_sum_assignment(drawn[: self.size, 1 : self.size + 1].T)[1]
        return row

    def _pairs(self, order: np.ndarray, moves: np.ndarray) -> Pairs:
        return Pairs(order[moves[[0, 1, 0, 1]]], moves[[1, 0, 0, 1]], _TWO_FOR_TWO)

    def _apply(self, stretch: np.ndarray, length: int) -> None:
        stretch[0], stretch[-1] = stretch[-1], stretch[0]


class Reversals(Rearrangements):
    """For tours. A weight is that of two items being adjacent, in either direction."""

    def _pairs(self, order: np.ndarray, moves: np.ndarray) -> Pairs:
        before, first, last, after = order[[moves[0] - 1, moves[0], moves[1], moves[1] + 1]]
        left, right = np.array([before, first, before, last]), np.array([last, after, first, after])
        return Pairs(np.minimum(left, right), np.maximum(left, right), _TWO_FOR_TWO)

    def _apply(self, stretch: np.ndarray, length: int) -> None:
        stretch[:] = stretch[::-1].copy()


class Shifts(Rearrangements):
    """For one-way tours and changeovers: a few items go from one end of a stretch to the other.

    A weight is that of one item coming just before another.
    """

    _share_of_single_items = 0.7

    def _draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        moves = super()._draw(count, rng)
        distances = moves[1] - moves[0]
        lengths = np.minimum(rng.geometric(self._share_of_single_items, len(distances)), distances)
        moves[2] = np.where(rng.random(len(lengths)) < 0.5, lengths, distances + 1 - lengths)
        return moves

    def _pairs(self, order: np.ndarray, moves: np.ndarray) -> Pairs:
        first, last, cut = moves[0], moves[1], moves[0] + moves[2]
        left = np.array([first - 1, last, cut - 1, first - 1, cut - 1, last])
        right = np.array([cut, first, last + 1, first, cut, last + 1])
        return Pairs(order[left], order[right], _THREE_FOR_THREE)

    def _apply(self, stretch: np.ndarray, length: int) -> None:
        stretch[:] = np.concatenate([stretch[length:], stretch[:length]])


class Insertions(Shifts):
    """For schedules and rankings: shifts of one item.

    A weight is that of one item coming anywhere before another.
    """

    _share_of_single_items = 1.0
    _compared = _COMPARED // 4

    def _pairs(self, order: np.ndarray, moves: np.ndarray) -> Pairs:
        first, last, directions = moves[0], moves[1], np.where(moves[2] == 1, 1, -1)
        origins = np.where(directions > 0, first, last)
        reach = np.arange(1, min((last - first).max(initial=1), _FARTHEST_INSERTION) + 1)[:, None]
        is_passed = reach <= last - first
        item, passed = order[origins], order[origins + directions * reach * is_passed]
        signs = directions * np.sign(passed - item) / 2
        return Pairs(np.minimum(item, passed), np.maximum(item, passed), signs)
