"""A diagonal Gaussian population that is regenerated from its seed, block by block."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from asktell import arrays
from asktell.arrays import Array
from asktell.core.batch import Recipe
from asktell.core.ledger import Generation
from asktell.core.optimizer import Optimizer
from asktell.threads import one_thread

from .convergence import Convergence
from .ranking import least_spread

_BLOCK_NUMBERS = {"cpu": 2**19, "accelerator": 2**25}  # the latter hides the cost of a launch
_LARGEST_ORTHOGONAL_SET = 64  # orthogonalizing costs its square


class Population(Recipe):
    """Points `mean + sigma * noise`; with `antithetic`, each is followed by its mirror image.

    Noise is kept only for the blocks that were read last, so memory follows the size of a read.
    """

    _transient = ("_cache",)
    _cache: dict[int, Array] | None = None

    def __init__(
        self, mean: Array, sigma: Array, size: int, seed: int, antithetic: bool, orthogonal: bool
    ) -> None:
        self.mean, self.sigma = mean, sigma
        self._size, self._seed = size, seed
        self.signs = 2 if antithetic else 1
        self.directions = math.ceil(size / self.signs)
        numbers = _BLOCK_NUMBERS["cpu" if str(mean.device) == "cpu" else "accelerator"]
        most = max(1, numbers // len(mean))
        # Directions in different sets are independent.
        affordable = min(_LARGEST_ORTHOGONAL_SET, max(1, _BLOCK_NUMBERS["cpu"] // len(mean)))
        self.set_size = min(len(mean), affordable) if orthogonal else 1
        self._block_size = most - most % self.set_size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, rows: slice) -> Array:
        start, stop, _ = rows.indices(self._size)
        xp, signs = arrays.namespace(self.mean), self.signs
        points = xp.empty(
            (stop - start, len(self.mean)), dtype=self.mean.dtype, device=self.mean.device
        )
        span = signs * self._block_size
        wanted = range(start // span, (stop - 1) // span + 1)
        blocks = {number: self._block(number) for number in wanted}
        if not blocks.keys() <= (self._cache or {}).keys():
            self._cache = blocks
        for number, noise in blocks.items():
            low, high = max(start, number * span), min(stop, (number + 1) * span)
            for side in range(signs):
                first = low + (side - low) % signs
                target = points[first - start : high - start : signs]
                source = noise[(first - number * span) // signs :][: len(target)]
                xp.multiply(source, self.sigma, out=target)
                (xp.subtract if side else xp.add)(self.mean, target, out=target)
        return points

    def blocks(self) -> Iterator[tuple[slice, Array]]:
        """Each block's directions and their noise. Reading them all frees the cache."""
        for number, first in enumerate(range(0, self.directions, self._block_size)):
            yield slice(first, first + self._block_size), self._block(number)
        self._cache = None

    def _block(self, number: int) -> Array:
        if (cached := (self._cache or {}).get(number)) is not None:
            return cached
        count = min(self._block_size, self.directions - number * self._block_size)
        noise = arrays.normal(self._seed + number, (count, len(self.mean)), self.mean)
        if self.set_size > 1 and count > 1:
            whole = count - count % self.set_size
            for rows, size in (noise[:whole], self.set_size), (noise[whole:], count - whole):
                if len(rows) > 1:
                    _orthogonalize(rows.reshape(-1, size, len(self.mean)))
        return noise


@one_thread
def _orthogonalize(sets: Array) -> None:
    """Gram-Schmidt within each set. Rows keep their own lengths, so each is still N(0, I)."""
    xp = arrays.namespace(sets)
    wide = xp.astype(sets, xp.float64, copy=False)
    gram = wide @ wide.mT
    lengths = xp.sqrt(xp.linalg.diagonal(gram))[..., None]
    ridge = 1e-12 * lengths * xp.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    sets[...] = (lengths * xp.linalg.inv(xp.linalg.cholesky(gram + ridge))) @ wide


class DiagonalGaussian(Optimizer):
    """What `CEM` and `GaussianES` share: a mean, a spread for each coordinate, and streaming."""

    _keeps_array_type = True
    _learns_from_any = True
    _first_popsize: int
    antithetic = False
    orthogonal = False

    def _start(self, mean: Array, sigma: Array, growth: float) -> None:
        self._mean, self._sigma = mean, sigma
        self.popsize = int(self._first_popsize * growth)
        self.popsize += self.antithetic and self.popsize % 2
        self._watch = Convergence(len(mean), self.popsize)

    @property
    def sigma(self) -> Any:
        """The present standard deviation of each variable."""
        return self._space.gradient(self._sigma, self._mean, per_log=False)

    def _propose(self) -> Population:
        return self._sample(self.popsize)

    def _sample(self, n: int) -> Population:
        seed = int(self._rng.integers(2**62))
        return Population(self._mean, self._sigma, n, seed, self.antithetic, self.orthogonal)

    def _step_size(self) -> float:
        return float(self._sigma.max())

    def _moments(self, generation: Generation, weights: np.ndarray) -> tuple[Array, Array]:
        """The sums of `weights[0] * noise` and of `weights[1] * (noise**2 - 1)`."""
        points, total = generation.points, float(weights[1].sum())
        if generation.foreign:
            # A late point can lie any number of present deviations away.
            noise = (points - self._mean) / self._sigma
            blocks: Any = [(slice(None), arrays.namespace(noise).clip(noise, -3, 3))]
        else:
            blocks = points.blocks()
            if points.signs == 2:
                weights = weights[:, ::2] + weights[:, 1::2] * [[-1], [1]]
        on_device = arrays.like(weights, self._mean)
        first, second = 0 * self._mean, 0 * self._mean - total
        for rows, noise in blocks:
            if weights[0, rows].any():
                first += _weighted_sum(on_device[0, rows], noise)
            if weights[1, rows].any():
                second += _weighted_sum(on_device[1, rows], noise * noise)
        return first, second

    def _set_sigma(self, sigma: Array) -> None:
        """Within what the dtype can hold, the box can use and whole numbers need."""
        xp, space = arrays.namespace(sigma), self._space
        largest = float(xp.finfo(sigma.dtype).max) ** 0.4
        sigma = xp.clip(sigma, 1 / largest, largest)
        if space.bounded:
            sigma = xp.minimum(sigma, xp.maximum((space.high - space.low) / 3, self._sigma0))
        if space.discrete is not None:
            sigma = xp.maximum(sigma, least_spread(space, self._mean, self.popsize))
        self._sigma = sigma

    def _check_progress(self, losses: np.ndarray, order: np.ndarray, tied: bool) -> None:
        if self._watch.add(losses, order, tied):
            self._converged = self._watch.verdict(self._mean, self._sigma, self.noisy)


def _weighted_sum(weights: Array, rows: Array) -> Array:
    # BLAS is several times slower than a plain product on a single long row.
    return weights[0] * rows[0] if len(rows) == 1 else weights @ rows
