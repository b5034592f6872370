"""Running statistics of observations, frozen between calls of `refresh`."""

import numpy as np

from asktell.storage import Record, Recordable

_MOST_DEVIATIONS = 10  # that any value may lie from the mean, so that spikes do not swamp the rest
_RELATIVE_ROUNDING, _ABSOLUTE_ROUNDING = 1e-9, 1e-12  # a smaller spread is no variation


class Normalizer(Recordable):
    """Centres and scales the entries that `continuous` marks, and leaves the others alone."""

    def __init__(self, continuous: np.ndarray) -> None:
        self.continuous = continuous
        self.shift: np.ndarray = np.zeros(continuous.shape)
        self.scale: np.ndarray = np.ones(continuous.shape)
        self._count = 0
        self._mean = np.zeros(continuous.shape)
        self._squares = np.zeros(continuous.shape)  # summed, about the mean
        self._reach = np.zeros(continuous.shape)  # the furthest that any value was from the mean

    def to_record(self) -> Record:
        in_use = {"continuous": self.continuous, "shift": self.shift, "scale": self.scale}
        noted = {"mean": self._mean, "squares": self._squares, "reach": self._reach}
        return in_use | noted | {"count": self._count}

    @classmethod
    def from_record(cls, record: Record) -> Normalizer:
        self = cls(record["continuous"])
        self.shift, self.scale = record["shift"], record["scale"]
        self._count, self._mean = record["count"], record["mean"]
        self._squares, self._reach = record["squares"], record["reach"]
        return self

    @property
    def has_statistics(self) -> bool:
        return self._count > 0

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        return (observations - self.shift) * self.scale

    def observe(self, observations: np.ndarray) -> None:
        """Add rows to the statistics (Chan's update), without changing the output yet."""
        rows = observations.astype(float)
        if not len(rows) or not np.isfinite(rows).all():
            return
        mean, share = rows.mean(0), len(rows) / (self._count + len(rows))
        gap = mean - self._mean
        self._squares += ((rows - mean) ** 2).sum(0) + gap * gap * self._count * share
        self._mean += gap * share
        self._reach = np.maximum(self._reach, abs(rows - self._mean).max(0))
        self._count += len(rows)

    def refresh(self) -> None:
        std = np.sqrt(self._squares / max(self._count, 1))
        std = np.maximum(std, self._reach / _MOST_DEVIATIONS)
        # A column that has not varied yet would be magnified without limit when it does.
        rounding = np.maximum(_RELATIVE_ROUNDING * abs(self._mean), _ABSOLUTE_ROUNDING)
        varies = self.continuous & (std > rounding)
        # Zero is often a point of balance or symmetry, so it stays put while it is a typical value.
        self.shift = np.where(self.continuous, self._mean - np.clip(self._mean, -std, std), 0.0)
        self.scale = 1 / np.where(varies, std, 1.0)


class PixelScale(Normalizer):
    """Divides an image by its `largest` possible value.

    A scale for each pixel would make one object look different in each place.
    """

    has_statistics = True

    def __init__(self, largest: float) -> None:
        super().__init__(np.zeros(1, bool))
        self.largest = largest
        self.shift, self.scale = np.zeros(1, np.float32), np.full(1, 1 / largest, np.float32)

    def to_record(self) -> Record:
        return {"largest": self.largest}

    @classmethod
    def from_record(cls, record: Record) -> PixelScale:
        return cls(**record)

    def observe(self, observations: np.ndarray) -> None:
        pass

    def refresh(self) -> None:
        pass
