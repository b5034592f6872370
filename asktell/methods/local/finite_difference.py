"""Gradients by finite differences."""

from typing import Any

import numpy as np

from asktell.core.ledger import Generation
from asktell.core.result import best_of
from asktell.errors import check_choice, check_count
from asktell.methods.gradient import GradientMethod
from asktell.steps import Normalized, StepRule, read_step

from .descent import Descent
from .quasi_newton import InverseHessian, QuasiNewton, constrained_step
from .stencil import Frame, RandomDirection, Stencil

# When a line search fails, precision has run out: differences turn central and widen in turn.
_WIDENINGS = (1, 10, 1e3, 1e5)
_DOUBLE, _SINGLE = 2e-16, 1e-7
_HUGE = 1e150  # beyond this, products overflow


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
        scheme: str | None = None,
        epsilon: Any = None,
        step: StepRule | str | float | None = "auto",
        workers: int = 1,
        **options: Any,
    ) -> None:
        super().__init__(x0, **options)
        self._scheme = scheme and check_choice("scheme", scheme, ("forward", "central", "spsa"))
        self._epsilon = None if epsilon is None else self._space.lengths(epsilon, "epsilon")
        self._default_step = step == "auto"
        self._first_step = QuasiNewton() if step in ("auto", "quasi-newton") else read_step(step)
        self.workers = check_count("workers", workers)
        self._precision = _SINGLE if "float32" in str(getattr(x0, "dtype", "")) else _DOUBLE
        self._start(self._mean, self._sigma0, 1)

    @property
    def scheme(self) -> str:
        """Forward by default; central under noise, whose wide steps would bias a forward one."""
        return self._scheme or ("central" if self.noisy else "forward")

    def _start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        self._scales = sigma
        self._step = read_step(self._first_step)
        if self.noisy and self._default_step:
            self._step = Normalized(len(mean) ** 0.5 / 2)
        self._descent = None
        if isinstance(self._step, QuasiNewton):
            self._descent = Descent(self._space, sigma, self._step.rate)
        self._move_to(mean)
        self._stencil: Stencil | None = None
        self._unseen = np.full(len(mean), self.scheme != "spsa")  # yet to change the loss
        self._iterations = self._failures = self._level = self._idle = 0
        self._reach, self._jumped = 1, False

    def _move_to(self, mean: np.ndarray) -> None:
        self._mean = self._space.snap(mean[None])[0]
        self._known: np.ndarray | None = None  # the iterate's loss and constraints
        if self._descent is not None:
            self._descent.search = None

    def _expect_noise(self) -> None:
        stencil = self._stencil
        self._start(self._mean, self._sigma0, 1)
        self._stencil = None if self._epsilon is None else stencil  # default steps were too narrow

    def _gradient_point(self) -> np.ndarray:
        return self._measured_at

    def _step_size(self) -> float | None:
        if self._ascent is None:
            return None
        return float(np.abs(self._mean - self._measured_at).max()) or None

    @property
    def _searching(self) -> bool:
        return self._descent is not None and self._descent.search is not None

    def _steps(self) -> np.ndarray:
        if self._epsilon is not None:
            return self._epsilon
        if self.noisy:  # wider still on a plateau
            return self._scales * 2 ** min(self._idle / 4 - 1, 3)
        power = 1 / 2 if self.scheme == "forward" else 1 / 3
        relative = min(self._precision**power * _WIDENINGS[self._level], 0.1)
        return relative * np.maximum(np.abs(self._mean), self._scales / 2)

    def _propose(self) -> Any:
        if self._descent is not None and self._searching:
            return self._descent.trials(self.workers)
        self._stencil = self._make_stencil()
        self._stencil.skips_centre = self._known is not None and not self.noisy
        return self._stencil

    def _make_stencil(self) -> Stencil:
        space, steps, known = self._space, self._steps(), self._known
        if self.scheme == "spsa":
            signs = self._rng.choice([-1.0, 1.0], space.dim)
            return RandomDirection(space, self._mean, steps * signs, self._reach)
        central = self.scheme == "central" or self._level > 0
        if self._descent and self._epsilon is None and known is not None and len(known) == 1:
            rounding = self._precision * abs(known[0]) * _WIDENINGS[self._level] ** 2
            frame = self._descent.conjugate_steps(self._mean, rounding, steps)
            if frame is not None:
                return Frame(self._mean, frame, central)
        return Stencil(space, self._mean, steps, central, self._reach)

    def _update(self, generation: Generation) -> None:
        values = generation.losses[:, None]
        if generation.constraints is not None:
            values = np.concatenate([values, generation.constraints], axis=1)
        if self._descent is not None and self._searching:
            self._follow_line(self._descent, generation.points, values)
        elif self._stencil is not None and not np.isnan(generation.losses).all():
            if self._stencil.skips_centre and self._known is not None:
                values = np.concatenate([self._known[None], values])
            self._differentiate(self._stencil, values)
        elif self._descent is not None and self._known is not None:
            self._after_line_search(self._descent, False)

    def _differentiate(self, stencil: Stencil, values: np.ndarray) -> None:
        slopes = stencil.slopes(values)
        self._ascent, self._measured_at = -slopes[0], self._mean
        self._iterations += 1
        if self._iterations == 1 and self._was_only_rounding(values[:, 0]):
            self._precision = _SINGLE
            return
        if self._step is None:
            return
        here = self._try_neighbours(stencil, values) if len(stencil.neighbours) else values[0]
        if not (np.abs(here) < _HUGE).all():  # the iterate failed, but not all around it
            nudge = self._steps() * self._rng.standard_normal(len(self._mean))
            self._move_to(self._space.clip(self._mean + nudge))
        elif self._descent is None:
            self._take_step(self._step, here, slopes)
        else:
            self._known = here
            self._aim(self._descent, here, slopes)

    def _was_only_rounding(self, losses: np.ndarray) -> bool:
        """Whether steps made for double precision met an objective in single precision."""
        if self._precision == _SINGLE or self._epsilon is not None or self.noisy:
            return False
        if not (np.abs(losses) < 1e38).all():
            return False
        return bool((losses.astype(np.float32) == losses).all() and losses[0] % 2**-8)

    def _try_neighbours(self, stencil: Stencil, values: np.ndarray) -> np.ndarray:
        """Move to the best neighbour. Whole numbers reach farther while that succeeds."""
        options = np.concatenate([values[:1], values[-len(stencil.neighbours) :]])
        i, _ = best_of(options[:, 0], options[:, 1:])
        self._jumped = i > 0 or self._reach > 1
        if i:
            self._mean = stencil.neighbours[i - 1]
            self._reach *= 1 + self._iterations % 2
        else:
            self._reach = max(1, self._reach // 4)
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
        moved = self._mean + unit * rule(direction / unit)
        self._mean = self._space.clip(np.clip(moved, -_HUGE, _HUGE))

    def _aim(self, descent: Descent, here: np.ndarray, slopes: np.ndarray) -> None:
        if self._unseen.any():
            self._grow_unseen_scales(descent, here, slopes)
        if self.scheme == "spsa":
            descent.forget(self._scales)
        descent.aim(self._mean, here, slopes)
        if not self._searching:
            self._after_line_search(descent, False)

    def _grow_unseen_scales(self, descent: Descent, here: np.ndarray, slopes: np.ndarray) -> None:
        """A variable that starts far too small hardly shows in the differences."""
        rounding = 3e3 * self._precision * np.abs(here[:, None])
        self._unseen &= (np.abs(slopes * self._steps()) <= rounding).all(axis=0)
        ceiling = np.minimum(1.0, (self._space.high - self._space.low) / 5)
        larger = np.minimum(self._scales * 1e3, ceiling)
        self._unseen &= larger > self._scales
        if self._unseen.any():
            self._scales = np.where(self._unseen, larger, self._scales)
            descent.forget(self._scales)

    def _follow_line(self, descent: Descent, points: np.ndarray, values: np.ndarray) -> None:
        i = descent.take(values)
        if i is not None:
            self._mean, self._known = points[i], values[i]
        if not self._searching and self._known is not None:
            if self._known[0] < -1e100 or np.abs(self._mean).max() > 1e100:
                self._converge("diverged: the objective seems to have no bound")
            rounding = 10 * self._precision * abs(self._known[0])
            self._after_line_search(descent, descent.gain > rounding)

    def _after_line_search(self, descent: Descent, improved: bool) -> None:
        if improved or self._jumped or self._unseen.any():
            self._failures = 0
            return
        self._failures += 1
        random_direction = self.scheme == "spsa"
        if self._failures >= (20 + len(self._mean) if random_direction else len(_WIDENINGS)):
            self._converge("converged: no step improves")
        if not random_direction:
            self._level = self._level % (len(_WIDENINGS) - 1) + 1
            if self._failures > 1:
                descent.forget(np.maximum(self._scales, np.abs(self._mean) / 2))
