"""What every source of episodes has in common."""

from typing import Any

import numpy as np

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

    def __call__(self, batch: Any) -> Any:
        """Trajectories for a `Batch` or for rows of parameters; for one vector, one trajectory.

        A batch brings its seeds. For plain arrays they come from the source's own `seed`.
        """
        xs = np.asarray(batch, dtype=float)
        if not len(xs):
            return []
        if xs.ndim == 1:
            return self(xs[None])[0]
        self.policy.read_parameters(xs[0])
        seeds = getattr(batch, "seeds", None) or self._rng.integers(2**31, size=len(xs)).tolist()
        return self._play(xs.reshape(len(xs), -1), seeds, batch)

    def _play(self, xs: np.ndarray, seeds: list[int], batch: Any) -> list[Trajectory]:
        raise NotImplementedError
