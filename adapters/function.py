"""A Python function as a source of results."""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from asktell.arrays import is_tensor
from asktell.core.batch import Batch
from asktell.core.optimizer import Optimizer
from asktell.core.outcomes import FOR_VECTORS, CandidateName, as_number
from asktell.core.trajectory import Trajectory
from asktell.core.vectors import VectorForm
from asktell.errors import check_choice, check_flag
from asktell.signatures import parameters_of
from asktell.spaces.constraints import Constraint, read_constraints

_READY = (float, Trajectory)
_NUMBERS_AT_ONCE = 2**27  # in one call of a vectorized function, if the population is not in memory


class Evaluated(NamedTuple):
    """Results for some candidates. `failures` holds the reasons that are known, by position."""

    values: list[Any]  # numbers, trajectories or vectors; NaN where it failed
    constraints: list[np.ndarray | None]  # None where it failed; empty without any constraint
    failures: dict[int, str]
    seconds: float

    @classmethod
    def failed(cls, reason: str) -> Evaluated:
        return cls([math.nan], [], {0: reason}, math.nan)

    @classmethod
    def join(cls, parts: Sequence[Evaluated]) -> Evaluated:
        if len(parts) == 1:
            return parts[0]
        values: list[float] = []
        rows: list[np.ndarray | None] = []
        failures: dict[int, str] = {}
        for part in parts:
            for position, reason in part.failures.items():
                failures[len(values) + position] = reason
            values.extend(part.values)
            rows += part.constraints or [None] * len(part.values)
        return cls(values, rows, failures, sum(part.seconds for part in parts))

    def reordered(self, positions: Sequence[int]) -> Evaluated:
        values = [self.values[position] for position in positions]
        rows = [self.constraints[position] for position in positions] if self.constraints else []
        known = self.failures
        failures = {new: known[old] for new, old in enumerate(positions) if old in known}
        return Evaluated(values, rows, failures, self.seconds)

    def tell(self, opt: Optimizer, batch: Batch) -> None:
        """Tell `opt` these results of `batch`, with the constraints' values."""
        opt.tell(batch, self.values, _as_table(self.constraints) if self.constraints else None)


def _as_table(rows: list[np.ndarray | None]) -> np.ndarray | None:
    widths = {len(row) for row in rows if row is not None}
    if len(widths) > 1:
        raise ValueError(f"the constraints gave different numbers of values: {sorted(widths)}")
    if not any(widths):
        return None
    unknown = np.full(widths.pop(), np.nan)
    return np.array([unknown if row is None else row for row in rows])


class Point:
    """A point that no optimizer has asked, in the place of a batch of one."""

    def __init__(self, x: Any, seed: int, form: VectorForm | None = None) -> None:
        self._x, self.seeds, self.form = x, [seed], form

    def __len__(self) -> int:
        return 1

    def __getitem__(self, position: int) -> Any:
        if not isinstance(self._x, dict):
            return copy.deepcopy(self._x)
        # The function may change an array or an order in place.
        return {
            name: copy.copy(value) if isinstance(value, np.ndarray | list) else value
            for name, value in self._x.items()
        }

    def __iter__(self) -> Iterator[Any]:
        yield self[0]

    def stacked(self) -> Any:
        return [self[0]] if isinstance(self._x, dict) else self[0][None]


class SpaceAware:
    """A function that `minimize` shows the whole named space, of which a candidate may be part."""

    def set_space(self, space: Mapping[str, object]) -> None:
        raise NotImplementedError


class FunctionSource:
    """The part of `minimize` that calls the function, for a loop of your own.

    `source(batch)` gives the function's values. `source.evaluate(batch)` adds those of the
    constraints, and its `tell(opt, batch)` hands both to the optimizer.

    Args:
        function: Takes a candidate and returns a number, or a vector if the optimizer has
            `residuals` or `objectives`. NaN is a failed evaluation.
        args: Further arguments: `function(x, *args)`.
        constraints: Functions that must be at most 0, or SciPy's dicts and objects; one or a list.
        equality_tolerance: How closely an equality must hold.
        vectorized: `function` takes many candidates at once, one a row, and returns their values.
        pass_seed: `function` also gets `seed`, for its random numbers.
        on_error: `"raise"`, or `"fail"` to count an exception as one failed evaluation.

    Examples:
        >>> import asktell
        >>> from asktell.adapters.function import FunctionSource
        >>> source = FunctionSource(lambda x: x @ x, constraints=lambda x: 1 - x[0])
        >>> opt = asktell.CMAES([3.0, 3.0], budget=600, seed=0)
        >>> while not opt.stop_reason:
        ...     batch = opt.ask()
        ...     source.evaluate(batch).tell(opt, batch)
        >>> round(opt.result.value, 1), opt.result.feasible
        (1.0, True)
    """

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        args: object = (),
        constraints: object = None,
        equality_tolerance: float = 1e-6,
        vectorized: bool = False,
        pass_seed: bool = False,
        on_error: str = "raise",
    ) -> None:
        if not callable(function):
            raise TypeError(f"the objective must be a function; got {function!r:.200}")
        self.function = function
        self.vectorized = check_flag("vectorized", vectorized)
        self.pass_seed = check_flag("pass_seed", pass_seed)
        self.args = args if isinstance(args, tuple) else (args,)
        self.constraints = read_constraints(constraints, self.vectorized, equality_tolerance)
        self.on_error = check_choice("on_error", on_error, ["raise", "fail"])
        self._seed_keyword = _seed_keyword(function) if pass_seed else None
        self._takes_rows = False

    def __call__(self, batch: Batch) -> list[Any]:
        """The function's value for each candidate; NaN where it failed."""
        return self.evaluate(batch).values

    def evaluate(self, batch: Batch | Point) -> Evaluated:
        """The values of the function and of the constraints, and the reasons for failures."""
        if self.vectorized and len(batch):
            return self._together(batch)
        start = perf_counter()
        values: list[Any] = []
        rows: list[np.ndarray | None] = []
        failures = {}
        seeds, form = batch.seeds if self.pass_seed else None, _form_of(batch)
        for position, x in enumerate(batch):
            row = None
            try:
                value = self._call(x, seeds[position] if seeds else None)
                # Straight after the objective, so that they can share one cached simulation.
                if self.constraints and not (isinstance(value, float) and math.isnan(value)):
                    row = [c.function(batch[position], *c.args) for c in self.constraints]
            except (Exception, SystemExit) as error:
                value, failures[position] = math.nan, self._excuse(error, batch[position])
            if form is not None:
                values.append(form.read(value, x))
            else:
                values.append(value if isinstance(value, _READY) else as_number(value, x))
            if self.constraints:
                blocks = [c.violations(given) for c, given in zip(self.constraints, row or ())]
                rows.append(np.concatenate(blocks) if blocks else None)
        return Evaluated(values, rows, failures, perf_counter() - start)

    def _call(self, x: object, seed: int | np.ndarray | None) -> Any:
        if seed is None:
            return self.function(x, *self.args)
        if self._seed_keyword:
            return self.function(x, *self.args, **{self._seed_keyword: seed})
        return self.function(x, *self.args, seed)

    def _together(self, batch: Batch | Point) -> Evaluated:
        start, count = perf_counter(), len(batch)
        if isinstance(batch, Batch) and (most := self._most_at_once(batch)) < count:
            return self._in_parts(batch, most)
        seeds = np.array(batch.seeds) if self.pass_seed else None
        try:
            returned = self._call(batch.stacked(), seeds)
            given = [_call_on_all(constraint, batch) for constraint in self.constraints]
        except (Exception, SystemExit) as error:
            reason = self._excuse(error, batch.stacked())
            if isinstance(batch, Point) or count == 1:
                return Evaluated.failed(reason)
            return self._in_parts(batch, 1)  # to find the candidates that fail
        form = _form_of(batch)
        values = (
            _as_numbers(returned, batch) if form is None else _as_vectors(returned, batch, form)
        )
        blocks = [c.violations(part, count) for c, part in zip(self.constraints, given)]
        self._takes_rows = True
        rows = list(np.hstack(blocks)) if blocks else []
        return Evaluated(values, rows, {}, perf_counter() - start)

    def _in_parts(self, batch: Batch, size: int) -> Evaluated:
        starts = range(0, len(batch), size)
        return Evaluated.join([self._together(batch[start : start + size]) for start in starts])

    def _most_at_once(self, batch: Batch) -> int:
        space, count = batch.origin.space, len(batch)
        if not self._takes_rows and count > 1 and getattr(space, "shape", ())[:1] == (count,):
            return count - 1  # given a square array, a function of one point might seem to work
        form = batch.origin.form
        if form and not self._takes_rows and count > 1 and form.length in (None, count):
            return 1  # or a vector for each candidate could not be told from the transpose
        first_draw, _, _ = batch.runs[0]
        return max(_NUMBERS_AT_ONCE // space.size, 1) if first_draw.is_recipe else count

    def _excuse(self, error: BaseException, candidate: object) -> str:
        """The reason for a failure, if the user counts exceptions as such. Otherwise raises."""
        if self.on_error == "fail":
            # A lone surrogate, as in an undecodable file name, can be neither stored nor printed.
            return f"{type(error).__name__}: {error}".encode(errors="backslashreplace").decode()
        with np.printoptions(floatmode="unique", threshold=100):
            note = (
                f"while evaluating the candidate {candidate!r}; "
                'on_error="fail" would count this as one failed evaluation and go on'
            )
        error.add_note(note)
        vars(error).setdefault("candidate", candidate)
        raise error


def _form_of(batch: Batch | Point) -> VectorForm | None:
    return batch.form if isinstance(batch, Point) else batch.origin.form


def _call_on_all(constraint: Constraint, batch: Batch | Point) -> object:
    if constraint.vectorized:
        return constraint.function(batch.stacked())
    return [constraint.function(x, *constraint.args) for x in batch]


def _seed_keyword(function: Callable[..., Any]) -> str | None:
    for name, parameter in parameters_of(function).items():
        if name in ("seed", "seeds") and parameter.kind != parameter.POSITIONAL_ONLY:
            return name
        if parameter.kind == parameter.VAR_KEYWORD:
            return "seed"
    return None


def _as_vectors(returned: Any, batch: Batch | Point, form: VectorForm) -> list[Any]:
    """A vectorized function's rows, copied."""
    if isinstance(returned, Mapping):  # a column for each objective
        returned = [dict(zip(returned, row)) for row in zip(*returned.values())]
    elif hasattr(returned, "iloc"):
        returned = [row for _, row in returned.iterrows()] if returned.ndim > 1 else list(returned)
    rows = len(returned) if isinstance(returned, list | tuple) or np.ndim(returned) else 0
    if rows != len(batch):
        raise ValueError(
            f"with vectorized=True, the function gets all {len(batch)} candidates, one a row, and "
            f"returns a row of residuals or objectives for each; it returned {rows} rows. To make "
            "rows of columns, use numpy.column_stack"
        )
    return [form.read(row, CandidateName(batch, i)) for i, row in enumerate(returned)]


def _as_numbers(returned: Any, batch: Batch | Point) -> list[Any]:
    """A vectorized function's values, copied, since it may reuse its array."""
    if is_tensor(returned):
        returned = returned.detach().tolist()
    elif hasattr(returned, "filled"):  # a masked array
        returned = returned.astype(float).filled(np.nan)
    array = np.asarray(returned, dtype=object if isinstance(returned, list | tuple) else None)
    if array.size != len(batch):
        raise ValueError(
            f"with vectorized=True, the function gets all {len(batch)} candidates, one a row, and "
            f"returns a value for each; it returned shape {array.shape}"
            f"{FOR_VECTORS * (array.ndim > 1)}"
        )
    values = array.reshape(-1).tolist()
    if array.dtype.kind == "f":
        return values
    return [v if isinstance(v, _READY) else as_number(v, x) for v, x in zip(values, batch)]
