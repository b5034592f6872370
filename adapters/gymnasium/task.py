"""A Gymnasium environment as a source of trajectories."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.policies import Policy
from asktell.policies.models import Table
from asktell.policies.sources import PolicySource

from .agent import Agent
from .lanes import Source
from .player import Player, make_policy
from .rollout import Job


class GymTask(PolicySource):
    """`task(batch)` plays one episode for each candidate.

    `env` is an id, a function that makes an environment, or one `Env` or `VectorEnv`. The policy
    is linear, a table for `Discrete` observations, a network with `hidden` layers, or `policy`.
    Trajectories hold what the policy saw and chose: normalized observations, unclipped actions.
    """

    def __init__(
        self,
        env: Source,
        hidden: int | Sequence[int] = (),
        *,
        policy: Policy | None = None,
        normalize: bool = True,
        max_steps: int | None = None,
        seed: int | None = None,
    ) -> None:
        if policy is not None and np.size(hidden):
            raise ValueError("give either hidden or policy, not both")
        self._player = Player(env, max_steps)
        as_index = isinstance(policy.model, Table) if policy else not np.size(hidden)
        self._interface = self._player.interface(as_index, normalize)
        super().__init__(policy or make_policy(self._interface, hidden), seed)
        self._interface.check_policy(self.policy)
        self.max_steps = self._player.max_steps
        self.threshold = self._player.lanes.threshold
        self.steps = 0
        self._generation: int | None = None

    def agent(self, x: Any) -> Agent:
        """The agent with parameters `x` and today's observation statistics."""
        x = self.policy.read_parameters(x).copy()
        return Agent(self.policy, x, copy.deepcopy(self._interface))

    def close(self) -> None:
        self._player.close()

    def _play(self, xs: np.ndarray, seeds: list[int], batch: Any) -> list[Trajectory]:
        generation = getattr(batch, "generation", None)
        if generation is not None and generation != self._generation:
            self._generation = generation
            self._interface.refresh()
        sample = getattr(batch, "sample_actions", True)
        job = Job(self.policy, self._interface, xs, seeds, sample, self.max_steps)
        episodes, steps = self._player(job)
        self.steps += steps
        return self._interface.absorb(episodes)
