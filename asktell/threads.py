"""Keeps BLAS on one thread for small matrices, where waking its pool costs more than it saves."""

import sys
from collections.abc import Callable
from functools import wraps

from threadpoolctl import LibController, ThreadpoolController

# By whether SciPy, which brings a BLAS of its own, is loaded.
_THREADED_LIBRARIES: dict[bool, list[LibController]] = {}


def _find_threaded_libraries(has_scipy: bool) -> list[LibController]:
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    # One that is already known may be held at one thread just now.
    known = {library.filepath for library in _THREADED_LIBRARIES.get(False, [])}
    threaded = [each for each in found if each.filepath in known or each.get_num_threads() > 1]
    return _THREADED_LIBRARIES.setdefault(has_scipy, threaded)


def one_thread[**Arguments, Returned](
    function: Callable[Arguments, Returned],
) -> Callable[Arguments, Returned]:
    """Also makes rounding independent of the number of cores.

    A call puts back only what it lowered itself. So calls that overlap in several threads never
    take each other's limit for the user's setting, whether that is a process's or a thread's.
    """

    @wraps(function)
    def limited(*args: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        # Not threadpool_limits: describing every library on each call costs more than a generation.
        has_scipy = "scipy.linalg" in sys.modules
        libraries = _THREADED_LIBRARIES.get(has_scipy)
        if libraries is None:
            libraries = _find_threaded_libraries(has_scipy)
        if not libraries:
            return function(*args, **keywords)
        lowered = [(each, count) for each in libraries if (count := each.get_num_threads()) > 1]
        try:
            for library, _ in lowered:
                library.set_num_threads(1)
            return function(*args, **keywords)
        finally:
            _restore(lowered)

    return limited


def _restore(lowered: list[tuple[LibController, int]]) -> None:
    for library, count in lowered:
        library.set_num_threads(count)
    for library, _ in lowered:
        # In recent releases of threadpoolctl, a thread that has set OpenBLAS locks out all others.
        if hasattr(library, "clear_controlling_thread"):
            library.clear_controlling_thread()
