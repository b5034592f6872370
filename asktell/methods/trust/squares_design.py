"""The first points of a least-squares search."""

import numpy as np

from asktell.spaces.space import Space

from .design import Design
from .region import Region
from .residual_samples import ResidualSamples
from .samples import Samples

_LARGE, _STANDS_OUT = (
    0.5,
    2.0,
)  # a step's effect beside the residuals, and beside the others' median
_SHORTENING, _MOST_SHORTENINGS = 0.05, 5
_STILL_TOO_LONG, _LINEAR = 5.0, 1.3  # a shortened step's effect, beside what a line would give


class SquaresDesign(Design):
    """A step's effect is how far it moves the residuals, which their sum of squares may not show.

    One whose effect stands out may have jumped over a narrow feature, such as a peak. A shorter
    one tells.
    """

    def __init__(self, space: Space, centre: np.ndarray) -> None:
        super().__init__(space, centre)
        self._on_trial: tuple[int, float] | None = None  # a coordinate, and its expected effect
        self._shortenings = 0

    def update(self, rises: np.ndarray, region: Region, samples: Samples) -> None:
        assert isinstance(samples, ResidualSamples)
        succeeded, rises = ~np.isnan(rises[:, 0]), rises.copy()
        centre = samples.sketches[samples.find(region.centre)]
        latest = samples.sketches[len(samples) - succeeded.sum() :]
        rises[succeeded, 0] = np.linalg.norm(latest - centre, axis=1)
        super().update(rises, region, samples)
        if self._asked and not self._waiting and self._shortening_pays(region):
            self._shorten_the_largest(region, float(np.linalg.norm(centre)))

    def _stretch_faint(self, region: Region, samples: Samples) -> None:
        if not self._shortenings:
            super()._stretch_faint(region, samples)

    def _shortening_pays(self, region: Region) -> bool:
        """If the last one showed a line, it is undone."""
        if self._on_trial is None:
            return True
        (coordinate, expected), self._on_trial = self._on_trial, None
        effect = self._rises[coordinate][0]
        if effect < _STILL_TOO_LONG * expected:
            self._rises[coordinate][0] = 0  # it is settled
        if expected / _LINEAR < effect < _LINEAR * expected:
            region.stretch(coordinate, 1 / _SHORTENING)
            return self._shortenings > 1
        return True

    def _shorten_the_largest(self, region: Region, misfit: float) -> None:
        effects = {coordinate: float(rise[0]) for coordinate, rise in self._rises.items()}
        if len(effects) < 2 or self._shortenings >= _MOST_SHORTENINGS:
            return
        coordinate = max(effects, key=effects.__getitem__)
        effect = effects.pop(coordinate)
        usual = float(np.median(list(effects.values())))
        is_discrete = self._space.unit(region.centre)[coordinate]
        if effect > max(_LARGE * misfit, _STANDS_OUT * usual) and not is_discrete:
            self._on_trial = coordinate, _SHORTENING * effect
            self._shortenings += 1
            region.stretch(coordinate, _SHORTENING)
            self._waiting.append(coordinate)
