"""Models of one output, fitted about any point of the front to whatever points lie nearest.

What a model has learned of the output's shape carries over from one part of the front to the next.
"""

import numpy as np

from asktell.methods.model.gaussian_process import GaussianProcess
from asktell.methods.trust.model import Model, Variances
from asktell.methods.trust.region import Region
from asktell.methods.trust.samples import Samples
from asktell.methods.trust.taylor import REMAINDER
from asktell.storage import Savable

from .evaluated import Evaluated

_PROCESS_POINTS, _PROCESS_POINTS_UNDER_NOISE, _MOST_TAYLOR_POINTS = 60, 150, 100
_SPARE_POINTS = 7  # beyond twice what a quadratic needs
_FIRST_TUNINGS, _FIRST_TUNINGS_UNDER_NOISE, _MOST_TUNINGS = 10, 300, 11  # later fits take fewer
_FITS_A_NOISE_TEST = 8  # ripples are best taken for noise
_VALUES_FOR_ROUNDING = 12  # reading the digits of all would cost as much as the fit
_LARGEST_HEIGHT = 50.0  # a logarithm
_FARTHEST = 1e6  # radii; the series' powers would overflow


class ProcessSurrogate(Savable):
    """A Gaussian process, which suits rugged and noisy outputs and knows its own doubt.

    Values far above those of the front are compressed, or they alone would shape the fit.
    """

    def __init__(self, sigma: np.ndarray) -> None:
        self._sigma, self._process = sigma, GaussianProcess(len(sigma))
        self._fits = 0

    def fit(self, known: Evaluated, column: int, centre: int, noisy: bool) -> np.ndarray:
        """Returns the rows that it has used, nearest first."""
        self._origin = known.points[centre]
        offsets = (known.points - self._origin) / self._sigma
        weighted = offsets / self._process.lengths
        count = _PROCESS_POINTS_UNDER_NOISE if noisy else _PROCESS_POINTS
        rows = np.vecdot(weighted, weighted).argsort(kind="stable")[:count]
        spread = np.sqrt((offsets[rows] ** 2).mean()) or 1.0
        self._units = self._sigma * spread

        values = known.outputs[rows, column]
        is_objective = column < known.objectives
        highest = known.outputs[known.front, column].max() if is_objective else np.inf
        self._knee = max(min(highest, values.max()), np.quantile(values, 0.9 if noisy else 0.5))
        self._width = (self._knee - values.min()) or np.ptp(values) or 1.0
        heights = (values - self._knee) / self._width
        heights = np.minimum(heights, 0) + np.log1p(np.maximum(heights, 0))
        self._mean = heights.mean()
        self._fits += 1
        tunings = 1 + (_FIRST_TUNINGS_UNDER_NOISE if noisy else _FIRST_TUNINGS) // self._fits
        self._process.fit(offsets[rows] / spread, heights - self._mean, min(tunings, _MOST_TUNINGS))
        return rows

    def predict(self, points: np.ndarray, caution: float) -> np.ndarray:
        """The mean plus `caution` deviations."""
        mean, deviation = self._process.predict((points - self._origin) / self._units)
        heights = np.minimum(self._mean + mean + caution * deviation, _LARGEST_HEIGHT)
        return self._knee + self._width * np.where(heights > 0, np.expm1(heights), heights)


class _BatchModel(Model):
    def predict(self, offsets: np.ndarray) -> np.ndarray:
        fit = self._fits[0]
        cross = np.tensordot(fit.variances[:REMAINDER], self._kernel.terms_with(offsets), 1)
        return self.mean.values[0] + self._scales[0] * (cross @ fit.weights[:, 0])


class TaylorSurrogate(Savable):
    """The trust region's model, which suits smooth outputs however narrow their valleys are.

    After a fit, `slope` and `hessian` are those at its centre.
    """

    _transient = ("_model",)
    _model: _BatchModel

    def __init__(self, sigma: np.ndarray) -> None:
        self._region, self._variances = Region(0 * sigma, sigma), Variances()
        self._bend = np.zeros(len(sigma)), np.zeros((len(sigma), len(sigma)))
        self._fits = 0

    def fit(self, known: Evaluated, column: int, centre: int, noisy: bool) -> np.ndarray:
        region, dim = self._region, known.points.shape[1]
        region.follow_curvature(*self._bend)
        region.centre = known.points[centre]
        offsets = region.offsets(known.points)
        distances = np.hypot.reduce(offsets, axis=1, initial=0)
        distances[centre] = -1
        count = min((dim + 1) * (dim + 2) + _SPARE_POINTS, _MOST_TAYLOR_POINTS)
        rows = distances.argsort(kind="stable")[:count]
        radius = distances[rows[min(2 * dim, len(rows) - 1)]] or 1.0
        rows = rows[distances[rows] < _FARTHEST * radius]
        region.scale(radius)

        samples = Samples(dim)
        samples.points, samples.counts = known.points[rows], np.ones(len(rows))
        samples.outputs = known.outputs[rows, column, None]
        samples.rounding.see(samples.outputs[:_VALUES_FOR_ROUNDING, 0])
        self._fits += 1
        self._model = _BatchModel(
            samples,
            np.arange(len(rows)),
            region,
            self._variances,
            noisy=noisy,
            suspects_noise=self._fits % _FITS_A_NOISE_TEST == 0,
        )
        slope, hessian = self._bend = self._model.mean.slopes[0], self._model.mean.hessians[0]
        self.slope = region.by_coordinate(slope)
        self.hessian = region.by_coordinate(region.by_coordinate(hessian).T)
        return rows

    def predict(self, points: np.ndarray, caution: float) -> np.ndarray:
        """The mean alone: its doubt would cost more than the fit."""
        return self._model.predict(np.clip(self._region.offsets(points), -_FARTHEST, _FARTHEST))


Surrogate = ProcessSurrogate | TaylorSurrogate


class Surrogates(Savable):
    """One of a kind for each output, made when it is first needed."""

    def __init__(self, sigma: np.ndarray, smooth: bool) -> None:
        self._sigma, self.smooth = sigma, smooth
        self._made: list[Surrogate | None] = []

    def __getitem__(self, column: int) -> Surrogate:
        self._made += [None] * (column + 1 - len(self._made))
        kind = TaylorSurrogate if self.smooth else ProcessSurrogate
        surrogate = self._made[column] = self._made[column] or kind(self._sigma)
        return surrogate
