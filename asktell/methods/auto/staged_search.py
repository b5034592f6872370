"""The algorithm of `Auto`: it runs one stage at a time, and asks its schedule for the next."""

import numpy as np

from asktell.core.algorithm import ONE_SEED_FOR_ALL, Algorithm, Setup, Summary
from asktell.core.generation import Generation, Points
from asktell.core.restarts import spare_steps
from asktell.core.trajectory import Trajectory
from asktell.errors import check_memory

from .discrete_schedule import DiscreteSchedule, suits_discrete_search
from .findings import Findings
from .fit_schedule import FitSchedule
from .schedule import Schedule
from .stages import GlobalStage, Stage

_LARGEST_PADDED_BATCH = 20  # rounds of the workers; in a larger one, idle workers hardly matter


class StagedSearch(Algorithm):
    state_version = 3
    reads_failures = True
    reads_constraints = True

    def __init__(self, setup: Setup, *, workers: int, without: list[str]) -> None:
        super().__init__(setup)
        check_memory(f"batches for {workers:,} workers", 64 * workers * (self.space.dim + 2))
        self.workers, self._asynchronous = workers, setup.asynchronous
        self._findings = Findings(setup)
        kind = FitSchedule if setup.goal == "residuals" else Schedule
        if "discrete" not in without and suits_discrete_search(self.space):
            kind = DiscreteSchedule
        self._schedule = kind(setup, self._findings, workers, without)
        self._stage: Stage | None = None
        self._proposal: Points | None = None  # the stage's own; other points fill idle workers
        self._noise_is_new = False

    # What it can do depends on the stage that is running.

    @property
    def learns_from_any(self) -> bool:  # type: ignore[override]
        stage = self._stage
        return isinstance(stage, GlobalStage) and stage.algorithm.learns_from_any

    @property
    def learns_from_surplus(self) -> bool:  # type: ignore[override]
        return not (self._asynchronous and self.learns_from_any)  # else they join a generation

    @property
    def seed_group(self) -> int:  # type: ignore[override]
        """Until noise is known, a shared seed would hide it."""
        return ONE_SEED_FOR_ALL if self.noisy and isinstance(self._stage, GlobalStage) else 1

    @property
    def first_noise_test(self) -> int:  # type: ignore[override]
        return self._schedule.first_noise_test

    def _sampler(self) -> Algorithm | None:
        """The running algorithm, if it has points to spare and an estimate of its own."""
        return self._stage.algorithm if self._stage and self._stage.is_sampler else None

    # Where it stands.

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._schedule.reopen()
        self.move_to(mean)

    def move_to(self, mean: np.ndarray) -> None:
        self._findings.centre, self._stage, self._proposal = mean, None, None

    def estimate(self) -> np.ndarray:
        sampler = self._sampler()
        return sampler.estimate() if sampler and sampler.noisy else self._findings.centre

    def step_size(self) -> float | None:
        return self._stage.algorithm.step_size() if self._stage else None

    def expect_noise(self) -> None:
        super().expect_noise()
        self._findings.noisy = self._noise_is_new = True
        self._schedule.reopen()

    def set_budget(self, budget: float) -> None:
        super().set_budget(budget)
        self._findings.budget = budget
        self._schedule.reopen()

    def set_workers(self, workers: int) -> None:
        super().set_workers(workers)
        self._schedule.workers = workers
        if self._stage and not self._asynchronous:
            self._stage.algorithm.set_workers(workers)

    def check_trajectory(self, trajectory: Trajectory) -> None:
        self._findings.plays_episodes = True

    def summary(self) -> Summary:
        sampler = self._sampler()
        learned = sampler.summary() if sampler else Summary(self.mean)
        return learned._replace(centre=self.estimate())

    def resume(self, summary: Summary) -> None:
        self._findings.centre = summary.centre
        self._stage = self._schedule.resumed(summary)

    # Proposing.

    def propose(self) -> Points:
        if self._noise_is_new:
            self._stage, self._noise_is_new = self._schedule.under_noise(self._stage), False
        self._stage = self._stage or self._schedule.first()
        points = self._proposal = self._stage.algorithm.propose()
        self.notes += self._schedule.take_notes()
        idle = -len(points) % self.workers
        if idle and len(points) < _LARGEST_PADDED_BATCH * self.workers and not self._asynchronous:
            return np.concatenate([points[:], self._spare_points(idle, self.rng)[:]])
        return points

    def sample(self, count: int, rng: np.random.Generator) -> Points | None:
        if self._asynchronous and not self._sampler():
            return None  # it would teach nothing, and hold a worker that the next step needs
        return self._spare_points(count, rng)

    def _spare_points(self, count: int, rng: np.random.Generator) -> Points:
        if sampler := self._sampler():
            return sampler.sample(count, rng)
        moves = self._findings.local_scales * spare_steps(count, self.space.dim, rng)
        return self.space.evaluated(self._findings.centre + moves)

    # Learning.

    def take_in(self, generation: Generation) -> None:
        self._see(generation)
        self._pass_on(generation)

    def _pass_on(self, generation: Generation) -> None:
        if sampler := self._sampler():
            sampler.take_in(generation)
        if not isinstance(self._stage, GlobalStage):
            self._findings.keep_for_a_model(generation)

    def _see(self, generation: Generation) -> None:
        self._findings.see(generation)
        self._schedule.see(generation)

    def update(self, generation: Generation) -> str | None:
        proposal, self._proposal = self._proposal, None
        self._see(generation)
        if generation.foreign and not self._noise_is_new:
            self._advance(generation)
        elif self._noise_is_new or proposal is None:
            self._pass_on(generation)
        elif len(proposal) < len(generation.losses):
            self._pass_on(generation.part(len(proposal), len(generation.losses)))
            self._advance(generation.part(0, len(proposal)))
        else:
            self._advance(generation)
        self.notes += self._schedule.take_notes()
        return self._schedule.ending

    def _advance(self, generation: Generation) -> None:
        stage = self._stage
        assert stage is not None
        stage.update(generation, self._findings)
        if stage.algorithm.noisy and not self.noisy:
            self.notes += stage.algorithm.notes
            self.expect_noise()
        elif stage.ending:
            self._stage = self._schedule.after(stage)
