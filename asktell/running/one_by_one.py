"""An optimizer for hosts that take one candidate at a time and never stop asking."""

import contextlib
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer
from asktell.core.options import Start
from asktell.errors import check_count
from asktell.methods import method_class

# A candidate is taken for lost once every worker has finished this many that were asked after it.
_ROUNDS_UNTIL_LOST = 3

Value = float | Sequence[float]  # one for each objective; NaN for a failure


@dataclass
class _Loan:
    """A candidate that the host has. `batch` is empty if the host had to make one up."""

    batch: Batch
    is_second_try: bool = False
    overtaken: int = 0  # by results for later candidates


class OneByOne:
    """Hands out candidates under the host's keys, and takes their results in any order.

    A host may never report on a candidate, and the method would wait for it forever. So a lost
    candidate is handed out once more, and counts as failed if it is lost again.
    """

    def __init__(
        self, method: str | type[Optimizer], x0: Start, workers: int = 1, **options: Any
    ) -> None:
        kind = method_class(method)
        self._workers = check_count("workers", workers)
        # Hosts spend their budget whether or not the method has converged.
        defaults: dict[str, Any] = {"asynchronous": self._workers > 1}
        defaults |= {"workers": self._workers} if kind.plans_own_restarts else {"restarts": "ipop"}
        self.optimizer = kind(x0, **defaults | options)
        self._loans: dict[Hashable, _Loan] = {}  # in the order of asking
        self._returned: list[Batch] = []
        self._should_move = False  # to a point from outside that is the best so far

    def ask(self, key: Hashable) -> Any:
        """A candidate, or `None` while a sequential method waits for results."""
        patience = _ROUNDS_UNTIL_LOST * max(self._workers, len(self._loans))
        for lost in [name for name, loan in self._loans.items() if loan.overtaken >= patience]:
            self._ask_again(self._loans.pop(lost))
        is_second_try = bool(self._returned)
        batch = self._returned.pop(0) if is_second_try else self._ask_optimizer()
        self._loans[key] = _Loan(batch, is_second_try)
        return self.asked(key)

    def asked(self, key: Hashable) -> Any:
        """The candidate that is out under `key`, or `None`."""
        loan = self._loans.get(key)
        return loan.batch[0] if loan and loan.batch else None

    def tell(self, key: Hashable, value: Value, constraints: Sequence[float] | None = None) -> None:
        """The result for the candidate that is out under `key`."""
        rows = None if constraints is None else [constraints]
        self.optimizer.tell(self._end_loan(key).batch, [value], rows)

    def take_back(self, key: Hashable) -> None:
        """The host is done with `key`, and did not evaluate a candidate that was out under it."""
        if key in self._loans:
            self._ask_again(self._end_loan(key))

    def add(self, x: object, value: Value, constraints: Sequence[float] | None = None) -> None:
        """The result for any other point. The search moves there if it is the best so far."""
        optimizer = self.optimizer
        before = optimizer.result
        optimizer.add(x, value, constraints)
        after = optimizer.result
        # Under noise the result is the method's own estimate, which one lucky value leaves alone.
        is_front = len(after.objectives) > 1
        if not (optimizer.noisy or is_front) and after.value == value != before.value:
            self._should_move = True

    def _end_loan(self, key: Hashable) -> _Loan:
        for earlier, loan in self._loans.items():
            if earlier == key:
                break
            loan.overtaken += 1
        return self._loans.pop(key)

    def _ask_again(self, loan: _Loan) -> None:
        if loan.is_second_try:
            self.optimizer.tell(loan.batch, [math.nan])
        elif loan.batch:
            self._returned.append(loan.batch)

    def _ask_optimizer(self) -> Batch:
        optimizer = self.optimizer
        while optimizer.budget and not optimizer.remaining:
            optimizer.budget *= 2
        if self._should_move:
            with contextlib.suppress(RuntimeError):  # not before the generation is complete
                optimizer.x = optimizer.result.x
                self._should_move = False
        return optimizer.ask(1)
