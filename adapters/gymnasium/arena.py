"""Episodes for a training run: in this process or in workers, and never past a step limit."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from asktell.core.trajectory import Trajectory

from .player import Player
from .rollout import Job

Outcome = tuple[list[Trajectory], int]


class Arena:
    """`run_all` plays a list of jobs, on `workers` workers. `steps` counts every step taken."""

    def __init__(
        self, player: Player, run_all: Callable[[list[Job]], Iterable[Outcome]], workers: int
    ) -> None:
        self._run_all, self._workers = run_all, workers
        # The episodes that cost no more together than one does alone.
        self.wave = player.lanes.width if player.lanes.steps_all else 1
        self.steps = 0

    def whole_waves(self, episodes: int) -> int:
        return math.ceil(episodes / self.wave) * self.wave

    def play(self, job: Job, until: int) -> list[Trajectory]:
        """The job's episodes, or the first of them that end before `steps` passes `until`."""
        episodes: list[Trajectory] = []
        while len(episodes) < len(job.seeds):
            room = (until - self.steps) // self.wave
            if room >= job.max_steps:
                safe = room // job.max_steps * self.wave
                episodes += self._share_out(job.part(len(episodes), len(episodes) + safe))
                continue
            if room <= 0:
                break
            rest = job.part(len(episodes), len(episodes) + self.wave)
            hurried = self._share_out(replace(rest, max_steps=room))
            if any(len(episode) == room and not episode.terminated for episode in hurried):
                break
            episodes += hurried
        return episodes

    def _share_out(self, job: Job) -> list[Trajectory]:
        share = self.whole_waves(math.ceil(len(job.seeds) / self._workers))
        parts = [job.part(start, start + share) for start in range(0, len(job.seeds), share)]
        episodes = []
        for played, steps in self._run_all(parts):
            episodes += played
            self.steps += steps
        return episodes
