"""`train`, `evaluate` and `load_agent`."""

import contextlib
import copy
import os
import sys
from collections.abc import Sequence
from concurrent.futures import Executor

import gymnasium
import numpy as np

from asktell import storage
from asktell.errors import check_count, check_flag, check_memory, unknown_name
from asktell.running.pool import count_workers
from asktell.training.agent import Agent
from asktell.training.episodes import EpisodeRunner, StepBudget
from asktell.training.loop import DEFAULT_STEPS, Callback, CheckpointPlan, TrainingPlan, train_on
from asktell.training.result import TrainResult
from asktell.training.scoring import SCORING_EPISODES, Score

from .source import Environment, GymSource

_BYTES_AN_EPISODE = 1000  # of a single step


def train(
    env: Environment,
    *,
    method: str = "auto",
    steps: int | None = None,
    target: float | None = None,
    seed: int | None = None,
    hidden: int | Sequence[int] | None = None,
    max_steps: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    allow_changed_environment: bool = False,
    callback: Callback | None = None,
    progress: bool = False,
    **method_options: object,
) -> TrainResult:
    """Train an agent until fresh episodes confirm `target`, or the steps run out.

    After Ctrl-C, the exception's `result` holds the best agent so far.

    Args:
        env: An id, a function that makes an environment, or one `Env` or `VectorEnv`.
        method: "auto", or a method's name, such as "ppo", "npg", "cmaes" or "ars".
        steps: Environment steps at most, checks included; by default a million.
        target: The mean return to reach. By default the registered `reward_threshold`, if the
            environment has the registered arguments, rewards and time limit.
        seed: Makes the run repeatable.
        hidden: The policy's hidden layers. By default the method chooses.
        max_steps: Where episodes are cut. By default the time limit, or 10,000.
        workers: Local processes; -1 is one a core. The result does not depend on their number.
        executor: A `concurrent.futures` executor or a Dask client, instead of local processes.
        checkpoint: A file that records the run. The same call goes on from it.
        allow_changed_environment: Go on from a checkpoint although the environment has changed.
        callback: Gets `(steps, method, value)` after each generation, and stops the run by
            returning `True`.
        progress: Whether to show a progress bar.
        **method_options: Options of a named method.

    Returns:
        The agent, its mean return on fresh episodes, and the run's counts and history.

    Examples:
        >>> result = train("CartPole-v1", max_steps=50, target=45, seed=0)
        >>> result.confirmed, result.value > 45
        (True, True)
    """
    layers = None if hidden is None else np.ravel(hidden).tolist()
    limit = DEFAULT_STEPS if steps is None else steps
    plan = TrainingPlan(method, limit, target, seed, layers, method_options)
    if plan.method == "auto" and method_options:
        problem = unknown_name("option", next(iter(method_options)), train.__kwdefaults__ or ())
        raise TypeError(f"{problem} (a method's own options need the method to be named)")
    may_change = check_flag("allow_changed_environment", allow_changed_environment)
    with contextlib.closing(GymSource(env, max_steps)) as source:
        source.refuse_running_statistics()
        if not source.makes_copies and (executor or count_workers(workers, None) > 1):
            raise ValueError("workers make their own environments: pass an id or a factory")
        kept_at = None
        if checkpoint is not None:
            kept_at = CheckpointPlan(checkpoint, source.settings(), may_change)
        return train_on(
            source,
            plan,
            workers=workers,
            executor=executor,
            checkpoint=kept_at,
            callback=callback,
            progress=check_flag("progress", progress),
        )


def evaluate(
    agent: Agent,
    env: Environment | None = None,
    *,
    episodes: int = SCORING_EPISODES,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Score:
    """Score an agent on fresh episodes.

    Args:
        agent: Who plays. It acts as `agent.act(observation)` does.
        env: As for `train`. By default the registered one that the agent was trained on.
        episodes: How many to play; a vector environment rounds it up to whole waves.
        seed: Makes the episodes repeatable.
        max_steps: Where episodes are cut. By default as in training, or with `env` at its limit.

    Returns:
        The `returns`, with their `mean` and its `standard_error`.

    Examples:
        >>> agent = train("CartPole-v1", max_steps=50, target=45, seed=0).agent
        >>> evaluate(agent, episodes=5, seed=1).mean > 45
        True
    """
    episodes = check_count("episodes", episodes)
    check_memory(f"playing {episodes:,} episodes", _BYTES_AN_EPISODE * episodes)
    if env is None:
        env, max_steps = own_env_id(agent), max_steps or agent.interface.max_steps
    with contextlib.closing(GymSource(env, max_steps)) as source:
        ours, theirs = copy.copy(agent.interface), source.interface(as_index=False)
        if ours.observations.signature() != theirs.observations.signature():
            raise ValueError("this environment's observations are not those of the agent's")
        if ours.actions.signature() != theirs.actions.signature():
            raise ValueError("this environment's actions are not those of the agent's")
        ours.max_steps = source.max_steps
        score = Score(Agent(agent.policy, agent.x, ours, agent.stochastic))
        rng, unlimited = storage.make_generator(seed), sys.maxsize
        score.extend(episodes, StepBudget(EpisodeRunner(source), rng, unlimited, unlimited))
    return score


def load_agent(path: str | os.PathLike[str]) -> Agent:
    """Read what `Agent.save` or `asktell train --save` wrote. It runs no code from the file.

    Args:
        path: The file.

    Returns:
        The agent.

    Examples:
        >>> import tempfile
        >>> agent = train("CartPole-v1", steps=500, seed=0).agent
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     agent.save(f"{folder}/cartpole.agent")
        ...     bool((load_agent(f"{folder}/cartpole.agent").x == agent.x).all())
        True
    """
    return storage.load(path, Agent)


def own_env_id(agent: Agent) -> str:
    # An id such as "module:Name" makes Gymnasium import the module: a file must not cause that.
    name = agent.interface.env_id
    if name is None or ":" in name or name not in gymnasium.registry:
        raise ValueError(
            f"the agent was trained on {repr(name) if name else 'an environment'}, which is not "
            "in Gymnasium's registry; name the environment (--env on the command line)"
        )
    return name
