"""The Gaussian score-function estimator, also known as an evolution strategy."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from asktell import arrays
from asktell.arrays import HUGE, Array
from asktell.core.algorithm import Setup, Summary
from asktell.core.generation import Generation
from asktell.core.options import SharedOptions, Sigma, Start
from asktell.errors import check_choice, check_count, check_flag
from asktell.methods.gradient import GradientAlgorithm, GradientMethod
from asktell.spaces.named import NamedSpace
from asktell.spaces.space import Space
from asktell.spaces.tensors import Shapes, TensorSource, TensorSpace, is_constant, places
from asktell.steps import Step, read_step

from .diagonal import DiagonalGaussian, DiagonalMethod
from .low_rank import LowRankPopulation, layout_of
from .ranking import by_rank, default_popsize, widest_spread

_PAIRED_STEP, _UNPAIRED_STEP = 2, 1.5  # the natural step, in units of the weights' total size
_DRIFT_WEIGHT = 0.1  # of a coordinate's own drift, beside its gradient
_LARGEST_DRIFT, _LARGEST_MEAN_DRIFT = 4, 2  # the squared path's excess over that of random steps
_SLOWEST_FORGETTING, _FASTEST_FORGETTING = 0.02, 0.5  # of the path, each generation
_MEAN_DRIFT_DAMPING = 4


class GaussianES(DiagonalMethod, GradientMethod):
    """The Gaussian score function: follows the gradient of the objective smoothed by a Gaussian.

    It scales to millions of parameters, and keeps float32 and tensors. `x0` may be a network's
    `adapters.torch.Parameters`.

    Args:
        popsize: Candidates a generation; by default `2 (4 + 3 ln d)`. Even, with `antithetic`.
        shaping: `"rank"` for centred ranks, `"none"` for raw values, which makes `gradient` and
            `sigma_gradient` unbiased, or `"ars"` for augmented random search.
        antithetic: Draw mirrored pairs, which share an evaluation seed.
        orthogonal: Make directions orthogonal within sets of up to 64.
        baseline: Subtract the mean return of the other pairs or sets.
        top: The directions that `"ars"` keeps; by default half.
        adapt_sigma: Learn each variable's spread; by default with the natural step.
        step: `"natural"`, which needs no rate; a step rule, its name or an SGD rate; or `None` to
            only estimate.
        rank: Perturb each weight matrix by a product of this rank, so that `Parameters.outputs`
            runs all candidates at about the cost of inference. Each tensor then has one `sigma`.

    Examples:
        >>> opt = GaussianES([1.0, 2.0], 0.1, popsize=4000, shaping="none", step=None, seed=0)
        >>> batch = opt.ask()
        >>> opt.tell(batch, (batch.stacked() ** 2).sum(axis=1))
        >>> opt.gradient.round()
        array([2., 4.])
    """

    _algorithm: ScoreFunction

    def __init__(
        self,
        x0: Start | TensorSource = None,
        sigma: Sigma = None,
        *,
        popsize: int | None = None,
        shaping: str = "rank",
        antithetic: bool = True,
        orthogonal: bool = True,
        baseline: bool = True,
        top: int | None = None,
        adapt_sigma: bool | None = None,
        step: Step = "natural",
        rank: int | None = None,
        **options: Unpack[SharedOptions],
    ) -> None:
        start: Any = x0
        if isinstance(x0, TensorSource):
            start = TensorSpace.of(x0, options.get("bounds"), options.get("constraints"))
        elif hasattr(x0, "named_parameters"):
            raise TypeError("x0 is a module; give asktell.adapters.torch.Parameters(module)")
        super().__init__(start, sigma=sigma, **options)
        if rank is not None:
            rank = check_count("rank", rank)
            _check_fit_for_rank(self._space, None if sigma is None else self._sigma0)
        antithetic, natural = check_flag("antithetic", antithetic), step == "natural"
        if popsize is not None:
            popsize = check_count("popsize", popsize, 2 if antithetic else 1)
            if antithetic and popsize % 2:
                raise ValueError(f"antithetic pairs need an even popsize; got {popsize}")
        self._algorithm = self._use(
            ScoreFunction if rank is None else LowRankScoreFunction,
            rank=rank,
            popsize=popsize,
            shaping=check_choice("shaping", shaping or "none", ("rank", "none", "ars")),
            antithetic=antithetic,
            orthogonal=check_flag("orthogonal", orthogonal),
            baseline=check_flag("baseline", baseline),
            top=None if top is None else check_count("top", top),
            adapt_sigma=natural if adapt_sigma is None else check_flag("adapt_sigma", adapt_sigma),
            step=step if natural else read_step(step),
        )

    @property
    def sigma_gradient(self) -> Any:
        """The latest estimate of the derivative by each variable's `sigma`."""
        if self._algorithm.spread_ascent is None:
            return None
        ascent = self._algorithm.by_coordinate(self._algorithm.spread_ascent)
        return self._space.gradient(ascent if self.maximize else -ascent, self._mean, per_log=False)


class ScoreFunction(DiagonalGaussian, GradientAlgorithm):
    """Weights come in two rows: for the gradient by the mean, and for that by the spread."""

    spread_ascent: Array = None
    rank: int | None = None

    def __init__(
        self,
        setup: Setup,
        *,
        popsize: int | None,
        shaping: str,
        antithetic: bool,
        orthogonal: bool,
        baseline: bool,
        top: int | None,
        adapt_sigma: bool,
        step: Step,
        rank: int | None = None,
    ) -> None:
        self.rank = rank
        self.antithetic, self.orthogonal = antithetic, orthogonal
        self.seed_group = 2 if antithetic else 1
        self.only_estimates = step is None
        self._shaping, self._baseline, self._top = shaping, baseline, top
        self._adapts_spread = adapt_sigma
        self._natural = step == "natural"
        self._first_step = None if self._natural else step
        super().__init__(setup, popsize or 2 * default_popsize(setup.space.dim))

    def start(self, mean: Array, sigma: Array, growth: float) -> None:
        super().start(mean, sigma, growth)
        self._step = read_step(self._first_step)
        self._last_average = 0.0
        self._path = 0 * mean

    def summary(self) -> Summary:
        return super().summary()._replace(step=self._step)

    def resume(self, summary: Summary) -> None:
        super().resume(summary)
        self._step = summary.step

    def update(self, generation: Generation) -> str | None:
        losses = generation.losses
        order, ranks, tied = by_rank(losses, np.linspace(0.5, -0.5, len(losses)))
        weights = np.zeros((2, len(losses)))
        if self._shaping == "rank":
            weights[:, order] = ranks / len(losses)
        elif np.isfinite(losses).any():
            weights = self._value_weights(generation)
        shift, excess = self._moments(generation, weights)
        self._keep_estimates(shift, excess)
        if self.only_estimates and not self._adapts_spread:
            return None
        if not tied:
            paired = self.antithetic and not generation.foreign
            by_direction = weights[0, ::2] - weights[0, 1::2] if paired else weights[0]
            self._move_mean(shift, by_direction, paired)
            if self._adapts_spread and weights.any():
                self._adapt_spread(shift, excess / float(np.abs(weights[1]).sum()), by_direction)
        return self._status(losses, order, tied)

    def _value_weights(self, generation: Generation) -> np.ndarray:
        """Returns less a baseline that is independent of the sample that it corrects."""
        signs = 1 if generation.foreign else generation.points.signs
        set_size = 1 if generation.foreign else generation.points.set_size
        returns = -generation.losses.reshape(-1, signs)
        usable = np.isfinite(returns).all(axis=1)  # half a pair would carry the whole offset
        returns = np.clip(np.where(usable[:, None], returns, 0), -HUGE, HUGE)
        if self._shaping == "ars":  # Mania et al. 2018
            best_first = np.argsort(np.where(usable, -returns.max(axis=1), np.inf), kind="stable")
            usable[best_first[self._top or max(1, len(returns) // 2) :]] = False
        if not usable.any():
            return np.zeros((2, returns.size))
        baselines = self._baselines(returns, usable, set_size) if self._baseline else 0.0
        unit = (float(returns[usable].std()) or 1.0) if self._shaping == "ars" else 1.0
        weights = (returns - baselines) * usable[:, None] / (unit * signs * usable.sum())
        return np.tile(weights.ravel(), (2, 1))

    def _baselines(self, returns: np.ndarray, usable: np.ndarray, set_size: int) -> np.ndarray:
        """For each direction, the mean return of the other sets, or else of the last generation."""
        sets = np.arange(len(returns)) // set_size
        sums, counts = np.bincount(sets, returns.mean(1) * usable), np.bincount(sets, usable)
        others = counts.sum() - counts
        baselines = np.full(len(sums), self._last_average)
        np.divide(sums.sum() - sums, others, out=baselines, where=others > 0)
        self._last_average = float(returns[usable].mean())
        return baselines[sets, None]

    def _move_mean(self, shift: Array, by_direction: np.ndarray, paired: bool) -> None:
        if self._step is not None:
            self.mean = self.space.clip(self.mean + self._step(self.ascent))
        elif self._natural and by_direction.any():
            length = _PAIRED_STEP if paired else _UNPAIRED_STEP
            length /= float(np.abs(by_direction).sum())
            self.mean = self.space.clip(self._natural_move(shift, length))

    def _keep_estimates(self, shift: Array, excess: Array) -> None:
        self.ascent, self.spread_ascent = shift / self.spread, excess / self.spread

    def _natural_move(self, shift: Array, length: float) -> Array:
        return self.mean + self.spread * (shift * length)

    def _follow_path(self, shift: Array, kept: float, gain: float) -> tuple[Array, Array]:
        """The squared path's excess over that of random steps: for each spread, and overall."""
        self._path = kept * self._path + gain * shift
        drift = self._path * self._path - 1
        return drift, drift.mean()

    def _adapt_spread(self, shift: Array, excess: Array, by_direction: np.ndarray) -> None:
        xp, dim, count = arrays.namespace(excess), len(shift), len(by_direction)
        # Pairs hide a slope from the spread's gradient, so steps that agree widen it instead.
        forgetting = min(_FASTEST_FORGETTING, (count + 2) / (2 * dim + count) + _SLOWEST_FORGETTING)
        gain = math.sqrt(forgetting * (2 - forgetting)) / (math.hypot(*by_direction) or 1)
        drift, mean_drift = self._follow_path(shift, 1 - forgetting, gain)
        rate = (3 + math.log(dim)) / (5 * math.sqrt(dim))  # Schaul et al. 2011
        own = rate * (excess + _DRIFT_WEIGHT * xp.clip(drift, -1, _LARGEST_DRIFT))
        shared = forgetting / _MEAN_DRIFT_DAMPING * xp.clip(mean_drift, -1, _LARGEST_MEAN_DRIFT)
        self._set_spread(self.spread * xp.exp(xp.clip(own + shared, -1, 1)))


class LowRankScoreFunction(ScoreFunction):
    """The same rules with a spread for each tensor, which the host keeps."""

    _latest: tuple[Array, np.ndarray] | None = None  # a shift, and the spread that it was made with

    def start(self, mean: Array, sigma: Array, growth: float) -> None:
        super().start(mean, sigma, growth)
        self.spread, self._path_unit = self._by_tensor(sigma), 1.0

    def _tensors(self, vector: Array) -> Sequence[Array]:
        return arrays.split(vector, layout_of(_shapes(self.space), self.rank).sizes)

    def sample(self, count: int, rng: np.random.Generator) -> LowRankPopulation:
        assert self.rank is not None
        draw = count, int(rng.integers(2**62)), self.antithetic
        return LowRankPopulation(self.mean, self.spread, *draw, _shapes(self.space), self.rank)

    def by_coordinate(self, by_spread: Array) -> Array:
        vector = arrays.empty(self.mean.shape, self.mean)
        for tensor, number in zip(self._tensors(vector), by_spread.tolist()):
            tensor[...] = number
        return vector

    def _by_tensor(self, vector: Array) -> np.ndarray:
        """Each tensor's mean, without rounding if its entries are equal."""
        tensors = self._tensors(vector)
        return np.array([float(t[0] if is_constant(t) else t.mean()) for t in tensors])

    def _moments(self, generation: Generation, weights: np.ndarray) -> tuple[Array, Array]:
        if generation.foreign:
            shift, excess = super()._moments(generation, weights)
            return shift, self._by_tensor(excess)
        return generation.points.moments(generation.points.by_direction(weights))

    def _keep_estimates(self, shift: Array, excess: Array) -> None:
        self._latest, self.spread_ascent = (shift, self.spread), excess / self.spread

    @property
    def ascent(self) -> Array:
        """Made when it is read, which the natural step never does."""
        return self._latest and self._scaled(self._latest[0], 1 / self._latest[1])

    def _natural_move(self, shift: Array, length: float) -> Array:
        mean = self._scaled(shift, length * self.spread)
        mean += self.mean
        return mean

    def _scaled(self, vector: Array, factors: np.ndarray) -> Array:
        scaled = arrays.empty(vector.shape, vector)
        for *tensors, factor in zip(self._tensors(vector), self._tensors(scaled), factors.tolist()):
            arrays.library(vector).multiply(tensors[0], factor, out=tensors[1])
        return scaled

    def _follow_path(self, shift: Array, kept: float, gain: float) -> tuple[Array, Array]:
        # In units of `gain`, so that no new vector is needed: it would cost more than the sum.
        self._path *= kept * self._path_unit / gain
        self._path += shift
        self._path_unit, paths = gain, self._tensors(self._path)
        squares = arrays.library(shift).stack([path.dot(path) for path in paths])
        squares = gain**2 * np.array(squares.tolist())
        sizes = [path.shape[0] for path in paths]
        return squares / sizes - 1, squares.sum() / sum(sizes) - 1

    def _set_spread(self, spread: Array) -> None:
        self.spread = self._within_the_dtype(spread)
        if self.space.bounded:
            widest = self._by_tensor(widest_spread(self.space, self.sigma0))
            self.spread = np.minimum(self.spread, widest)


def _shapes(space: Space) -> Shapes:
    return space.shapes if isinstance(space, TensorSpace) else (space.shape,)


def _check_fit_for_rank(space: Space, given_sigma: Array) -> None:
    if isinstance(space, NamedSpace) or not (
        isinstance(space, TensorSpace) or len(space.shape) > 1
    ):
        raise ValueError(
            "rank needs weight matrices, and this x0 does not say where they are. Give the "
            "Parameters itself, as in GaussianES(parameters, rank=1), or a matrix"
        )
    if space.dim < space.size:
        raise ValueError(
            "rank cannot be combined with variables that equal bounds or equalities fix; leave "
            "those tensors out, or freeze them with requires_grad_(False)"
        )
    if given_sigma is not None:
        for number, place in enumerate(places(_shapes(space))):
            if not is_constant(given_sigma[place]):
                raise ValueError(
                    f"with rank, each tensor has one sigma, but it varies within tensor {number}"
                )
