"""A point of the discrete search, and what is known of it."""

import math

import numpy as np

from asktell.storage import Savable

UNPLANNED = -1


class Trial(Savable):
    """`outputs` are the loss and the constraints, as the mean of `count` evaluations.

    `source` says what made it from `parent`. If that is a neighbourhood, `move` is its own note.
    """

    def __init__(
        self,
        row: np.ndarray,
        parent: Trial | None = None,
        source: int = UNPLANNED,
        move: tuple[int, ...] = (),
    ) -> None:
        self.row, self.parent, self.source, self.move = row, parent, source, move
        self.outputs, self.count = np.array([math.nan]), 0
        self.rank = (math.inf, math.inf)  # its violation, then its loss

    @property
    def has_failed(self) -> bool:
        """Also before it is evaluated."""
        return not self.count

    @property
    def gain(self) -> float:
        """Over its parent: in violation, or else in loss."""
        parent = self.parent
        if parent is None or parent.has_failed or not self.rank < parent.rank:
            return 0.0
        return parent.rank[0] - self.rank[0] or parent.rank[1] - self.rank[1]

    def add(self, outputs: np.ndarray) -> None:
        """Results whose squares would overflow count as failures."""
        if not np.abs(outputs).max() < 1e150:
            return
        self.count += 1
        if self.count > 1:
            outputs = self.outputs + (outputs - self.outputs) / self.count
        violation = np.maximum(outputs[1:], 0).sum() if len(outputs) > 1 else 0.0
        self.outputs, self.rank = outputs, (float(violation), outputs.item(0))
