"""The trust-region search for a sum of squares: derivative-free Gauss-Newton."""

import numpy as np

from asktell.core.algorithm import Summary
from asktell.core.generation import Generation

from .model import Model
from .planner import PendingSteps, Planner, Trial
from .residual_model import SharedVariances, SquaresModel
from .residual_samples import ResidualSamples
from .search import NO_GAIN, TrustSearch
from .squares_design import SquaresDesign

_LINEAR, _LEAP = 0.01, 3.0  # a step whose gain was predicted to this share earns more room
_GREW = 1.9  # so a good step was held back
_NEGLIGIBLE_GAIN, _NEGLIGIBLE_DOUBT = 1e-9, 1e-5  # beside the loss
_STEPS_AT_REST = 2
_SAMPLES_FOR_AN_OUTLOOK = 1.5  # times the first points
_WITHIN_NOISE = 3.0  # deviations
_OUT_OF_THE_NOISE = 1.7  # further growth of a region over which the loss changes too little
# The residuals' norm, beside what the variables contribute to them.
_VANISHED, _EXACT, _EXACT_IF_ROUNDED = 1e-13, 1e-10, 1e-5
_CLOSE = 1e-3  # beside the variables: the points whose slopes show that contribution
_IDLE = 0.01  # a variable's contribution, beside the residuals
NOISE_TEST_AFTER = 100  # the models of many residuals find noise by themselves


class SquaresSearch(TrustSearch):
    """It models each residual in place of the loss."""

    _samples: ResidualSamples
    _new_samples, _new_design = ResidualSamples, SquaresDesign
    _first_width = 0.3  # a line through each residual is all that the first step needs
    _suspicious_steps = 4

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        super().start(mean, sigma, growth)
        self._shared_variances = SharedVariances()
        self.first_noise_test = max(self.first_noise_test, NOISE_TEST_AFTER)

    def move_to(self, mean: np.ndarray) -> None:
        super().move_to(mean)
        self._steps_at_rest, self._relative_misfit = 0.0, np.inf
        self._least_signal = 0.0  # the loss's rise over the region in its flattest direction
        self.has_idle_variable = False  # as on a plateau
        self.fits_exactly = False  # the residuals are as good as zero, so no point can be better

    def take_in(self, generation: Generation) -> None:
        if generation.vectors is not None or generation.all_failed:
            super().take_in(generation)

    def resume(self, summary: Summary) -> None:
        """A summary holds no residuals."""
        super().resume(summary._replace(known=None))

    @property
    def noise(self) -> float:
        """The deviation of the loss at the centre, from noise or rounding."""
        return self._noise

    @property
    def _sizes(self) -> np.ndarray:
        return np.maximum(np.abs(self.mean), self.sigma0)

    def _should_repeat_centre(self, spare: int) -> bool:
        return False

    def _may_mistake_a_kink_for_noise(self) -> bool:
        """The digits of residuals do not show rounding, so the test would always hold."""
        return False

    def _fit(self, rows: np.ndarray, suspects_noise: bool) -> Model:
        known = self._samples, rows, self._region, (self._variances, self._shared_variances)
        model = SquaresModel(*known, self._sizes, noisy=self.noisy, suspects_noise=suspects_noise)
        self._inspect(model, rows)
        return model

    def _inspect(self, model: SquaresModel, rows: np.ndarray) -> None:
        samples, sizes = self._samples, self._sizes
        misfit, near = samples.outputs[rows[0], 0] ** 0.5, rows[1:]
        # Not by the model's slopes, which one wild value may throw off.
        changes = np.linalg.norm(samples.sketches[near] - samples.sketches[rows[0]], axis=1)
        moves = np.linalg.norm((samples.points[near] - self.mean) / sizes, axis=1)
        is_close = (moves > 0) & (moves < _CLOSE)
        span = max(changes[is_close] / moves[is_close], default=0.0)
        self._relative_misfit = misfit / (span + 1e-150)
        is_scatter = misfit < _WITHIN_NOISE * model.scatter
        self.fits_exactly = self._relative_misfit < (_EXACT_IF_ROUNDED if is_scatter else _EXACT)
        effects = np.linalg.norm(self._region.by_coordinate(model.jacobian), axis=0) * sizes
        self.has_idle_variable = bool((effects < _IDLE * misfit).any())
        self._least_signal = float(np.linalg.svdvals(model.jacobian)[-1]) ** 2

    def _assess(self, planner: Planner, step: Trial, doubt: float) -> bool:
        is_futile, values = super()._assess(planner, step, doubt), planner.model.mean.values
        if len(self._samples) < _SAMPLES_FOR_AN_OUTLOOK * (self.space.dim + 1):
            self.outlook = np.inf
        is_done = step.promise <= _NEGLIGIBLE_GAIN * values[0] + self._noise
        negligible = _NEGLIGIBLE_DOUBT * values[0] + _WITHIN_NOISE * self._noise
        # Rounding may hide the slope along a valley until the region has stretched along it.
        sureness = 1 if self._least_signal > self._noise else 1 / (self.space.dim + 2)
        sureness *= self.outlook <= negligible and self.signal > _WITHIN_NOISE * self._noise
        if self._relative_misfit < _VANISHED and step.length < 1 / 2:
            is_done, sureness = True, 1
        is_at_rest = is_done and (values[1:] <= 0).all()
        self._steps_at_rest = self._steps_at_rest + sureness if is_at_rest else 0
        return is_futile

    def _resize(self, steps: PendingSteps, outputs: np.ndarray) -> None:
        radius = self._region.radius
        super()._resize(steps, outputs)
        if self._region.radius > _GREW * radius:
            gain = self._merit.gains(steps.before, outputs[:1])[0]
            if abs(gain - steps.promises[0]) < _LINEAR * steps.promises[0]:
                self._region.scale(_LEAP)

    def _resize_for_noise(self) -> None:
        radius = self._region.radius
        super()._resize_for_noise()
        if self._region.radius > radius:
            self._region.scale(_OUT_OF_THE_NOISE)

    def _verdict(self) -> str | None:
        is_continuous = self.space.discrete is None
        if self._steps_at_rest >= _STEPS_AT_REST and is_continuous and not self.noisy:
            return NO_GAIN
        return super()._verdict()
