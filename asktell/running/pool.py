"""One function, run on many items: here, in local processes, or on the user's executor."""

import queue
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterable
from concurrent import futures
from dataclasses import dataclass
from typing import Any

from asktell.errors import check_count, check_positive

from .transport import Delivery, Letter, Missing, Parcel, Raised, run_task

_RECOUNT_SECONDS = 2.0


class WorkerLost(RuntimeError):
    """A task killed its worker or passed its timeout."""


@dataclass
class _Task:
    tag: Any
    item: Any
    parcels: list[Parcel]
    timeout: float | None
    resent: bool = False
    alone: bool = False


class _Borrowed:
    """The user's executor or Dask client, which picks the worker and is theirs to close."""

    def __init__(self, executor: Any) -> None:
        self._executor = executor.get_executor(pure=False) if _is_dask(executor) else executor

    def submit(self, slot: int, args: Any, timeout: float | None) -> futures.Future[Any]:
        # An opaque call, because Dask searches lists and tuples for tasks of its own.
        # The argument keeps an executor that takes calls for pure from reusing a result.
        return self._executor.submit(_Call(*args), uuid.uuid4().hex)

    def loss(self, error: BaseException) -> str | None:
        return "worker died" if type(error).__name__ == "KilledWorker" else None

    def may_be_blameless(self, error: BaseException) -> bool:
        return True  # Dask suspects every task that a dead worker held

    def rescue(self) -> None:
        """Nothing: the executor answers for its own tasks."""

    def close(self) -> None:
        """Nothing: the executor outlives the run."""


class _Call:
    def __init__(self, deliveries: list[Delivery], item: Letter) -> None:
        self._deliveries, self._item = deliveries, item

    def __call__(self, _unique: str) -> Any:
        return run_task(self._deliveries, self._item)


def _is_dask(executor: Any) -> bool:
    return hasattr(executor, "get_executor")


def count_workers(workers: Any, executor: Any) -> int:
    """How many tasks run at once: `workers` (-1 is every core), or else the executor's size."""
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures executor or a Dask Client; got {executor!r}"
        )
    if workers is not None and workers != -1:
        return check_count("workers", workers)
    if _is_dask(executor):
        return max(sum(executor.nthreads().values()), 1)
    if workers is None and executor is None:
        return 1
    from .workers import core_count

    return getattr(executor, "_max_workers", None) or core_count()


class Pool:
    """Runs `function(item)`. Use it as a context manager.

    The function goes to each worker once and stays there, with whatever state it builds up.
    With one worker, no executor and no timeout, it runs in this process.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        workers: int | None = None,
        executor: Any = None,
        timeout: float | None = None,
    ) -> None:
        self.workers = count_workers(workers, executor)
        self._timeout = None if timeout is None else check_positive("timeout", timeout)
        if timeout is not None and executor is not None:
            raise ValueError(
                "timeout cannot be used with executor, which has no way to end a running "
                "evaluation; use workers=, or enforce the limit inside the function"
            )
        self.is_serial = executor is None and timeout is None and self.workers == 1
        self._function, self._executor = Parcel(function), executor
        self._backend: Any = None
        self._waiting: deque[_Task] = deque()
        self._running: dict[futures.Future[Any], tuple[int, _Task]] = {}
        self._finished: queue.SimpleQueue[futures.Future[Any]] = queue.SimpleQueue()
        self._sent: dict[int, list[str]] = {}  # by slot, the parcels of its last task
        self._free = list(range(self.workers))
        self._follows_cluster = workers is None and _is_dask(executor)
        self._counted = time.monotonic()

    def __len__(self) -> int:
        """The tasks submitted and not yet collected."""
        return len(self._waiting) + len(self._running)

    def submit(self, tag: Any, item: Any, shared: Iterable[Parcel] = (), weight: int = 1) -> None:
        """Queue `function(item, *contents of shared)`. It may take `weight` timeouts."""
        parcels = [self._function, *shared]
        self._waiting.append(_Task(tag, item, parcels, self._timeout and self._timeout * weight))
        self._dispatch()

    def collect(self) -> tuple[Any, Any]:
        """The tag and result of the next task to finish, or its tag and a `WorkerLost`.

        An exception in the function is raised here.
        """
        if not len(self):
            raise IndexError("no task is left to collect")
        if self.is_serial:
            task = self._waiting.popleft()
            function, *shared = (parcel.content for parcel in task.parcels)
            return task.tag, function(task.item, *shared)
        while True:
            self._dispatch()
            try:
                future = self._finished.get(timeout=_RECOUNT_SECONDS)
            except queue.Empty:
                self._backend.rescue()
                continue
            slot, task = self._running.pop(future)
            self._free.append(slot)
            reply = self._reply(future, task)
            if reply is Missing:
                task.resent = True
                self._waiting.appendleft(task)
                continue
            if isinstance(reply, Raised):
                raise reply.error
            return task.tag, reply

    def map(self, items: Iterable[Any]) -> list[Any]:
        """The function's results in the items' order. A lost worker raises `WorkerLost`."""
        results: list[Any] = []
        for item in items:
            self.submit(len(results), item)
            results.append(None)
        while len(self):
            position, results[position] = self.collect()
            if isinstance(results[position], WorkerLost):
                raise results[position]
        return results

    def _reply(self, future: futures.Future[Any], task: _Task) -> Any:
        if (error := future.exception()) is None:
            return future.result()
        if not (loss := self._backend.loss(error)):
            raise error
        if self._backend.may_be_blameless(error) and not task.alone:
            task.alone = True
            return Missing
        return WorkerLost(loss)

    def _dispatch(self) -> None:
        if self.is_serial or not self._waiting:
            return
        if self._backend is None:
            self._backend = self._start()
        self._recount()
        while self._waiting and self._free and not self._must_wait():
            slot, task = self._free.pop(), self._waiting.popleft()
            has = self._sent.get(slot, [self._function.key] if self._executor is None else [])
            deliveries = [
                Delivery(parcel, full=task.resent or parcel.key not in has)
                for parcel in task.parcels
            ]
            self._sent[slot] = [parcel.key for parcel in task.parcels]
            future = self._backend.submit(slot, (deliveries, Letter(task.item)), task.timeout)
            self._running[future] = slot, task
            future.add_done_callback(self._finished.put)

    def _start(self) -> Any:
        if self._executor is not None:
            return _Borrowed(self._executor)
        from .workers import Processes  # pebble is slow to import

        return Processes(self._function, self.workers)

    def _must_wait(self) -> bool:
        """Whether a task suspected of killing its worker has, or needs, the cluster to itself."""
        if not self._running:
            return False
        _, oldest = next(iter(self._running.values()))
        return oldest.alone or self._waiting[0].alone

    def _recount(self) -> None:
        """Use the workers that have joined a Dask cluster."""
        if self._follows_cluster and time.monotonic() > self._counted + _RECOUNT_SECONDS:
            size = max(count_workers(None, self._executor), self.workers)
            self._free += range(self.workers, size)
            self.workers, self._counted = size, time.monotonic()

    def close(self) -> None:
        """Drop unfinished tasks and end the local workers."""
        self._waiting.clear()
        while self._running:
            self._running.popitem()[0].cancel()
        if self._backend:
            self._backend.close()
            self._backend = None

    def __enter__(self) -> "Pool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
