"""Keeps BLAS on one thread for small matrices, where waking its pool costs more than it saves."""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, TypeVar, cast

from threadpoolctl import ThreadpoolController

F = TypeVar("F", bound=Callable[..., Any])


@cache
def _threaded_libraries(scipy_is_loaded: bool) -> list[Any]:
    """Cached for each argument, because SciPy brings a BLAS of its own."""
    libraries = ThreadpoolController().select(user_api="blas").lib_controllers
    return [library for library in libraries if library.get_num_threads() > 1]


def one_thread(function: F) -> F:
    """Also makes rounding independent of the number of cores."""

    @wraps(function)
    def limited(*args: Any) -> Any:
        # Not threadpool_limits: describing every library on each call costs more than a generation.
        libraries = _threaded_libraries("scipy.linalg" in sys.modules)
        if not libraries:
            return function(*args)
        before = [(library, library.get_num_threads()) for library in libraries]
        for library, _ in before:
            library.set_num_threads(1)
        try:
            return function(*args)
        finally:
            for library, threads in before:
                library.set_num_threads(threads)

    return cast(F, limited)
