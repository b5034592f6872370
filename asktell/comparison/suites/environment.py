"""A Gymnasium environment."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
from numpy.typing import DTypeLike
lazy import gymnasium

from asktell.comparison.problem import Problem
from asktell.core.batch import Batch
from asktell.core.trajectory import Trajectory
from asktell.errors import check_count
from asktell.policies import Policy
lazy from asktell.adapters.gymnasium import GymTask
lazy from asktell.adapters.gymnasium.registry import with_kwargs

from .base import (
    DEFAULT_REPEATS,
    SEED_LIMIT,
    Budget,
    Case,
    Seeds,
    Suite,
    make_cases,
    make_title,
    read_sigma,
)

# Of random play, to learn the scales of the observations. Only their order of magnitude matters.
_SCALING_EPISODES = 5


class Environment(Suite):
    """The return of one episode of a policy."""

    sign = -1.0
    noisy = True

    def __init__(
        self,
        env: str | Callable[..., gymnasium.Env],
        seeds: Seeds,
        budget: Budget,
        *,
        env_kwargs: Mapping[str, object] | None = None,
        hidden: int | Sequence[int] = (),
        sigma: float | None = None,
        repeats: int = DEFAULT_REPEATS,
    ) -> None:
        self._env = with_kwargs(env, env_kwargs)
        self._hidden = hidden
        self.repeats = check_count("repeats", repeats)
        self._sigma = read_sigma(sigma)
        name = env if isinstance(env, str) else getattr(env, "__name__", "environment")
        with self._task() as task:
            self.cases = make_cases([name], [len(task.x0)], seeds, budget)
        self.title = make_title(name, self.cases, budget)
        self.identity = [env, env_kwargs, hidden, sigma, repeats]

    def _task(self) -> contextlib.closing[GymTask]:
        return contextlib.closing(GymTask(self._env, self._hidden))

    @contextlib.contextmanager
    def open(self, case: Case) -> Iterator[Problem]:
        rng = np.random.default_rng(case.seed)
        seed, *judging_seeds = rng.integers(1, SEED_LIMIT, 1 + self.repeats).tolist()
        edge = np.full(case.dim, np.inf)
        with self._task() as task:
            episodes = _SeededEpisodes(task, rng)
            yield Problem(
                episodes.loss,
                task.x0,
                -edge,
                edge,
                seed,
                self._sigma,
                judge=lambda x: episodes.losses(x, judging_seeds),
                episodes=episodes,
            )


class _SeededEpisodes:
    """The episodes of one run. The k-th new seed is the same for every method.

    So are the scales of the observations, which are learned first and then frozen: running
    statistics would make the function depend on who has called it.
    """

    def __init__(self, task: GymTask, rng: np.random.Generator) -> None:
        self._task, self._rng = task, rng
        self._seeds: dict[int, int] = {}
        seeds = [self._new_seed() for _ in range(_SCALING_EPISODES)]
        self._play(_Request(task.x0, seeds, sample_actions=True, generation=0))

    @property
    def policy(self) -> Policy:
        return self._task.policy

    def play(self, x: np.ndarray, key: int, sample_actions: bool) -> Trajectory:
        if key not in self._seeds:
            self._seeds[key] = self._new_seed()
        return self._play(_Request(x, [self._seeds[key]], sample_actions))[0]

    def loss(self, x: np.ndarray) -> float:
        return self.losses(x, [self._new_seed()])[0]

    def losses(self, x: np.ndarray, seeds: list[int]) -> list[float]:
        episodes = self._play(_Request(x, seeds, sample_actions=False))
        return [-float(episode.total_reward) for episode in episodes]

    def _play(self, request: _Request) -> list[Trajectory]:
        return self._task(cast(Batch, request))

    def _new_seed(self) -> int:
        return int(self._rng.integers(SEED_LIMIT))


@dataclasses.dataclass
class _Request:
    """One parameter vector with several seeds, in the form of the batch that a task takes."""

    x: np.ndarray
    seeds: list[int]
    sample_actions: bool
    generation: int = 1  # a task takes up new statistics only when this changes

    def __array__(self, dtype: DTypeLike = None, copy: bool | None = None) -> np.ndarray:
        return np.tile(np.asarray(self.x, dtype), (len(self.seeds), 1))
