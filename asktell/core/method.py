"""The hooks that a method fills in. `Optimizer` calls them and does the books."""

import inspect
from typing import Any

import numpy as np

from asktell.arrays import Array
from asktell.errors import unknown_name
from asktell.spaces.space import Space
from asktell.storage import Savable

from .lagrangian import Lagrangian
from .ledger import Generation
from .trajectory import Trajectory


class Method(Savable):
    """A method works on flat points in `_space`, always minimizes, and draws only from `_rng`.

    It must supply `_propose` and `_update`. Points outside the box are mirrored into it.
    """

    _space: Space
    _rng: np.random.Generator
    _mean: Array  # where the search is centred
    _sigma0: Array  # the first spread of each coordinate
    noisy: bool

    _seed_group = 2**62  # consecutive candidates that share an evaluation seed
    _keeps_array_type = False  # works on float32 and on tensors
    _needs_trajectories = False
    _proposes_mean = False  # every candidate is the estimate itself
    _reads_constraints = False  # uses `generation.constraints`; others get merits as losses
    _reads_failures = False  # `_update` is also called when every evaluation failed
    _learns_from_any = False  # `_update` accepts a `foreign` generation
    _converged: str | None = None
    _lagrangian: Lagrangian | None = None

    def _propose(self) -> Array:
        """The next generation: an `(n, dim)` array that is never changed again, or a `Recipe`."""
        raise NotImplementedError

    def _update(self, generation: Generation) -> None:
        """Learn from the whole of the last proposal."""
        raise NotImplementedError

    def _sample(self, n: int) -> Array:
        """`n` points beyond the generation, without a change of state; `None` if sequential."""
        return None

    def _start(self, mean: Array, sigma: Array, growth: float) -> None:
        """Begin anew at `mean`, with `growth` times the first population."""
        self._mean = mean

    def _move_to(self, mean: Array) -> None:
        """The user set `x`."""
        self._mean = mean

    def _estimate(self) -> Array:
        """The method's own estimate of the optimum."""
        return self._mean

    def _step_size(self) -> float | None:
        """One number for the history."""
        return None

    def _remember(self, points: Array, losses: np.ndarray) -> None:
        """Results from outside the method's own generations, for those that build a model."""

    def _expect_noise(self) -> None:
        """Called when the first trajectories show that results are noisy."""

    def _budget_changed(self) -> None:
        """Called when the user sets a new budget."""

    def _check_trajectory(self, trajectory: Trajectory) -> None:
        """Raise if the method cannot use it; nothing has changed yet."""

    def _digest(self, generation: Generation, all_failed: bool) -> None:
        """Call `_update`, sparing the method what it has not asked to read."""
        if generation.constraints is not None and not self._reads_constraints:
            self._lagrangian = self._lagrangian or Lagrangian(generation.constraints.shape[1])
            generation.losses = self._lagrangian.merits(generation.losses, generation.constraints)
        if self._reads_failures or not all_failed:
            self._update(generation)

    def _converge(self, reason: str) -> None:
        self._converged = reason

    def _check_options(self, unknown: dict[str, Any]) -> None:
        for name in unknown:
            signatures = [inspect.signature(cls.__init__) for cls in type(self).__mro__]  # type: ignore[misc]
            options = [p for signature in signatures for p in signature.parameters.values()]
            valid = {option.name for option in options if option.kind is option.KEYWORD_ONLY}
            raise TypeError(f"{type(self).__name__}: {unknown_name('option', name, valid)}")
