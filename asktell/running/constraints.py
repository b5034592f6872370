"""Constraints as users write them, turned into one row of values that are at most 0."""

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from asktell.errors import check_choice, check_positive, unknown_name


class Constraint:
    """`low <= function(x, *args) <= high`. Where the two are equal, `tolerance` parts them."""

    def __init__(
        self,
        function: Callable[..., Any],
        low: Any = -math.inf,
        high: Any = 0.0,
        args: tuple[Any, ...] = (),
        tolerance: float = 0.0,
        vectorized: bool = False,
    ) -> None:
        low, high = np.broadcast_arrays(np.asarray(low, float), np.asarray(high, float))
        if not np.all(low <= high):
            raise ValueError(f"a constraint's lower limit {low} is above its upper limit {high}")
        slack = np.where(low == high, tolerance, 0.0)
        self.function, self.args, self.vectorized = function, args, vectorized
        self.low, self.high = np.ravel(low - slack), np.ravel(high + slack)
        self._has_low = np.flatnonzero(np.isfinite(self.low))
        self._has_high = np.flatnonzero(np.isfinite(self.high))

    def violations(self, returned: Any, rows: int | None = None) -> np.ndarray:
        """From what the function returned: a vector, or a row each for `rows` points."""
        values = _as_numbers(returned)
        if rows is not None and values.shape[:1] != (rows,):
            raise ValueError(
                f"with vectorized=True, a constraint function gets all {rows} candidates and "
                f"returns a value or a row for each; it returned shape {values.shape}"
            )
        values = values.reshape(-1) if rows is None else values.reshape(rows, -1)
        if self.low.size not in (1, values.shape[-1]):
            raise ValueError(
                f"a constraint returned {values.shape[-1]} values but has {self.low.size} limits"
            )
        sides = []
        for limit, finite, sign in (self.high, self._has_high, 1), (self.low, self._has_low, -1):
            if finite.size:
                limited = values if finite.size == limit.size else values[..., finite]
                sides.append(limited - limit[finite] if sign > 0 else limit[finite] - limited)
        return sides[0] if len(sides) == 1 else np.concatenate([values[..., :0], *sides], -1)


def _as_numbers(returned: Any) -> np.ndarray:
    values = np.asarray(returned.detach().cpu() if hasattr(returned, "detach") else returned)
    if values.dtype.kind not in "iuf":
        raise TypeError(
            "a constraint must return numbers that measure how far it is from being met, such "
            f"as x[0] - 1 for x[0] <= 1; it returned {returned!r}"
        )
    return values


def _linear(x: Any, matrix: Any) -> Any:
    flat = np.ravel(list(x.values()) if isinstance(x, dict) else x)
    return flat if matrix is None else matrix @ flat


def read_constraints(given: Any, vectorized: bool, tolerance: float) -> list[Constraint]:
    """From functions that must be at most 0, SciPy's dicts and its objects, alone or in a list.

    Under `vectorized`, a bare function takes all candidates at once, as the objective does.
    SciPy's forms always take one, as they do in `scipy.optimize.minimize`.
    """
    tolerance = check_positive("equality_tolerance", tolerance)
    is_list = isinstance(given, Iterable) and not isinstance(given, Mapping | str)
    items = [] if given is None else list(given) if is_list else [given]
    return [
        Constraint(item, vectorized=vectorized) if callable(item) else _from_scipy(item, tolerance)
        for item in items
    ]


def _from_scipy(item: Any, tolerance: float) -> Constraint:
    if isinstance(item, Mapping):
        for key in item.keys() - (known := {"type", "fun", "args", "jac"}):
            raise ValueError(unknown_name("constraint key", key, known))
        if not callable(item.get("fun")):
            raise TypeError(f"a constraint dict needs a function under 'fun'; got {item!r}")
        kind = check_choice("constraint type", str(item.get("type")).lower(), ["eq", "ineq"])
        high = 0.0 if kind == "eq" else math.inf  # SciPy's "ineq" means at least 0
        return Constraint(item["fun"], 0.0, high, tuple(item.get("args", ())), tolerance)
    if hasattr(item, "lb") and hasattr(item, "ub"):
        if hasattr(item, "fun"):
            return Constraint(item.fun, item.lb, item.ub, (), tolerance)
        return Constraint(_linear, item.lb, item.ub, (getattr(item, "A", None),), tolerance)
    raise TypeError(
        "constraints must be functions that are at most 0 where feasible, SciPy's constraint "
        f"dicts or SciPy's constraint objects; got {item!r}"
    )
