"""An optimizer for hosts that take one candidate at a time and never stop asking."""

from collections.abc import Hashable
from typing import Any

from asktell.core.batch import Batch
from asktell.errors import check_count
from asktell.methods import method_class


class OneByOne:
    """Hands out candidates under the host's keys, and takes their results in any order."""

    def __init__(self, method: Any, x0: Any, workers: int = 1, **options: Any) -> None:
        chosen, workers = method_class(method), check_count("workers", workers)
        # Hosts spend their budget whether or not the method has converged.
        own = {"workers": workers} if chosen is method_class("auto") else {"restarts": "ipop"}
        self.optimizer = chosen(x0, **{"asynchronous": workers > 1, **own, **options})
        self._out: dict[Hashable, Batch] = {}

    def ask(self, key: Hashable) -> Any:
        """A candidate, or `None` while a sequential method waits for results."""
        optimizer = self.optimizer
        if optimizer.budget and not optimizer.remaining:
            optimizer.budget *= 2
        batch = optimizer.ask(1)
        if not batch:
            return None
        self._out[key] = batch
        return batch[0]

    def asked(self, key: Hashable) -> Any:
        """The candidate that is out under `key`, if there is one."""
        return self._out[key][0] if key in self._out else None

    def tell(self, key: Hashable, value: float) -> None:
        if key in self._out:
            self.optimizer.tell(self._out.pop(key), [value])
