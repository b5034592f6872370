"""What every source of episodes has in common."""

from typing import overload

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.batch import Batch
from asktell.core.trajectory import Trajectory
from asktell.storage import make_generator

from .policy import Policy


class PolicySource:
    """Plays one episode of `policy` for each candidate. A subclass supplies `_play`."""

    def __init__(self, policy: Policy, seed: int | None) -> None:
        self.policy = policy
        self._rng = make_generator(seed)

    @property
    def x0(self) -> np.ndarray:
        return self.policy.x0.copy()

    @overload
    def __call__(self, batch: Batch) -> list[Trajectory]: ...
    @overload
    def __call__(self, batch: ArrayLike) -> list[Trajectory] | Trajectory: ...
    def __call__(self, batch: Batch | ArrayLike) -> list[Trajectory] | Trajectory:
        """Play one episode for each candidate.

        Args:
            batch: A `Batch`, which brings its seeds; or rows of parameters, or one vector, whose
                seeds come from the source's own.

        Returns:
            A list of trajectories; for one vector, one trajectory.
        """
        xs = np.asarray(batch, dtype=float)
        if not len(xs):
            return []
        rows = xs[None] if xs.ndim == 1 else xs.reshape(len(xs), -1)
        self.policy.read_parameters(rows[0])
        seeds = getattr(batch, "seeds", None) or self._rng.integers(2**31, size=len(rows)).tolist()
        episodes = self._play(rows, seeds, batch)
        return episodes[0] if xs.ndim == 1 else episodes

    def _play(self, xs: np.ndarray, seeds: list[int], batch: object) -> list[Trajectory]:
        raise NotImplementedError
