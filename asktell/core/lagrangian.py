"""An augmented Lagrangian, which turns losses and constraint values into one ranking."""

import numpy as np

from asktell.storage import Savable

_MULTIPLIER_RATE = _PENALTY_RATE = 0.2  # so both average over about five generations
_INSET = 0.5  # of a constraint's spread; aiming inside keeps some candidates feasible to the end
_LARGEST_PUSH, _LARGEST_RELEASE = 1, 3  # spreads by which one generation moves a multiplier
_PENALTY_UNDER_NOISE = (
    0.3  # noise inflates the variation, and a steep penalty keeps the mean inside
)
_HUGE, _TINY = 1e100, 1e-50  # squares and ratios of anything between stay finite


class Lagrangian(Savable):
    """Each penalty is sized so that it varies over a population about as much as the plain
    Lagrangian does. That needs no scale from the user and keeps the problem well conditioned.
    """

    def __init__(self, count: int) -> None:
        self._multipliers = np.zeros(count)
        self._log_penalties: np.ndarray | None = None

    def merits(self, losses: np.ndarray, constraints: np.ndarray, noisy: bool) -> np.ndarray:
        """What to minimize instead of `losses`. Also adapts to this population."""
        usable = np.isfinite(losses) & (np.abs(constraints) < _HUGE).all(axis=1)
        feasible = (constraints <= 0).all(axis=1)
        merits = np.where(feasible | np.isnan(losses), losses, np.inf)
        if usable.sum() < 2:
            return merits
        f, g = np.clip(losses[usable], -_HUGE, _HUGE), constraints[usable]
        centre, spread = g.mean(axis=0), g.std(axis=0)
        spread = np.where(spread > _TINY, spread, np.abs(centre) + _TINY)
        penalties = self._adapt_penalties(f, g, spread)
        if noisy:
            penalties *= _PENALTY_UNDER_NOISE

        # Under noise the spread stays wide, and the mean itself is what gets recommended.
        inset = 0 if noisy else _INSET * spread
        active = np.maximum(g + inset, -self._multipliers / penalties)
        merits[usable] = f + (active * (self._multipliers + penalties / 2 * active)).sum(axis=1)
        excess = np.clip(centre + inset, -_LARGEST_RELEASE * spread, _LARGEST_PUSH * spread)
        pull = penalties * excess
        self._multipliers = np.clip(self._multipliers + _MULTIPLIER_RATE * pull, 0, 1 / _TINY)
        return merits

    def _adapt_penalties(self, f: np.ndarray, g: np.ndarray, spread: np.ndarray) -> np.ndarray:
        variation = float((f + g @ self._multipliers).std()) or 1e-9 * abs(f[0]) or 1.0
        wanted = np.log(variation / spread**2)
        previous = wanted if self._log_penalties is None else self._log_penalties
        self._log_penalties = previous + _PENALTY_RATE * (wanted - previous)
        return np.exp(self._log_penalties)
