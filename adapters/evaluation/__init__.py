"""Evaluation in other processes and on clusters, and checkpoint files."""

from .checkpoint import Checkpoint, read_history
from .pool import Pool, WorkerLost

__all__ = ["Checkpoint", "Pool", "WorkerLost", "read_history"]
