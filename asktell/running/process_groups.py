"""Each local worker leads a process group, so that the programs that it starts end with it."""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
import time

_GRACE_SECONDS = 1.0  # for a program such as mpirun to end its own children
_POLL_SECONDS = 0.01


class GroupLeader(multiprocessing.Process):
    """A worker, seen from its parent. However it ends, its group is ended too."""

    _group_is_ended = False

    @property
    def exitcode(self) -> int | None:
        """pebble overlooks a worker that ends with status 0, as Fortran's STOP does."""
        return 1 if (code := super().exitcode) == 0 else code

    def is_alive(self) -> bool:
        """pebble asks this to notice a death, and after it has ended a worker itself."""
        if super().is_alive():
            return True
        if self.pid and not self._group_is_ended:
            self._group_is_ended = True  # only once: the number may go to another process
            _end_group(self.pid)
        return False


def lead_group() -> None:
    """In a worker: start its group, and end that if the parent dies."""
    if sys.platform != "win32":
        os.setsid()
    # A worker ends abruptly, even inside compiled code.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        try:
            group = os.getpid()
            if sys.platform != "win32" and os.fork() == 0:
                os.setsid()  # so as to outlive the group
                os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # other workers wait on these pipes
                _end_group(group)
        finally:
            os._exit(1)


def _end_group(group: int) -> None:
    """Ask the group's programs to end, and kill those that do not."""
    if sys.platform == "win32":
        return
    with contextlib.suppress(ProcessLookupError, PermissionError):  # none is left
        os.killpg(group, signal.SIGTERM)
        deadline = time.monotonic() + _GRACE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)
