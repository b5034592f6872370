"""The tensors of a network, laid end to end in one flat vector."""

import itertools
import math
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

import numpy as np

from asktell.arrays import Array
from asktell.storage import Record

from .linear import read_linear
from .space import Space

Shapes = tuple[tuple[int, ...], ...]

_SHARE_OF_A_TENSORS_SIZE = 0.5  # as for any variable; fresh networks learned slower with less


@runtime_checkable
class TensorSource(Protocol):
    """What `adapters.torch.Parameters` offers, so that methods need not import PyTorch."""

    shapes: Shapes
    sigmas: tuple[float | None, ...]

    def read(self) -> Array: ...


class TensorSpace(Space):
    """Knows the `shapes` of its tensors, and the first `sigmas` of those that have their own."""

    def __init__(
        self,
        x0: Array,
        bounds: object,
        shapes: Sequence[Sequence[int]],
        sigmas: Sequence[float | None],
    ) -> None:
        super().__init__(x0, bounds, keep_array_type=True)
        self.shapes: Shapes = tuple(tuple(shape) for shape in shapes)
        self.sigmas = tuple(sigmas)

    @classmethod
    def of(cls, source: TensorSource, bounds: object, constraints: object) -> TensorSpace:
        x0 = source.read()
        space = cls(x0, bounds, source.shapes, source.sigmas)
        if (limits := read_linear(constraints, x0, space.size)) is not None:
            space.restrict(limits)
        return space

    def to_record(self) -> Record:
        shapes = [list(shape) for shape in self.shapes]
        return super().to_record() | {"shapes": shapes, "sigmas": list(self.sigmas)}

    @classmethod
    def _from_variables(cls, record: Record) -> TensorSpace:
        return cls(record["x0"], record["bounds"], record["shapes"], record["sigmas"])

    def lengths(self, by_variable: np.ndarray) -> np.ndarray:
        """A tensor's own sigma comes before that of the whole search."""
        by_variable = np.broadcast_to(by_variable, self.size).copy()
        for place, sigma in zip(places(self.shapes), self.sigmas):
            if sigma is not None:
                by_variable[place] = sigma
        return self._by_coordinate(by_variable)

    def default_sigma(self) -> np.ndarray:
        """A share of each tensor's root mean square.

        A constant one, such as a new layer's biases or gains, borrows the others' median.
        """
        tensors = [self._whole[place] for place in places(self.shapes)]
        sizes = np.sqrt([float(tensor @ tensor) / len(tensor) for tensor in tensors])
        telling = (sizes > 0) & [len(tensor) == 1 or not is_constant(tensor) for tensor in tensors]
        typical = np.median(sizes[telling]) if telling.any() else sizes.max() or 1.0
        sigmas = _SHARE_OF_A_TENSORS_SIZE * np.where(telling, sizes, typical)
        return self.lengths(np.repeat(sigmas, [len(tensor) for tensor in tensors]))


def is_constant(vector: Array) -> bool:
    return bool((vector == vector[0]).all())


def places(shapes: Shapes) -> list[slice]:
    """Where each tensor lies in the flat vector."""
    ends = itertools.accumulate(map(math.prod, shapes), initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]
