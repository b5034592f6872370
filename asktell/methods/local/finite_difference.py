"""Gradients by finite differences."""

import functools
import math
from collections.abc import Mapping
from typing import NamedTuple, Unpack

import numpy as np
from numpy.typing import ArrayLike

from asktell.arrays import HUGE
from asktell.core.algorithm import Setup, Summary
from asktell.core.generation import Generation, Points, best_of
from asktell.core.options import SharedOptionsAndSigma, Start
from asktell.errors import check_choice, check_count, check_memory
from asktell.methods.gradient import GradientAlgorithm, GradientMethod
from asktell.methods.reasons import UNBOUNDED, VALUES_EQUAL
from asktell.methods.rounding import Rounding
from asktell.steps import Normalized, Step, StepRule, read_step

from .descent import Descent
from .quasi_newton import InverseHessian, QuasiNewton, constrained_step
from .stencil import Frame, RandomDirection, Stencil

# When a line search fails, precision has run out: differences turn central and widen in turn.
_WIDENINGS = (1, 10, 1e3, 1e5)
_DOUBLE, _SINGLE, _COARSEST = 2e-16, 1e-7, 1e-4  # the objective's relative precision
_COARSE = 2e-7  # worse than single precision
_CLEARANCE_IF_COARSE = 100  # further roundings that a central difference rises by
_FAR_COARSER = 1e3  # than the steps were made for, so that they are taken again
_WIDEST_DIFFERENCE = 0.1  # of a variable's size
_IDLE_ITERATIONS = 50  # without a slope, after which a plain step rule has converged
_SPSA_FAILURES = 20  # and one more for each variable, since a direction may just be unlucky
_VISIBLE = 3e3  # roundings by which a difference must change the value to count
_SCALE_GROWTH = 1e3  # for a variable whose differences do not
_LARGEST_GROWN_SCALE, _SCALES_IN_A_RANGE = 1.0, 5
_LEAST_GAIN = 10  # roundings by which a line search must improve the value to count
_IDLE_ITERATIONS_A_DOUBLING, _MOST_DOUBLINGS = 4, 3  # of the differences on a noisy plateau
_REACH_CUT = 4  # for whole numbers, when no neighbour is better
_INSET = 1e-9  # by which a plain step aims inside the constraints
_RUNAWAY = 1e100
_LARGEST_SHAPE = 100  # variables for which the summary holds the inverse Hessian


class FiniteDifference(GradientMethod):
    """Estimates the gradient from differences, then steps. It finds the nearest optimum.

    Whole numbers and choices move to their best neighbour instead.

    Args:
        scheme: `"forward"`, `"central"` or `"spsa"`. By default forward, and central under noise.
        epsilon: The difference step: one number, or one a variable. By default it follows each
            variable's size.
        step: A step rule, its name or an SGD rate, or `None` to only estimate. `"auto"` is
            `QuasiNewton`, and `Normalized` under noise.
        workers: Points that the line search tries at once.

    Examples:
        >>> opt = FiniteDifference([3.0, -1.0], step=None)
        >>> batch = opt.ask()
        >>> opt.tell(batch, [x @ x for x in batch])
        >>> opt.gradient.round(4)
        array([ 6., -2.])
    """

    steps_past_constraints = True  # a difference along one variable cannot follow a wall
    searches_orders = False

    def __init__(
        self,
        x0: Start = None,
        *,
        scheme: str | None = None,
        epsilon: ArrayLike | Mapping[str, float] | None = None,
        step: Step = "auto",
        workers: int = 1,
        **options: Unpack[SharedOptionsAndSigma],
    ) -> None:
        super().__init__(x0, **options)
        single_precision = "float32" in str(getattr(x0, "dtype", ""))
        self._algorithm = self._use(
            functools.partial(DifferenceDescent, single_precision=single_precision),
            scheme=scheme and check_choice("scheme", scheme, ("forward", "central", "spsa")),
            epsilon=None if epsilon is None else self._space.by_variable(epsilon, "epsilon"),
            step=step if step in ("auto", "quasi-newton") else read_step(step),
            workers=check_count("workers", workers),
        )


class Iterate(NamedTuple):
    """Where a descent stands between two line searches."""

    values: np.ndarray | None  # the loss and the constraints; None where evaluations fail
    steepness: float | None  # the loss's change over the first sigma; None before any gradient
    is_stuck: bool  # no slope, and nothing else to try
    failures: int  # line searches in a row that gained nothing


class DifferenceDescent(GradientAlgorithm):
    reads_constraints = True
    reads_failures = True

    def __init__(
        self,
        setup: Setup,
        *,
        scheme: str | None = None,
        epsilon: np.ndarray | None = None,
        step: Step = "auto",
        workers: int = 1,
        single_precision: bool = False,
        rounding: Rounding | None = None,
    ) -> None:
        super().__init__(setup)
        check_memory(f"a line search for {workers:,} workers", 64 * workers * (self.space.dim + 2))
        self.workers = workers
        self.only_estimates = step is None
        self._scheme = scheme
        self._epsilon = None if epsilon is None else self.space.lengths(epsilon)
        self._default_step = step == "auto"
        self._first_step = QuasiNewton() if step in ("auto", "quasi-newton") else step
        self._finest, self._rounding = (
            _SINGLE if single_precision else _DOUBLE,
            rounding or Rounding(),
        )
        self._precision = max(self._finest, min(self._rounding.relative, _COARSEST))
        self.start(self.mean, self.sigma0, 1)

    def iterate(self) -> Iterate:
        steepness = None if self.ascent is None else math.hypot(*self.ascent * self.sigma0)
        is_stuck = not (steepness or self._unseen.any() or self._jumped)
        return Iterate(self._centre_values, steepness, is_stuck, self._failures)

    def summary(self) -> Summary:
        shape = None
        if self._descent and self.space.dim <= min(self._descent.inverse.updates, _LARGEST_SHAPE):
            shape = self._descent.inverse.dense()
        return Summary(self.mean, self._scales, shape, step=self._step)

    def resume(self, summary: Summary) -> None:
        self.start(summary.centre, summary.spread, 1)
        self._step = summary.step

    @property
    def scheme(self) -> str:
        """Forward by default; central where noise or rounding need steps that would bias it."""
        is_coarse = self.noisy or self._precision > _COARSE
        return self._scheme or ("central" if is_coarse else "forward")

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._scales = sigma
        self._status: str | None = None
        self._step = read_step(self._first_step)
        if self.noisy and self._default_step:
            self._step = Normalized(len(mean) ** 0.5 / 2)
        self._descent = None
        if isinstance(self._step, QuasiNewton):
            self._descent = Descent(self.space, sigma, self._step.rate)
        self.move_to(mean)
        self._stencil: Stencil | None = None
        self._unseen = np.full(len(mean), self.scheme != "spsa")  # yet to change the loss
        self._iterations = self._failures = self._widening = self._idle_iterations = 0
        self._reach = 1  # how far away the neighbours of a whole number are
        self._jumped = False  # whether whole numbers and choices are still on the move

    def move_to(self, mean: np.ndarray) -> None:
        self.mean = self.space.snap(mean[None])[0]
        self._centre_values: np.ndarray | None = None  # its loss and constraints
        if self._descent is not None:
            self._descent.search = None

    def expect_noise(self) -> None:
        stencil = None if self.is_searching_line else self._stencil
        super().expect_noise()
        self.start(self.mean, self.sigma0, 1)
        self._stencil = None if self._epsilon is None else stencil  # default steps were too narrow

    def gradient_point(self) -> np.ndarray:
        return self._measured_at

    def step_size(self) -> float | None:
        if self.ascent is None:
            return None
        return float(np.abs(self.mean - self._measured_at).max()) or None

    @property
    def is_searching_line(self) -> bool:
        return self._descent is not None and self._descent.search is not None

    def _steps(self) -> np.ndarray:
        if self._epsilon is not None:
            return self._epsilon
        if self.noisy:  # wider still on a plateau
            doublings = min(
                self._idle_iterations / _IDLE_ITERATIONS_A_DOUBLING - 1, _MOST_DOUBLINGS
            )
            return self._scales * 2**doublings
        power = 1 / 2 if self.scheme == "forward" else 1 / 3
        relative = min(self._precision**power * _WIDENINGS[self._widening], _WIDEST_DIFFERENCE)
        return relative * np.maximum(np.abs(self.mean), self._scales / 2)

    def propose(self) -> Points:
        if self._descent is not None and self.is_searching_line:
            return self._descent.trials(self.workers)
        self._stencil = self._make_stencil()
        self._asked_centre = self._centre_values is None or self.noisy
        return self._stencil.points(self._asked_centre)

    def _make_stencil(self) -> Stencil:
        space, steps, known = self.space, self._steps(), self._centre_values
        if self.scheme == "spsa":
            signs = self.rng.choice([-1.0, 1.0], space.dim)
            return RandomDirection(space, self.mean, steps * signs, self._reach)
        central = self.scheme == "central" or self._widening > 0
        if self._descent and self._epsilon is None and known is not None and len(known) == 1:
            rounding = self._precision * abs(known[0]) * _WIDENINGS[self._widening] ** 2
            rounding *= _CLEARANCE_IF_COARSE if central and self._precision > _COARSE else 1
            frame = self._descent.conjugate_steps(self.mean, rounding, steps)
            if frame is not None:
                return Frame(self.mean, frame, central)
        return Stencil(space, self.mean, steps, central, self._reach)

    def update(self, generation: Generation) -> str | None:
        self._status = None
        values = generation.losses[:, None]
        if generation.constraints is not None:
            values = np.concatenate([values, generation.constraints], axis=1)
        if self._descent is not None and self.is_searching_line:
            self._follow_line(self._descent, generation.points, values)
        elif self._stencil is not None and not generation.all_failed:
            if not self._asked_centre and self._centre_values is not None:
                values = np.concatenate([self._centre_values[None], values])
            self._differentiate(self._stencil, values)
        elif self._descent is not None and self._centre_values is not None:
            self._after_line_search(self._descent, improved=False)
        return self._status

    def _differentiate(self, stencil: Stencil, values: np.ndarray) -> None:
        slopes = stencil.slopes(values)
        self.ascent, self._measured_at = -slopes[0], self.mean
        self._iterations += 1
        if self._adapt_precision(values[:, 0]) or self._step is None:
            return
        here = self._try_neighbours(stencil, values) if len(stencil.neighbours) else values[0]
        if not (np.abs(here) < HUGE).all():  # the iterate failed, but not all around it
            nudge = self._steps() * self.rng.standard_normal(len(self.mean))
            self.move_to(self.space.clip(self.mean + nudge))
        elif self._descent is None:
            self._take_step(self._step, here, slopes)
        else:
            self._centre_values = here
            self._aim(self._descent, here, slopes)

    def _adapt_precision(self, losses: np.ndarray) -> bool:
        """Follow the rounding of the values. Were the steps far too narrow for it?"""
        if self._epsilon is not None or self.noisy:
            return False
        self._rounding.see(losses)
        shown = min(self._rounding.relative_at(losses.item(0)), _COARSEST)
        before, self._precision = self._precision, max(self._finest, shown)
        return self._precision > _FAR_COARSER * before

    def _try_neighbours(self, stencil: Stencil, values: np.ndarray) -> np.ndarray:
        """Move to the best neighbour. Whole numbers reach farther while that succeeds."""
        options = np.concatenate([values[:1], values[-len(stencil.neighbours) :]])
        i, _ = best_of(options[:, 0], options[:, 1:])
        self._jumped = i > 0 or self._reach > 1
        if i:
            self.mean = stencil.neighbours[i - 1]
            self._reach *= 1 + self._iterations % 2
        else:
            self._reach = max(1, self._reach // _REACH_CUT)
        return options[i]

    def _take_step(self, rule: StepRule, here: np.ndarray, slopes: np.ndarray) -> None:
        # The default rule works in units of sigma; the user's own, in the user's units.
        unit = self._scales if self._default_step else np.ones(len(self.mean))
        direction = -slopes[0] * unit**2
        if len(here) > 1:
            metric = InverseHessian(unit**2 * (rule.rate if self._default_step else 1))
            direction = constrained_step(metric, slopes[0], slopes[1:], here[1:] + _INSET)[0]
        self._idle_iterations = 0 if direction.any() or self._jumped else self._idle_iterations + 1
        if self._idle_iterations > _IDLE_ITERATIONS:
            self._status = VALUES_EQUAL
        moved = self.mean + unit * rule(direction / unit)
        self.mean = self.space.clip(np.clip(moved, -HUGE, HUGE))

    def _aim(self, descent: Descent, here: np.ndarray, slopes: np.ndarray) -> None:
        if self._unseen.any():
            self._grow_unseen_scales(descent, here, slopes)
        if self.scheme == "spsa":
            descent.forget(self._scales)
        descent.aim(self.mean, here, slopes)
        if not self.is_searching_line:
            self._after_line_search(descent, improved=False)

    def _grow_unseen_scales(self, descent: Descent, here: np.ndarray, slopes: np.ndarray) -> None:
        """A variable that starts far too small hardly shows in the differences."""
        rounding = _VISIBLE * self._precision * np.abs(here[:, None])
        self._unseen &= (np.abs(slopes * self._steps()) <= rounding).all(axis=0)
        ranges = self.space.high - self.space.low
        ceiling = np.minimum(_LARGEST_GROWN_SCALE, ranges / _SCALES_IN_A_RANGE)
        larger = np.minimum(self._scales * _SCALE_GROWTH, ceiling)
        self._unseen &= larger > self._scales
        if self._unseen.any():
            self._scales = np.where(self._unseen, larger, self._scales)
            descent.forget(self._scales)

    def _follow_line(self, descent: Descent, points: np.ndarray, values: np.ndarray) -> None:
        i = descent.take(values)
        if i is not None:
            self.mean, self._centre_values = points[i], values[i]
        if not self.is_searching_line and self._centre_values is not None:
            loss = self._centre_values[0]
            is_far_out = (np.abs(self.mean) > _RUNAWAY * np.maximum(self.sigma0, 1)).any()
            if loss < -_RUNAWAY or is_far_out:
                self._status = UNBOUNDED
            rounding = _LEAST_GAIN * self._precision * abs(loss)
            self._after_line_search(descent, descent.gain > rounding)

    def _after_line_search(self, descent: Descent, improved: bool) -> None:
        if improved or self._jumped or self._unseen.any():
            self._failures = 0
            return
        self._failures += 1
        random_direction = self.scheme == "spsa"
        patience = _SPSA_FAILURES + len(self.mean) if random_direction else len(_WIDENINGS)
        if self._failures >= patience:
            self._status = "converged: no step improves"
        if not random_direction:
            self._widening = self._widening % (len(_WIDENINGS) - 1) + 1
            if self._failures > 1:
                descent.forget(np.maximum(self._scales, np.abs(self.mean) / 2))
