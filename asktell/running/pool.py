"""One function, run on many items: here, in local processes, or on the user's executor."""

import math
import queue
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol

from asktell.errors import check_positive

from .executors import DaskClient, Executor, ExecutorBackend, core_count, count_workers
from .transport import Broadcast, BroadcastRef, CacheMiss, Call, RemoteError, TaskArgument
lazy from .workers import ProcessBackend  # pebble is slow to import

_POLL_SECONDS = 2.0  # between looks for stranded tasks, and for workers that have joined


class WorkerLost(RuntimeError):
    """A task killed its worker or passed its timeout."""


class Backend(Protocol):
    """Where a pool's tasks run."""

    def submit(self, slot: int, call: Call, timeout: float | None) -> Future[object]: ...

    def loss(self, error: BaseException) -> str | None:
        """How the task's worker was lost, if that is what `error` means."""

    def may_be_blameless(self, error: BaseException) -> bool:
        """Whether something other than the task may have cost the worker."""

    def rescue(self) -> None:
        """Fail the tasks that would otherwise never be answered."""

    def close(self) -> None: ...


@dataclass
class _Task:
    tag: object
    item: object
    broadcasts: list[Broadcast[Any]]
    timeout: float | None
    is_resent: bool = False
    runs_alone: bool = False


class Pool:
    """Runs `function(item)`. Use it as a context manager.

    The function goes to each worker once and stays there, with whatever state it builds up.
    A worker passes its copy to `setup` first. With one worker, no executor and no timeout, the
    function runs in this process.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        workers: int | None = None,
        executor: Executor | None = None,
        timeout: float | None = None,
        setup: Callable[[Any], None] | None = None,
    ) -> None:
        self.workers = count_workers(workers, executor)
        self._timeout = None if timeout is None else check_positive("timeout", timeout)
        if timeout is not None and executor is not None:
            raise ValueError(
                "timeout cannot be used with executor, which has no way to end a running "
                "evaluation; use workers=, or enforce the limit inside the function"
            )
        self.is_serial = executor is None and timeout is None and self.workers == 1
        self._function, self._executor = Broadcast(function, setup), executor
        self._backend: Backend | None = None
        self._waiting: deque[_Task] = deque()
        self._running: dict[Future[object], tuple[int, _Task]] = {}
        self._finished: queue.SimpleQueue[Future[object]] = queue.SimpleQueue()
        self._sent: dict[int, list[str]] = {}  # by slot, the broadcasts of its last task
        self._free_slots = list(range(self.workers))
        self._follows_cluster = workers is None and isinstance(executor, DaskClient)
        self._counted_at = time.monotonic()

    def __len__(self) -> int:
        """The tasks submitted and not yet collected."""
        return len(self._waiting) + len(self._running)

    def submit(
        self, tag: object, item: object, shared: Iterable[Broadcast[Any]] = (), weight: int = 1
    ) -> None:
        """Queue `function(item, *values of shared)`. It may take `weight` timeouts."""
        timeout = self._timeout and self._timeout * weight
        self._waiting.append(_Task(tag, item, [self._function, *shared], timeout))
        if not self.is_serial:
            self._dispatch()

    def collect(self) -> tuple[Any, Any]:
        """The tag and result of the next task to finish, or its tag and a `WorkerLost`.

        An exception in the function is raised here.
        """
        if not len(self):
            raise IndexError("no task is left to collect")
        if self.is_serial:
            task = self._waiting.popleft()
            function, *shared = (broadcast.value for broadcast in task.broadcasts)
            return task.tag, function(task.item, *shared)
        while True:
            future = self._wait_for_one()
            slot, task = self._running.pop(future)
            self._free_slots.append(slot)
            reply = self._reply(future, task)
            if isinstance(reply, RemoteError):
                raise reply.error
            if reply is not CacheMiss:
                return task.tag, reply
            task.is_resent = True
            self._waiting.appendleft(task)

    def map(
        self, items: Iterable[object], meanwhile: Callable[[], None] | None = None
    ) -> list[Any]:
        """The function's results in the items' order. A lost worker raises `WorkerLost`.

        `meanwhile` is called once, as soon as that takes no core from a local worker.
        """
        results: list[object] = []
        for item in items:
            self.submit(len(results), item)
            results.append(None)
        cores = math.inf if self.is_serial or self._executor else core_count()
        while len(self):
            if meanwhile and len(self._running) < cores:
                meanwhile()
                meanwhile = None
            position, result = self.collect()
            if isinstance(result, WorkerLost):
                raise result
            results[position] = result
        if meanwhile:
            meanwhile()
        return results

    def _wait_for_one(self) -> Future[object]:
        while True:
            self._dispatch()
            try:
                return self._finished.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._started_backend().rescue()

    def _reply(self, future: Future[object], task: _Task) -> object:
        if (error := future.exception()) is None:
            return future.result()
        backend = self._started_backend()
        if not (loss := backend.loss(error)):
            raise error
        if backend.may_be_blameless(error) and not task.runs_alone:
            task.runs_alone = True
            return CacheMiss
        return WorkerLost(loss)

    def _dispatch(self) -> None:
        if not self._waiting:
            return
        backend = self._started_backend()
        self._recount()
        while self._waiting and self._free_slots and not self._must_wait():
            slot, task = self._free_slots.pop(), self._waiting.popleft()
            future = backend.submit(slot, self._as_call(task, slot), task.timeout)
            self._running[future] = slot, task
            future.add_done_callback(self._finished.put)

    def _as_call(self, task: _Task, slot: int) -> Call:
        """The task, without the broadcasts that the slot's worker should have cached."""
        preloaded = [self._function.key] if self._executor is None else []
        cached = [] if task.is_resent else self._sent.get(slot, preloaded)
        self._sent[slot] = [broadcast.key for broadcast in task.broadcasts]
        refs = [BroadcastRef(each, with_value=each.key not in cached) for each in task.broadcasts]
        return Call(refs, TaskArgument(task.item))

    def _started_backend(self) -> Backend:
        if self._backend is None:
            if self._executor is None:
                self._backend = ProcessBackend(self._function, self.workers)
            else:
                self._backend = ExecutorBackend(self._executor)
        return self._backend

    def _must_wait(self) -> bool:
        """Whether a task suspected of killing its worker has, or needs, the cluster to itself."""
        if not self._running:
            return False
        _, oldest = next(iter(self._running.values()))
        return oldest.runs_alone or self._waiting[0].runs_alone

    def _recount(self) -> None:
        """Use the workers that have joined a Dask cluster."""
        if self._follows_cluster and time.monotonic() > self._counted_at + _POLL_SECONDS:
            size = max(count_workers(None, self._executor), self.workers)
            self._free_slots += range(self.workers, size)
            self.workers, self._counted_at = size, time.monotonic()

    def close(self) -> None:
        """Drop unfinished tasks and end the local workers."""
        self._waiting.clear()
        while self._running:
            future, _ = self._running.popitem()
            future.cancel()
        if self._backend:
            self._backend.close()
            self._backend = None

    def __enter__(self) -> Pool:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
