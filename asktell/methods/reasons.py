"""Reasons to stop that several methods give."""

VALUES_EQUAL = "converged: the values no longer differ"
UNBOUNDED = "diverged: the objective seems to have no bound"
