"""Each local worker leads a session, so that the programs that it starts end with it."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time

import psutil

_GRACE_SECONDS = 1.0  # for a program such as mpirun to end its own children
_POLL_SECONDS = 0.01


class GroupLeader(multiprocessing.Process):
    """A worker, seen from its parent. However it ends, its programs are ended too."""

    _programs_are_ended = False
    _last_descendants: tuple[int, ...] = ()

    @property
    def exitcode(self) -> int | None:
        """pebble overlooks a worker that ends with status 0, as Fortran's STOP does."""
        return 1 if (code := super().exitcode) == 0 else code

    def terminate(self) -> None:
        """A program in a session of its own can be traced only while the worker lives."""
        if self.pid:
            self._last_descendants = tuple(_descendants(self.pid))
        super().terminate()

    def is_alive(self) -> bool:
        """pebble asks this to notice a death, and after it has ended a worker itself."""
        if super().is_alive():
            return True
        if self.pid and not self._programs_are_ended:
            self._programs_are_ended = True  # only once: the number may go to another process
            _end_sessions({self.pid, *self._last_descendants})
        return False


def lead_group() -> None:
    """In a worker: start its session, and end that if the parent dies."""
    if sys.platform != "win32":
        os.setsid()
    # A worker ends abruptly, even inside compiled code.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        try:
            leaders = {os.getpid(), *_descendants(os.getpid())}
            if sys.platform != "win32" and os.fork() == 0:
                os.setsid()  # so as to outlive the session
                os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # other workers wait on these pipes
                _end_sessions(leaders)
        finally:
            os._exit(1)


def _descendants(pid: int) -> list[int]:
    try:
        return [child.pid for child in psutil.Process(pid).children(recursive=True)]
    except psutil.Error:  # it has ended
        return []


def _groups_in_sessions_of(leaders: set[int]) -> set[int]:
    """A shell or GNU `timeout` starts groups of its own within a session."""
    groups = set()
    for pid in psutil.pids():
        with contextlib.suppress(ProcessLookupError, PermissionError):
            if pid and os.getsid(pid) in leaders:
                groups.add(os.getpgid(pid))
    return groups


def _end_sessions(leaders: set[int]) -> None:
    """Ask the programs in the sessions that any of `leaders` began to end, and then kill them."""
    if sys.platform == "win32":
        return
    groups = _send(signal.SIGTERM, _groups_in_sessions_of(leaders))
    deadline = time.monotonic() + _GRACE_SECONDS
    while groups and time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        groups = _send(0, groups)
    _send(signal.SIGKILL, groups)


def _send(number: int, groups: set[int]) -> set[int]:
    """Send a signal, and return the groups that are still there."""
    reached = set()
    for group in groups:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)
            reached.add(group)
    return reached
