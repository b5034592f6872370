"""Local worker processes."""

import contextlib
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future
from types import SimpleNamespace
from typing import Any

import numpy as np
import pebble
import threadpoolctl

from .parcel import Delivery, Parcel, shelve

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class _Process(multiprocessing.Process):
    @property
    def exitcode(self) -> int | None:
        """pebble overlooks a worker that ends with status 0, as Fortran's STOP does."""
        return 1 if (code := super().exitcode) == 0 else code


_CONTEXT: Any = SimpleNamespace(
    Process=_Process, Pipe=multiprocessing.Pipe, RLock=multiprocessing.RLock
)


class Worker:
    """One process, which pebble replaces when it dies or overruns.

    Each has a pebble pool to itself. In a shared pool, a death just after a task starts can
    leave that task waiting forever, and the death of an idle worker breaks the pool.
    """

    def __init__(self, function: Parcel, threads: int) -> None:
        self._arguments = (Delivery(function, full=True), threads)
        self._start()

    def _start(self) -> None:
        self._pool = pebble.ProcessPool(
            1, initializer=_prepare, initargs=self._arguments, context=_CONTEXT
        )
        self._started = self._pool.schedule(os.getpid)

    def wait_until_ready(self) -> None:
        try:
            self._started.result()
        except BrokenExecutor as error:
            raise RuntimeError(
                "a worker process ended as it started. Workers may import the main script, so "
                'the call that starts them must be under `if __name__ == "__main__":`'
            ) from error

    def submit(self, task: Callable[..., Any], args: Any, timeout: float | None) -> Future[Any]:
        if not self._pool.active:
            self.stop()
            self.join()
            self._start()
            self.wait_until_ready()
        return self._pool.schedule(task, args, timeout=timeout)

    def stop(self) -> None:
        self._pool.stop()

    def join(self) -> None:
        self._pool.join()


def _prepare(function: Delivery, threads: int) -> None:
    """Start-up, which no timeout counts."""
    threading.Thread(target=_end_with_parent, daemon=True).start()
    for name in _THREAD_VARIABLES:  # for libraries that load later
        os.environ.setdefault(name, str(threads))
    forked = isinstance(function, Delivery)
    with contextlib.suppress(Exception):  # the first task meets the error again and reports it
        shelve(function)
    for library in threadpoolctl.ThreadpoolController().lib_controllers:
        # GNU OpenMP hangs in a forked process unless it keeps to one thread.
        limit = 1 if forked and library.user_api == "openmp" else threads
        if library.num_threads > limit:
            library.set_num_threads(limit)
    # Forked workers would all draw the same noise from the global generators.
    np.random.seed()  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
