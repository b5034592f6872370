"""The environments of one process, kept alive from job to job."""

import os
import threading
from typing import Any

from asktell.core.trajectory import Trajectory
from asktell.errors import check_count
from asktell.policies import MLPPolicy, Policy, SoftmaxTable

from .agent import Interface
from .lanes import Lanes, Source, open_lanes, registered_name
from .layout import ActionLayout, ObservationLayout
from .rollout import Job, play

DEFAULT_MAX_STEPS = 10_000  # an episode, where the environment declares no time limit


class Player:
    """A callable that can be sent to workers: each process and thread makes its own lanes."""

    def __init__(self, source: Source, max_steps: int | None = None) -> None:
        self.source = source
        self._lanes: dict[tuple[int, int], Lanes] = {}
        wanted = None if max_steps is None else check_count("max_steps", max_steps)
        limits = filter(None, [wanted, self.lanes.time_limit])
        self.max_steps = min(limits, default=DEFAULT_MAX_STEPS)

    @property
    def lanes(self) -> Lanes:
        owner = os.getpid(), threading.get_ident()
        if owner not in self._lanes:
            self._lanes[owner] = open_lanes(self.source)
        return self._lanes[owner]

    def __call__(self, job: Job) -> tuple[list[Trajectory], int]:
        """The job's episodes, and every environment step that they cost."""
        idle_before = self.lanes.idle_steps
        episodes = play(self.lanes, job)
        return episodes, sum(map(len, episodes)) + self.lanes.idle_steps - idle_before

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lanes": {}}

    def close(self) -> None:
        while self._lanes:
            self._lanes.popitem()[1].close()

    def interface(self, as_index: bool, normalize: bool = True) -> Interface:
        observations = ObservationLayout(self.lanes.observation_space, as_index)
        env_id = registered_name(self.source) if isinstance(self.source, str) else None
        actions = ActionLayout(self.lanes.action_space)
        return Interface(observations, actions, normalize, env_id, self.max_steps)


def make_policy(interface: Interface, hidden: Any, learn_std: bool = True, seed: int = 0) -> Policy:
    actions = interface.actions.distribution(learn_std)
    if interface.observations.states:
        return SoftmaxTable(interface.observations.states, actions)
    return MLPPolicy(len(interface.observations.continuous), actions, hidden, seed)
