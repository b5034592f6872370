"""The ask/tell protocol: it joins an algorithm to the books."""

import math
import os
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from asktell import arrays, storage
from asktell.arrays import Array
from asktell.errors import check_count, check_flag, check_memory
from asktell.spaces.named import read_space
from asktell.spaces.space import Space
from asktell.storage import Record, Recordable, is_ours, make_generator

from .algorithm import Algorithm, Setup, Summary
from .arrivals import Arrivals
from .batch import Batch, Origin, Span
from .books import Books
from .generation import Generation, Points
from .ledger import Entry
from .limits import OUT_OF_TIME, Limits
from .options import (
    SPACE_OPTIONS,
    VECTOR_OPTIONS,
    Bounds,
    Directions,
    Objectives,
    Sigma,
    Start,
    inherit_options,
    unknown_option,
)
from .records import unused_like
from .restarts import Restarts, fresh_start
from .result import Result, shown
from .sieve import Sieve
from .vector_goals import choose_goal, suited_to
lazy from .warm_start import read_warm_start  # with SQLite, which most runs never need

_COPIES_OF_A_SAMPLE = 3  # its noise, its points and its rows


class Optimizer(Recordable):
    """Proposes candidates with `ask` and learns from their results with `tell`.

    Every method is one of these. To write your own, subclass it and supply `_propose` and
    `_update`; `_sample` and `_start` are optional. They work on flat points, always minimize, and
    may use `_space`, `_rng`, `_mean` and `_sigma0`. All other names are yours.

    Args:
        x0: The start: a number, an array of any shape, or a dict of variables such as `Float`.
            By default the middle of `bounds`.
        seed: A whole number or a NumPy `Generator`. Global random state is never touched.
        budget: The most candidates; for policies, episodes.
        target: Stop at a value this good.
        maximize: Seek the largest value. Trajectories' returns are always maximized. With several
            objectives, it may be a list with one for each.
        residuals: Each result is a vector of residuals, whose sum of squares is minimized.
        loss: With residuals, SciPy's name for what each costs: `"linear"`, or the robust
            `"soft_l1"`, `"huber"`, `"cauchy"` or `"arctan"`.
        f_scale: The size of a residual beyond which a robust loss takes it for an outlier.
        objectives: How many numbers each result has, or their names. `result.front` is sought.
        bounds: One `(low, high)` pair a variable with `None` for an open side, one pair for all,
            or a `scipy.optimize.Bounds`.
        constraints: SciPy's `LinearConstraint`, or several. They hold at every candidate. The
            values of other constraints go to `tell`.
        sigma: The first step size: one number, or one a variable. By default a fifth of the range
            between two bounds, or else half of the variable's size.
        noisy: The same point may give different values. If left out, repeats test for it.
        restarts: Start again on convergence: `"ipop"`, `"bipop"`, or a number of IPOP restarts.
        guesses: Points to evaluate first, along with `x0`. The search begins at the best.
        warm_start: What is known already: a `Result`, a study or its path, a table such as
            `result.trials`, or a list of results or `(x, value)` pairs.
        max_time: Stop after this many seconds, counted from the first `ask`.
        patience: Stop after this many evaluations without improvement.
        asynchronous: Learn from whichever results come in first.

    Examples:
        >>> import numpy as np
        >>> class BestOfEight(Optimizer):
        ...     def _propose(self):
        ...         return self._mean + self._sigma0 * self._rng.normal(size=(8, self._space.dim))
        ...
        ...     def _update(self, generation):
        ...         self._mean = generation.points[np.nanargmin(generation.losses)]
        >>> opt = BestOfEight([3.0, 4.0], budget=200, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     opt.tell(batch, [x @ x for x in batch])
        >>> opt.result.value < 1
        True
    """

    state_version = 3
    learns_from_episodes: ClassVar[bool] = False  # takes a policy, and is told trajectories
    plans_own_restarts: ClassVar[bool] = False  # spends any budget, and without one stops by itself
    keeps_array_type: ClassVar[bool] = False  # works on float32 and on tensors
    steps_past_constraints: ClassVar[bool] = False  # does better if linear ones are not held
    serves_fronts: ClassVar[bool] = False  # takes several objectives
    searches_orders: ClassVar[bool] = True  # takes a `Permutation`

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if is_ours(cls):
            inherit_options(cls, (SPACE_OPTIONS + VECTOR_OPTIONS) * cls.learns_from_episodes)

    # Two underscores keep what follows apart from any name that a user's subclass picks.
    def __init__(
        self,
        x0: Start = None,
        *,
        seed: int | np.random.Generator | None = None,
        budget: int | None = None,
        target: float | None = None,
        maximize: Directions = False,
        residuals: bool = False,
        loss: str = "linear",
        f_scale: float = 1.0,
        objectives: Objectives = None,
        bounds: Bounds = None,
        constraints: Any = None,
        sigma: Sigma = None,
        noisy: bool = False,
        restarts: int | str | None = None,
        guesses: Any = None,
        warm_start: Any = None,
        max_time: float | None = None,
        patience: int | None = None,
        asynchronous: bool = False,
        **unknown: Any,
    ) -> None:
        for name in unknown:
            raise unknown_option(type(self), name)
        space = self._space = read_space(x0, bounds, self.keeps_array_type, constraints)
        if not self.searches_orders and space.permuted.any():
            raise ValueError(
                f"{type(self).__name__} cannot search a Permutation. Use the method 'auto' or "
                "'discrete'; 'model', 'cmaes', 'cem', 'es', 'random' and 'grid' take one too"
            )
        episodic = self.learns_from_episodes
        goal = choose_goal(maximize, residuals, loss, f_scale, objectives)
        goal = suited_to(type(self), goal, target)
        noisy = check_flag("noisy", noisy) or episodic
        limits = Limits(budget, target, max_time, patience)
        self.__restarts = Restarts(restarts)

        if seed is not None and not isinstance(seed, np.random.Generator):
            seed = check_count("seed", seed, 0)
        seeds = np.random.default_rng(seed).integers(2**62, size=3).tolist()
        self._rng, self.__surplus_rng = map(make_generator, seeds[:2])
        sigma = None if sigma is None else space.by_variable(sigma, "sigma")
        spread = space.default_sigma() if sigma is None else space.lengths(sigma)
        self._sigma0 = arrays.like(spread, space.start)
        self.__options: dict[str, Any] = {"sigma": sigma}

        origin = Origin(space, seeds[2], episodic, goal.form)
        books = self.__books = Books(origin, goal, limits, noisy)
        books.arrivals = Arrivals() if check_flag("asynchronous", asynchronous) else None
        if guesses is not None or warm_start is not None:
            books.guesses, books.earlier = read_warm_start(
                space, guesses, warm_start, goal, limits.budget
            )
        books.verifier.tests_without_limits = self.plans_own_restarts or books.sieve is not None
        self.__algorithm = Algorithm(self.__setup(space, self._sigma0))
        self.__converged: str | None = None

    def __setup(self, space: Space, sigma: Array) -> Setup:
        books, goal = self.__books, self.__books.goal
        run = self.noisy, books.arrivals is not None, books.limits.budget
        return Setup(space, self._rng, space.start, sigma, *run, goal.kind, goal.objectives)

    def __repr__(self) -> str:
        variables = f"{self._space.size:,} variable{'s' * (self._space.size > 1)}"
        spent = f"{self.evaluations:,}" + (f" of {self.budget:,}" if self.budget else "")
        parts = [variables, f"{spent} evaluations"]
        if self.__books.tally.any_succeeded:
            result = self.result
            parts += [f"value {shown(result.value)}", *filter(None, [result.stop_reason])]
        return f"<{type(self).__name__}: {', '.join(parts)}>"

    # The protocol.

    def ask(self, n: int | None = None) -> Batch:
        """Candidates to evaluate. Never blocks.

        Args:
            n: The most to return. Sampling methods fill up to it with surplus candidates. By
                default, what the method can use now: none while a whole generation is pending.

        Raises:
            BudgetExhausted: The whole budget has been asked.
        """
        books, algorithm = self.__books, self.__algorithm
        ledger, room = books.ledger, books.room(n)
        if not room:
            return Batch(ledger.origin, ())
        check = books.check_to_make(algorithm)
        if check is None and books.awaits_last_points:
            return Batch(ledger.origin, ())
        entry = check or books.open or self.__open_next()
        wanted = entry.size - entry.asked
        if n is None and 1 < room <= wanted and not check and books.verifier.cuts_batch(algorithm):
            room -= 1
        spans = [ledger.hand_out(entry, room)] if wanted else []
        if n is not None and room > wanted and not (books.sieve and books.sieve.has_nothing_new):
            spans += self.__surplus(int(room) - wanted)
        return Batch(ledger.origin, tuple(spans))

    def tell(self, batch: Batch, results: Any, constraints: Any = None) -> None:
        """Report on any part of a batch, in any order. A rejected call changes nothing.

        Args:
            batch: What `ask` returned, or a part of it.
            results: For each candidate a number, NaN if it failed, or a `Trajectory`. With
                `residuals` or `objectives`, a row of numbers.
            constraints: For each candidate a row of values that are at most 0 where met.
        """
        books, algorithm = self.__books, self.__algorithm
        told = books.enter(batch, results, constraints, algorithm)
        as_they_come = books.pass_on(told, algorithm)
        if (entry := books.open) is None:
            return
        if as_they_come and entry.role == "generation":
            if (generation := books.arrived_generation()) is not None:
                self.__learn(generation)
        elif not entry.missing:
            books.open = None
            if entry.passed_over and algorithm.learns_from_surplus and not entry.all_failed:
                entry.repeat_in_gaps()
            if entry.role == "generation":
                self.__learn(entry)
            else:
                self.__begin_at_best(entry)

    def add(self, x: Any, value: Any, constraints: Any = None) -> int:
        """Take a result for a point that was not asked.

        It counts as an evaluation, toward the budget and for the result. Methods with a model
        learn from it.

        Args:
            x: The point, in the form of `x0` and within the bounds.
            value: Its result, or NaN if it failed.
            constraints: Their values there.

        Returns:
            The id that the point was given.
        """
        entry, start, stop = self.__books.enter_outside(x, value, constraints, self.__algorithm)
        self.__algorithm.take_in(entry.part(start, stop))
        return entry.draw.key

    @property
    def pending(self) -> Batch:
        """The candidates that were asked and not yet told."""
        return self.__books.ledger.pending()

    @property
    def result(self) -> Result:
        """The recommendation so far, and how the run has gone."""
        return self.__books.result(self.__algorithm)

    @property
    def stop_reason(self) -> str | None:
        """`None`, or why the run should end."""
        return self.__books.stop_reason(self.__algorithm)

    def stop(self, reason: str = "stopped by the caller") -> None:
        """Make `reason` the stop reason, at once."""
        self.__books.stopped = reason

    def finish(self, reason: str = "stopped by the caller") -> None:
        """End the run for `reason`. Under noise, `ask` first hands out repeats that measure `x`."""
        verifier = self.__books.verifier
        verifier.ending = verifier.ending or reason
        verifier.settled |= not verifier.noisy

    def reopen(self) -> None:
        """Let a run go on that has stopped for any reason but its budget, time or target.

        A search that has converged, or whose evaluations kept failing, starts again from `x`.
        """
        books = self.__books
        if self.__converged or books.limits.failed_in_a_row:
            self.__restart_at(self._space.encode(books.verdict(self.__algorithm).row[None])[0])
        books.stopped = None
        books.limits.forget_failures()
        books.verifier.reopen()

    @property
    def x(self) -> Any:
        """The method's own estimate of the optimum. It can be set between generations."""
        return self._space.value(self._space.rows(self._mean[None])[0])

    @x.setter
    def x(self, value: Any) -> None:
        if self.__books.open is not None:
            raise RuntimeError("x can be set only between generations: tell the rest of this one")
        self._mean = self._space.point(value, "x")
        self.__books.verifier.search_moves_on()

    @property
    def evaluations(self) -> int:
        """How many results have been told."""
        return self.__books.tally.evaluations

    @property
    def remaining(self) -> float:
        """How many candidates may still be asked; infinite without a budget."""
        return self.__books.remaining

    @property
    def budget(self) -> int | None:
        """The most candidates. Set it to go on with more."""
        budget = self.__books.limits.budget
        return None if budget == math.inf else int(budget)

    @budget.setter
    def budget(self, budget: int | None) -> None:
        books = self.__books
        if budget is not None:
            check_count("budget", budget, max(1, int(min(books.ledger.asked, books.limits.budget))))
        before = books.limits.budget
        books.limits.set_budget(budget)
        if books.limits.budget != before:
            self.__algorithm.set_budget(books.limits.budget)
            books.verifier.budget_changed()
            if self.plans_own_restarts and str(books.verifier.ending).startswith("converged"):
                self.__converged = None
                books.verifier.reopen()

    @property
    def max_time(self) -> float | None:
        """Seconds that the run may take. Set it to go on for longer."""
        return self.__books.limits.max_time

    @max_time.setter
    def max_time(self, seconds: float | None) -> None:
        changed = seconds != self.max_time
        self.__books.limits.set_max_time(seconds)
        if changed and self.__books.verifier.ending == OUT_OF_TIME:
            self.__books.verifier.reopen()

    @property
    def maximize(self) -> bool | list[bool]:
        """Whether larger values are better; with several objectives, for each."""
        goal = self.__books.goal
        return goal.directions if goal.kind == "front" else goal.maximize

    @property
    def noisy(self) -> bool:
        """Whether the objective was declared or found to be noisy."""
        return self.__books.verifier.noisy

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the optimizer to a file, atomically. `asktell.load` resumes from it."""
        storage.save(self, path)

    def internals(self) -> tuple[Books, Algorithm, Callable[[Generation], None]]:
        """For the project's own drivers: the books, the algorithm, and what makes it learn."""
        return self.__books, self.__algorithm, self.__learn

    def unrepeated(self, points: Points) -> Points:
        """For the project's own drivers: `points`, with others for those that would be repeats."""
        sieve = self.__books.sieve
        return sieve.renewed(points, self.__surplus_rng) if sieve else points

    # The hooks of a subclass. Unless overridden, they lead to the algorithm given to `_use`.

    def _use[A: Algorithm](self, make: Callable[..., A], **options: Any) -> A:
        """Run the algorithm `make(setup, **options)`. The options are the constructor's own."""
        self.__options |= options
        if self.__books.sieve and options.get("popsize"):
            self.__books.sieve.keeps_size = True
        if not self._space.dim:  # nothing is left to search, but the options are still checked
            return make(self.__setup(Space(1.0), np.ones(1)), **options)
        algorithm = self.__algorithm = make(self.__setup(self._space, self._sigma0), **options)
        return algorithm

    def _propose(self) -> Points:
        """The next generation: an `(n, dim)` array that is never changed again."""
        return self.__algorithm.propose()

    def _update(self, generation: Generation) -> None:
        """Learn from the whole of the last proposal: its `points` and their `losses`."""
        if reason := self.__algorithm.update(generation):
            self._converge(reason)

    def _sample(self, n: int) -> Points | None:
        """`n` points beyond the generation, without a change of state; `None` if sequential."""
        return self.__algorithm.sample(n, self._rng)

    def _start(self, mean: Array, sigma: Array, growth: float) -> None:
        """Begin anew at `mean`, with `growth` times the first population."""
        self.__algorithm.start(mean, sigma, growth)

    def _converge(self, reason: str) -> None:
        """Call this from `_update` to end the search, or to restart it if `restarts` allows."""
        verifier = self.__books.verifier
        self.__converged = self.__converged or reason
        if self.__restarts.left and self._space.dim and not verifier.ending:
            verifier.before_restart()
        else:
            verifier.ending = verifier.ending or reason

    @property
    def _mean(self) -> Array:
        """The estimate of the optimum, around which the search is centred."""
        return self.__algorithm.estimate()

    @_mean.setter
    def _mean(self, mean: Array) -> None:
        self.__algorithm.move_to(mean)

    # Between the books and the hooks.

    def __open_next(self) -> Entry:
        books, algorithm = self.__books, self.__algorithm
        if self.__converged and not (books.verifier.ending or self.__restarts.left):
            # What looked like convergence was noise.
            self.__restart_at(self._space.encode(books.tally.best.row[None])[0])
        elif self.__converged and not books.verifier.ending:
            growth, narrowing = self.__restarts.next_run(self.evaluations, self._rng)
            books.note(f"restart after: {self.__converged}")
            mean = fresh_start(self._space, self._space.start, self._sigma0, self._rng)
            self.__restart_at(mean, narrowing, growth)
        if books.verifier.noisy:
            books.verifier.search_moves_on()
        if books.guesses is not None:
            guesses, books.guesses = books.guesses, None
            guesses = books.sieve.distinct(guesses) if books.sieve else guesses
            books.open = books.ledger.open(guesses, "guesses", algorithm.seed_group)
            return books.open
        points, rows = self._propose() if self._space.dim else self._space.start[None], None
        books.last_size = len(points)
        if books.sieve:
            points, rows = self.__sifted(books.sieve, points)
        if algorithm.notes:
            books.take_notes(algorithm)
        books.open = books.ledger.open(points, "generation", algorithm.seed_group, rows)
        return books.open

    def __sifted(self, sieve: Sieve, proposal: Points) -> tuple[Points, Array]:
        books, algorithm = self.__books, self.__algorithm
        while books.arrivals is None or not algorithm.learns_from_any:
            must_evaluate = self.__converged is not None
            sifted = sieve.sift(proposal, algorithm.workers, self.__surplus_rng, must_evaluate)
            if not isinstance(sifted, Generation):
                return sifted
            if algorithm.prepare(sifted):
                self._update(sifted)
            proposal = self._propose()
            books.last_size = len(proposal)
        return self.unrepeated(proposal), None

    def __surplus(self, count: int) -> list[Span]:
        # A generator of its own, so that surplus candidates leave the search as it was.
        own, self._rng = self._rng, self.__surplus_rng
        try:
            if not self.keeps_array_type:  # those methods hold a recipe, and no points
                needed = 8 * _COPIES_OF_A_SAMPLE * count * self._space.dim
                check_memory(f"asking for {count:,} more candidates", needed)
            points = self._sample(count) if self._space.dim else None
        finally:
            self._rng = own
        if points is None:
            return []
        ledger = self.__books.ledger
        return [ledger.hand_out(ledger.open(self.unrepeated(points), "surplus"), count)]

    def __learn(self, generation: Generation) -> None:
        books, algorithm = self.__books, self.__algorithm
        books.open_generation(generation, algorithm)
        learned_from_any = books.arrivals is not None and algorithm.learns_from_any
        if books.sieve:
            generation, spare = books.sieve.complete(generation)
            if spare is not None:
                algorithm.take_in(spare)
        if not self._space.dim:
            self._converge("every variable is fixed")
        elif algorithm.prepare(generation):
            self._update(generation)
        if books.arrivals is not None and not (learned_from_any and algorithm.learns_from_any):
            books.arrivals.drop_before(books.ledger.generations)
        books.close_generation(algorithm)

    def __begin_at_best(self, guesses: Entry) -> None:
        if guesses.all_failed:
            return
        self.__books.show_earlier_to(self.__algorithm, guesses)
        self.__algorithm.take_in(guesses.part(0, guesses.size))
        self._start(guesses.points[guesses.best()[0]], self._sigma0, 1)

    def __restart_at(self, mean: Array, narrowing: float = 1.0, growth: float = 1.0) -> None:
        books, self.__converged = self.__books, None
        books.close_early()
        if books.arrivals is not None:
            books.arrivals.drop_before(books.ledger.generations)
        self._start(mean, narrowing * self._sigma0, growth)

    # The record.

    def to_record(self) -> Record:
        """What a saved file holds for later releases. docs/file-format.md has the schema."""
        limits, algorithm = self.__books.limits, self.__algorithm
        options = self.__options | {
            "budget": self.budget,
            "target": limits.target,
            **self.__books.goal.options(),
            "noisy": self.noisy,
            "restarts": self.__restarts.option,
            "max_time": limits.max_time,
            "patience": limits.patience,
            "asynchronous": self.__books.arrivals is not None,
        }
        own = {} if is_ours(type(self)) else vars(self)
        return {
            "space": self._space,
            "options": options,
            **self.__books.to_record(algorithm),
            "summary": algorithm.summary()._asdict(),
            "rng": self._rng,
            "attributes": {
                name: item
                for name, item in own.items()
                if not (name.startswith("_Optimizer__") or isinstance(item, Algorithm))
            },
        }

    @classmethod
    def from_record(cls, record: Record) -> Optimizer:
        """The optimizer that goes on from `record`. A subclass's own constructor is not run."""
        self = unused_like(cls, record, {})
        self.__books.restore(record)
        summary = Summary(**record["summary"])
        summary = summary._replace(centre=arrays.like(summary.centre, self._space.start))
        if self.__books.ledger.asked and self._space.dim:
            self.__books.show_best_to(self.__algorithm)
            self.__algorithm.resume(summary)
            self.__algorithm.notes.clear()
        else:
            self._mean = summary.centre
        return self
