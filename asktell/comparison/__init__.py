"""Fair comparisons of asktell's methods with each other and with other libraries."""

from typing import Any

__all__ = ["compare"]


def __getattr__(name: str) -> Any:
    # Late, because the adapters of the peers import this package's `problem`.
    if name != "compare":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .api import compare

    return compare
