"""Playing episodes: one policy call a time step for all of them."""

from typing import SupportsFloat

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.storage import make_generator
from asktell.threads import one_thread
from asktell.training.episodes import EpisodeJob

from .copies import EnvCopies

_NOISE_STEPS = 64  # action noise is drawn this far ahead


@one_thread
def play(copies: EnvCopies, job: EpisodeJob) -> list[Trajectory]:
    """The job's episodes, with observations not yet normalized.

    An episode depends on its parameters and its seed alone, never on which others are played.
    """
    starts = range(0, len(job.seeds), copies.width)
    parts = (job.part(start, start + copies.width) for start in starts)
    return [episode for part in parts for episode in _play_together(copies, part)]


def _play_together(copies: EnvCopies, job: EpisodeJob) -> list[Trajectory]:
    encode, decode = job.interface.observations.encode, job.interface.actions.decode
    actors, log = _Actors(job), _StepLog()
    rows = encode(copies.reset(job.seeds))
    for time in range(job.max_steps):
        running, actions = actors.running, actors.act(rows, time)
        observations, rewards, ended = copies.step(running, decode(actions))
        log.add(running, rows, actions, rewards)
        rows = encode(observations)
        if ended:
            log.last_rows |= {running[at]: rows[at] for at in ended if not ended[at]}
            kept = [at for at in range(len(running)) if at not in ended]
            if not kept:
                return log.episodes()
            actors.keep(kept)
            rows = rows[kept]
    log.last_rows |= dict(zip(actors.running, rows))
    return log.episodes()


class _Actors:
    """The policies of a job's episodes. `running` numbers those that have not ended."""

    def __init__(self, job: EpisodeJob) -> None:
        self._job, self._distribution = job, job.policy.distribution
        xs = np.broadcast_to(job.xs, (len(job.seeds), job.xs.shape[1]))
        self._weights, self._spreads = np.hsplit(xs, [job.policy.model.size])
        self._outputs_for = job.policy.model.population(self._weights)
        self.running = list(range(len(xs)))
        # A stream of its own: the environment's generator starts from the bare seed.
        sampled = job.seeds if job.sample_actions else ()
        self._rngs = [make_generator([int(seed), 1]) for seed in sampled]

    def act(self, rows: np.ndarray, time: int) -> np.ndarray:
        outputs = self._outputs_for(self._job.interface.normalized(rows))
        if self._rngs:
            if time % _NOISE_STEPS == 0:
                self._noise = np.stack([self._draw(number) for number in self.running], axis=1)
            outputs += self._noise[time % _NOISE_STEPS]
        return self._distribution.mode(outputs)

    def _draw(self, number: int) -> np.ndarray:
        return self._distribution.noise(self._spreads[number], self._rngs[number], _NOISE_STEPS)

    def keep(self, positions: list[int]) -> None:
        self.running = [self.running[at] for at in positions]
        if self._rngs:
            self._noise = self._noise[:, positions]
        is_shared = len(self._job.xs) == 1  # a slice of a broadcast row is not copied
        weights = self._weights[: len(positions)] if is_shared else self._weights[self.running]
        self._outputs_for = self._job.policy.model.population(weights)


class _StepLog:
    """The steps of several episodes in the order of time, sorted into episodes at the end."""

    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._rows: list[np.ndarray] = []
        self._actions: list[np.ndarray] = []
        self._rewards: list[SupportsFloat] = []
        self.last_rows: dict[int, np.ndarray] = {}  # of the episodes that were cut short

    def add(
        self,
        numbers: list[int],
        rows: np.ndarray,
        actions: np.ndarray,
        rewards: list[SupportsFloat],
    ) -> None:
        self._numbers += numbers
        self._rows.append(rows)
        self._actions.append(actions)
        self._rewards += rewards

    def episodes(self) -> list[Trajectory]:
        rows, actions = np.concatenate(self._rows), np.concatenate(self._actions)
        rewards = np.array(self._rewards)
        order = np.argsort(self._numbers, kind="stable")
        ends = np.cumsum(np.bincount(self._numbers))
        episodes = []
        for number, steps in enumerate(np.split(order, ends[:-1])):
            last = self.last_rows.get(number)
            seen = rows[steps] if last is None else np.concatenate([rows[steps], [last]])
            episodes.append(Trajectory(seen, actions[steps], rewards[steps], last is None))
        return episodes
