"""How the evaluations are shared among the operators, which are the ways to propose a point."""

import numpy as np

from asktell.storage import Savable

# What each operator is believed to earn before it is tried.
_HOPES = {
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
OPERATORS = tuple(_HOPES)
_EVEN_SHARE = 0.1  # is spread over all operators, whatever they earn
_MEMORY, _LEAST_MEMORY = 0.2, 10  # earnings fade over this share of the run, and so many results
_LARGEST_REWARD = 3.0  # so that one lucky point does not decide everything


class Allocation(Savable):
    """An operator's share follows the hypervolume that it has lately added with each evaluation.

    Gains are multiplied by the length of the run, as they shrink about that fast while the front
    advances. Once it stands still they fade below the hopes, and exploration gets its turn.
    """

    def __init__(self) -> None:
        self._rewards, self._uses = np.zeros(len(OPERATORS)), np.zeros(len(OPERATORS))

    def shares(self, factors: dict[str, float]) -> np.ndarray:
        """Of each operator. Those in `factors` are held back by them."""
        allowed = np.array([factors.get(name, 1) for name in OPERATORS], float)
        rates = (allowed > 0) * (self._rewards + list(_HOPES.values())) / (self._uses + 1)
        shares = allowed * (_EVEN_SHARE / len(OPERATORS) + (1 - _EVEN_SHARE) * rates / rates.sum())
        return shares / shares.sum()

    def reward(self, operators: np.ndarray, gains: np.ndarray, told: int) -> None:
        """`operators` are indices into `OPERATORS`, one for each gain."""
        fading = np.exp(-len(operators) / (_MEMORY * told + _LEAST_MEMORY))
        rewards = np.minimum(gains * told, _LARGEST_REWARD)
        self._rewards = fading * self._rewards + np.bincount(operators, rewards, len(OPERATORS))
        self._uses = fading * self._uses + np.bincount(operators, minlength=len(OPERATORS))
