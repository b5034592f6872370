"""What training needs from a source of episodes, and how it keeps to a limit of steps."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from asktell.core.trajectory import Trajectory
from asktell.policies import Policy
from asktell.storage import Record, Recordable

from .agent import Interface

PART_STEPS = 50  # of an episode, between the turns of a coach


class Coach(Protocol):
    """Learns from episodes while they are played, and changes the parameters that play them."""

    def parameters(self, episodes: int) -> np.ndarray:
        """For the next `PART_STEPS` of so many episodes."""

    def explore(self, noise: np.ndarray) -> np.ndarray:
        """What to add to the policy's outputs, from its own independent draws, a row a step."""

    def take(self, parts: list[Trajectory]) -> None:
        """Those steps, for each of the episodes."""


@dataclass(eq=False)
class EpisodeJob(Recordable):
    """One episode for each seed. `xs` has a row of parameters for each, or one row for all.

    With a `coach`, the parameters come from that, and the job is played in this process.
    """

    policy: Policy
    interface: Interface
    xs: np.ndarray
    seeds: Sequence[int]
    sample_actions: bool
    max_steps: int
    coach: Coach | None = None

    def __post_init__(self) -> None:
        if self.xs.strides[0] == 0:  # a broadcast row, which would be copied for each episode
            self.xs = self.xs[:1]

    def to_record(self) -> Record:
        return {
            "policy": self.policy,
            "interface": self.interface,
            "xs": self.xs,
            "seeds": list(self.seeds),
            "sample_actions": self.sample_actions,
            "max_steps": self.max_steps,
        }

    def part(self, start: int, stop: int) -> EpisodeJob:
        xs = self.xs if len(self.xs) == 1 else self.xs[start:stop]
        return replace(self, xs=xs, seeds=self.seeds[start:stop])

    def full_returns(self, episodes: list[Trajectory]) -> np.ndarray:
        """Their returns. One that this job cut before the time limit is taken to go on as it did
        after its first third, since a start often pays in ways that do not last."""
        returns = np.array([episode.total_reward for episode in episodes])
        unplayed = self.interface.max_steps - self.max_steps
        for number, episode in enumerate(episodes):
            if unplayed and len(episode) == self.max_steps and not episode.terminated:
                returns[number] += unplayed * episode.rewards[self.max_steps // 3 :].mean()
        return returns


class JobResult(NamedTuple):
    episodes: list[Trajectory]  # with observations encoded, but not yet normalized
    steps: int  # all that they cost, which may be more than their lengths
    threshold_holds: bool = True  # false if they showed that it was set for other rewards


class EpisodeSource(Protocol):
    """Plays episodes. With workers, it is sent to each of them once."""

    max_steps: int  # of an episode
    wave: int  # the episodes that cost no more steps together than one does alone
    threshold: float | None  # the mean return at which the task counts as solved

    def interface(self, as_index: bool) -> Interface:
        """A new one. `as_index` asks for an index, where an observation is one whole number."""

    def __call__(self, job: EpisodeJob) -> JobResult:
        """An episode should depend on its parameters and its seed alone."""


PlayAll = Callable[[list[EpisodeJob], Callable[[], None]], Iterable[JobResult]]
Listener = Callable[[EpisodeJob, list[Trajectory]], None]


class EpisodeRunner:
    """Plays jobs, never past a limit of steps.

    `play_all` plays jobs on `workers` workers, as `Pool.map` does; by default they are played
    here. `steps` counts every step taken, and `checking_steps` those of them that scored agents.
    `listeners` see each job with its episodes. `chores` are done, once, while the next is played.
    """

    def __init__(
        self, source: EpisodeSource, play_all: PlayAll | None = None, workers: int = 1
    ) -> None:
        self._source, self._play_all, self._workers = source, play_all, workers
        self._threshold = source.threshold
        self.steps = self.checking_steps = 0
        self.listeners: list[Listener] = []
        self.chores: list[Callable[[], None]] = []

    @property
    def learning_steps(self) -> int:
        return self.steps - self.checking_steps

    def target(self, given: float | None) -> float | None:
        """The user's target, or else the source's threshold for as long as it holds."""
        return self._threshold if given is None else given

    def whole_waves(self, episodes: int) -> int:
        return math.ceil(episodes / self._source.wave) * self._source.wave

    def play(self, job: EpisodeJob, until: int) -> list[Trajectory]:
        """The job's episodes, or the first of them that end before `steps` passes `until`."""
        episodes: list[Trajectory] = []
        while len(episodes) < len(job.seeds):
            more = self._play_what_fits(job.part(len(episodes), len(job.seeds)), until)
            if not more:
                break
            episodes += more
        if episodes:
            for listener in self.listeners:
                listener(job, episodes)
        return episodes

    def _play_what_fits(self, job: EpisodeJob, until: int) -> list[Trajectory]:
        wave = self._source.wave
        room = (until - self.steps) // wave
        if room >= job.max_steps:
            return self._share_out(job.part(0, room // job.max_steps * wave))
        if room <= 0:
            return []
        # One more wave may still end by itself in the steps that are left.
        episodes = self._share_out(replace(job.part(0, wave), max_steps=room))
        cut = any(len(episode) == room and not episode.terminated for episode in episodes)
        return [] if cut else episodes

    def _share_out(self, job: EpisodeJob) -> list[Trajectory]:
        play_all = self._play_all if self._play_all and not job.coach else self._play_here
        episodes = []
        for result in play_all(self._parts(job), self._do_chores):
            episodes += result.episodes
            self.steps += result.steps
            if not result.threshold_holds:
                self._threshold = None
        return episodes

    def _play_here(self, jobs: list[EpisodeJob], meanwhile: Callable[[], None]) -> list[JobResult]:
        meanwhile()
        return [self._source(job) for job in jobs]

    def _parts(self, job: EpisodeJob) -> list[EpisodeJob]:
        workers = 1 if job.coach else self._workers
        share = self.whole_waves(math.ceil(len(job.seeds) / workers))
        return [job.part(start, start + share) for start in range(0, len(job.seeds), share)]

    def _do_chores(self) -> None:
        while self.chores:
            self.chores.pop()()


class StepBudget(NamedTuple):
    """What episodes are played with: they end before `until` steps, in a run of `limit`."""

    runner: EpisodeRunner
    rng: np.random.Generator
    until: int
    limit: int

    @property
    def steps_left(self) -> int:
        return self.until - self.runner.steps

    def at_most(self, steps: int) -> StepBudget:
        return StepBudget(
            self.runner, self.rng, min(self.until, self.runner.steps + steps), self.limit
        )

    def play(self, job: EpisodeJob) -> list[Trajectory]:
        return self.runner.play(job, self.until)


def draw_seeds(rng: np.random.Generator, count: int) -> list[int]:
    return rng.integers(2**31, size=count).tolist()
