"""What the policy-gradient methods share: every candidate is the current policy."""

import math
from typing import Any

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.errors import check_count, check_number
from asktell.methods.gradient import GradientMethod
from asktell.policies import Policy
from asktell.policies.policy import Decisions
from asktell.threads import one_thread

from .advantages import Steps
from .critic import Critic

_STEPS_A_GENERATION = 1000
_SHARE_OF_RUN = 0.015
_FEWEST_EPISODES, _MOST_EPISODES = 2, 1000


class PolicyGradient(GradientMethod):
    """A subclass supplies `_learn_from(steps)`.

    Without `episodes`, each generation has as many as should add up to 1,000 steps, or to 1.5 %
    of the steps so far if that is more: late progress needs more precise gradients.
    """

    _needs_trajectories = True
    _proposes_mean = True
    _seed_group = 1

    def __init__(
        self,
        policy: Policy,
        *,
        x0: Any,
        episodes: int | None,
        gamma: float,
        gae_lambda: float,
        **options: Any,
    ) -> None:
        if not isinstance(policy, Policy):
            raise TypeError(
                f"{type(self).__name__} takes a policy first, such as task.policy or "
                f"LinearPolicy(4, 2), and a start as x0=; got {type(policy).__name__}"
            )
        for name in {"bounds", "sigma", "guesses", "warm_start"} & options.keys():
            if options[name] is not None:
                raise TypeError(
                    f"{type(self).__name__} explores by its actions: it takes no {name}"
                )
        super().__init__(policy.read_parameters(policy.x0 if x0 is None else x0), **options)
        self.policy = policy
        self.gamma = check_number("gamma", gamma, 0, 1)
        self.gae_lambda = check_number("gae_lambda", gae_lambda, 0, 1)
        self._fixed_episodes = episodes is not None
        self.episodes = _FEWEST_EPISODES if episodes is None else check_count("episodes", episodes)
        self._critic: Critic | None = None
        self._steps_seen = 0

    def _propose(self) -> np.ndarray:
        return self._sample(self.episodes)

    def _sample(self, n: int) -> np.ndarray:
        return np.broadcast_to(self._mean, (n, self._mean.size))

    def _check_trajectory(self, trajectory: Trajectory) -> None:
        if len(trajectory) and _is_finite(trajectory):
            self.policy.model.read(trajectory.observations)
            self.policy.distribution.read(trajectory.actions)

    @one_thread
    def _update(self, generation: Any) -> None:
        usable = [e for e in generation.trajectories if e is not None and _is_finite(e)]
        if not any(map(len, usable)):
            return
        steps = Steps(self.policy, usable)
        self._learn_from(steps)
        if not self._fixed_episodes:
            self._steps_seen += len(steps)
            size = max(_STEPS_A_GENERATION, _SHARE_OF_RUN * self._steps_seen)
            wanted = math.ceil(size * steps.episodes / len(steps))
            self.episodes = min(max(wanted, _FEWEST_EPISODES), _MOST_EPISODES)

    def _learn_from(self, steps: Steps) -> None:
        raise NotImplementedError

    def _critic_advantages(self, steps: Steps) -> np.ndarray:
        """GAE from the critic as earlier generations left it; then it learns from this one."""
        if self._critic is None:
            model, seed = self.policy.model.value_model(steps.inputs), self._rng.integers(2**63)
            self._critic = Critic(model, self.gamma, self.gae_lambda, int(seed))
        advantages, _ = self._critic.advantages(steps)
        self._critic.fit(steps, self._rng)
        return advantages


class SurrogateMethod(PolicyGradient):
    """Improves the surrogate `mean(importance weight * advantage)`, in single precision.

    Advantages are standardized, so the unit of reward does not matter. `entropy` adds that
    multiple of the policy's entropy to the surrogate, which delays commitment to one action.
    """

    def __init__(
        self,
        policy: Policy,
        *,
        x0: Any = None,
        episodes: int | None = None,
        gamma: float = 0.995,
        gae_lambda: float = 0.85,
        entropy: float = 0.02,
        **options: Any,
    ) -> None:
        super().__init__(
            policy, x0=x0, episodes=episodes, gamma=gamma, gae_lambda=gae_lambda, **options
        )
        self.entropy = check_number("entropy", entropy, 0, 1e6)

    def _learn_from(self, steps: Steps) -> None:
        old = self._decide(self._mean, steps.inputs)
        log_prob = old.log_prob(steps.actions)
        advantages = self._critic_advantages(steps)
        advantages = (advantages - advantages.mean()) / (advantages.std() or 1.0)
        advantages = (advantages - self.entropy * (log_prob - log_prob.mean())).astype(np.float32)
        self._ascent = old.score(steps.actions, advantages / len(steps)).astype(float)
        self._improve(steps, old, log_prob, advantages)

    def _confidence(self, steps: Steps) -> float:
        """Below 1 if the episodes turned out shorter than planned, and so support less change."""
        return 1.0 if self._fixed_episodes else min(len(steps) / (0.75 * _STEPS_A_GENERATION), 1.0)

    def _decide(self, x: np.ndarray, inputs: np.ndarray) -> Decisions:
        return Decisions(self.policy, x.astype(np.float32), inputs)

    def _improve(
        self, steps: Steps, old: Decisions, old_log_prob: np.ndarray, advantages: np.ndarray
    ) -> None:
        raise NotImplementedError


def _is_finite(episode: Trajectory) -> bool:
    parts = episode.observations, episode.actions, episode.rewards
    return all(np.isfinite(part).all() for part in parts)
