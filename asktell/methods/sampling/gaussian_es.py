"""The Gaussian score-function estimator, also known as an evolution strategy."""

import math
from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.core.ledger import Generation
from asktell.errors import check_choice, check_count
from asktell.methods.gradient import GradientMethod
from asktell.steps import StepRule, read_step

from .population import DiagonalGaussian
from .ranking import by_rank, default_popsize


class GaussianES(DiagonalGaussian, GradientMethod):
    """Follows the gradient of the objective smoothed by a Gaussian, in its mean and its spread.

    `gradient` and `sigma_gradient` are unbiased with `shaping="none"`. The default step is the
    natural gradient, which needs no learning rate.
    """

    _sigma_ascent: Array = None

    def __init__(
        self,
        x0: Any,
        sigma: Any = None,
        *,
        popsize: int | None = None,
        shaping: str = "rank",
        antithetic: bool = True,
        orthogonal: bool = True,
        baseline: bool = True,
        top: int | None = None,
        adapt_sigma: bool | None = None,
        step: StepRule | str | float | None = "natural",
        **options: Any,
    ) -> None:
        super().__init__(x0, sigma=sigma, **options)
        self.shaping = check_choice("shaping", shaping or "none", ("rank", "none", "ars"))
        self.antithetic, self.orthogonal = bool(antithetic), bool(orthogonal)
        self.baseline = bool(baseline)
        self.top = None if top is None else check_count("top", top)
        self._natural = step == "natural"
        self._first_step = None if self._natural else read_step(step)
        self.adapt_sigma = self._natural if adapt_sigma is None else bool(adapt_sigma)
        self._first_popsize = 2 * default_popsize(self._space.dim)
        if popsize is not None:
            self._first_popsize = check_count("popsize", popsize, 2 if antithetic else 1)
        if antithetic and self._first_popsize % 2:
            raise ValueError(f"antithetic pairs need an even popsize; got {popsize}")
        self._seed_group = 2 if antithetic else 1
        self._start(self._mean, self._sigma0, 1)

    @property
    def sigma_gradient(self) -> Any:
        """The latest estimate of the derivative by each variable's `sigma`."""
        if self._sigma_ascent is None:
            return None
        return self._space.gradient(-self._sign * self._sigma_ascent, self._mean, per_log=False)

    def _start(self, mean: Array, sigma: Array, growth: float) -> None:
        super()._start(mean, sigma, growth)
        self._step = read_step(self._first_step)
        self._last_average = 0.0
        self._path = 0 * mean

    def _update(self, generation: Generation) -> None:
        losses = generation.losses
        ranks = np.linspace(0.5, -0.5, len(losses))
        order, ranks, tied = by_rank(losses, ranks)
        weights = np.zeros((2, len(losses)))
        if self.shaping == "rank":
            weights[:, order] = ranks / len(losses)
        elif np.isfinite(losses).any():
            weights = self._value_weights(generation)
        shift, excess = self._moments(generation, weights)
        self._ascent, self._sigma_ascent = shift / self._sigma, excess / self._sigma
        if not self._natural and self._step is None and not self.adapt_sigma:
            return
        if not tied:
            self._move(generation, shift, excess, weights)
        self._check_progress(losses, order, tied)

    def _value_weights(self, generation: Generation) -> np.ndarray:
        """Returns less a baseline that is independent of the sample that it corrects."""
        signs = 1 if generation.foreign else generation.points.signs
        set_size = 1 if generation.foreign else generation.points.set_size
        returns = -generation.losses.reshape(-1, signs)
        usable = np.isfinite(returns).all(axis=1)  # half a pair would carry the whole offset
        returns = np.clip(np.where(usable[:, None], returns, 0), -1e150, 1e150)
        if self.shaping == "ars":  # Mania et al. 2018
            best_first = np.argsort(np.where(usable, -returns.max(axis=1), np.inf), kind="stable")
            usable[best_first[self.top or max(1, len(returns) // 2) :]] = False
        if not usable.any():
            return np.zeros((2, returns.size))
        if self.baseline:
            sets = np.arange(len(returns)) // set_size
            sums, counts = np.bincount(sets, returns.mean(1) * usable), np.bincount(sets, usable)
            others = counts.sum() - counts
            # With no other set to learn from, the last generation serves.
            baselines = np.full(len(sums), self._last_average)
            np.divide(sums.sum() - sums, others, out=baselines, where=others > 0)
            self._last_average = float(returns[usable].mean())
            centred = returns - baselines[sets, None]
        else:
            centred = returns
        unit = (float(returns[usable].std()) or 1.0) if self.shaping == "ars" else 1.0
        weights = centred * usable[:, None] / (unit * signs * usable.sum())
        return np.tile(weights.ravel(), (2, 1))

    def _move(
        self, generation: Generation, shift: Array, excess: Array, weights: np.ndarray
    ) -> None:
        xp, dim = arrays.namespace(shift), len(shift)
        paired = self.antithetic and not generation.foreign
        by_direction = weights[0, ::2] - weights[0, 1::2] if paired else weights[0]
        if self._step is not None:
            self._mean = self._space.clip(self._mean + self._step(self._ascent))
        elif self._natural and by_direction.any():
            length = (2 if paired else 1.5) / float(np.abs(by_direction).sum())
            self._mean = self._space.clip(self._mean + self._sigma * (shift * length))
        if not self.adapt_sigma or not weights.any():
            return
        # Pairs hide a slope from the spread's gradient, so steps that agree widen it instead.
        count = len(by_direction)
        memory = min(0.5, (count + 2) / (2 * dim + count) + 0.02)
        gain = math.sqrt(memory * (2 - memory)) / (math.hypot(*by_direction) or 1)
        self._path = (1 - memory) * self._path + gain * shift
        drift = self._path * self._path - 1
        rate = (3 + math.log(dim)) / (5 * math.sqrt(dim))  # Schaul et al. 2011
        each = excess / float(np.abs(weights[1]).sum()) + 0.1 * xp.clip(drift, -1, 4)
        change = rate * each + memory / 4 * xp.clip(drift.mean(), -1, 2)
        self._set_sigma(self._sigma * xp.exp(xp.clip(change, -1, 1)))
