"""Keeps peers away from the process's global state."""

import contextlib
import random
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np


class Isolation:
    """Peers draw from the global generators and warn freely. Within `with isolation():` the
    generators follow a seeded stream that goes on from one use to the next, and warnings are off.
    """

    def __init__(self, seed: int) -> None:
        self._states = np.random.RandomState(seed).get_state(), random.Random(seed).getstate()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        outer = _swap(self._states)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        finally:
            self._states = _swap(outer)


def _swap(states: Any) -> Any:
    before = np.random.get_state(), random.getstate()  # noqa: NPY002
    np.random.set_state(states[0])  # noqa: NPY002
    random.setstate(states[1])
    return before
