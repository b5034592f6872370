"""Random streams of a worker's own.

A worker gets copies of the generators that the function holds, or imports them with the same
seeds. Left so, all workers would draw the same noise.
"""

import pickle
import random
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from .reachable import Reachable


def reseed_global_generators() -> None:
    random.seed()
    np.random.seed()  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


class OwnStreams:
    """Reseeds the generators that `roots` can reach, in a worker.

    A function may also use a generator to make its data on the first call, or only ever draw from
    a copy of it. Those numbers must be the same in every worker. So if its code may keep state,
    each generator is left as it is until an evaluation has moved it on.
    """

    def __init__(self, roots: Sequence[object]) -> None:
        self._roots = roots
        self._known: dict[int, object] = {}
        self._unmoved: list[tuple[object, bytes]] = []
        reseed_global_generators()
        self._search()
        self._modules_at_start: int | None = len(sys.modules)

    def after_evaluation(self) -> None:
        unmoved = []
        for generator, state in self._unmoved:
            if _state(generator) == state:
                unmoved.append((generator, state))
            else:
                _reseed(generator)
        self._unmoved = unmoved
        if self._modules_at_start not in (None, len(sys.modules)):
            self._search()  # the function imported something on its first call
        self._modules_at_start = None

    def _search(self) -> None:
        kinds = [np.random.BitGenerator, np.random.RandomState, random.Random]
        if torch := sys.modules.get("torch"):
            kinds.append(torch.Generator)
        reachable = Reachable(self._roots, tuple(kinds))
        for generator in reachable.found:
            if id(generator) in self._known or isinstance(generator, random.SystemRandom):
                continue
            self._known[id(generator)] = generator
            if reachable.may_keep_state:
                self._unmoved.append((generator, _state(generator)))
            else:
                _reseed(generator)


def _state(generator: Any) -> bytes:
    if isinstance(generator, np.random.BitGenerator):
        state: object = generator.state, repr(generator.seed_seq)  # which counts its children
    elif isinstance(generator, np.random.RandomState):
        state = generator.get_state(legacy=False)
    elif isinstance(generator, random.Random):
        state = generator.getstate()
    else:
        state = generator.get_state().numpy()
    return pickle.dumps(state)


def _reseed(generator: Any) -> None:
    """In place, from the system's entropy."""
    kind: type[Any] = type(generator)
    if issubclass(kind, np.random.BitGenerator | np.random.RandomState):
        type(generator).__init__(generator)  # also renews what `spawn` draws from
    else:
        generator.seed()
