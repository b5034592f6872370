"""Local worker processes."""

import contextlib
import io
import multiprocessing
import os
import sys
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import BrokenExecutor, Future
from types import SimpleNamespace
from typing import Any

import pebble
import threadpoolctl

from .executors import core_count
from .generators import reseed_global_generators
from .process_groups import GroupLeader, lead_group
from .transport import Broadcast, BroadcastRef, Call

_MOST_PROCESSES = 1024
_POLL_SECONDS_FOR_A_WORKER = 0.005
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_CONTEXT: Any = SimpleNamespace(  # what pebble uses of a multiprocessing context
    Process=GroupLeader, Pipe=multiprocessing.Pipe, RLock=multiprocessing.RLock
)


class ProcessBackend:
    """A pool's local workers. `slot` picks the process."""

    def __init__(self, function: Broadcast[Callable[..., Any]], size: int) -> None:
        if size > _MOST_PROCESSES:
            raise ValueError(f"workers must be at most {_MOST_PROCESSES}; got {size}")
        self._workers: list[_Worker] = []
        # pebble polls, and a pool takes one period to notice a death or to end.
        self._usual_period = pebble.CONSTS.sleep_unit
        pebble.CONSTS.sleep_unit = min(self._usual_period, _POLL_SECONDS_FOR_A_WORKER * size)
        try:
            for _ in range(size):
                self._workers.append(_Worker(function, threads=max(core_count() // size, 1)))
            for worker in self._workers:
                worker.wait_until_ready()
        except BaseException:
            self.close()
            raise

    def submit(self, slot: int, call: Call, timeout: float | None) -> Future[object]:
        return self._workers[slot].submit(call, timeout)

    def rescue(self) -> None:
        for worker in self._workers:
            worker.fail_stranded_task()

    def loss(self, error: BaseException) -> str | None:
        if isinstance(error, futures.TimeoutError):
            return "timed out"
        return "worker died" if isinstance(error, pebble.ProcessExpired | BrokenExecutor) else None

    def may_be_blameless(self, error: BaseException) -> bool:
        return isinstance(error, BrokenExecutor)  # it died before it took up the task

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()
        for worker in self._workers:
            worker.join()
        pebble.CONSTS.sleep_unit = max(self._usual_period, pebble.CONSTS.sleep_unit)


class _Worker:
    """One process, which pebble replaces when it dies or overruns.

    Each has a pebble pool to itself. In a shared pool, a death just after a task starts can
    leave that task waiting forever, and the death of an idle worker breaks the pool.
    """

    def __init__(self, function: Broadcast[Callable[..., Any]], threads: int) -> None:
        self._arguments = (BroadcastRef(function, with_value=True), threads)
        self._start()

    def _start(self) -> None:
        self._pool = pebble.ProcessPool(
            1, initializer=_prepare, initargs=self._arguments, context=_CONTEXT
        )
        self._started = self._pool.schedule(os.getpid)
        self._latest: Future[Any] = self._started

    def wait_until_ready(self) -> None:
        try:
            self._started.result()
        except BrokenExecutor as error:
            raise RuntimeError(
                "a worker process ended as it started. Workers may import the main script, so "
                'the call that starts them must be under `if __name__ == "__main__":`'
            ) from error

    def submit(self, call: Call, timeout: float | None) -> Future[object]:
        # A process that was killed may have held its pool's locks, so that pool is not used again.
        if not self._pool.active or isinstance(self._latest.exception(), pebble.ProcessExpired):
            self.stop()
            self.join()
            self._start()
            self.wait_until_ready()
        try:
            self._latest = self._pool.schedule(call, timeout=timeout)
        except RuntimeError:  # it broke just now
            return self.submit(call, timeout)
        return self._latest

    def fail_stranded_task(self) -> None:
        """pebble never answers a task that was queued just as its pool broke."""
        if not self._pool.active:
            with contextlib.suppress(futures.InvalidStateError):  # it was answered after all
                self._latest.set_exception(BrokenExecutor("the worker died while idle"))

    def stop(self) -> None:
        self._pool.stop()

    def join(self) -> None:
        self._pool.join()


def _prepare(function: BroadcastRef, threads: int) -> None:
    """Start-up, which no timeout counts."""
    lead_group()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a worker that is ended must hold no output back
        sys.stdout.reconfigure(line_buffering=True)
    for name in _THREAD_VARIABLES:  # for libraries that load later
        os.environ.setdefault(name, str(threads))
    with contextlib.suppress(Exception):  # the first task meets the error again and reports it
        function.preload()
    _limit_threads(threads, is_forked=isinstance(function, BroadcastRef))
    reseed_global_generators()


def _limit_threads(threads: int, is_forked: bool) -> None:
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        # GNU OpenMP hangs in a forked process unless it keeps to one thread.
        limit = 1 if is_forked and library.user_api == "openmp" else threads
        if library.num_threads > limit:
            library.set_num_threads(limit)
