"""A trained policy with everything that it needs to act."""

import os
from collections.abc import Sequence

import numpy as np

from asktell import storage
from asktell.core.trajectory import Trajectory
from asktell.errors import check_flag
from asktell.policies import Categorical, MLPPolicy, Policy, SoftmaxTable
from asktell.policies.normalizer import Normalizer
from asktell.storage import Record, Recordable

from .layout import ActionLayout, Observation, ObservationLayout


class Interface(Recordable):
    """What lies between an environment and a policy.

    `env_id` is `None` for an environment that has no name, and `max_steps` limits an episode.
    """

    def __init__(
        self,
        observations: ObservationLayout,
        actions: ActionLayout,
        normalizer: Normalizer | None,
        env_id: str | None,
        max_steps: int,
    ) -> None:
        self.observations, self.actions, self.normalizer = observations, actions, normalizer
        self.env_id, self.max_steps = env_id, max_steps

    def to_record(self) -> Record:
        return {
            "observations": self.observations,
            "actions": self.actions,
            "normalizer": self.normalizer,
            "env_id": self.env_id,
            "max_steps": self.max_steps,
        }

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

    def make_policy(
        self, hidden: int | Sequence[int], learn_std: bool = True, seed: int = 0
    ) -> Policy:
        """A table for observations that are indices, and otherwise a network."""
        actions = self.actions.distribution(learn_std)
        if self.observations.states:
            return SoftmaxTable(self.observations.states, actions)
        return MLPPolicy(self.observations.width, actions, hidden, seed)

    def check_policy(self, policy: Policy) -> None:
        needed, given = self.actions.distribution(learn_std=True), policy.distribution
        choices = [d.choices if isinstance(d, Categorical) else None for d in (needed, given)]
        if needed.width != given.width or choices[0] != choices[1]:
            wanted = self.actions.choices or f"Gaussian({needed.width})"
            raise ValueError(f"this environment needs a policy with actions={wanted}")
        states = self.observations.states
        example = states - 1 if states else np.zeros(self.observations.width)
        policy.model.read(np.array([example]))


class Agent(Recordable):
    """A policy that is ready to act. `train`, `GymTask.agent` and `load_agent` give one.

    Attributes:
        policy: The form of the policy.
        x: Its parameters.
        interface: The layout of both spaces, and the observation statistics.
        stochastic: Whether the agent draws its actions. Otherwise it takes the most likely.

    Examples:
        >>> from asktell.adapters.gymnasium import GymTask
        >>> task = GymTask("CartPole-v1")
        >>> agent = task.agent(task.x0)
        >>> agent
        Agent(MLPPolicy of 10 parameters, most likely actions, for CartPole-v1)
        >>> agent.act([0.0, 0.0, 0.1, 0.0])
        0
    """

    _transient = ("_rng",)
    _rng: np.random.Generator | None = None

    def __init__(
        self, policy: Policy, x: np.ndarray, interface: Interface, stochastic: bool = False
    ) -> None:
        self.policy, self.x, self.interface = policy, x, interface
        self.stochastic = check_flag("stochastic", stochastic)

    def to_record(self) -> Record:
        return {
            "policy": self.policy,
            "x": self.x,
            "interface": self.interface,
            "stochastic": self.stochastic,
        }

    def __repr__(self) -> str:
        policy = f"{type(self.policy).__name__} of {self.x.size:,} parameters"
        acting = "sampled" if self.stochastic else "most likely"
        env = f", for {self.interface.env_id}" if self.interface.env_id else ""
        return f"Agent({policy}, {acting} actions{env})"

    def act(
        self, observation: Observation, rng: np.random.Generator | None = None
    ) -> int | np.ndarray:
        """Choose an action.

        Args:
            observation: One observation, as the environment gives it.
            rng: Draws the action from the policy. Without it the agent acts as it was scored:
                it takes the most likely action, or if `stochastic` draws from its own generator.

        Returns:
            The action, in the form that `env.step` takes.
        """
        try:
            rows = self.interface.observations.encode([observation])
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise ValueError(
                f"the agent needs one observation like those it was trained on; got {observation!r}"
            ) from error
        if rng is None and self.stochastic:
            rng = self._rng = self._rng or storage.make_generator(0)
        action = self.policy.act(self.x, self.interface.normalized(rows)[0], rng)
        decoded = self.interface.actions.decode(np.array([action]))[0]
        return int(decoded) if isinstance(action, int) else np.asarray(decoded)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent, atomically, for `load_agent` and `asktell play`.

        Args:
            path: The file.
        """
        storage.save(self, path)
