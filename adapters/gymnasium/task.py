"""A Gymnasium environment as a source of trajectories, for your own loop."""

import copy
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from asktell.core.trajectory import Trajectory
from asktell.policies import Policy
from asktell.policies.modules import Module
from asktell.policies.sources import PolicySource
from asktell.training.agent import Agent
from asktell.training.episodes import EpisodeJob
from asktell.training.start import fit_to_source

from .source import Environment, GymSource


class GymTask(PolicySource):
    """`task(batch)` plays one episode for each candidate.

    Trajectories hold what the policy saw and chose: normalized observations, unclipped actions.

    Args:
        env: An id, a function that makes an environment, or one `Env` or `VectorEnv`.
        hidden: The policy's hidden layers. Without any it is linear, or for `Discrete`
            observations a table.
        policy: Your own policy or PyTorch module, instead of `hidden`.
        env_kwargs: Arguments for `gymnasium.make`, or for the function.
        normalize: Whether to scale `Box` observations by their running statistics.
        max_steps: Where episodes are cut. By default the time limit, or 10,000.
        seed: Seeds the episodes of plain arrays; a batch brings its own seeds.

    Attributes:
        policy: The policy, for methods that learn from episodes.
        x0: Its first parameters, for the other methods.
        steps: The environment steps so far.
        max_steps: Where episodes are cut.
        threshold: The registered `reward_threshold`, if it applies to these episodes.

    Examples:
        >>> import asktell
        >>> task = GymTask("CartPole-v1", max_steps=50)
        >>> opt = asktell.CMAES(task.x0, sigma=1.0, seed=0)
        >>> batch = opt.ask()
        >>> opt.tell(batch, task(batch))
        >>> task.agent(opt.x).act([0.0, 0.0, 0.1, 0.0]) in (0, 1)
        True
    """

    def __init__(
        self,
        env: Environment,
        hidden: int | Sequence[int] = (),
        *,
        policy: Policy | Module | None = None,
        env_kwargs: Mapping[str, object] | None = None,
        normalize: bool = True,
        max_steps: int | None = None,
        seed: int | None = None,
    ) -> None:
        if policy is not None and np.size(hidden):
            raise ValueError("give either hidden or policy, not both")
        self._source = GymSource(env, max_steps, env_kwargs, normalize)
        if self._source.makes_copies:  # with one environment, the statistics stay in your hands
            self._source.refuse_running_statistics()
        if policy is None:
            self._interface = self._source.interface(as_index=not np.size(hidden))
            policy = self._interface.make_policy(hidden)
        else:
            policy, self._interface = fit_to_source(policy, self._source)
        super().__init__(policy, seed)
        self.max_steps = self._source.max_steps
        self.threshold = self._source.threshold
        self.steps = 0
        self._generation: int | None = None

    def agent(self, x: ArrayLike, stochastic: bool = False) -> Agent:
        """An agent with the observation statistics as they are now.

        Args:
            x: Its parameters.
            stochastic: Whether it draws its actions, instead of taking the most likely.

        Returns:
            The agent, which later episodes do not change.
        """
        parameters = self.policy.read_parameters(x).copy()
        return Agent(self.policy, parameters, copy.deepcopy(self._interface), stochastic)

    def close(self) -> None:
        """Close the environments that the task made."""
        self._source.close()

    def _play(self, xs: np.ndarray, seeds: list[int], batch: object) -> list[Trajectory]:
        generation = getattr(batch, "generation", None)
        if generation is not None and generation != self._generation:
            self._generation = generation
            self._interface.refresh()
        sample = getattr(batch, "sample_actions", True)
        job = EpisodeJob(self.policy, self._interface, xs, seeds, sample, self.max_steps)
        result = self._source(job)
        self.steps += result.steps
        if not result.threshold_holds:
            self.threshold = None
        return self._interface.absorb(result.episodes)
