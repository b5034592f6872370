"""What all methods that learn from episodes share."""

from typing import Any, ClassVar, Unpack

import numpy as np

from asktell.core.algorithm import Algorithm, Setup
from asktell.core.optimizer import Optimizer
from asktell.core.options import SPACE_OPTIONS, RunOptions
from asktell.core.trajectory import Trajectory
from asktell.errors import check_count, check_memory
from asktell.policies import Policy
from asktell.spaces.space import Space
from asktell.steps import RateSchedule

_BYTES_AN_EPISODE = 1000  # at the very least


class PolicyMethod(Optimizer):
    """A method that takes a policy, and is told trajectories.

    Args:
        policy: How parameters turn observations into actions, such as `task.policy`.
        x0: The first parameters; by default `policy.x0`.
        gamma: The discount.
    """

    learns_from_episodes = True
    default_hidden: ClassVar[tuple[int, ...]] = ()  # the layers of the policy that `train` makes
    _algorithm: PolicyAlgorithm

    def __init__(self, policy: Policy, *, x0: Any = None, **options: Unpack[RunOptions]) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(
                f"{type(self).__name__} takes a policy first, such as task.policy or "
                f"LinearPolicy(4, 2), and a start as x0=; got {type(policy).__name__}"
            )
        for name in SPACE_OPTIONS:
            if options.get(name) is not None:
                raise TypeError(
                    f"{type(self).__name__} explores by its actions: it takes no {name}"
                )
        if not isinstance(x0, Space):
            x0 = policy.read_parameters(policy.x0 if x0 is None else x0)
        super().__init__(x0, **options)
        self.policy = policy

    @property
    def gamma(self) -> float:
        """The discount."""
        return self._algorithm.gamma

    @property
    def diagnostics(self) -> dict[str, float]:
        """Of the latest generation, as far as the method has them: the policy's `entropy`, the `kl`
        divergence of its update, the critic's `value_loss`, and the `learning_rate` used."""
        return dict(self._algorithm.diagnostics)

    @property
    def scheduled_steps(self) -> int:
        """How far the schedule has come: the steps learned from, unless it is set."""
        return self._algorithm.scheduled_steps

    @scheduled_steps.setter
    def scheduled_steps(self, steps: int) -> None:
        self._algorithm.scheduled_steps = check_count("scheduled_steps", steps, 0)

    @property
    def episodes(self) -> int:
        """The size of the next generation. It can be set."""
        return self._algorithm.episodes

    @episodes.setter
    def episodes(self, episodes: int) -> None:
        self._algorithm.episodes = check_count("episodes", episodes)


class PolicyAlgorithm(Algorithm):
    """All candidates of a generation are one policy, and each has a seed of its own."""

    proposes_mean = True
    seed_group = 1

    def __init__(
        self,
        setup: Setup,
        *,
        policy: Policy,
        episodes: int,
        gamma: float,
        schedule: RateSchedule | None,
    ) -> None:
        super().__init__(setup)
        check_memory(f"{episodes:,} episodes", _BYTES_AN_EPISODE * episodes)
        self.policy, self.episodes, self.gamma = policy, episodes, gamma
        self._schedule, self.scheduled_steps, self._steps_seen = schedule, 0, 0
        self.diagnostics: dict[str, float] = {}

    def propose(self) -> np.ndarray:
        return self.sample(self.episodes, self.rng)

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return np.broadcast_to(self._behaviour(), (count, self.mean.size))

    def _behaviour(self) -> np.ndarray:
        """The parameters that play."""
        return self.mean

    def check_trajectory(self, trajectory: Trajectory) -> None:
        if is_usable(trajectory):
            self.policy.model.read(trajectory.observations)
            actions = self.policy.distribution.read(trajectory.actions)
            if trajectory.masks is not None:
                self.policy.distribution.read_masks(trajectory.masks[: len(actions)], actions)

    def _scheduled_share(self) -> float:
        return self._schedule(self.scheduled_steps) if self._schedule else 1.0


def is_finite(episode: Trajectory) -> bool:
    parts = episode.observations, episode.actions, episode.rewards
    return all(np.isfinite(part).all() for part in parts)


def is_usable(episode: Trajectory) -> bool:
    return len(episode) > 0 and is_finite(episode)
