"""The iterations of the trust-region search."""

import copy
import math

import numpy as np

from asktell.core.algorithm import Algorithm, Setup, Summary
from asktell.core.generation import Generation, best_of
from asktell.errors import check_memory
from asktell.threads import one_thread

from .design import Design
from .lattice import LatticePlanner
from .merit import Merit
from .model import Model, Variances, nearest_rows, points_in_a_fit
from .planner import PendingSteps, Planner, Trial
from .region import Region
from .samples import Samples
from .scatter import scatter_about, scatter_widely

TRUST_LIMIT = 100
_NARROWING_FOR_CONSTRAINTS = 0.65  # of the first steps: their slopes at the start matter most
_DOUBT = 2.0  # a slope's deviation over the promised gain, above which a sample comes first
_CLEAR_SIGNAL = 25.0  # times the noise: what the merit should change by over the region
_SLOW_SHRINKAGE, _SLOW_GROWTH, _SHRINKAGE_AT_REST, _AFTER_FAILURE = 0.95, 1.2, 0.3, 0.5
_NEGLIGIBLE, _BELOW_ROUNDING = 1e-14, 0.01  # gains beside the loss, and beside its rounding
_IDLENESS_IF_BLIND = 0.25  # of a step that promises nothing
_FARTHEST_MOVE = 4  # radii; the region grows to fit a longer one
_IDLE_UNDER_NOISE = 150  # steps that promise nothing, before the search has converged
_SHORTEST = 1e-12  # step, beside a coordinate's size
_LUCK = 1.0  # deviations by which a step may be worse, and any other point must be better
_MOST_REPEATS, _REPEATS_WITHOUT_BUDGET = 64, 8
_SPARE_FOR_A_REPEAT = 3  # workers
_NOISE_TEST_AFTER, _ROUNDS_BEFORE_A_NOISE_TEST = 30, 40
_FORGIVEN = 0.3  # of a poor step, by each good one
_REACH_OF_THE_ESTIMATE = 0.5  # radii
_FITS_TO_FIND_NOISE = 3  # its size, once a repeat has shown that there is some
_ROUGH = 1e-9  # of the loss
NO_GAIN = "converged: the model promises no further gain"
_RUNAWAY = 1e100


def first_noise_test(workers: int) -> int:
    """Early, as noise changes the fits. But a spare worker makes a test that costs no round."""
    if workers > _SPARE_FOR_A_REPEAT:
        return _ROUNDS_BEFORE_A_NOISE_TEST * workers
    return _NOISE_TEST_AFTER


class TrustSearch(Algorithm):
    reads_constraints = True
    reads_failures = True
    learns_from_surplus = True
    seed_group = 1  # a model averages over independent errors
    _first_width = 1.25  # sigmas; wide first steps see past ripples and rounding
    _loss_when_rough = math.inf
    _new_samples: type[Samples] = Samples
    _new_design: type[Design] = Design
    _suspicious_steps = 6  # poor ones, after which noise is looked for

    def __init__(
        self, setup: Setup, *, workers: int = 1, widest: np.ndarray | float = math.inf
    ) -> None:
        super().__init__(setup)
        dim = self.space.dim
        if dim > TRUST_LIMIT:
            raise ValueError(
                f"TrustRegion is limited to {TRUST_LIMIT} variables; got {dim:,}. "
                "Use Auto, FiniteDifference or CMAES"
            )
        check_memory(f"batches for {workers:,} workers", 64 * workers * (dim + 2))
        self.workers, self._widest = workers, widest
        self.first_noise_test = first_noise_test(workers)
        self._samples, self._has_repeated = self._new_samples(dim), False
        self.start(self.mean, self.sigma0, 1)

    # The interface.

    def start(self, mean: np.ndarray, sigma: np.ndarray, growth: float) -> None:
        mean = self.space.evaluated(mean[None])[0]
        if self._samples.find(mean) is None:  # old points would lead back to the old optimum
            self._samples = self._new_samples(len(mean))
        widths = np.maximum(
            self._first_width * np.minimum(sigma, self._widest), self.space.unit(mean)
        )
        self._region, self._design = Region(mean, widths), self._new_design(self.space, mean)
        self._variances, self._merit = Variances(), Merit()
        self.move_to(mean)
        self._has_fitted = self._stumbled = self._is_at_noise = self._jump_failed = False
        self._noise = self.signal = 0.0
        self._repeats, self._spent_at_noise, self._idle = 1, 0, 0.0
        self._poor_steps, self._noisy_fits, self.stumbles = 0, 0, 0.0
        self.outlook = math.inf  # the gain that may be left nearby

    def move_to(self, mean: np.ndarray) -> None:
        self._set_centre(self.space.evaluated(mean[None])[0])
        self._steps: PendingSteps | None = None
        self._aim, self._aim_length, self._idle = self.mean, 1.0, 0.0

    def _set_centre(self, point: np.ndarray) -> None:
        self.mean = self._region.centre = point
        row = self._samples.find(point)
        self.outputs = None if row is None else self._samples.outputs[row]  # at the centre

    @one_thread
    def propose(self) -> np.ndarray:
        self._steps, self._repeats = None, 1
        has_model = self._has_fitted and self.outputs is not None
        points = np.empty((0, self.space.dim)) if has_model else self._first_points()
        if not len(points) and not self._verdict():
            points = self._iterate()
        spare = self.sample(self.workers - len(points), self.rng)
        if self._should_repeat_centre(len(spare)):
            spare[-1], self._has_repeated = self.mean, True
        return np.repeat(np.vstack([points, spare]), self._repeats, axis=0)

    def _should_repeat_centre(self, spare: int) -> bool:
        """A spare worker can test for noise, which would otherwise take a whole round."""
        return spare >= _SPARE_FOR_A_REPEAT and self._has_fitted and not self._has_repeated

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Points that inform the model where the search is heading, and a few in other basins."""
        if count <= 0:
            return np.empty((0, self.space.dim))
        near = self._region, self._aim, self._aim_length
        return scatter_about(self.space, *near, self.sigma0, count, rng)

    def take_in(self, generation: Generation) -> None:
        points = self.space.evaluated(generation.points[:])
        generation = Generation(
            points, generation.losses, generation.constraints, generation.vectors
        )
        self._move_to_best(points, self._samples.add(generation), 0)
        self._forget_far_samples()

    @one_thread
    def update(self, generation: Generation) -> str | None:
        points = generation.points[:: self._repeats]
        if not self.noisy and self._samples.contradicts(points[-1], generation.losses[-1]):
            self.notes.append("the same point gave two values: the objective is noisy")
            self.expect_noise()
        outputs = self._samples.add(generation, self._repeats)
        steps, self._steps = self._steps, None
        if steps is None and not (self._has_fitted and self.outputs is not None):
            self._after_first_points(points, outputs)
        elif steps is None:  # it has converged, or was moved
            self._move_to_best(points, outputs, 0)
        else:
            self._resize(steps, outputs)
            self._move_to_best(points, outputs, len(steps.lengths))
        self._forget_far_samples()
        verdict = self._verdict()
        if verdict != NO_GAIN or not self._may_mistake_a_kink_for_noise():
            return verdict
        self._loss_when_rough = self._merit_here()
        self._samples.keep(np.array([self._samples.find(self.mean)]))
        self.start(self.mean, _SHRINKAGE_AT_REST * self._region.widths, 1)
        return None

    def _merit_here(self) -> float:
        return math.inf if self.outputs is None else float(self._merit.of(self.outputs))

    def _may_mistake_a_kink_for_noise(self) -> bool:
        """Whether the model found roughness, and the search has gained since it last did."""
        loss = self._merit_here()
        smooth = max(self._samples.rounding.relative_at(loss), _ROUGH) * abs(loss)
        is_rough = not self.noisy and self._noise > _CLEAR_SIGNAL * smooth
        return is_rough and loss < self._loss_when_rough - self._noise

    def expect_noise(self) -> None:
        super().expect_noise()
        self._idle = 0

    @one_thread
    def estimate(self) -> np.ndarray:
        """Under noise the centre is partly luck, and the model's optimum averages over it."""
        if not (self.noisy and self._has_fitted) or self.outputs is None:
            return self.mean
        scratch = copy.copy(self)  # a fit tunes its parts, and looking must not change the run
        vars(scratch).update({name: copy.copy(part) for name, part in vars(self).items()})
        planner = TrustSearch._plan(scratch, suspects_noise=True)
        step = planner and planner.step(_REACH_OF_THE_ESTIMATE)
        return step.point if step and step.promise > 0 else self.mean

    def step_size(self) -> float:
        return float(self._region.widths.max())

    def summary(self) -> Summary:
        samples, axes = self._samples, self._region.axes / np.abs(self._region.axes).max()
        constraints = samples.outputs[:, 1:] if samples.outputs.shape[1] > 1 else None
        known = samples.points, samples.outputs[:, 0], constraints
        return Summary(self.mean, self._region.widths, axes @ axes.T, known=known)

    def resume(self, summary: Summary) -> None:
        if summary.known is not None and len(summary.known[0]):
            self._samples.add(Generation(*summary.known))
        self.start(summary.centre, summary.spread / self._first_width, 1)

    @property
    def is_noise_limited(self) -> bool:
        """Whether a whole model's worth of steps has promised less than the noise."""
        return self._spent_at_noise >= self._capacity()

    # Before there is a model.

    def _first_points(self) -> np.ndarray:
        centre, samples = self.mean[None], self._samples
        self._centre_is_asked = self.outputs is None
        if not self._centre_is_asked:
            return self._design_points(self.workers)
        if samples.has_tried(self.mean):
            return scatter_widely(self.space, self._region, samples.told, self.workers, self.rng)
        if self._has_fitted:
            return centre
        return np.vstack([centre, self._design_points(self.workers - 1)])

    def _design_points(self, count: int) -> np.ndarray:
        points = self._design.propose(self._region, count, self.rng)
        if len(points) or len(self._samples) > 1 or self.outputs is None:
            return points
        return self.sample(count, self.rng)  # every step has failed

    def _after_first_points(self, points: np.ndarray, outputs: np.ndarray) -> None:
        self._set_centre(self.mean)
        if self.outputs is not None and not self._has_fitted:
            if len(self.outputs) > 1 and self._centre_is_asked:
                self._region.scale(_NARROWING_FOR_CONSTRAINTS)
            rises = outputs[int(self._centre_is_asked) :] - self.outputs[: outputs.shape[1]]
            self._design.update(rises, self._region, self._samples)
        if self.outputs is None or len(self.outputs) == 1:  # no penalty can be weighed yet
            self._move_to_best(points, outputs, 0)
        self._aim = self.mean

    # One iteration.

    def _capacity(self) -> int:
        return points_in_a_fit(self.space, self.workers, self._spent_at_noise)

    def _iterate(self) -> np.ndarray:
        is_new_to_noise = self.noisy and self._noisy_fits < _FITS_TO_FIND_NOISE
        suspects_noise = is_new_to_noise or self._poor_steps >= self._suspicious_steps
        self._noisy_fits += self.noisy
        self._poor_steps *= not suspects_noise
        planner = self._plan(suspects_noise)
        if planner is None:
            assert self.outputs is not None
            self._steps = PendingSteps([], self.outputs)
            return self.sample(1, self.rng)
        mean = planner.model.mean
        self._has_fitted, self.outputs = True, mean.values
        points = self._choose(planner)
        lagrangian = self._merit.lagrangian
        hessian = np.tensordot(lagrangian, mean.hessians, 1)
        self._region.follow_curvature(lagrangian @ mean.slopes, hessian)
        return points

    def _plan(self, suspects_noise: bool) -> Planner | None:
        """Fit the models, which tunes them and the merit. `None` with only the centre near."""
        region, samples = self._region, self._samples
        rows = nearest_rows(samples, region, self._capacity())
        if len(rows) < 2:
            return None
        model = self._fit(rows, suspects_noise)
        kind = Planner if self.space.discrete is None else LatticePlanner
        return kind(self.space, region, samples, model, self._merit)

    def _fit(self, rows: np.ndarray, suspects_noise: bool) -> Model:
        known = self._samples, rows, self._region, self._variances
        return Model(*known, noisy=self.noisy, suspects_noise=suspects_noise)

    def _choose(self, planner: Planner) -> np.ndarray:
        """A step, unless it is futile, or the last one was poor and the slope is in doubt."""
        step, before = planner.step(), planner.model.mean.values
        direction, doubt = planner.least_known_slope()
        is_futile = self._assess(planner, step, doubt)
        if isinstance(planner, LatticePlanner) and (jump := self._jump(planner, step)):
            self._steps, self._idle = PendingSteps([jump], before, is_jump=True), self._idle / 2
            return jump.point[None]
        is_unsure = self._stumbled and (doubt > _DOUBT * step.promise or self._is_at_noise)
        wants_sample = is_futile or is_unsure
        steps = [] if is_futile or (is_unsure and self.workers == 1) else [step]
        if steps:
            steps += planner.further_steps(step, self.workers)
        self._steps = PendingSteps(steps, before)
        points = [trial.point for trial in steps]
        if wants_sample and (point := planner.sample_along(direction)) is not None:
            points.append(point)
        self._aim = step.point if steps else self.mean
        self._aim_length = step.length if steps and not self._is_at_noise else 1.0
        if is_futile:
            self._resize_at_rest()
        return np.array(points) if points else self.sample(1, self.rng)

    def _assess(self, planner: Planner, step: Trial, doubt: float) -> bool:
        """Note how much is left to gain, beside the noise. Is `step` not worth an evaluation?"""
        self._noise, self.signal = planner.noise, planner.signal()
        self._is_at_noise = step.promise < self._noise
        self.outlook = max(step.promise, 0) + doubt if not step.is_held_back else math.inf
        sizes = np.maximum(np.abs(self.mean), self.sigma0)
        is_short = (np.abs(step.point - self.mean) <= _SHORTEST * sizes).all()
        negligible = _NEGLIGIBLE * abs(planner.model.mean.values[0])
        if not self.noisy:
            negligible += _BELOW_ROUNDING * self._noise
        is_idle = is_short or step.promise <= negligible
        is_blind = self.signal <= self._noise + 1e-290  # a wider region may yet see something
        self._idle = self._idle + (_IDLENESS_IF_BLIND if is_blind else 1) if is_idle else 0
        if self.noisy and self._is_at_noise:
            self._repeats = min(1 + self._spent_at_noise // self._capacity(), _MOST_REPEATS)
            self._spent_at_noise += self._repeats * self.workers
        is_known = not self.noisy and self._samples.has_tried(step.point)
        return is_short or is_known or step.promise <= 0

    def _jump(self, planner: LatticePlanner, step: Trial) -> Trial | None:
        """A change of whole numbers or choices, if it promises more than the step."""
        is_under_way = step.is_held_back and not self._stumbled
        if (self._jump_failed or is_under_way) and not self._idle:
            self._jump_failed = False
            return None
        jump = planner.jump()
        if jump.promise > max(step.promise, self._noise):
            return jump
        jump = planner.untried_neighbour() if self._idle else jump._replace(length=0)
        return jump if jump.length else None

    # After its results.

    def _resize(self, steps: PendingSteps, outputs: np.ndarray) -> None:
        count, region = len(steps.lengths), self._region
        self._stumbled = False
        if np.isnan(outputs[: max(count, 1), 0]).all():
            self._jump_failed = steps.is_jump
            region.scale(1 if steps.is_jump else _AFTER_FAILURE * steps.lengths.min(initial=1))
        elif count:
            gains = np.nan_to_num(self._merit.gains(steps.before, outputs[:count]), nan=-math.inf)
            best = gains.argmax() if gains.max() > 0 else steps.lengths.argmin()
            if steps.is_jump:
                self._jump_failed = gains[best] <= 0
            elif self._is_at_noise:  # the ratio would be luck
                self._stumbled = True
                self._resize_for_noise()
            else:
                ratio = float(gains[best]) / float(steps.promises[best])
                self._stumbled = not region.judge(float(steps.lengths[best]), ratio)
                self.stumbles = max(self.stumbles + (1 if self._stumbled else -_FORGIVEN), 0)
                self._poor_steps = max(self._poor_steps + (1 if self._stumbled else -1), 0)

    def _resize_at_rest(self) -> None:
        if self.signal > 3 * _CLEAR_SIGNAL * self._noise + 1e-290 and not self.noisy:
            self._region.scale(_SHRINKAGE_AT_REST)
        else:
            self._resize_for_noise()

    def _resize_for_noise(self) -> None:
        """Keep the region wide enough for the merit to stand clear of noise and rounding."""
        space, region = self.space, self._region
        if self.signal > _CLEAR_SIGNAL * self._noise + 1e-290:
            region.scale(_SLOW_SHRINKAGE)
        elif (region.widths < space.high / 2 - space.low / 2).any():
            region.scale(_SLOW_GROWTH)

    def _move_to_best(self, points: np.ndarray, outputs: np.ndarray, steps: int) -> None:
        """The first `steps` points have the model's word for them."""
        if np.isnan(outputs).all():
            return
        here = self.outputs
        if here is None or len(here) != outputs.shape[1]:
            best = best_of(outputs[:, 0], outputs[:, 1:])[0]
        elif self._merit.can_judge(outputs):
            gains = self._merit.gains(here, outputs)
            gains += _LUCK * self._noise * np.where(np.arange(len(gains)) < steps, 1, -1)
            best = int(np.nan_to_num(gains, nan=-math.inf).argmax())
            best = best if gains[best] > 0 else -1
        else:
            both = np.vstack([here, outputs])
            best = best_of(both[:, 0], both[:, 1:])[0] - 1
        if best >= 0:
            self._accept(points[best])

    def _accept(self, point: np.ndarray) -> None:
        distance = float(np.hypot.reduce(self._region.offsets(point), initial=0))
        if self._has_fitted and distance > _FARTHEST_MOVE:
            self._region.scale(distance / _FARTHEST_MOVE)
        self._set_centre(point.copy())

    def _forget_far_samples(self) -> None:
        samples, capacity = self._samples, self._capacity()
        if self.outputs is not None and len(samples) > 3 * capacity:
            samples.keep(np.sort(nearest_rows(samples, self._region, 2 * capacity)))
        samples.forget_failures(older_than=max(4 * self.space.dim + 8, 2 * self.workers))

    def _verdict(self) -> str | None:
        if self.outputs is None:
            return None
        is_far = (np.abs(self.mean) > _RUNAWAY * np.maximum(self.sigma0, 1)).any()
        if is_far or self.outputs[0] < -_RUNAWAY:
            return "diverged: the objective seems to have no bound"
        if self.noisy:
            is_over = self.budget == math.inf and self._repeats >= _REPEATS_WITHOUT_BUDGET
            if self._is_at_noise or self._idle < _IDLE_UNDER_NOISE:
                return "converged: noise hides any further gain" if is_over else None
        if self._idle > (self.space.dim + 2) / min(self.workers, self.space.dim):
            return NO_GAIN
        return None
