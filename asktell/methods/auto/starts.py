"""Where the searches of `Auto` begin, and on what scale."""

import numpy as np

from asktell.core.algorithm import Setup
from asktell.core.restarts import fresh_start
from asktell.storage import Savable

from .findings import Findings

_WIDENING_WHILE_ALL_FAILS = 3.0
_GENEROUS, _WIDENING_IN_A_BOX = 1e3, 10.0  # beside the start's scale; for each search
_MOST_WIDENINGS = 20
_WIDEST = 1e100  # after divergence, so that squares stay finite


class Starts(Savable):
    """`wide_runs` and `local_runs` count the searches so far. `boxed` marks the variables whose
    bounds are near enough to say where to look.
    """

    def __init__(self, setup: Setup, findings: Findings) -> None:
        self._space, self._rng, self._box_sigma = setup.space, setup.rng, setup.sigma
        self._findings = findings
        self._is_generous = setup.sigma > _GENEROUS * findings.local_scales
        self.boxed = setup.space.boxed & ~self._is_generous
        self.wide_runs = self.local_runs = 0

    @property
    def sigma0(self) -> np.ndarray:
        """In a generous box, searches begin on the start's scale and widen one by one."""
        widened = self._findings.local_scales * self._widening(_WIDENING_IN_A_BOX)
        return np.where(self._is_generous, np.minimum(widened, self._box_sigma), self._box_sigma)

    @property
    def usual_sigma(self) -> np.ndarray:
        """What a search would take if the user had named none."""
        return np.where(self._is_generous, self.sigma0, self._space.default_sigma())

    def _widening(self, factor: float) -> float:
        return factor ** min(self.wide_runs, _MOST_WIDENINGS)

    def scales(self) -> np.ndarray:
        """An open variable may have outgrown its start, or need to look beyond it."""
        findings, sigma0 = self._findings, self.sigma0
        if not findings.any_succeeded:
            widened = sigma0 * self._widening(_WIDENING_WHILE_ALL_FAILS)
        elif self.wide_runs % 2:
            widened = sigma0
        else:
            widened = np.maximum(sigma0, np.minimum(np.abs(findings.centre) / 2, _WIDEST))
        return np.where(self.boxed, sigma0, widened)

    def begin_local(self, start: np.ndarray) -> np.ndarray:
        """Count a local search from `start`, and give its scales."""
        self.local_runs += 1
        first_scales = self._findings.local_scales
        if self.local_runs == 1:
            return first_scales
        return np.minimum(self.scales(), np.maximum(first_scales, np.abs(start) / 2))

    def fresh(self) -> np.ndarray:
        """Anywhere between two bounds; otherwise around the start or the best point."""
        space, rng = self._space, self._rng
        centre = np.where(self.boxed | (rng.random() < 0.5), space.start, self._findings.centre)
        sigma = np.where(self.boxed, (space.high - space.low) / 4, self.scales())
        return fresh_start(space, centre, sigma, rng)
