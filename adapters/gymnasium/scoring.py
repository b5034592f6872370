"""Scoring an agent on fresh episodes, with no more of them than the question needs."""

import contextlib
import copy
import math
import sys

import gymnasium
import numpy as np

from asktell.errors import check_count
from asktell.storage import Savable, make_generator

from .agent import Agent
from .arena import Arena
from .lanes import Source
from .player import Player
from .rollout import Job

EPISODES_TO_CONFIRM = 20
_SCREENS = {1: 0, 4: 0, 10: 0.75}  # episodes: the standard errors of room needed to go on
_STANDARD_ERRORS = 2  # by which the mean must clear the target


class Score(Savable):
    """An agent's returns on episodes that it did not learn from."""

    def __init__(self, agent: Agent, method: str = "") -> None:
        self.agent, self.method = agent, method
        self.returns: list[float] = []
        self.steps = 0

    @property
    def mean(self) -> float:
        return sum(self.returns) / len(self.returns) if self.returns else math.nan

    @property
    def standard_error(self) -> float:
        if len(self.returns) < 2 or not math.isfinite(self.mean):
            return math.nan
        return float(np.std(self.returns, ddof=1)) / math.sqrt(len(self.returns))

    @property
    def rank(self) -> float:
        """For comparing scores: the mean, or the worst possible without one."""
        return -math.inf if math.isnan(self.mean) else self.mean

    def confirms(self, target: float | None) -> bool:
        enough = len(self.returns) >= EPISODES_TO_CONFIRM
        lower_bound = self.mean - _STANDARD_ERRORS * self.standard_error
        return enough and target is not None and lower_bound >= target

    def extend(self, episodes: int, arena: Arena, rng: np.random.Generator, until: int) -> bool:
        """Play until there are `episodes` returns; false if the steps ran out first."""
        missing = arena.whole_waves(max(episodes - len(self.returns), 0))
        agent, seeds = self.agent, rng.integers(2**31, size=missing).tolist()
        limit = agent.interface.max_steps
        job = Job(agent.policy, agent.interface, agent.x[None], seeds, False, limit)
        before = arena.steps
        self.returns += [episode.total_reward for episode in arena.play(job, until)]
        self.steps += arena.steps - before
        return len(self.returns) >= episodes

    def test(self, target: float, arena: Arena, rng: np.random.Generator, until: int) -> None:
        """Play until the target is confirmed, unlikely, or too close to settle cheaply."""
        for episodes, room in _SCREENS.items():
            if not self.extend(episodes, arena, rng, until):
                return
            if not self.mean - room * np.nan_to_num(self.standard_error) >= target:
                return
        episodes = EPISODES_TO_CONFIRM
        while self.extend(episodes, arena, rng, until) and not self.confirms(target):
            if not self.mean > target:
                return
            growth = (_STANDARD_ERRORS * self.standard_error / (self.mean - target)) ** 2
            if not (growth - 1) * self.steps < arena.steps / 3:
                return
            episodes = math.ceil(1.5 * len(self.returns))


def evaluate(
    agent: Agent,
    env: Source | None = None,
    *,
    episodes: int = EPISODES_TO_CONFIRM,
    seed: int | None = None,
    max_steps: int | None = None,
) -> Score:
    """Score `agent` on `env`, which by default is the one that it was trained on."""
    episodes = check_count("episodes", episodes)
    if env is None:
        env, max_steps = own_env_id(agent), max_steps or agent.interface.max_steps
    with contextlib.closing(Player(env, max_steps)) as player:
        ours, theirs = copy.copy(agent.interface), player.interface(as_index=False)
        for part in ("observations", "actions"):
            if vars(ours)[part].signature() != vars(theirs)[part].signature():
                raise ValueError(f"this environment's {part} are not those of the agent's")
        ours.max_steps = player.max_steps
        score = Score(Agent(agent.policy, agent.x, ours))
        arena = Arena(player, lambda jobs: map(player, jobs), workers=1)
        score.extend(episodes, arena, make_generator(seed), until=sys.maxsize)
    return score


def own_env_id(agent: Agent) -> str:
    # An id such as "module:Name" makes Gymnasium import the module: a file must not cause that.
    name = agent.interface.env_id
    if name is None or ":" in name or name not in gymnasium.registry:
        raise ValueError(
            f"the agent was trained on {repr(name) if name else 'an environment'}, which is not "
            "in Gymnasium's registry; name the environment (--env on the command line)"
        )
    return name
