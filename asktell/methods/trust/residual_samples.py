"""The points of a least-squares search, with their residuals."""

import copy

import numpy as np

from asktell.core.generation import Generation
from asktell.storage import make_generator

from .samples import HUGE, Samples

SKETCH_SIZE = 1024  # the Gauss-Newton curvature is then right to a few per cent


def sketch(residuals: np.ndarray) -> np.ndarray:
    """Rows of at most `SKETCH_SIZE` sums with fixed random signs, which nearly keep distances."""
    count, size = residuals.shape
    if size <= SKETCH_SIZE:
        return residuals
    signed = np.zeros((count, size + -size % SKETCH_SIZE))
    signs = 2 * make_generator(0).integers(2, size=size, dtype=np.int8) - 1
    np.multiply(residuals, signs, out=signed[:, :size])
    return signed.reshape(count, -1, SKETCH_SIZE).sum(axis=1)


class ResidualSamples(Samples):
    """A loss is the sum of the squares of its row in `sketches`, plus its entry in `rests`.

    So memory does not grow with the residuals. The sketch costs no accuracy at the optimum, as
    the rest is modelled too.
    """

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        self.sketches, self.rests = np.empty((0, 0)), np.empty(0)
        self.residual_count = 0

    def add(self, generation: Generation, repeats: int = 1) -> np.ndarray:
        outputs = super().add(generation, repeats)
        succeeded = ~np.isnan(outputs[:, 0])
        if not succeeded.any():
            return outputs
        assert generation.vectors is not None
        self.residual_count = generation.vectors.shape[1]
        usable = generation.losses < HUGE
        sketches = sketch(np.where(usable[:, None], generation.vectors, 0))
        rests = np.where(usable, generation.losses - np.vecdot(sketches, sketches), 0)
        rests *= self.residual_count > SKETCH_SIZE
        table = np.column_stack([rests, sketches]).reshape(len(outputs), repeats, -1)
        counts = usable.reshape(-1, repeats).sum(axis=1, keepdims=True)
        means = table[succeeded].sum(axis=1) / counts[succeeded]
        self.rests = np.append(self.rests, means[:, 0])
        self.sketches = np.vstack([self.sketches.reshape(-1, sketches.shape[1]), means[:, 1:]])
        return outputs

    def keep(self, rows: np.ndarray) -> None:
        super().keep(rows)
        self.sketches, self.rests = self.sketches[rows], self.rests[rows]

    def with_outputs(self, outputs: np.ndarray) -> Samples:
        """The same points, for a model of something else."""
        other = copy.copy(self)
        other.outputs = outputs
        return other
