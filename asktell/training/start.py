"""Where a run starts if the user says: from a policy of their own, or from an agent."""

from typing import NamedTuple

import numpy as np

from asktell.policies import Gaussian, Policy
from asktell.policies.modules import Module, module_policy

from .agent import Agent, Interface
from .episodes import EpisodeSource

# Of the parameters' size: how far a search strays from trained ones, which are easily spoiled.
_TRAINED_SPREAD = 0.2


class Start(NamedTuple):
    """A first agent, which `is_trained` if it may already be worth keeping."""

    agent: Agent
    is_trained: bool

    def policy(self, learn_std: bool) -> Policy:
        """The agent's, with its parameters as `x0`. Only sampling can teach a deviation."""
        agent, distribution = self.agent, self.agent.policy.distribution
        if isinstance(distribution, Gaussian) and (self.is_trained or not learn_std):
            distribution = Gaussian(**distribution.to_record() | {"learn_std": learn_std})
        return agent.policy.starting_at(agent.x, distribution)

    @property
    def spread(self) -> float:
        """The first step of a search in parameter space, as a share of its usual one."""
        size = float(np.sqrt(np.mean(self.agent.x[: self.agent.policy.model.size] ** 2)))
        return min(size * (_TRAINED_SPREAD if self.is_trained else 1.0), 1.0) or 1.0


def read_start(
    source: EpisodeSource, policy: Policy | Module | None, agent: Agent | None
) -> Start | None:
    if agent is not None:
        return Start(agent.moved_to(source.interface(as_index=False)), is_trained=True)
    if policy is None:
        return None
    policy, interface = fit_to_source(policy, source)
    return Start(Agent(policy, policy.x0, interface), is_trained=False)


def fit_to_source(given: Policy | Module, source: EpisodeSource) -> tuple[Policy, Interface]:
    """The user's policy or module as a policy, and an interface that gives it what it takes."""
    actions = source.interface(as_index=False).actions.distribution(learn_std=True)
    policy = given if isinstance(given, Policy) else module_policy(given, actions)
    interface = source.interface(as_index=policy.model.takes_indices)
    if policy.model.keeps_shape:
        interface.keep_shape()
    interface.check_policy(policy)
    return policy, interface
