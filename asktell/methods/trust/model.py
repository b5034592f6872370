"""Models of the loss and of every constraint, fitted to the points nearest the centre."""

import numpy as np

from asktell.spaces.space import Space
from asktell.storage import Savable

from .polynomial import Polynomials
from .region import Region
from .samples import Samples
from .taylor import (
    CURVATURE,
    DEGREE,
    LENGTH_POWERS,
    NOISE,
    RELATIVE_NOISE,
    REMAINDER,
    VALUE_POWERS,
    TaylorKernel,
    TaylorProcess,
    first_variances,
)

_SPARE_POINTS = 6  # beyond twice what a quadratic needs
_MOST_POINTS = 150  # a fit costs their cube
_POINTS_UNDER_NOISE = 100
_ROUNDS_IN_A_FIT = 2  # at least, with many workers
_LARGEST_FIT = 400  # even with very many
_FARTHEST = 1e9  # radii; the series' powers would overflow
_WILD = 1e4  # typical rises; such a point, as beside a pole, is left out of the fit
_LARGEST_RISE = 1e30  # beside the typical one
_LOG_VARIANCE_RANGE = (-300, 200)
_OWN_FITS = 12  # constraints beyond the nearest so many share one fit, so their cost is linear
_WITHIN_REACH = 3.0  # radii
_TUNINGS_OF_THE_LOSS, _TUNINGS_OF_A_CONSTRAINT, _TUNINGS_OF_A_NOISY_FIT = 2, 1, 3  # at each step
_FAINTEST_NOISE = 1e-10
_STAND_IN = 1e-3  # what is left of the terms that mimicked noise, in a fit that has noise
_EVIDENCE_OF_NOISE = 10.0  # in log likelihood, where no repeat has shown any
_EVIDENCE_OF_ITS_SIZE = 3.0  # where one has
_ROUNDING_ERROR = 0.1  # the typical error beside the largest gap between neighbouring values


class Variances(Savable):
    """Each output's variances as last tuned, as logarithms in units that never change."""

    def __init__(self) -> None:
        self._logs: np.ndarray | None = None

    def recall(self, scales: np.ndarray, radius: float) -> np.ndarray:
        """Their logarithms for offsets in units of `radius` and outputs in units of `scales`."""
        if self._logs is None or len(self._logs) != len(scales):
            return np.tile(np.log(first_variances()), (len(scales), 1))
        return np.clip(self._logs - _log_units(scales, radius), *_LOG_VARIANCE_RANGE)

    def store(self, logs: np.ndarray, scales: np.ndarray, radius: float) -> None:
        self._logs = logs + _log_units(scales, radius)


def _log_units(scales: np.ndarray, radius: float) -> np.ndarray:
    return 2 * (np.log(scales)[:, None] * VALUE_POWERS - np.log(radius) * LENGTH_POWERS)


def points_in_a_fit(space: Space, workers: int, spent_at_noise: int) -> int:
    """The centre included."""
    dim = space.dim
    wanted = min((dim + 1) * (dim + 2) + _SPARE_POINTS, max(_MOST_POINTS, 3 * dim))
    if spent_at_noise > wanted or space.discrete is not None:
        wanted = max(wanted, _POINTS_UNDER_NOISE)
    return min(max(wanted, _ROUNDS_IN_A_FIT * workers), _LARGEST_FIT) + 1


def nearest_rows(samples: Samples, region: Region, count: int) -> np.ndarray:
    """Nearest first. Inside the region the latest are preferred, and the centre comes first."""
    distances = np.hypot.reduce(region.offsets(samples.points), axis=1, initial=0)
    ranks = np.maximum(distances, 1.0)
    ranks[samples.find(region.centre)] = 0
    rows = len(ranks) - 1 - ranks[::-1].argsort(kind="stable")[:count]
    return rows[distances[rows] < _FARTHEST]


class Model:
    """`mean` predicts the outputs at an offset from the centre, in units of the region.

    `rows` are the samples to use, of which the first is the centre. If it `suspects_noise`, each
    fit is compared with one that explains what it misses as noise.
    """

    _tunings_of_the_loss = _TUNINGS_OF_THE_LOSS

    def __init__(
        self,
        samples: Samples,
        rows: np.ndarray,
        region: Region,
        memory: Variances,
        *,
        noisy: bool,
        suspects_noise: bool,
    ) -> None:
        self._kernel = TaylorKernel(region.offsets(samples.points[rows[1:]]), region.variables())
        self._outputs, self._counts = samples.outputs[rows], samples.counts[rows]
        self._rounding = samples.rounding
        self._noisy, self._suspects_noise = noisy, suspects_noise
        self._rises = self._outputs[1:] - self._outputs[0]
        self._scales = self._typical_rises()
        self.mirrors = samples.mirrors()
        self._fit_of = np.zeros(len(self._scales), int)  # each output's place in `_fits`
        self._fits: list[TaylorProcess] = []
        logs = memory.recall(self._scales, region.radius)
        self.mean = self._fit_all(logs)
        memory.store(logs, self._scales, region.radius)

    def _typical_rises(self) -> np.ndarray:
        return self._typical(self._rises)

    def _typical(self, rises: np.ndarray) -> np.ndarray:
        norms = self._kernel.norms[:, None]
        slopes = np.sort(np.abs(rises) / (np.sqrt(norms) + norms + 1e-9), axis=0)
        typical = np.where(slopes[len(slopes) // 2] > 0, slopes[len(slopes) // 2], slopes[-1])
        return np.maximum(typical, 1e-140)

    def _groups(self) -> list[np.ndarray]:
        """The outputs that share a fit: the loss, each near constraint, and then all the rest."""
        own = np.arange(len(self._scales))
        if len(own) == 1:
            return [own]
        distances = np.maximum(np.sqrt(self._kernel.norms), 1)[:, None]
        slopes = (np.abs(self._rises) / distances).max(axis=0) + 1e-140
        nearness = self._outputs[0] / slopes
        nearness = np.maximum(nearness, nearness[self.mirrors])
        constraints = own[(own > 0) & (own <= self.mirrors)]
        constraints = constraints[np.argsort(-nearness[constraints], kind="stable")]
        near = min(_OWN_FITS, np.count_nonzero(nearness[constraints] > -_WITHIN_REACH))
        groups = [own[:1], *constraints[:near, None], constraints[near:]]
        return [group for group in groups if len(group)]

    def _fit_all(self, logs: np.ndarray) -> Polynomials:
        """Also updates `logs`, the logarithms of each output's variances."""
        weights, variances = np.empty(self._rises.T.shape), np.empty_like(logs)
        errors = np.empty(len(logs))
        for group in self._groups():
            fit, likelier = self._fit(group, np.exp(logs[group].mean(axis=0)))
            for outputs, sign in (self.mirrors[group], -1), (group, 1):
                weights[outputs], errors[outputs] = sign * fit.weights.T, sign * fit.centre_errors()
                variances[outputs], logs[outputs] = fit.variances, np.log(likelier)
                self._fit_of[outputs] = len(self._fits)
            self._fits.append(fit)
        values = self._outputs[0] - errors * self._scales
        weights *= self._scales[:, None]
        return Polynomials.from_posterior(self._kernel, values, weights, variances)

    def _fit(self, group: np.ndarray, variances: np.ndarray) -> tuple[TaylorProcess, np.ndarray]:
        """The posterior, and the variances to begin with next time."""
        scales, is_loss = self._scales[group], group[0] == 0
        rises = np.clip(self._rises[:, group] / scales, -_LARGEST_RISE, _LARGEST_RISE)
        sizes = np.minimum(np.abs(self._outputs[:, group]) / scales, _LARGEST_RISE)
        scatter = np.zeros((3, len(sizes)))
        scatter[0, 1:] = self._kernel.norms ** (DEGREE + 1)
        is_wild = np.abs(rises).max(axis=1) > _WILD * (1 + self._kernel.norms) ** 2
        rises[is_wild], scatter[0, 1:][is_wild] = 0, _LARGEST_RISE**2
        scatter[1] = 1 / self._counts
        scatter[2] = (sizes * sizes).mean(axis=1) / self._counts
        least = np.full(len(variances), 1e-130)
        least[RELATIVE_NOISE] = (_ROUNDING_ERROR * self._rounding.relative) ** 2
        if is_loss:
            gap = min(self._rounding.absolute / scales[0], _LARGEST_RISE)
            least[NOISE] += (_ROUNDING_ERROR * gap) ** 2
            if self._noisy:
                least[NOISE:] = np.maximum(least[NOISE:], _FAINTEST_NOISE)

        def tune(variances: np.ndarray, steps: int) -> tuple[TaylorProcess, np.ndarray]:
            for _ in range(steps):
                variances = np.maximum(self._credible(variances, scatter), least)
                fit = TaylorProcess(self._kernel, rises, scatter, variances)
                variances = fit.likelier_variances(self._noisy and is_loss)
            return fit, variances

        plain = tune(variances, self._tunings_of_the_loss if is_loss else _TUNINGS_OF_A_CONSTRAINT)
        if not self._suspects_noise:
            return plain
        rival = tune(self._with_noise(*plain), _TUNINGS_OF_A_NOISY_FIT)
        evidence = rival[0].log_likelihood() - plain[0].log_likelihood()
        needed = _EVIDENCE_OF_ITS_SIZE if self._noisy and is_loss else _EVIDENCE_OF_NOISE
        return rival if evidence > needed else plain

    def _credible(self, variances: np.ndarray, scatter: np.ndarray) -> np.ndarray:
        """`variances`, within what else is known of the outputs."""
        return variances

    def _with_noise(self, fit: TaylorProcess, variances: np.ndarray) -> np.ndarray:
        """Noise as large as `fit` misses nearby, and less of the terms that stood in for it."""
        nearest = self._kernel.norms.argsort()[: self._kernel.offsets.shape[1] + 3]
        variances = variances.copy()
        variances[NOISE] = np.median(fit.misses()[nearest]) / 2
        variances[CURVATURE + 1 : DEGREE] *= _STAND_IN
        variances[REMAINDER:NOISE] *= _STAND_IN
        return variances

    def _shares(self, factors: np.ndarray) -> list[tuple[TaylorProcess, float]]:
        """The fits behind a weighted sum of outputs, and by what their variances count in it."""
        shares = np.bincount(self._fit_of, (factors * self._scales) ** 2)
        return [(fit, share) for fit, share in zip(self._fits, shares.tolist()) if share]

    def noise(self, factors: np.ndarray) -> float:
        """The deviation, at the centre, of the sum of the outputs times `factors`."""
        return sum(share * fit.noise_variance for fit, share in self._shares(factors)) ** 0.5

    def slope_covariance(self, factors: np.ndarray) -> np.ndarray:
        """Of the gradient of that sum."""
        total = np.zeros(2 * self._kernel.offsets.shape[1:])
        for fit, share in self._shares(factors):
            total += share * fit.slope_covariance()
        return total

    def deviation_at(self, offset: np.ndarray, output: int) -> float:
        """By how much the prediction of one output may be off."""
        return self._scales[output] * self._fits[self._fit_of[output]].deviation_at(offset)
