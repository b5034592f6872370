"""The Gaussian score-function estimator, also known as an evolution strategy."""

import math
from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import HUGE, Array
from asktell.core.algorithm import Setup, Summary
from asktell.core.generation import Generation
from asktell.core.options import SharedOptions, Sigma, Start, Unpack
from asktell.errors import check_choice, check_count, check_flag
from asktell.methods.gradient import GradientAlgorithm, GradientMethod
from asktell.steps import Step, read_step

from .diagonal import DiagonalGaussian, DiagonalMethod
from .ranking import by_rank, default_popsize

_PAIRED_STEP, _UNPAIRED_STEP = 2, 1.5  # the natural step, in units of the weights' total size
_DRIFT_WEIGHT = 0.1  # of a coordinate's own drift, beside its gradient
_LARGEST_DRIFT, _LARGEST_MEAN_DRIFT = 4, 2  # the squared path's excess over that of random steps
_SLOWEST_FORGETTING, _FASTEST_FORGETTING = 0.02, 0.5  # of the path, each generation
_MEAN_DRIFT_DAMPING = 4


class GaussianES(DiagonalMethod, GradientMethod):
    """The Gaussian score function: follows the gradient of the objective smoothed by a Gaussian.

    It scales to millions of parameters, and keeps float32 and tensors.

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

    Examples:
        >>> opt = GaussianES([1.0, 2.0], 0.1, popsize=4000, shaping="none", step=None, seed=0)
        >>> batch = opt.ask()
        >>> opt.tell(batch, (batch.stacked() ** 2).sum(axis=1))
        >>> opt.gradient.round()
        array([2., 4.])
    """

    _algorithm: "ScoreFunction"

    def __init__(
        self,
        x0: Start = None,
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
        **options: Unpack[SharedOptions],
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        antithetic, natural = check_flag("antithetic", antithetic), step == "natural"
        if popsize is not None:
            popsize = check_count("popsize", popsize, 2 if antithetic else 1)
            if antithetic and popsize % 2:
                raise ValueError(f"antithetic pairs need an even popsize; got {popsize}")
        self._algorithm = self._use(
            ScoreFunction,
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
        ascent = self._algorithm.spread_ascent
        if ascent is None:
            return None
        return self._space.gradient(ascent if self.maximize else -ascent, self._mean, per_log=False)


class ScoreFunction(DiagonalGaussian, GradientAlgorithm):
    """Weights come in two rows: for the gradient by the mean, and for that by the spread."""

    spread_ascent: Array = None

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
    ) -> None:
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
        self.ascent, self.spread_ascent = shift / self.spread, excess / self.spread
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
            self.mean = self.space.clip(self.mean + self.spread * (shift * length))

    def _adapt_spread(self, shift: Array, excess: Array, by_direction: np.ndarray) -> None:
        xp, dim, count = arrays.namespace(shift), len(shift), len(by_direction)
        # Pairs hide a slope from the spread's gradient, so steps that agree widen it instead.
        forgetting = min(_FASTEST_FORGETTING, (count + 2) / (2 * dim + count) + _SLOWEST_FORGETTING)
        gain = math.sqrt(forgetting * (2 - forgetting)) / (math.hypot(*by_direction) or 1)
        self._path = (1 - forgetting) * self._path + gain * shift
        drift = self._path * self._path - 1
        rate = (3 + math.log(dim)) / (5 * math.sqrt(dim))  # Schaul et al. 2011
        own = rate * (excess + _DRIFT_WEIGHT * xp.clip(drift, -1, _LARGEST_DRIFT))
        shared = forgetting / _MEAN_DRIFT_DAMPING * xp.clip(drift.mean(), -1, _LARGEST_MEAN_DRIFT)
        self._set_spread(self.spread * xp.exp(xp.clip(own + shared, -1, 1)))
