"""An augmented Lagrangian, which turns losses and constraint values into one ranking."""

import numpy as np

from asktell.storage import Savable

_PENALTY, _MULTIPLIER_RATE, _PENALTY_RATE, _INSET = 1.0, 0.2, 0.2, 0.5


class Lagrangian(Savable):
    """Each penalty is sized so that it varies over a population about as much as the plain
    Lagrangian does. That needs no scale from the user and keeps the problem well conditioned.
    """

    def __init__(self, count: int) -> None:
        self._multipliers = np.zeros(count)
        self._log_penalties: np.ndarray | None = None

    def merits(self, losses: np.ndarray, constraints: np.ndarray) -> np.ndarray:
        """What to minimize instead of `losses`. Also adapts to this population."""
        usable = np.isfinite(losses) & (np.abs(constraints) < 1e100).all(axis=1)
        feasible = (constraints <= 0).all(axis=1)
        merits = np.where(feasible | np.isnan(losses), losses, np.inf)
        if usable.sum() < 2:
            return merits
        f, g = np.clip(losses[usable], -1e100, 1e100), constraints[usable]
        centre = g.mean(axis=0)
        spread = g.std(axis=0)
        spread = np.where(spread > 1e-50, spread, np.abs(centre) + 1e-50)
        variation = float((f + g @ self._multipliers).std()) or 1e-9 * abs(f[0]) or 1.0
        wanted = np.log(_PENALTY * variation / spread**2)
        previous = wanted if self._log_penalties is None else self._log_penalties
        self._log_penalties = previous + _PENALTY_RATE * (wanted - previous)
        penalties = np.exp(self._log_penalties)

        # Aiming slightly inside keeps a share of the candidates feasible to the very end.
        inset = _INSET * spread
        active = np.maximum(g + inset, -self._multipliers / penalties)
        merits[usable] = f + (active * (self._multipliers + penalties / 2 * active)).sum(axis=1)
        pull = penalties * np.clip(centre + inset, -3 * spread, spread)
        self._multipliers = np.clip(self._multipliers + _MULTIPLIER_RATE * pull, 0, 1e50)
        return merits
