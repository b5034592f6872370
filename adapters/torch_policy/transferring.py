"""Moving an agent with a `GraphPolicy` into another body."""

import contextlib
from collections.abc import Mapping

import numpy as np
lazy from asktell.adapters.gymnasium.source import Environment, GymSource

from asktell.policies import Gaussian
from asktell.policies.normalizer import Normalizer
from asktell.training.agent import Agent

from .body import BodyGraph, body_graph
from .graph import GraphPolicy, NerveNet

_STATISTICS = ("shift", "scale", "mean", "squares", "reach")  # of each entry of an observation


def transfer(
    agent: Agent,
    env: Environment,
    *,
    env_kwargs: Mapping[str, object] | None = None,
    graph: BodyGraph | None = None,
) -> Agent:
    """The agent with the same weights in another body, to play or to go on training.

    A node keeps the observation statistics of its namesake. A new one gets the mean of its kind's.

    Args:
        agent: One whose policy is a `GraphPolicy`.
        env: The other body's environment, as for `train`.
        env_kwargs: As for `train`.
        graph: The other body, with the same kinds of node. By default `body_graph(env)`.

    Returns:
        An agent for `env`.

    Examples:
        >>> import asktell
        >>> policy = GraphPolicy(body_graph("Hopper-v5"))
        >>> agent = asktell.train("Hopper-v5", policy=policy, steps=200, seed=0).agent
        >>> transfer(agent, "Walker2d-v5").act(np.zeros(17)).shape
        (6,)
    """
    module, distribution = getattr(agent.policy, "module", None), agent.policy.distribution
    if not (isinstance(module, NerveNet) and isinstance(distribution, Gaussian)):
        raise TypeError(f"only an agent with a GraphPolicy fits another body; got {agent}")
    graph = body_graph(env, env_kwargs) if graph is None else graph
    if graph.widths != module.graph.widths:
        raise ValueError(
            "both bodies need the same kinds of node, each reading as many entries; the agent's "
            f"has {module.graph.widths}, and this one {graph.widths}"
        )
    std, learn_std = distribution.std, distribution.learn_std
    resized = Gaussian(len(graph.actions), std, learn_std, shared_std=True)
    policy = GraphPolicy(graph, module.width, module.rounds).starting_at(agent.x, resized)
    learned = agent.interface.normalizer
    with contextlib.closing(GymSource(env, None, env_kwargs, learned is not None)) as source:
        interface = source.interface(as_index=False)
    interface.check_policy(policy)
    if learned and interface.normalizer:
        interface.normalizer = _moved(learned, module.graph, interface.normalizer, graph)
    return Agent(policy, policy.x0.copy(), interface, agent.stochastic)


def _moved(learned: Normalizer, old: BodyGraph, blank: Normalizer, new: BodyGraph) -> Normalizer:
    theirs, ours = learned.to_record(), blank.to_record()
    for entries, kind, name in zip(new.observations, new.kinds, new.names):
        of_kind = old.nodes_of(kind)
        donors = [node for node in of_kind if old.names[node] == name] or of_kind
        read = np.array([old.observations[node] for node in donors], dtype=np.intp)
        for statistic in _STATISTICS:
            ours[statistic][entries] = theirs[statistic][read].mean(0)
    return Normalizer.from_record(ours | {"count": theirs["count"]})
