"""The search for a front."""

import copy
import math
from collections.abc import Collection

import numpy as np

from asktell.core.algorithm import Algorithm, Setup, Summary
from asktell.core.front import measures
from asktell.core.generation import Generation
from asktell.errors import check_memory
from asktell.methods.auto.visited import Visited
from asktell.threads import one_thread

from .allocation import OPERATORS, Allocation
from .evaluated import Evaluated, keys_of
from .exploration import Multistart, Sweep
from .progress import Standstill
from .proposal import Proposal, Proposer
from .smoothing import Smoother
from .surrogates import Surrogates
from .variation import Variation

_MOST_FIRST_POINTS, _FIRST_REACH = 10, 1.5
_EVALUATIONS_A_CANDIDATE, _LARGEST_GENERATION = 100, 50  # generations grow, to spread their cost
_EVALUATIONS_A_MEMBER, _POPULATION_RANGE = 30, (20, 100)
_MODEL_LIMIT, _TAYLOR_LIMIT = 100, 40  # coordinates
_MODELS_UNTIL = 1000  # evaluations, after which evolution takes over
_SWEEP_AFTER = 10  # evaluations for each coordinate
_FEW_LEVELS = 8  # a whole number with no more is like a choice
_MISS_WITHOUT_A_MODEL = 0.3
_BYTES_A_CANDIDATE = 16_000  # its distances to the front


class FrontSearch(Algorithm):
    """Models and evolution work on one set of points, and share the budget by what they gain."""

    reads_constraints = True
    reads_failures = True
    learns_from_surplus = True
    seed_group = 1  # a model averages over independent errors
    first_noise_test = 30

    def __init__(self, setup: Setup, *, workers: int = 1, without: Collection[str] = ()) -> None:
        super().__init__(setup)
        space = self.space
        check_memory(f"batches for {workers:,} workers", _BYTES_A_CANDIDATE * workers)
        self.workers, self._start = workers, space.evaluated(self.mean[None])[0]
        self._known = Evaluated(space.dim, setup.objectives)
        self._allocation, self._standstill = Allocation(), Standstill(space.dim)
        self._surrogates = [Surrogates(self.sigma0, smooth) for smooth in (False, True)]
        self._smoother = Smoother(self.sigma0)
        self._visited = Visited(space) if Visited.suits(space) else None
        self._sweep: Sweep | None = None
        self._multistart = Multistart(space.dim)
        self._proposal: Proposal | None = None
        self._start_is_due = True
        is_fine = _FEW_LEVELS * space.unit(self._start) < space.high - space.low
        self._is_coarse = not is_fine.any()
        suits_models = not self._is_coarse and space.dim <= _MODEL_LIMIT
        self._uses_models = suits_models and "model" not in without

    # Proposing.

    @one_thread
    def propose(self) -> np.ndarray:
        known, self._proposal = self._known, None
        size = min(1 + known.told // _EVALUATIONS_A_CANDIDATE, _LARGEST_GENERATION)
        size = -(-size // self.workers) * self.workers
        points = self._next_points(size) if self._has_enough else self._first_points(size, self.rng)
        if self._start_is_due and known.find(self._start[None])[0] < 0:
            points = np.vstack([points[:-1], self._start])[:: -1 if self._proposal is None else 1]
        self._start_is_due = False
        points = self._without_repeats(points, self.rng)
        if self._proposal is not None:
            self._proposal.disown((points != self._proposal.points).any(axis=1))
        return points

    def _next_points(self, size: int) -> np.ndarray:
        known = self._known
        variation = Variation(self.space, self.sigma0, known, self.rng)
        allowed = self._allowed()
        if allowed[OPERATORS.index("sweep")] and (self._sweep is None or self._sweep.is_over):
            self._sweep = Sweep(variation, 1 + (self._sweep.number if self._sweep else 0))
        proposer = Proposer(variation, self._surrogates, self.noisy, self._sweep, self._multistart)
        shares = self._allocation.shares(allowed)
        if self._sweep and not self.noisy and known.told > _SWEEP_AFTER * self.space.dim:
            shares *= 1 - self._sweep.claim
            shares[OPERATORS.index("sweep")] += self._sweep.claim
        self._proposal = proposer.propose(size, shares)
        return self._proposal.points

    @one_thread
    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        check_memory(f"asking for {count:,} more candidates", _BYTES_A_CANDIDATE * count)
        if not self._has_enough:
            return self._without_repeats(self._first_points(count, rng), rng)
        allowed = self._allowed() * ~np.isin(
            OPERATORS, ["sweep", "multistart"]
        )  # those need their results
        variation = Variation(self.space, self.sigma0, self._known, rng)
        proposer = Proposer(variation, copy.deepcopy(self._surrogates), self.noisy)
        points = proposer.propose(count, self._allocation.shares(allowed)).points
        return self._without_repeats(points, rng)

    @property
    def _has_enough(self) -> bool:
        return len(self._known) >= min(self.space.dim + 2, _MOST_FIRST_POINTS)

    def _first_points(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """About the start, and the farther from it the more have failed."""
        reach = _FIRST_REACH * self.sigma0 * (1 + len(self._known.failures) / _MOST_FIRST_POINTS)
        reach = np.maximum(reach, self.space.unit(self._start))
        steps = reach * rng.standard_normal((count, self.space.dim))
        return self.space.evaluated(self._start + steps)

    def _allowed(self) -> np.ndarray:
        """A factor on the share of each operator."""
        space, told = self.space, self._known.told
        models = self._uses_models * min(_MODELS_UNTIL / told, 1) ** 2
        factors = {
            "process": models,
            "taylor": models * (not self.noisy and space.dim <= _TAYLOR_LIMIT),
            "multistart": models * (not self.noisy),
            "sweep": not (self.noisy or self._is_coarse or space.one_hot.any()),
        }
        return np.array([factors.get(operator, 1) for operator in OPERATORS], float)

    def _without_repeats(self, points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Under noise a repeat is worth its evaluation."""
        if self.noisy:
            return points
        if self._visited is not None:
            return self._visited.replace_known(points, rng)
        keys, points = keys_of(points), points.copy()
        is_new = np.zeros(len(points), bool)
        is_new[np.unique(keys, return_index=True)[1]] = True
        is_new &= self._known.find(points) < 0
        if count := np.count_nonzero(~is_new):
            radii = 10 ** rng.uniform(-2, 0, (count, 1))
            steps = radii * self.sigma0 * rng.standard_normal((count, self.space.dim))
            points[~is_new] = self.space.evaluated(points[~is_new] + steps)
        return points

    # Learning.

    @one_thread
    def update(self, generation: Generation) -> str | None:
        known, proposal, self._proposal = self._known, self._proposal, None
        width, rows = known.outputs.shape[1], self._add(generation)
        if proposal is not None and known.outputs.shape[1] == width:
            self._judge(proposal, rows)
        self._digest()
        known.forget()
        if self._visited is not None and not self.noisy and self._visited.is_complete:
            return "converged: every point has been evaluated"
        if self.budget == math.inf and self._standstill.is_reached(known):
            return "converged: the front no longer moves"
        return None

    @one_thread
    def take_in(self, generation: Generation) -> None:
        self._add(generation)
        self._digest()
        self._known.forget()

    def _add(self, generation: Generation) -> np.ndarray:
        if self._visited is not None:
            self._visited.add(generation)
        return self._known.add(generation, self.space.evaluated(generation.points[:]))

    def _judge(self, proposal: Proposal, rows: np.ndarray) -> None:
        """Credit each operator and each parent with what its points add to the front as it was."""
        known = self._known
        outputs = np.where(rows[:, None] < 0, np.nan, known.outputs[rows])
        gains = np.zeros(len(rows))
        if (rows >= 0).any():
            gains[rows >= 0] = known.gains(outputs[rows >= 0])
        is_credited = proposal.is_own & (proposal.operators >= 0)
        self._allocation.reward(
            np.maximum(proposal.operators, 0)[proposal.operators >= 0],
            (gains * is_credited)[proposal.operators >= 0],
            known.told,
        )
        parents = known.find(proposal.parents)
        lengths = np.linalg.norm((proposal.points - proposal.parents) / self.sigma0, axis=1)
        for i in np.flatnonzero(proposal.operators >= 0):
            operator, parent, child = OPERATORS[proposal.operators[i]], parents[i], rows[i]
            if operator == "multistart":
                self._multistart.take(known, child, lengths[i])
            elif parent < 0 or operator == "sweep":
                continue
            elif operator in ("process", "taylor", "perturb"):
                known.judge_step(parent, child, lengths[i], gains[i] > 0)
            else:
                known.misses[parent] += _MISS_WITHOUT_A_MODEL * (gains[i] == 0)
                if child >= 0:
                    known.steps[child] = max(lengths[i], known.steps[parent])
        swept = proposal.operators == OPERATORS.index("sweep")
        if self._sweep is not None and swept.any():
            at = known.find(proposal.points[swept])  # a known point was not evaluated again
            self._sweep.take(np.where(at[:, None] < 0, np.nan, known.outputs[at]))

    def _digest(self) -> None:
        known = self._known
        known.sort_out()
        if self.noisy and len(known) > 1:
            self._smoother.smooth(known)
        size = int(np.clip(known.told // _EVALUATIONS_A_MEMBER, *_POPULATION_RANGE))
        if len(known.population) > 1.25 * size:
            known.select_population(size)

    def estimate(self) -> np.ndarray:
        known = self._known
        if not len(known.front):
            return self._start
        values = known.estimates[known.front, : known.objectives]
        return known.points[known.front[measures.compromise(values)]]

    def estimated_front(self) -> Generation | None:
        known = self._known
        return known.results(known.front, known.estimates) if len(known.front) else None

    def summary(self) -> Summary:
        known = self._known
        told = known.results(np.arange(len(known)), known.outputs)
        arguments = told.points, told.losses, told.constraints, told.vectors
        return Summary(self.estimate(), known=arguments if len(known) else None)

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        """A front has no one centre, so what is known stays, and `mean` is tried next."""
        self.move_to(mean)
        self._standstill, self._proposal = Standstill(self.space.dim, self._known.told), None

    def move_to(self, mean: np.ndarray) -> None:
        self._start, self._start_is_due = self.space.evaluated(mean[None])[0], True

    def expect_noise(self) -> None:
        super().expect_noise()
        self._digest()
