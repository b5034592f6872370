"""`train`, `evaluate` and `load_agent`."""

import contextlib
import os
import re
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor

import gymnasium
import numpy as np

from asktell import storage
from asktell.errors import check_count, check_flag, check_memory, unknown_name
from asktell.methods.policy.for_policies import policy_method_name
from asktell.policies import Policy
from asktell.policies.modules import Module, supplying, write_loaded
from asktell.running.pool import count_workers
from asktell.training.agent import Agent
from asktell.training.episodes import EpisodeRunner, StepBudget
from asktell.training.loop import DEFAULT_STEPS, Callback, CheckpointPlan, TrainingPlan, train_on
from asktell.training.result import TrainResult
from asktell.training.scoring import SCORING_EPISODES, Score
from asktell.training.start import read_start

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
    policy: Policy | Module | None = None,
    agent: Agent | str | os.PathLike[str] | None = None,
    env_kwargs: Mapping[str, object] | None = None,
    normalize: bool = True,
    max_steps: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    allow_changed_environment: bool = False,
    log: str | os.PathLike[str] | None = None,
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
        policy: Your own `Policy` or PyTorch module, instead. A copy of it is trained.
        agent: An agent or its file, to go on from with its observation statistics. A file is read
            as by `load_agent(agent, policy)`.
        env_kwargs: Arguments for `gymnasium.make`, or for the function.
        normalize: Whether a new policy sees `Box` observations scaled.
        max_steps: Where episodes are cut. By default the time limit, or 10,000.
        workers: Local processes; -1 is one a core. The result does not depend on their number.
        executor: A `concurrent.futures` executor or a Dask client, instead of local processes.
        checkpoint: A file that records the run. The same call goes on from it.
        allow_changed_environment: Go on from a checkpoint although the environment has changed.
        log: A CSV file that gets a row of the history after each generation.
        callback: Gets that point of the history, and stops the run by returning `True`.
        progress: Whether to show a progress bar.
        **method_options: Options of a named method, such as `learning_rate`. Its `schedule` may
            be just a name, such as "linear", and then spans `steps`.

    Returns:
        The agent, its mean return on fresh episodes, and the run's counts and history.

    Examples:
        >>> result = train("CartPole-v1", max_steps=50, target=45, seed=0)
        >>> result.confirmed, result.value > 45
        (True, True)
    """
    layers = None if hidden is None else np.ravel(hidden).tolist()
    limit = DEFAULT_STEPS if steps is None else steps
    if policy_method_name(method) == "auto" and method_options:
        for name in sorted(method_options.keys() & {"learning_rate", "schedule", "gamma"}):
            raise TypeError(f"{name} is a method's own option: name one, such as method='sac'")
        problem = unknown_name("option", next(iter(method_options)), train.__kwdefaults__ or ())
        raise TypeError(f"{problem} (a method's own options need the method to be named)")
    may_change = check_flag("allow_changed_environment", allow_changed_environment)
    given = None if agent is None else _read_agent(agent, policy)
    with contextlib.closing(GymSource(env, max_steps, env_kwargs, normalize)) as source:
        source.refuse_running_statistics()
        start = read_start(source, policy, given)
        plan = TrainingPlan(method, limit, target, seed, layers, method_options, start)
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
            log=log,
        )


def _read_agent(agent: Agent | str | os.PathLike[str], policy: Policy | Module | None) -> Agent:
    if isinstance(agent, str | os.PathLike):
        return load_agent(agent, policy)
    if not isinstance(agent, Agent):
        raise TypeError(f"agent must be an Agent, such as result.agent, or its file; got {agent!r}")
    if policy is not None:
        raise ValueError("give either policy or agent: an agent has its policy")
    return agent


def evaluate(
    agent: Agent,
    env: Environment | None = None,
    *,
    env_kwargs: Mapping[str, object] | None = None,
    episodes: int = SCORING_EPISODES,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Score:
    """Score an agent on fresh episodes.

    Args:
        agent: Who plays. It acts as `agent.act` does, given the environment's masks.
        env: As for `train`. By default the registered one that the agent was trained on.
        env_kwargs: As for `train`. Without `env`, they add to those of training.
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
        if "max_episode_steps" not in (env_kwargs or ()):
            max_steps = max_steps or agent.interface.max_steps
        env, env_kwargs = own_env(agent, env_kwargs)
    with contextlib.closing(GymSource(env, max_steps, env_kwargs)) as source:
        score = Score(agent.moved_to(source.interface(as_index=False)))
        rng, unlimited = storage.make_generator(seed), sys.maxsize
        score.extend(episodes, StepBudget(EpisodeRunner(source), rng, unlimited, unlimited))
    return score


def load_agent(path: str | os.PathLike[str], policy: Policy | Module | None = None) -> Agent:
    """Read what `Agent.save` or `asktell train --save` wrote. It runs no code from the file.

    Args:
        path: The file.
        policy: If the agent has a PyTorch module: one of the same form. It gets the weights.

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
    with supplying(policy):
        agent = storage.load(path, Agent)
    if policy is not None:
        write_loaded(agent.policy, agent.x)
    return agent


def own_env(agent: Agent, changes: Mapping[str, object] | None) -> tuple[str, dict[str, object]]:
    """The id and the arguments of the environment that the agent was trained on."""
    # An id such as "module:Name" makes Gymnasium import the module: a file must not cause that.
    name, kwargs = agent.interface.env_id, agent.interface.env_kwargs
    if name is None or ":" in name or name not in gymnasium.registry:
        raise ValueError(
            f"the agent was trained on {repr(name) if name else 'an environment'}, which is not "
            "in Gymnasium's registry; name the environment (--env on the command line)"
        )
    if re.search(r"\w:\w", str(kwargs)):  # some environments import what an argument names
        raise ValueError(
            f"the agent's environment has arguments that may name code, {kwargs}; name the "
            "environment and its arguments (--env and --env-kwargs on the command line)"
        )
    return name, kwargs | dict(changes or {})
