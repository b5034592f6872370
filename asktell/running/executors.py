"""The user's own executor or Dask client, as the backend of a pool."""

import os
import sys
import uuid
from concurrent import futures
from typing import Protocol, runtime_checkable

from asktell.errors import check_count

from .transport import Call

EVERY_CORE = -1


@runtime_checkable
class DaskClient(Protocol):
    """What is used of `distributed.Client`, which need not be installed."""

    def get_executor(self, *, pure: bool) -> futures.Executor: ...

    def nthreads(self) -> dict[str, int]: ...


Executor = futures.Executor | DaskClient


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def count_workers(workers: int | None, executor: Executor | None) -> int:
    """How many tasks run at once: `workers` (-1 is every core), or else the executor's size."""
    if executor is not None and not hasattr(executor, "submit"):
        raise TypeError(
            f"executor must be a concurrent.futures executor or a Dask Client; got {executor!r}"
        )
    if workers is not None and workers != EVERY_CORE:
        return check_count("workers", workers)
    if isinstance(executor, DaskClient):
        return max(sum(executor.nthreads().values()), 1)
    if workers is None and executor is None:
        return 1
    # The standard library's executors have no public way to give their size.
    return getattr(executor, "_max_workers", None) or core_count()


class ExecutorBackend:
    """The executor picks the worker, and is the user's to close."""

    def __init__(self, executor: Executor) -> None:
        self._local_cluster = None
        if isinstance(executor, DaskClient):
            from distributed import LocalCluster

            if isinstance(cluster := getattr(executor, "cluster", None), LocalCluster):
                self._local_cluster = cluster
            executor = executor.get_executor(pure=False)
        self._executor = executor

    def submit(self, slot: int, call: Call, timeout: float | None) -> futures.Future[object]:
        # The argument keeps an executor that takes calls for pure from reusing a result.
        return self._executor.submit(call, uuid.uuid4().hex)

    def loss(self, error: BaseException) -> str | None:
        return "worker died" if type(error).__name__ == "KilledWorker" else None

    def may_be_blameless(self, error: BaseException) -> bool:
        return True  # Dask suspects every task that a dead worker held

    def rescue(self) -> None:
        """A `LocalCluster` drops a worker that is away 15 s after a death, even if it has only
        died again. With none left, tasks would wait for ever. Asking for the size that it was
        given brings them back. Other clusters are left alone: their workers may cost money.
        """
        cluster = self._local_cluster
        if cluster is not None and len(cluster.workers) < len(cluster.worker_spec):
            cluster.scale(len(cluster.worker_spec))

    def close(self) -> None:
        """Nothing: the executor outlives the run."""
