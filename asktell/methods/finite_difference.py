"""Gradients by finite differences."""

from typing import Any

import numpy as np

from ..errors import check_choice, check_count
from ..ledger import Generation
from ..result import best_index
from ..steps import Normalized, StepRule, read_step
from .descent import Descent
from .gradient import GradientMethod
from .quasi_newton import InverseHessian, QuasiNewton, constrained_step
from .stencil import Frame, RandomDirection, Stencil

# When a line search fails, precision has run out: the step grows by these factors in turn.
_WIDENINGS = (1, 10, 1e3, 1e5)


class FiniteDifference(GradientMethod):
    """Estimates the gradient from differences, then steps.

    The default step is `QuasiNewton`, whose line search asks `workers` points at a time; under
    noise it is `Normalized`. Whole numbers and choices move to their best neighbour instead.
    """

    _reads_constraints = True
    _reads_failures = True

    def __init__(
        self,
        x0: Any,
        *,
        scheme: str = "forward",
        epsilon: Any = None,
        step: StepRule | str | float | None = "auto",
        workers: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(x0, **options)
        self.scheme = check_choice("scheme", scheme, ("forward", "central", "spsa"))
        self._epsilon = None if epsilon is None else self._space.lengths(epsilon, "epsilon")
        self._default_step = step == "auto"
        self._first_step = QuasiNewton() if step in ("auto", "quasi-newton") else read_step(step)
        self.workers = check_count("workers", workers)
        self._start(self._mean, self._sigma0, 1)

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._scales = sigma
        self._step = read_step(self._first_step)
        if self.noisy and self._default_step:
            self._step = Normalized(len(mean) ** 0.5 / 2)
        self._descent = None
        if isinstance(self._step, QuasiNewton):
            self._descent = Descent(self._space, sigma, self._step.rate)
        self._move_to(mean)
        self._unseen = np.ones(len(mean), bool)  # variables that have not yet changed the loss
        self._precision = 2e-16
        self._failures = self._level = self.iterations = self._idle = 0
        self._reach, self._jumped = 1, False
        self._stencil: Stencil | None = None

    def _move_to(self, mean: np.ndarray) -> None:
        self._mean = self._space.snap(mean)
        self._known: np.ndarray | None = None  # the iterate's loss and constraints
        if self._descent is not None:
            self._descent.search = None

    def _expect_noise(self) -> None:
        stencil = self._stencil
        self._start(self._mean, self._sigma0, 1)
        self._stencil = None if self._epsilon is None else stencil  # default steps were too narrow

    def _gradient_point(self) -> np.ndarray:
        return self._measured_at

    def _steps(self) -> np.ndarray:
        if self._epsilon is not None:
            return self._epsilon
        if self.noisy:
            return self._scales * min(0.5 * 2 ** (self._idle / 4), 8)
        power = 1 / 2 if self.scheme == "forward" else 1 / 3
        relative = min(self._precision**power * _WIDENINGS[self._level], 0.1)
        return relative * np.maximum(np.abs(self._mean), self._scales / 2)

    def _propose(self) -> Any:
        if self._descent is not None and self._descent.search is not None:
            return self._descent.trials(self.workers)
        space, steps = self._space, self._steps()
        if self.scheme == "spsa":
            signs = self._rng.choice([-1.0, 1.0], space.dim)
            self._stencil = RandomDirection(space, self._mean, steps, signs, self._reach)
        else:
            central = self.scheme == "central" or self._level > 0
            frame = None
            if self._descent and self._known is not None and self._epsilon is None and len(self._known) == 1:
                rounding = self._precision * abs(self._known[0]) * _WIDENINGS[self._level] ** 2
                frame = self._descent.conjugate_steps(self._mean, rounding, steps)
            if frame is None:
                self._stencil = Stencil(space, self._mean, steps, central, self._reach)
            else:
                self._stencil = Frame(self._mean, frame, central)
        self._stencil.skips_centre = self._known is not None and not self.noisy
        return self._stencil

    def _update(self, generation: Generation) -> None:
        values = generation.losses[:, None]
        if generation.constraints is not None:
            values = np.concatenate([values, generation.constraints], axis=1)
        if self._descent is not None and self._descent.search is not None:
            self._follow_line(self._descent, generation.points, values)
        elif self._stencil is not None and not np.isnan(generation.losses).all():
            if self._stencil.skips_centre:
                assert self._known is not None
                values = np.concatenate([self._known[None], values])
            self._differentiate(self._stencil, values)
        elif self._known is not None:
            self._after_line_search(False)

    def _differentiate(self, stencil: Stencil, values: np.ndarray) -> None:
        slopes = stencil.slopes(values)
        self._ascent, self._measured_at = -slopes[0], self._mean
        self.iterations += 1
        if self._step is None:
            return
        here = values[0]
        self._jumped = False
        if len(stencil.neighbours):
            here = self._try_neighbours(stencil, values)
        if not (np.abs(here) < 1e150).all():
            self._known = None
            self._mean = self._space.clip(self._mean + self._steps() * self._rng.normal(size=len(self._mean)))
        elif self._descent is None:
            self._take_step(self._step, here, slopes)
        else:
            self._known = here
            self._aim(self._descent, here, slopes, values[:, 0])

    def _try_neighbours(self, stencil: Stencil, values: np.ndarray) -> np.ndarray:
        options = np.concatenate([values[:1], values[-len(stencil.neighbours) :]])
        i = best_index(options[:, 0], options[:, 1:])
        self._jumped = i > 0 or self._reach > 1
        self._reach = 2 * self._reach if i and self.iterations % 2 else max(1, self._reach // (1 if i else 4))
        if i:
            self._mean = stencil.neighbours[i - 1]
        return options[i]

    def _take_step(self, rule: StepRule, here: np.ndarray, slopes: np.ndarray) -> None:
        # The default rule works in units of sigma; the user's own, in the user's units.
        unit = self._scales if self._default_step else np.ones(len(self._mean))
        direction = -slopes[0] * unit**2
        if len(here) > 1:
            metric = InverseHessian(unit**2 * (rule.rate if self._default_step else 1))
            direction = constrained_step(metric, slopes[0], slopes[1:], here[1:] + 1e-9)[0]
        self._idle = 0 if direction.any() or self._jumped else self._idle + 1
        if self._idle > 50:
            self._converge("converged: the values no longer differ")
        move = unit * rule(direction / unit)
        self._mean = self._space.snap(self._space.clip(np.clip(self._mean + move, -1e150, 1e150)))

    def _aim(
        self, descent: Descent, here: np.ndarray, slopes: np.ndarray, losses: np.ndarray
    ) -> None:
        if self.iterations == 1 and self._epsilon is None:
            with np.errstate(over="ignore"):
                single = (losses.astype(np.float32) == losses).all() and here[0] % 2**-8 != 0
            if single:  # the objective computes in single precision, so this gradient is rounding
                self._precision = 1e-7
                return
        if self._unseen.any() and self.scheme != "spsa":
            self._grow_unseen_scales(descent, np.abs(slopes * self._steps()) / (abs(here[:, None]) + 1e-300))
        if self.scheme == "spsa":
            descent.forget(self._scales)
        descent.aim(self._mean, here, slopes, 1e-14 * np.maximum(np.abs(self._mean), self._scales / 100))
        if descent.search is None:
            self._after_line_search(False)

    def _grow_unseen_scales(self, descent: Descent, relative_change: np.ndarray) -> None:
        """A variable that starts far too small hardly shows in the differences."""
        space = self._space
        self._unseen &= relative_change.max(axis=0) < 3e3 * self._precision
        larger = np.minimum(self._scales * 1e3, np.maximum(self._scales, 1.0))
        larger = np.minimum(larger, np.maximum(self._scales, (space.high - space.low) / 5))
        self._unseen &= larger > self._scales
        if self._unseen.any():
            self._scales = np.where(self._unseen, larger, self._scales)
            descent.forget(self._scales)

    def _follow_line(self, descent: Descent, points: np.ndarray, values: np.ndarray) -> None:
        i = descent.take(values)
        if i is not None:
            self._mean, self._known = points[i], values[i]
        if descent.search is None:
            assert self._known is not None
            self._after_line_search(descent.gain > 10 * self._precision * abs(self._known[0]))

    def _after_line_search(self, improved: bool) -> None:
        assert self._descent is not None
        if self._known is not None and self._known[0] < -1e100:
            self._converge("diverged: the objective seems to have no bound")
        if improved or self._jumped or self._unseen.any() and self.scheme != "spsa":
            self._failures = 0
            return
        self._failures += 1
        if self.scheme == "spsa":
            if self._failures > 20 + len(self._mean):
                self._converge("converged: no step improves")
            return
        if self._failures >= len(_WIDENINGS):
            self._converge("converged: no step improves")
        self._level = self._level % (len(_WIDENINGS) - 1) + 1
        if self._failures > 1:
            self._descent.forget(np.maximum(self._scales, np.abs(self._mean) / 2))

    def _step_size(self) -> float | None:
        if self._ascent is None:
            return None
        return float(np.abs(self._mean - self._measured_at).max()) or None
