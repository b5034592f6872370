"""A trained policy with everything that it needs to act."""

import os
from typing import Any

import numpy as np

from asktell import storage
from asktell.core.trajectory import Trajectory
from asktell.policies import Policy
from asktell.policies.normalizer import Normalizer

from .layout import ActionLayout, ObservationLayout


class Interface(storage.Savable):
    """What lies between an environment and a policy. `env_id` is `None` for a factory's."""

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        normalize: bool,
        env_id: str | None,
        max_steps: int,
    ) -> None:
        self.observations, self.actions, self.env_id = observations, actions, env_id
        self.max_steps = max_steps  # of an episode
        wanted = normalize and observations.continuous.any()
        self.normalizer = Normalizer(observations.continuous) if wanted else None

    def normalized(self, rows: np.ndarray) -> np.ndarray:
        return self.normalizer(rows) if self.normalizer else rows

    def absorb(self, episodes: list[Trajectory]) -> list[Trajectory]:
        """Note the episodes' observations, and replace them with what the policy saw."""
        if self.normalizer:
            self.normalizer.observe(np.concatenate([episode.observations for episode in episodes]))
            for episode in episodes:
                episode.observations = self.normalizer(episode.observations)
        return episodes

    def refresh(self) -> None:
        """Start using the statistics noted so far. Only between generations."""
        if self.normalizer:
            self.normalizer.refresh()

    def check_policy(self, policy: Policy) -> None:
        needed, given = self.actions.distribution(True), policy.distribution
        if (needed.width, vars(needed).get("choices")) != (given.width, vars(given).get("choices")):
            wanted = self.actions.choices or f"Gaussian({needed.width})"
            raise ValueError(f"this environment needs a policy with actions={wanted}")
        states = self.observations.states
        policy.model.read(
            np.array([states - 1] if states else [self.observations.continuous + 0.0])
        )


class Agent(storage.Savable):
    """A policy, its parameters `x`, the spaces' layout and the observation statistics."""

    def __init__(self, policy: Policy, x: np.ndarray, interface: Interface) -> None:
        self.policy, self.x, self.interface = policy, x, interface

    def act(self, observation: Any) -> Any:
        """The most likely action for one observation, in the form that `env.step` takes."""
        try:
            rows = self.interface.observations.encode([observation])
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"the agent needs one observation like those it was trained on; got {observation!r}"
            ) from error
        action = self.policy.act(self.x, self.interface.normalized(rows)[0])
        decoded = self.interface.actions.decode(np.array([action]))[0]
        return int(decoded) if isinstance(action, int) else np.asarray(decoded)

    def save(self, path: str | os.PathLike[str]) -> None:
        storage.save(self, path)


def load_agent(path: str | os.PathLike[str]) -> Agent:
    """Read what `Agent.save` wrote."""
    return storage.load(path, Agent)
