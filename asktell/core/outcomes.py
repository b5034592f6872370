"""Reading what users tell: numbers, trajectories and constraint values."""

import contextlib
import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from asktell.arrays import is_tensor, to_numpy

from .generation import Episodes
from .trajectory import Trajectory

FOR_VECTORS = (
    ". If these are the residuals of a fit, pass residuals=True (--residuals); if they are several "
    "objectives, pass their number or names as objectives= (--objectives)"
)


def as_number(result: Any, candidate: object) -> float:
    """One result as a float. An error names `candidate`."""
    if isinstance(result, float):
        return result
    if isinstance(result, numbers.Real | Decimal):
        return float(result)
    if hasattr(result, "__array__") or isinstance(result, list | tuple):
        with contextlib.suppress(ValueError):
            array = to_numpy(result)
            if array.size == 1 and array.dtype.kind in "fiub":
                return math.nan if np.ma.is_masked(result) else float(array.item())
    is_vector = isinstance(result, list | tuple | Mapping) or getattr(result, "ndim", 0) > 0
    raise TypeError(
        f"the result for candidate {candidate!s:.200} is {result!r:.80}; expected one real "
        f"number (NaN for a failed evaluation) or a Trajectory{FOR_VECTORS * is_vector}"
    )


def read_results(results: Any, batch: Sequence[Any]) -> tuple[np.ndarray, Episodes | None]:
    """The results as an array, and the trajectories if there are any (`None` where failed)."""
    count = len(batch)
    if type(results) is not np.ndarray:
        results = _as_sequence(results)
    if type(results) is np.ndarray and results.dtype.kind in "fiub" and results.size == count:
        return results.astype(float, copy=False).ravel(), None
    results = np.atleast_1d(results) if type(results) is np.ndarray else results
    if len(results) != count:
        advice = FOR_VECTORS * (count == 1 < len(results))
        raise ValueError(
            f"expected {count} results, one for each candidate; got {len(results)}{advice}"
        )
    values = np.empty(count)
    trajectories = [result if isinstance(result, Trajectory) else None for result in results]
    for i, (result, trajectory) in enumerate(zip(results, trajectories)):
        name = CandidateName(batch, i)
        values[i] = as_number(result, name) if trajectory is None else trajectory.total_reward
    if all(trajectory is None for trajectory in trajectories):
        return values, None
    if any(t is None and not math.isnan(value) for t, value in zip(trajectories, values)):
        raise TypeError(
            "results mix trajectories and numbers; only NaN may stand in for an episode"
        )
    return values, trajectories


def _as_sequence(results: Any) -> Any:
    if type(results) is not list:
        if isinstance(results, Mapping | set):
            raise TypeError("results must be a sequence in the batch's order, not a dict or set")
        if is_tensor(results):
            return to_numpy(results)
        if np.ma.isMaskedArray(results):
            return results.astype(float).filled(np.nan)
        if hasattr(results, "__array__"):
            return np.asarray(results)
        single = isinstance(results, str) or not isinstance(results, Iterable)
        results = [results] if single else list(results)
    plain = set(map(type, results)) <= _PLAIN
    return np.array(results, dtype=float) if plain else results


_PLAIN = {float, int, np.float64, np.float32}


class CandidateName:
    """A candidate's description, put together only if an error needs it."""

    def __init__(self, batch: Any, position: int) -> None:
        self._batch, self._position = batch, position

    def __str__(self) -> str:
        return f"{self._position} ({self._batch[self._position]})"


def read_constraints(constraints: Any, count: int, columns: int | None) -> np.ndarray:
    """Constraint values as `(count, m)`. `columns` is the `m` of earlier calls."""
    form = f"constraints must hold one row of numbers for each of the {count} candidates"
    try:
        table = to_numpy(constraints)
    except ValueError as error:
        raise ValueError(form) from error
    if table.ndim < 2 and (count == 1 or table.size == count):
        table = table.reshape(count, -1)
    if table.dtype.kind not in "fiu" or table.ndim != 2 or len(table) != count or not table.size:
        raise ValueError(f"{form}; got {table.dtype} in the shape {table.shape}")
    if columns is not None and table.shape[1] != columns:
        raise ValueError(
            f"earlier results came with {columns} constraint values each; got {table.shape[1]}"
        )
    return table.astype(float)
