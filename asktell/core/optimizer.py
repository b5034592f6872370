"""The ask/tell protocol: the books that every method shares."""

import math
import os
from typing import Any

import numpy as np

from asktell import arrays, storage
from asktell.arrays import Array
from asktell.errors import BudgetExhausted, check_count
from asktell.spaces.named import read_space

from .batch import Batch, Origin
from .ledger import Arrivals, Entry, Generation, Ledger
from .limits import Limits
from .method import Method
from .noise import NoisyEstimate
from .outcomes import read_constraints, read_results
from .restarts import Restarts, fresh_start
from .result import HISTORY_VARIABLES, Record, Result, Verdict
from .warm_start import read_warm_start

_EMPTY_TELLS_ALLOWED = 100_000


class Optimizer(Method):
    """Proposes candidates with `ask` and learns from their results with `tell`.

    The options are described in docs/protocol.md and docs/problems.md.
    """

    def __init__(
        self,
        x0: Any,
        *,
        seed: int | np.random.Generator | None = None,
        budget: int | None = None,
        target: float | None = None,
        maximize: bool = False,
        bounds: Any = None,
        sigma: Any = None,
        noisy: bool = False,
        restarts: int | str | None = None,
        guesses: Any = None,
        warm_start: Any = None,
        max_time: float | None = None,
        patience: int | None = None,
        asynchronous: bool = False,
        **unknown: Any,
    ) -> None:
        self._check_options(unknown)
        space = self._space = read_space(x0, bounds, self._keeps_array_type)
        self.maximize = bool(maximize) or self._needs_trajectories
        self.noisy = bool(noisy) or self._needs_trajectories
        self._limits = Limits(budget, target, max_time, patience)
        self._restarts = Restarts(restarts)
        if seed is not None and not isinstance(seed, np.random.Generator):
            seed = check_count("seed", seed, 0)
        seeds = np.random.default_rng(seed).integers(2**62, size=3).tolist()
        self._rng, self._surplus_rng = map(storage.make_generator, seeds[:2])
        spread = space.default_sigma() if sigma is None else space.lengths(sigma, "sigma")
        self._mean, self._sigma0 = space.start, arrays.like(spread, space.start)
        self._guesses, self._earlier = read_warm_start(space, guesses, warm_start, self._sign)

        self._ledger = Ledger(Origin(space, seeds[2], self._needs_trajectories))
        self._record = Record(space.rows(space.start[None])[0])
        self._noise = NoisyEstimate()
        self._arrivals = Arrivals() if asynchronous else None
        self._constraint_count: int | None = None
        self._takes_episodes: bool | None = self._needs_trajectories or None
        self._open: Entry | None = None  # what must come back before anything new is proposed
        self._generation = 0
        self._last_size = 0
        self._empty_tells = 0
        self._stopped: str | None = None
        self._notes: list[str] = []

    def ask(self, n: int | None = None) -> Batch:
        """What the method can use now, or up to `n` candidates. Never blocks."""
        ledger, limits = self._ledger, self._limits
        room = limits.budget - ledger.asked
        if n is not None:
            n = check_count("n", n, 0)
        if room <= 0:
            raise BudgetExhausted(f"all {limits.budget} evaluations of the budget have been asked")
        if limits.max_time is not None:
            limits.tick()
        if n == 0:
            return Batch(ledger.origin, ())
        entry = self._open or self._open_next()
        room = room if n is None else min(n, room)
        runs = [ledger.hand_out(entry, room)] if entry.asked < entry.size else []
        if n is not None and (more := int(room) - (runs[0][2] - runs[0][1] if runs else 0)):
            # A generator of its own, so that surplus candidates leave the search as it was.
            own, self._rng = self._rng, self._surplus_rng
            try:
                points = self._sample(more)
            finally:
                self._rng = own
            if points is not None:
                surplus = ledger.open(points, "surplus", self._generation, 1)
                runs.append(ledger.hand_out(surplus, more))
        return Batch(ledger.origin, tuple(runs))

    def tell(self, batch: Batch, results: Any, constraints: Any = None) -> None:
        """Report on any part of a batch. `constraints` are at most 0 where they are met."""
        self._ledger.check(batch)
        values, episodes = read_results(results, batch)
        if not batch.runs:
            return self._notice_empty_tell()
        if constraints is not None:
            constraints = read_constraints(constraints, len(values), self._constraint_count)
            values = np.where(np.isnan(constraints).any(axis=1), np.nan, values)
        kind = (episodes is not None, 0 if constraints is None else constraints.shape[1])
        if episodes is not None or kind != (self._takes_episodes, self._constraint_count):
            self._accept_kind(values, episodes, kind[1])

        self._empty_tells = 0
        if self._limits.max_time is not None:
            self._limits.tick()
        losses = np.negative(values, dtype=float) if self.maximize else values
        episodes = episodes if self._needs_trajectories else None
        entries, stop_at = self._ledger.entries, 0
        for draw, start, stop in batch.runs:
            part = slice(stop_at, stop_at := stop_at + stop - start)
            entry = entries[draw.key]
            table = None if constraints is None else constraints[part]
            entry.fill(start, stop, losses[part], episodes and episodes[part], table)
            entry.failures += self._record.add(draw, start, entry.losses[start:stop], table)
            if not entry.missing:
                del entries[draw.key]
            if self._arrivals is not None and self._learns_from_any and entry.role in _SAMPLED:
                self._arrivals.add(entry, start, stop)
            elif entry is self._open and not entry.missing:
                self._close(entry)
        if self._arrivals is not None:
            self._learn_from_arrivals(self._arrivals)

    @property
    def pending(self) -> Batch:
        """The candidates that were asked and not yet told."""
        return self._ledger.pending()

    @property
    def evaluations(self) -> int:
        return self._record.evaluations

    @property
    def budget(self) -> int | None:
        """Set it to go on with a larger one."""
        return None if self._limits.budget == math.inf else int(self._limits.budget)

    @budget.setter
    def budget(self, budget: int | None) -> None:
        if budget is not None:
            check_count("budget", budget, max(1, self._ledger.asked))
        self._limits.set_budget(budget)
        self._budget_changed()

    @property
    def max_time(self) -> float | None:
        """Seconds that the run may take; set it to go on for longer."""
        return self._limits.max_time

    @max_time.setter
    def max_time(self, seconds: float | None) -> None:
        self._limits.set_max_time(seconds)

    @property
    def remaining(self) -> float:
        """How many candidates may still be asked; infinite without a budget."""
        return self._limits.budget - self._ledger.asked

    @property
    def x(self) -> Any:
        """The method's own estimate of the optimum. It can be set between generations."""
        return self._space.value(self._space.rows(self._estimate()[None])[0])

    @x.setter
    def x(self, value: Any) -> None:
        if self._open is not None:
            raise RuntimeError("x can be set only between generations: tell the rest of this one")
        self._move_to(self._space.point(value, "x"))
        self._noise.measured = None

    @property
    def stop_reason(self) -> str | None:
        """`None`, or why the run should end."""
        record, goal = self._record, self._goal
        if goal is not None:
            seen = record.best.loss <= goal and not record.best.violation
            if self._noise.reached(goal) if self.noisy else seen:
                return "target reached"
        improved_at = self._noise.improved_at if self.noisy else record.improved_at
        reason = self._stopped or self._limits.reason(record.evaluations, improved_at)
        if reason is None:
            return None
        if record.failures == record.evaluations > 0:
            return "no evaluation succeeded"
        return f"{reason}; nothing feasible was found" if record.best.violation else reason

    def stop(self, reason: str = "stopped by the caller") -> None:
        self._stopped = reason

    @property
    def result(self) -> Result:
        record, now = self._record, self._verdict()
        succeeded = record.failures < record.evaluations
        return Result(
            x=self._space.value(now.row),
            value=self._sign * now.loss,
            standard_error=now.error,
            feasible=not now.violation and (succeeded or not self._constraint_count),
            evaluations=record.evaluations,
            failures=record.failures,
            stop_reason=self.stop_reason,
            notes=list(self._notes),
            history=record.progress(now, self._step_size(), self._sign),
            names=self._space.names(HISTORY_VARIABLES),
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state, atomically. `asktell.load` resumes from it exactly."""
        storage.save(self, path)

    @property
    def _sign(self) -> float:
        return -1.0 if self.maximize else 1.0

    @property
    def _goal(self) -> float | None:
        return None if self._limits.target is None else self._sign * self._limits.target

    def _recommended_point(self) -> Array:
        return self._estimate() if self._noise.anchor is None else self._noise.anchor

    def _verdict(self) -> Verdict:
        # Until a generation has had a feasible candidate, the estimate may not be feasible.
        unanchored = self._constraint_count and self._noise.anchor is None
        if not self.noisy or unanchored or self._record.best.violation:
            return self._record.best
        row = self._space.rows(self._recommended_point()[None])[0]
        return self._noise.verdict(row, self._open)

    def _notice_empty_tell(self) -> None:
        self._empty_tells += 1
        if self._empty_tells > _EMPTY_TELLS_ALLOWED:
            raise RuntimeError(
                f"this loop cannot end: the method waits for {len(self.pending)} earlier "
                "candidates; evaluate opt.pending and tell it"
            )

    def _accept_kind(self, values: np.ndarray, episodes: Any, constraint_count: int) -> None:
        """Raise if the results differ in kind from earlier ones; the first ones settle it."""
        if episodes is None and np.isnan(values).all():
            return
        if self._needs_trajectories and episodes is None:
            raise TypeError(
                f"{type(self).__name__} learns from what happened in an episode, so it needs a "
                "Trajectory(observations, actions, rewards) for each candidate, not a number; "
                "for plain numbers use CMAES, CEM, GaussianES or FiniteDifference"
            )
        if self._takes_episodes not in (None, episodes is not None):
            raise TypeError("one optimizer takes either numbers or trajectories, not both")
        if self._constraint_count and not constraint_count:
            raise ValueError("earlier results came with constraint values; these need them too")
        for episode in episodes or ():
            if episode is not None:
                self._check_trajectory(episode)
        self._takes_episodes, self._constraint_count = episodes is not None, constraint_count
        if episodes is not None:
            self.maximize = True
            if not self.noisy:
                self.noisy = True
                self._expect_noise()

    def _open_next(self) -> Entry:
        ledger, repeats = self._ledger, 0
        if self.noisy:
            ending = self._converged is not None and self._stopped is None
            repeats = self._noise.repeats_wanted(
                ledger.asked, self._limits.budget, self._last_size, self._goal, ending
            )
        if self._guesses is not None:
            self._open = ledger.open(self._guesses, "guesses", self._generation, self._seed_group)
            self._guesses = None
        elif repeats:
            point = self._recommended_point()
            points = arrays.namespace(point).broadcast_to(point, (repeats, len(point)))
            self._open = ledger.open(points, "repeats", self._generation, 1)
        else:
            self._open = ledger.open(
                self._propose(), "generation", self._generation, self._seed_group
            )
            self._last_size = self._open.size
        return self._open

    def _close(self, entry: Entry) -> None:
        self._open = None
        if entry.role == "generation":
            self._learn(entry, entry.failures == entry.size)
        elif entry.role == "guesses":
            self._begin_at_best(entry)
        else:
            self._noise.measure(entry)
            self._after_convergence()

    def _learn(self, generation: Generation, all_failed: bool) -> None:
        record = self._record
        self._generation += 1
        self._limits.count_generation(len(generation.losses), all_failed)
        if self.noisy:
            self._noise.observe(generation, self._proposes_mean, record.evaluations)
        self._digest(generation, all_failed)
        if record.evaluations >= record.next_entry:
            record.log(self._verdict(), self._step_size())
        if not self.noisy:  # under noise, the recommendation is measured first
            self._after_convergence()

    def _learn_from_arrivals(self, arrivals: Arrivals) -> None:
        """The asynchronous mode: a generation is whichever results come in first."""
        while self._learns_from_any and self._open and self._open.role == "generation":
            if len(arrivals) < self._last_size and self._open.missing:
                return
            self._ledger.abandon(self._open)
            self._open = None
            if len(arrivals) >= self._last_size:
                generation = arrivals.take(self._last_size)
                self._learn(generation, bool(np.isnan(generation.losses).all()))

    def _begin_at_best(self, guesses: Entry) -> None:
        if guesses.failures < guesses.size:
            if self._earlier is not None:
                self._remember(*self._earlier)
            self._remember(guesses.points, guesses.losses)
            self._start(guesses.points[guesses.best()[0]], self._sigma0, 1)
        self._earlier = None

    def _after_convergence(self) -> None:
        if self._converged is None or self._stopped is not None:
            return
        if not self._restarts.left:
            self._stopped = self._converged
            return
        growth, narrowing = self._restarts.next_run(self.evaluations, self._rng)
        self._note(f"restart after: {self._converged}")
        self._converged = self._lagrangian = None
        self._noise.restart()
        self._forget_late_results()
        mean = fresh_start(self._space, self._space.start, self._sigma0, self._rng)
        self._start(mean, narrowing * self._sigma0, growth)

    def _forget_late_results(self) -> None:
        if self._arrivals is not None:
            self._arrivals.drop_before(self._generation)

    def _note(self, text: str) -> None:
        """Add to `result.notes`, which keeps the first 40 and the latest."""
        self._notes[40:] = [f"{self.evaluations}: {text}"]


_SAMPLED = ("generation", "surplus")
