"""Playing episodes: one policy call a time step for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.policies import Policy
from asktell.storage import make_generator
from asktell.threads import one_thread

from .agent import Interface
from .lanes import Lanes

_NOISE_STEPS = 64  # action noise is drawn this far ahead


@dataclass
class Job:
    """One episode for each seed. `xs` has a row for each, or one row for all."""

    policy: Policy
    interface: Interface
    xs: np.ndarray
    seeds: Sequence[int]
    sample: bool
    max_steps: int

    def __post_init__(self) -> None:
        if self.xs.strides[0] == 0:  # a broadcast row, which would be copied for each episode
            self.xs = self.xs[:1]

    def part(self, start: int, stop: int) -> "Job":
        xs = self.xs if len(self.xs) == 1 else self.xs[start:stop]
        return Job(
            self.policy, self.interface, xs, self.seeds[start:stop], self.sample, self.max_steps
        )


@one_thread
def play(lanes: Lanes, job: Job) -> list[Trajectory]:
    """The job's episodes, with observations not yet normalized.

    An episode depends on its parameters and its seed alone, never on which others are played.
    """
    starts = range(0, len(job.seeds), lanes.width)
    waves = (job.part(start, start + lanes.width) for start in starts)
    return [episode for wave in waves for episode in _play_wave(lanes, wave)]


def _play_wave(lanes: Lanes, job: Job) -> list[Trajectory]:
    model, distribution = job.policy.model, job.policy.distribution
    encode, decode = job.interface.observations.encode, job.interface.actions.decode
    normalized, count = job.interface.normalized, len(job.seeds)
    xs = np.broadcast_to(job.xs, (count, job.xs.shape[1]))
    # A stream of its own: the environment's generator starts from the bare seed.
    rngs = [make_generator([int(seed), 1]) for seed in job.seeds] if job.sample else []

    running = list(range(count))
    rows = encode(lanes.reset(job.seeds))
    outputs_for = model.population(xs[:, : model.size])
    played: list[int] = []
    all_rows, all_actions, all_rewards = [], [], []
    last_rows: dict[int, Any] = {}  # of the episodes that were cut short
    for time in range(job.max_steps):
        outputs = outputs_for(normalized(rows))
        if rngs:
            if time % _NOISE_STEPS == 0:
                own = xs[:, model.size :]
                draws = [
                    distribution.noise(own[lane], rngs[lane], _NOISE_STEPS) for lane in running
                ]
                noise = np.stack(draws, axis=1)
            outputs += noise[time % _NOISE_STEPS]
        actions = distribution.mode(outputs)
        observations, rewards, ended = lanes.step(running, decode(actions))
        played += running
        all_rows.append(rows)
        all_actions.append(actions)
        all_rewards += rewards
        rows = encode(observations)
        if ended:
            last_rows |= {running[at]: rows[at] for at in ended if not ended[at]}
            kept = [at for at in range(len(running)) if at not in ended]
            running, rows = [running[at] for at in kept], rows[kept]
            if not running:
                break
            if rngs:
                noise = noise[:, kept]
            left = xs[: len(running)] if len(job.xs) == 1 else xs[running]
            outputs_for = model.population(left[:, : model.size])
    last_rows |= dict(zip(running, rows))

    seen, chosen, paid = (
        np.concatenate(all_rows),
        np.concatenate(all_actions),
        np.array(all_rewards),
    )
    by_lane = np.split(np.argsort(played, kind="stable"), np.cumsum(np.bincount(played))[:-1])
    return [
        _episode(seen[taken], chosen[taken], paid[taken], last_rows.get(lane))
        for lane, taken in enumerate(by_lane)
    ]


def _episode(rows: np.ndarray, actions: np.ndarray, rewards: np.ndarray, last: Any) -> Trajectory:
    observations = rows if last is None else np.concatenate([rows, [last]])
    return Trajectory(observations, actions, rewards, terminated=last is None)
