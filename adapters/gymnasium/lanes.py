"""Copies of an environment that play one episode each, side by side."""

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.vector.utils import batch_space, iterate

from asktell.errors import unknown_name

Source = str | Callable[[], Any] | gymnasium.Env | VectorEnv
# Observations, rewards, and {position: terminated} for the episodes that ended.
Step = tuple[list[Any], list[Any], dict[int, bool]]


class Lanes:
    observation_space: gymnasium.Space
    action_space: gymnasium.Space
    time_limit: int | None
    threshold: float | None
    width: int  # episodes at once
    steps_all = False  # whether lanes go on taking steps after their episode has ended
    idle_steps = 0  # the steps so taken

    def reset(self, seeds: Sequence[int]) -> list[Any]:
        """Start an episode in each of the first `len(seeds)` lanes."""
        raise NotImplementedError

    def step(self, lanes: list[int], actions: Any) -> Step:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


def open_lanes(source: Source) -> Lanes:
    make = functools.partial(make_env, source) if isinstance(source, str) else source
    first = make() if callable(make) else make
    if isinstance(first, VectorEnv):
        return VectorLanes(first, owned=callable(make))
    if not isinstance(first, gymnasium.Env):
        raise TypeError(
            "the environment must be a Gymnasium id, an Env, a VectorEnv or a function that "
            f"makes one; got {first!r}"
        )
    return SeparateLanes(first, make if callable(make) else None)


def registered_name(typed: str) -> str:
    """An id in its registered case; without a version, the newest."""
    name = typed.strip()
    if name in gymnasium.registry:
        return name
    alike = [
        spec
        for spec in gymnasium.registry.values()
        if name.lower() in (spec.id.lower(), spec.id.lower().removesuffix(f"-v{spec.version}"))
    ]
    return max(alike, key=lambda spec: spec.version or 0).id if alike else name


def make_env(name: str, **options: Any) -> gymnasium.Env:
    name = registered_name(name)
    try:
        return gymnasium.make(name, disable_env_checker=True, **options)
    except gymnasium.error.DependencyNotInstalled as error:
        raise ModuleNotFoundError(f"{name}: {error}") from error
    except gymnasium.error.NameNotFound as error:
        raise ValueError(unknown_name("environment", name, gymnasium.registry)) from error
    except gymnasium.error.Error as error:
        raise ValueError(f"cannot make the environment {name!r}: {error}") from error


class SeparateLanes(Lanes):
    """Plain environments, made as they are needed. Without `make` there is only `first`."""

    def __init__(self, first: gymnasium.Env, make: Callable[[], Any] | None) -> None:
        self._envs, self._steppers, self._make = [first], [_stepper(first)], make
        self.observation_space, self.action_space = first.observation_space, first.action_space
        self.threshold = getattr(first.unwrapped.spec, "reward_threshold", None)
        self.width = 32 if make else 1
        limits, env = [], first
        while isinstance(env, gymnasium.Wrapper):
            if isinstance(env, gymnasium.wrappers.TimeLimit):
                limits.append(env._max_episode_steps)
            env = env.env
        self.time_limit = min(limits, default=None)

    def reset(self, seeds: Sequence[int]) -> list[Any]:
        while self._make and len(self._envs) < len(seeds):
            env = self._make()
            if env.unwrapped is self._envs[0].unwrapped:
                raise ValueError(
                    "the factory returned the same environment twice; make a new one in each "
                    "call, or pass the environment itself"
                )
            self._envs.append(env)
            self._steppers.append(_stepper(env))
        return [env.reset(seed=int(seed))[0] for env, seed in zip(self._envs, seeds)]

    def step(self, lanes: list[int], actions: Any) -> Step:
        rewards: list[Any] = []
        observations, ended, steppers = [], {}, self._steppers
        for lane, action in zip(lanes, actions):
            observation, reward, terminated, truncated, _ = steppers[lane](action)
            if terminated or truncated:
                ended[len(rewards)] = bool(terminated)
            observations.append(observation)
            rewards.append(reward)
        return observations, rewards, ended

    def close(self) -> None:
        if self._make:
            while self._envs:
                self._envs.pop().close()


def _stepper(env: Any) -> Callable[[Any], Any]:
    """`env.step` without outer wrappers that only repeat our own order of calls and time limit."""
    while type(env) in (gymnasium.wrappers.TimeLimit, gymnasium.wrappers.OrderEnforcing):
        env = env.env
    return env.step


class VectorLanes(Lanes):
    """A vector environment, of which only each lane's first episode after a reset is used.

    Taking whichever episodes finish first would favour short ones.
    """

    def __init__(self, env: Any, owned: bool) -> None:
        self._env, self._owned = env, owned
        self.observation_space = env.single_observation_space
        self.action_space = env.single_action_space
        self.width = env.num_envs
        core = env.unwrapped
        self._is_envpool = hasattr(core, "all_env_ids")
        if self._is_envpool and core.is_async:
            raise ValueError("envpool must be synchronous: leave batch_size out of envpool.make")
        self._takes_seed_list = isinstance(core, SyncVectorEnv | AsyncVectorEnv)
        spec = core.get_attr("spec")[0] if self._takes_seed_list else core.spec
        self.threshold = getattr(spec, "reward_threshold", None)
        spec = spec.config if self._is_envpool else spec
        self.time_limit = getattr(spec, "max_episode_steps", None)
        declared = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        self._mode = AutoresetMode(getattr(core, "autoreset_mode", declared))
        self._batched_space = batch_space(self.observation_space, self.width)
        self.steps_all = True

    def reset(self, seeds: Sequence[int]) -> list[Any]:
        padded = [int(seeds[lane % len(seeds)]) for lane in range(self.width)]
        seed = None if self._is_envpool else padded if self._takes_seed_list else padded[0]
        self._resetting = np.zeros(self.width, dtype=bool)
        return self._split(self._env.reset(seed=seed)[0])[: len(seeds)]

    def step(self, lanes: list[int], actions: Any) -> Step:
        given = np.asarray(actions, dtype=self.action_space.dtype)
        everyones = np.repeat(given[:1], self.width, axis=0)
        everyones[lanes] = given
        batched, rewards, terminated, truncated, info = self._env.step(everyones)
        observations, done = self._split(batched), np.logical_or(terminated, truncated)
        self.idle_steps += self.width - len(lanes) - int(self._resetting.sum())
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = done
        elif self._mode is AutoresetMode.SAME_STEP:
            for lane in np.flatnonzero(done):
                observations[lane] = info["final_obs"][lane]
        elif done.any():
            self._env.reset(options={"reset_mask": done.copy()})
        ended = {int(at): bool(terminated[lanes[at]]) for at in np.flatnonzero(done[lanes])}
        return [observations[lane] for lane in lanes], np.asarray(rewards)[lanes].tolist(), ended

    def _split(self, batched: Any) -> list[Any]:
        # Copied, because an environment with copy=False writes the next ones into the same array.
        return list(iterate(self._batched_space, copy.deepcopy(batched)))

    def close(self) -> None:
        if self._owned:
            self._env.close()
