"""What an environment's wrappers do to its time limit, its rewards and its observations."""

import math
from collections.abc import Callable, Iterator
from typing import Any, SupportsFloat

import gymnasium
from gymnasium import wrappers
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorActionWrapper, VectorEnv, VectorObservationWrapper, VectorWrapper

from .registry import registered_spec

Transition = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]
StepFunction = Callable[[Any], Transition]

TIME_LIMIT_ATTRIBUTE = "_max_episode_steps"  # TimeLimit shows it only in a spec, if there is one
_ADDED_BY_MAKE = (wrappers.TimeLimit, wrappers.OrderEnforcing, wrappers.PassiveEnvChecker)
_KEEP_REWARDS = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    wrappers.FrameStackObservation,
    wrappers.RecordEpisodeStatistics,
    VectorObservationWrapper,
    VectorActionWrapper,
    wrappers.vector.DictInfoToList,
    wrappers.vector.RecordEpisodeStatistics,
)
_REWARD_TOLERANCE = 1e-6  # a wrapper may convert rewards to single precision


def layers(env: gymnasium.Env | VectorEnv) -> Iterator[gymnasium.Wrapper | VectorWrapper]:
    """The wrappers, from the outside in."""
    while isinstance(env, gymnasium.Wrapper | VectorWrapper):
        yield env
        env = env.env


def time_limit(env: gymnasium.Env) -> int | None:
    limits = [layer for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]
    return min((getattr(limit, TIME_LIMIT_ATTRIBUTE) for limit in limits), default=None)


def quick_step(env: gymnasium.Env) -> StepFunction:
    """`env.step` without outer wrappers that only repeat our own order of calls and time limit."""
    while type(env) in (wrappers.TimeLimit, wrappers.OrderEnforcing):
        env = env.env  # type: ignore[attr-defined]
    return env.step


def has_running_statistics(env: gymnasium.Env | VectorEnv) -> bool:
    """Whether a wrapper normalizes observations by statistics that it keeps changing."""
    return any(
        hasattr(layer, "obs_rms") and getattr(layer, "update_running_mean", True)
        for layer in layers(env)
    )


def are_known_to_keep_rewards(env: VectorEnv, inner_specs: list[EnvSpec]) -> bool:
    """Judged by the wrappers' classes, since a vector environment cannot be looked into."""
    classes = [type(layer) for layer in layers(env)]
    for spec in inner_specs:
        added = spec.additional_wrappers[len(registered_spec(spec).additional_wrappers) :]
        classes += [getattr(wrappers, wrapper.name, object) for wrapper in added]
    return all(issubclass(cls, _KEEP_REWARDS) for cls in classes)


def innermost_added(env: gymnasium.Env) -> gymnasium.Wrapper | None:
    """The first wrapper that was put around what `gymnasium.make` gave."""
    stack = [layer for layer in layers(env) if isinstance(layer, gymnasium.Wrapper)]
    by_make = [depth for depth, layer in enumerate(stack) if type(layer) in _ADDED_BY_MAKE]
    outside = stack[: by_make[-1]] if by_make else stack
    return next((layer for layer in reversed(outside) if type(layer) not in _ADDED_BY_MAKE), None)


class RewardAudit:
    """Steps an environment, and notes if the wrappers from `wrapper` outwards change a reward or
    an episode's end. Their classes do not tell: one may only log, another shape a rare reward.
    """

    def __init__(self, step: StepFunction, wrapper: gymnasium.Wrapper) -> None:
        self._step, self._wrapper = step, wrapper
        self.found_change = False

    def __call__(self, action: Any) -> Transition:
        inner = self._wrapper.env
        tap = _Tap(inner)
        self._wrapper.env = tap  # type: ignore[assignment]
        try:
            transition = self._step(action)
        finally:
            self._wrapper.env = inner
        _, reward, terminated, truncated, _ = transition
        paid = sum(float(step[1]) for step in tap.transitions)
        ended = any(step[2] or step[3] for step in tap.transitions)
        same_reward = math.isclose(float(reward), paid, rel_tol=_REWARD_TOLERANCE)
        if not same_reward or bool(terminated or truncated) != ended:
            self.found_change = True
        return transition


class _Tap:
    """Stands in for an environment during one step of its wrapper, and notes what it gives."""

    _env: gymnasium.Env
    transitions: list[Transition]

    def __init__(self, env: gymnasium.Env) -> None:
        vars(self).update(_env=env, transitions=[])

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._env, name, value)

    def step(self, action: Any) -> Transition:
        self.transitions.append(self._env.step(action))
        return self.transitions[-1]
