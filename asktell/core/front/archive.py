"""The feasible points that no other evaluated point dominates."""

import numpy as np

from asktell import arrays
from asktell.core.batch import Draw
from asktell.storage import Record, Savable

from . import measures
from .points import FrontTable

_MOST_POINTS, _MOST_WITH_MANY_OBJECTIVES, _MOST_NUMBERS = 10_000, 4000, 2**21
_FEWEST_POINTS = 16  # that are kept, however long they are
_MANY_OBJECTIVES = 4


class FrontArchive(Savable):
    """Of points with equal values it keeps the one asked first. A huge front is thinned."""

    def __init__(self, size: int, objectives: int) -> None:
        self._ids = np.empty(0, int)
        self._rows, self._vectors = np.empty((0, size)), np.empty((0, objectives))
        self._constraints = np.empty((0, 0))
        most = _MOST_POINTS if objectives < _MANY_OBJECTIVES else _MOST_WITH_MANY_OBJECTIVES
        self._most = int(np.clip(_MOST_NUMBERS // size, _FEWEST_POINTS, most))

    @property
    def table(self) -> FrontTable:
        """Its arrays never change."""
        return FrontTable(self._rows, self._vectors, self._constraints)

    def add(
        self, draw: Draw, start: int, vectors: np.ndarray, constraints: np.ndarray | None
    ) -> bool:
        """Consecutive candidates of `draw`. Returns whether any has joined the front."""
        constraints = vectors[:, :0] if constraints is None else constraints
        new = np.flatnonzero(np.isfinite(vectors).all(axis=1) & (constraints <= 0).all(axis=1))
        if not len(new):
            return False
        held = len(self._ids)
        ids = np.append(self._ids, draw.key + start + new)
        by_id = ids.argsort(kind="stable")
        all_vectors = np.vstack([self._vectors, vectors[new]])
        kept = by_id[measures.nondominated(all_vectors[by_id])]
        if not (kept >= held).any():
            return False
        if len(kept) > self._most:
            kept = kept[measures.thinned(all_vectors[kept], 3 * self._most // 4)]
        rows = arrays.to_numpy(draw.rows(start, start + len(vectors)))[new]
        earlier = self._constraints.reshape(held, constraints.shape[1])
        self._ids, self._vectors = ids[kept], all_vectors[kept]
        self._rows = np.vstack([self._rows, rows])[kept]
        self._constraints = np.vstack([earlier, constraints[new]])[kept]
        return True

    def to_record(self) -> Record:
        return {"front": {"ids": self._ids, **self.table._asdict()}}

    def restore(self, record: Record) -> None:
        front = record["front"]
        self._ids, self._rows = front["ids"], front["rows"]
        self._vectors, self._constraints = front["vectors"], front["constraints"]
