"""A diagonal Gaussian population that is regenerated from its seed, block by block."""

import math
from collections.abc import Iterator

from asktell import arrays
from asktell.arrays import Array
from asktell.core.generation import Recipe
from asktell.storage import Record
from asktell.threads import one_thread

_BLOCK_NUMBERS = {"cpu": 2**19, "accelerator": 2**25}  # the latter hides the cost of a launch
_LARGEST_ORTHOGONAL_SET = 64  # orthogonalizing costs its square
_RIDGE = 1e-12  # keeps Cholesky from failing on nearly parallel draws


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

    def to_record(self) -> Record:
        draw = {"mean": self.mean, "sigma": self.sigma, "size": self._size, "seed": self._seed}
        return draw | {"antithetic": self.signs == 2, "orthogonal": self.set_size > 1}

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
    lacks_doubles = getattr(sets.device, "type", None) == "mps"  # Apple's GPUs
    wide = xp.astype(sets.cpu() if lacks_doubles else sets, xp.float64, copy=False)
    gram = wide @ wide.mT
    lengths = xp.sqrt(xp.linalg.diagonal(gram))[..., None]
    ridge = _RIDGE * lengths * xp.eye(gram.shape[-1], dtype=gram.dtype, device=gram.device)
    orthogonal = (lengths * xp.linalg.inv(xp.linalg.cholesky(gram + ridge))) @ wide
    sets[...] = arrays.like(orthogonal, sets)
