"""The exact penalty that judges steps under constraints, and the margin that keeps them inside."""

import numpy as np

from asktell.storage import Savable

from .model import Model
from .polynomial import Polynomials
from .region import Region
from .subproblem import Step, Walls

_SAFETY = 2.0  # of a weight over its multiplier, which is the least that makes the penalty exact
_LEAST_WEIGHT = 0.1  # of the loss's slope over the constraint's, so that every constraint counts
_LARGEST_RAISE = 1e6
_FLAT = 0.01  # of an output's size: the slope assumed where it has none
_MARGIN = 0.5  # deviations of a constraint's prediction
_MARGIN_COST = 0.3  # the largest share of a step's gain that its margin may cost
_LEAST_VIOLATION = 1e-6  # radii
_RESTORED = 0.1  # of the first violation; until then, steps must work toward feasibility
_SETBACK = 1.5  # the factor by which a step may raise the violation in that time
_ROUNDING = 1e-13


class Merit(Savable):
    """The loss, plus each constraint's violation times its weight."""

    def __init__(self) -> None:
        self.multipliers = np.empty(0)
        self._weights = self._slopes = self._first = np.empty(0)

    @property
    def lagrangian(self) -> np.ndarray:
        """The factor of each output."""
        return np.append(1.0, self.multipliers)

    def can_judge(self, outputs: np.ndarray) -> bool:
        return outputs.shape[-1] == len(self._weights) + 1

    def of(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[..., 0] + np.maximum(outputs[..., 1:], 0) @ self._weights

    def gains(self, before: np.ndarray, after: np.ndarray) -> np.ndarray:
        """NaN for a point that lies more than a radius further outside some constraint.

        A penalty is exact only nearby. Far outside, a falling loss could outrun it. Near a pole a
        radius is vast, so a search that is still far outside must not get much farther either.
        """
        strays = (after[..., 1:] > np.maximum(before[1:], 0) + self._slopes).any(axis=-1)
        violation = self._violation(before)
        if violation > max(_LEAST_VIOLATION, _RESTORED * self._violation(self._first)):
            strays |= self._violation(after) > _SETBACK * violation
        return np.where(strays, np.nan, self.of(before) - self.of(after))

    def _violation(self, outputs: np.ndarray) -> np.ndarray:
        """In radii."""
        return (np.maximum(outputs[..., 1:], 0) / self._slopes).sum(axis=-1)

    def promise(self, mean: Polynomials, offset: np.ndarray) -> float:
        """The gain that the model predicts. Rises are kept apart from the loss's large value."""
        rises, now = mean.expand(offset)[0], mean.values[1:]
        relief = np.maximum(now, 0) - np.maximum(now + rises[1:], 0)
        return float(relief @ self._weights - rises[0])

    def adapt(self, model: Model, step: Step) -> None:
        """Weights rise at once and fall slowly, and are large enough for `step` to be a gain."""
        mean, self.multipliers = model.mean, step.multipliers
        if len(self._first) != len(mean.values):
            self._first = mean.values
        if not len(step.multipliers):
            return
        slopes = np.linalg.norm(mean.slopes, axis=1) + _FLAT * mean.sizes()
        slopes[0] = slopes[0] if mean.slopes[0].any() else 1.0  # a search for feasibility alone
        self._slopes = np.maximum(slopes[1:], 1e-100 * slopes[0] + 1e-12 * np.abs(mean.values[1:]))
        wanted = _SAFETY * step.multipliers + _LEAST_WEIGHT * slopes[0] / self._slopes
        wanted = np.maximum(wanted, wanted[model.mirrors[1:] - 1])
        previous = self._weights if len(self._weights) == len(wanted) else wanted
        self._weights = np.maximum(wanted, np.sqrt(wanted) * np.sqrt(previous))
        cost = mean.expand(step.offset)[0][0]
        relief = self.promise(mean, step.offset) + cost
        if 0 < relief < _SAFETY * cost:
            self._weights = self._weights * min(_SAFETY * cost / relief, _LARGEST_RAISE)

    def keep_inside(
        self, model: Model, region: Region, walls: Walls, step: Step, free: np.ndarray
    ) -> np.ndarray:
        """The step, moved inside its constraints by as much as their models may be off.

        Only a feasible point can be recommended, and steps that aim at a boundary often miss it.
        `free` is a basis of the directions in which it may be moved.
        """
        mean, offset = model.mean, step.offset
        values, gradients = mean.at(offset), mean.expand(offset)[1]
        sizes, promise = mean.sizes(), self.promise(mean, offset)
        active = 1 + np.flatnonzero(np.abs(values[1:]) < 1e-6 * sizes[1:])
        active = active[(active <= model.mirrors[active]) | ~np.isin(model.mirrors[active], active)]
        if not len(active) or promise <= 0:
            return offset
        margins = _MARGIN * np.array([model.deviation_at(offset, output) for output in active])
        margins += (
            _ROUNDING * np.abs(region.by_coordinate(gradients[active])) @ np.abs(region.centre)
        )
        cost = step.multipliers[active - 1] @ margins
        if cost > _MARGIN_COST * promise:
            margins *= _MARGIN_COST * promise / cost
        half_gaps = -(values[active] + values[model.mirrors[active]]) / 2
        is_paired = model.mirrors[active] != active
        margins = np.where(is_paired, np.minimum(margins, np.maximum(half_gaps, 0)), margins)
        held = walls.touching(offset)
        normals = np.vstack([gradients[active] / sizes[active, None], held])
        shifts = np.append(-(values[active] + margins) / sizes[active], np.zeros(len(held)))
        correction = free @ np.linalg.lstsq(normals @ free, shifts, rcond=1e-6)[0]
        is_small = np.linalg.norm(correction) < np.linalg.norm(offset) / 2
        if is_small and self.promise(mean, offset + correction) > _MARGIN_COST * promise:
            return offset + correction
        return offset
