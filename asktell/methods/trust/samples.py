"""The points that a trust-region search has evaluated."""

import numpy as np

from asktell.core.generation import Generation
from asktell.core.noise.detection import differs
from asktell.methods.rounding import Rounding
from asktell.storage import Savable

HUGE = 1e120  # results beyond this count as failures, as their squares would overflow
_SAME = 1e-9  # relative difference of two constraints that mirror each other


class Samples(Savable):
    """`outputs` has a row for each point: the loss, then the constraints.

    A row is the mean of `counts` evaluations. `failures` are the points that gave no result.
    """

    def __init__(self, dim: int) -> None:
        self.points, self.failures = np.empty((0, dim)), np.empty((0, dim))
        self.outputs, self.counts = np.empty((0, 1)), np.empty(0)
        self.rounding = Rounding()
        self.told = 0
        self._failed_at = np.empty(0)

    def __len__(self) -> int:
        return len(self.points)

    def add(self, generation: Generation, repeats: int = 1) -> np.ndarray:
        """Each point comes `repeats` times in a row. Returns its outputs: NaN if it failed."""
        points, table = generation.points[:][::repeats], generation.losses[:, None]
        if generation.constraints is not None:
            table = np.hstack([table, np.maximum(generation.constraints, -HUGE / 2)])
        self.rounding.see(generation.losses)
        table = table.reshape(len(points), repeats, -1)
        usable = (np.abs(table) < HUGE).all(axis=2, keepdims=True)
        counts = usable.sum(axis=1)
        outputs = np.where(usable, table, 0).sum(axis=1) / np.where(counts, counts, np.nan)
        self._append(points, outputs, counts[:, 0])
        return outputs

    def _append(self, points: np.ndarray, outputs: np.ndarray, counts: np.ndarray) -> None:
        failed = counts == 0
        self.told += len(points)
        if failed.any():
            self.failures = np.concatenate([self.failures, points[failed]])
            self._failed_at = np.append(self._failed_at, np.full(failed.sum(), self.told))
        if failed.all():
            return
        if outputs.shape[1] != self.outputs.shape[1]:  # earlier points came without constraints
            self.keep(np.empty(0, int))
            self.outputs = outputs[:0]
        self.points = np.concatenate([self.points, points[~failed]])
        self.outputs = np.concatenate([self.outputs, outputs[~failed]])
        self.counts = np.append(self.counts, counts[~failed])

    def keep(self, rows: np.ndarray) -> None:
        self.points, self.outputs, self.counts = (
            self.points[rows],
            self.outputs[rows],
            self.counts[rows],
        )

    def forget_failures(self, older_than: int) -> None:
        recent = self.told - self._failed_at < older_than
        self.failures, self._failed_at = self.failures[recent], self._failed_at[recent]

    def find(self, point: np.ndarray) -> int | None:
        """The latest row at `point`."""
        rows = np.flatnonzero((self.points == point).all(axis=1))
        return int(rows[-1]) if len(rows) else None

    def contradicts(self, point: np.ndarray, loss: float) -> bool:
        """Whether `point` has had another loss before."""
        row = self.find(point)
        losses = self.outputs[:, 0]
        return row is not None and differs(losses[row], loss, float(losses.max() - losses[row]))

    def has_tried(self, point: np.ndarray) -> bool:
        return self.find(point) is not None or bool((self.failures == point).all(axis=1).any())

    def mirrors(self) -> np.ndarray:
        """For each output, the constraint that is its negative up to a constant, or else itself.

        An equality or a range is told as two such constraints.
        """
        own = np.arange(self.outputs.shape[1])
        if len(own) < 3:
            return own
        changes = self.outputs - self.outputs[0]
        sizes = np.abs(changes).max(axis=0)
        signatures = np.cos(np.arange(len(self))) @ changes
        order = signatures.argsort()
        above = np.searchsorted(signatures[order], -signatures - _SAME * sizes)
        other = order[np.minimum(above, len(own) - 1)]
        matches = np.abs(changes + changes[:, other]).max(axis=0) < _SAME * sizes
        return np.where(matches & (other[other] == own) & (other > 0) & (own > 0), other, own)
