"""How the evaluations are shared among the operators to propose a point."""

import numpy as np

from asktell.storage import Savable

# What each operator is believed to earn before it is tried.
HOPES = {
    "process": 1.0,
    "taylor": 1.0,
    "breed": 0.1,
    "mutate": 0.1,
    "blend": 0.1,
    "differ": 0.03,
    "perturb": 0.03,
    "sweep": 0.03,
    "multistart": 0.1,
}
OPERATORS = tuple(HOPES)
_LEAST_SHARE = 0.1  # spread evenly over all operators
_MEMORY = 0.2  # the share of the run so far over which earnings fade
_GREED = 1.0
_LARGEST_REWARD = 3.0
_RP = 1.0


class Allocation(Savable):
    """An operator's share follows the hypervolume that it has lately added with each evaluation.

    Gains are multiplied by the length of the run, as they shrink about that fast while the front
    advances. Once it stands still they fade below the hopes, and exploration gets its turn.
    """

    def __init__(self) -> None:
        self._rewards, self._uses = np.zeros(len(OPERATORS)), np.zeros(len(OPERATORS))
        self.used = np.zeros(len(OPERATORS), int)

    def shares(self, allowed: np.ndarray) -> np.ndarray:
        """`allowed` is a factor on each operator's share."""
        rates = ((self._rewards + list(HOPES.values())) / (self._uses + 1)) ** _GREED
        rates *= allowed > 0
        shares = allowed * (
            _LEAST_SHARE / len(OPERATORS) + (1 - _LEAST_SHARE) * rates / rates.sum()
        )
        return shares / shares.sum()

    def reward(self, operators: np.ndarray, gains: np.ndarray, told: int) -> None:
        fading = np.exp(-len(operators) / (_MEMORY * told + 10))
        rewards = np.minimum((gains * told) ** _RP, _LARGEST_REWARD)
        self._rewards = fading * self._rewards + np.bincount(operators, rewards, len(OPERATORS))
        self._uses = fading * self._uses + np.bincount(operators, minlength=len(OPERATORS))
        self.used += np.bincount(operators, minlength=len(OPERATORS))
