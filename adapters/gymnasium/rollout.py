"""Playing episodes: one policy call a time step for all of them."""

from dataclasses import replace
from typing import SupportsFloat

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.policies.distributions import masked
from asktell.storage import make_generator
from asktell.threads import one_thread
from asktell.training.episodes import PART_STEPS, EpisodeJob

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
    actors = _Actors(job)
    rows = job.interface.observations.encode(copies.reset(job.seeds))
    if job.coach is None:
        return _play_on(copies, job, actors, rows, range(job.max_steps))[0]
    parts_of: list[list[Trajectory]] = [[] for _ in job.seeds]
    for start in range(0, job.max_steps, PART_STEPS):
        running, times = actors.running, range(start, min(start + PART_STEPS, job.max_steps))
        actors.use(job.coach.parameters(len(running))[None])
        parts, rows = _play_on(copies, job, actors, rows, times)
        for number, part in zip(running, parts):
            parts_of[number].append(replace(part))  # a copy, since the coach may change its own
        job.coach.take(parts)
        if not len(rows):
            break
    return list(map(_joined, parts_of))


def _play_on(
    copies: EnvCopies, job: EpisodeJob, actors: _Actors, rows: np.ndarray, times: range
) -> tuple[list[Trajectory], np.ndarray]:
    """What the running episodes do at `times`, and the observations of those that then go on."""
    encode, decode = job.interface.observations.encode, job.interface.actions.decode
    log = _StepLog()
    for time in times:
        running = actors.running
        masks = _masks(copies, job, running)
        actions = actors.act(rows, masks, time)
        observations, rewards, ended = copies.step(running, decode(actions))
        log.add(running, rows, masks, actions, rewards)
        rows = encode(observations)
        if ended:
            for at in (at for at in ended if not ended[at]):
                log.cut_short(running[at], rows[at], _masks(copies, job, [running[at]]))
            kept = [at for at in range(len(running)) if at not in ended]
            rows = rows[kept]
            if not kept:
                return log.episodes(), rows
            actors.keep(kept)
    for number, row in zip(actors.running, rows):
        log.cut_short(number, row, _masks(copies, job, [number]))
    return log.episodes(), rows


def _joined(parts: list[Trajectory]) -> Trajectory:
    """The episode, without its masks. Each part begins where the one before it ends."""
    seen = [part.observations[:-1] for part in parts[:-1]] + [parts[-1].observations]
    actions = np.concatenate([part.actions for part in parts])
    rewards = np.concatenate([part.rewards for part in parts])
    return Trajectory(np.concatenate(seen), actions, rewards, parts[-1].terminated)


def _masks(copies: EnvCopies, job: EpisodeJob, numbers: list[int]) -> np.ndarray | None:
    layout = job.interface.actions
    if layout.choices is not None:
        masks = copies.masks(numbers)
        for mask in masks:
            if mask is not None:
                return layout.encode_masks(masks)
    return None


class _Actors:
    """The policies of a job's episodes. `running` numbers those that have not ended."""

    def __init__(self, job: EpisodeJob) -> None:
        self._job, self._distribution = job, job.policy.distribution
        self.running = list(range(len(job.seeds)))
        self.use(job.xs)
        # A stream of its own: the environment's generator starts from the bare seed.
        sampled = job.seeds if job.sample_actions else ()
        self._rngs = [make_generator([int(seed), 1]) for seed in sampled]

    def use(self, xs: np.ndarray) -> None:
        """Go on with a row of parameters for each running episode, or with one row for all."""
        model = self._job.policy.model
        weights, spreads = np.hsplit(
            np.broadcast_to(xs, (len(self.running), xs.shape[1])), [model.size]
        )
        self._players, self._spreads = model.players(weights), dict(zip(self.running, spreads))

    def act(self, rows: np.ndarray, masks: np.ndarray | None, time: int) -> np.ndarray:
        outputs = self._players.step(self._job.interface.normalized(rows))
        if self._rngs:
            if time % _NOISE_STEPS == 0:
                self._noise = np.stack([self._draw(number) for number in self.running], axis=1)
            outputs += self._noise[time % _NOISE_STEPS]
        if masks is not None:
            outputs = masked(outputs, self._distribution.read_masks(masks))
        return self._distribution.mode(outputs)

    def _draw(self, number: int) -> np.ndarray:
        noise = self._distribution.noise(self._spreads[number], self._rngs[number], _NOISE_STEPS)
        return self._job.coach.explore(noise) if self._job.coach else noise

    def keep(self, positions: list[int]) -> None:
        self.running = [self.running[at] for at in positions]
        if self._rngs:
            self._noise = self._noise[:, positions]
        self._players.keep(positions)


class _StepLog:
    """The steps of several episodes in the order of time, sorted into episodes at the end."""

    def __init__(self) -> None:
        self._numbers: list[int] = []
        self._rows: list[np.ndarray] = []
        self._actions: list[np.ndarray] = []
        self._rewards: list[SupportsFloat] = []
        self._masks: dict[int, np.ndarray] = {}  # by their first step, where there were any
        self._last: dict[int, tuple[np.ndarray, np.ndarray | None]] = {}

    def add(
        self,
        numbers: list[int],
        rows: np.ndarray,
        masks: np.ndarray | None,
        actions: np.ndarray,
        rewards: list[SupportsFloat],
    ) -> None:
        if masks is not None:
            self._masks[len(self._numbers)] = masks
        self._numbers += numbers
        self._rows.append(rows)
        self._actions.append(actions)
        self._rewards += rewards

    def cut_short(self, number: int, row: np.ndarray, mask: np.ndarray | None) -> None:
        """Note where an episode would have gone on. An empty mask there says nothing."""
        self._last[number] = row, mask if mask is not None and mask.any() else None

    def episodes(self) -> list[Trajectory]:
        rows, actions = np.concatenate(self._rows), np.concatenate(self._actions)
        rewards = np.array(self._rewards)
        order = np.argsort(self._numbers, kind="stable")
        numbers, lengths = np.unique(self._numbers, return_counts=True)
        masks, episodes = self._all_masks(), []
        for number, steps in zip(numbers.tolist(), np.split(order, np.cumsum(lengths)[:-1])):
            last, last_mask = self._last.get(number, (None, None))
            seen = rows[steps] if last is None else np.concatenate([rows[steps], [last]])
            allowed = None if masks is None else masks[steps]
            if allowed is not None and last is not None:
                last_mask = np.ones_like(allowed[:1]) if last_mask is None else last_mask
                allowed = np.concatenate([allowed, last_mask])
            episodes.append(Trajectory(seen, actions[steps], rewards[steps], last is None, allowed))
        return episodes

    def _all_masks(self) -> np.ndarray | None:
        if not self._masks:
            return None
        width = next(iter(self._masks.values())).shape[1]
        joined = np.ones((len(self._numbers), width), bool)
        for first, masks in self._masks.items():
            joined[first : first + len(masks)] = masks
        return joined
