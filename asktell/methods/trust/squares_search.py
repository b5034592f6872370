"""The trust-region search for a sum of squares: derivative-free Gauss-Newton."""

import numpy as np

from asktell.core.algorithm import Summary
from asktell.core.generation import Generation

from .model import Model
from .planner import Planner, Trial
from .residual_model import SharedVariances, SquaresModel
from .residual_samples import ResidualSamples
from .search import PendingSteps, TrustSearch
from .squares_design import SquaresDesign

_LINEAR, _LEAP = 0.01, 3.0  # a step whose gain was predicted to this share earns more room
_GREW = 1.9  # so a good step was held back
_NEGLIGIBLE_GAIN, _NEGLIGIBLE_DOUBT = 1e-11, 1e-7  # beside the loss
_STEPS_AT_REST = 2
_WITHIN_NOISE = 3.0  # deviations
_OUT_OF_THE_NOISE = 1.7  # further growth of a region over which the loss changes too little
# The residuals' norm, beside what the variables contribute to them.
_VANISHED, _EXACT, _EXACT_IF_ROUNDED = 1e-13, 1e-10, 1e-4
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
        self._steps_at_rest, self._relative_misfit = 0, np.inf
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

    def _should_repeat_centre(self, spare: int) -> bool:
        return False

    def _fit(self, rows: np.ndarray, suspects_noise: bool) -> Model:
        known = self._samples, rows, self._region, (self._variances, self._shared_variances)
        model = SquaresModel(*known, noisy=self.noisy, suspects_noise=suspects_noise)
        sizes = np.maximum(np.abs(self.mean), self.sigma0)
        span = np.linalg.norm(self._region.by_coordinate(model.jacobian) * sizes)
        misfit = self._samples.outputs[rows[0], 0] ** 0.5
        self._relative_misfit = misfit / (span + 1e-150)
        is_scatter = misfit < _WITHIN_NOISE * model.scatter
        self.fits_exactly = self._relative_misfit < (_EXACT_IF_ROUNDED if is_scatter else _EXACT)
        return model

    def _assess(self, planner: Planner, step: Trial, doubt: float) -> bool:
        is_futile, loss = super()._assess(planner, step, doubt), planner.model.mean.values[0]
        is_feasible = (planner.model.mean.values[1:] <= 0).all()
        is_done = step.promise <= _NEGLIGIBLE_GAIN * loss + self._noise
        is_sure = (
            self.outlook <= _NEGLIGIBLE_DOUBT * loss + _WITHIN_NOISE * self._noise < self.signal
        )
        if self._relative_misfit < _VANISHED and step.length < 1 / 2:
            is_done = is_sure = True
        self._steps_at_rest = self._steps_at_rest + is_sure if is_done and is_feasible else 0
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
            return "converged: the model promises no further gain"
        return super()._verdict()
