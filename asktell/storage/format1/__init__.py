"""The reader of format 1, in which a file was the private attributes of release 0.1.0.

It is frozen: the names that it reads are that release's, and it writes only records.
"""

from typing import Any

from asktell.storage.members import ArrayReader

from . import optimizers, policies, training
from .tree import TreeDecoder, convert

__all__ = ["optimizers", "policies", "read", "training"]  # importing one registers its converters


def read(root: Any, arrays: ArrayReader) -> Any:
    return convert(TreeDecoder(arrays).decode(root))
