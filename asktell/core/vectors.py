"""Reading results that are vectors: residuals, or the values of several objectives."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from asktell.arrays import is_tensor, to_numpy
from asktell.storage import Savable

from .outcomes import CandidateName, as_number

type Vector = np.ndarray | float  # the float is NaN, for a failure


class VectorForm(Savable):
    """What each result must look like.

    Attributes:
        names: Of the objectives; `None` for residuals.
        length: `None` until the first residuals have come.
    """

    def __init__(self, names: Sequence[str] | None = None) -> None:
        self.names = None if names is None else list(names)
        self.length = None if names is None else len(names)

    def read(self, result: Any, candidate: object) -> Vector:
        """One result as a flat copy. An error names `candidate`."""
        if self.names and (isinstance(result, Mapping) or _is_labelled(result, self.names)):
            result = self._in_order(result, candidate)
        vector = self._as_floats(result, candidate)
        # A function that could not be evaluated often returns one NaN or infinity for all.
        is_placeholder = len(vector) == 1 and math.isinf(vector[0])
        if is_placeholder or np.isnan(vector).any():
            return math.nan
        if self.names or not len(vector):
            self._check_length(len(vector), self.length, candidate)
        return vector

    def table(self, results: Any, candidates: Sequence[Any]) -> np.ndarray | None:
        """A row for each candidate, all NaN where it failed; `None` while the length is unknown."""
        names = [CandidateName(candidates, i) for i in range(len(candidates))]
        length, table = self.length, None
        for i, result in enumerate(self._one_for_each(results, len(candidates))):
            vector = self.read(result, names[i])
            if isinstance(vector, np.ndarray):
                length = length or len(vector)
                self._check_length(len(vector), length, names[i])
                table = np.full((len(names), length), np.nan) if table is None else table
                table[i] = vector
        return np.full((len(names), length), np.nan) if table is None and length else table

    def _one_for_each(self, results: Any, count: int) -> Sequence[Any] | np.ndarray:
        if hasattr(results, "columns"):  # a DataFrame
            is_named = self.names and set(self.names) <= set(results.columns)
            results = (results[self.names] if is_named else results).to_numpy()
        if isinstance(results, set) or (isinstance(results, Mapping) and count != 1):
            raise TypeError("results must be a sequence in the batch's order, not a dict or set")
        is_one = isinstance(results, Mapping | str) or not isinstance(results, Iterable)
        if is_one or getattr(results, "ndim", 1) == 0:
            results = [results]
        rows = results if isinstance(results, np.ndarray) else list(results)
        if count == 1 and len(rows) > 1 and np.ndim(rows[0]) == 0:  # the one candidate's vector
            return [results if hasattr(results, "__array__") else rows]
        if len(rows) != count:
            raise ValueError(
                f"expected {count} results, a row of {self._contents} for each candidate; "
                f"got {len(rows)}"
            )
        return rows

    @property
    def _contents(self) -> str:
        return f"{self.length} objectives" if self.names else "residuals"

    def _in_order(self, result: Any, candidate: object) -> list[object]:
        names = self.names or []
        if missing := [name for name in names if name not in result]:
            raise ValueError(
                f"the result for candidate {candidate!s:.200} lacks the objective {missing[0]!r}; "
                f"it has {list(result)!s:.200}. To name them, pass a list as objectives="
            )
        return [result[name] for name in names]

    def _as_floats(self, result: Any, candidate: object) -> np.ndarray:
        try:
            if np.ma.isMaskedArray(result):
                return result.astype(float).filled(np.nan).ravel()
            array = to_numpy(result)
            if array.dtype.kind in "fiub":
                return array.astype(float).ravel()
            if array.dtype.kind == "O" and array.ndim:
                return np.array([as_number(cell, candidate) for cell in array.ravel()])
            return np.array([as_number(result, candidate)])
        except TypeError, ValueError, RuntimeError:
            if isinstance(result, list | tuple) and any(map(_is_array, result)):  # in blocks
                return np.concatenate([self._as_floats(part, candidate) for part in result])
            raise TypeError(
                f"the result for candidate {candidate!s:.200} is {result!r:.80}; expected "
                f"{self._contents} as real numbers, or NaN for a failed evaluation"
            ) from None

    def _check_length(self, length: int, expected: int | None, candidate: object) -> None:
        if length == expected:
            return
        found = (
            f"the result for candidate {candidate!s:.200} has {length} number{'s' * (length != 1)}"
        )
        if self.names:
            raise ValueError(
                f"{found}, and objectives= asks for {expected}; for the residuals of a fit, pass "
                "residuals=True instead"
            )
        wanted = f"as many as the others, {expected}" if expected else "at least one"
        raise ValueError(
            f"{found}; with residuals=True it needs {wanted}. For several objectives, pass "
            "objectives= instead"
        )


def _is_array(item: object) -> bool:
    return isinstance(item, np.ndarray | list | tuple) or is_tensor(item)


def _is_labelled(result: Any, names: Sequence[str]) -> bool:
    """Whether it is a pandas Series with an entry for each name."""
    return hasattr(result, "iloc") and all(name in result for name in names)
