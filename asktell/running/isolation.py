"""Keeps other libraries' optimizers away from the process's global state."""

import contextlib
import random
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class _GeneratorStates(NamedTuple):
    numpy: Any  # each library's own opaque state
    python: Any


class Isolation:
    """Other libraries draw from the global generators and warn freely. Within `with isolation():`
    the generators follow a seeded stream that goes on from one use to the next, and warnings are
    off.
    """

    def __init__(self, seed: int) -> None:
        self._states = _GeneratorStates(
            np.random.RandomState(seed).get_state(), random.Random(seed).getstate()
        )

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        outer = _swap(self._states)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                yield
        finally:
            self._states = _swap(outer)


def _swap(states: _GeneratorStates) -> _GeneratorStates:
    before = _GeneratorStates(np.random.get_state(), random.getstate())  # noqa: NPY002
    np.random.set_state(states.numpy)  # noqa: NPY002
    random.setstate(states.python)
    return before
