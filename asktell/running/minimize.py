"""`minimize` and `maximize`: the ask/tell loop, run for you on a Python function."""

import contextlib
import copy
import difflib
import functools
import itertools
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
lazy from tqdm.auto import tqdm

from asktell import methods
from asktell.adapters.function import Evaluated, FunctionSource, SpaceAware
from asktell.core.optimizer import Optimizer
from asktell.core.options import Bounds, Start
from asktell.core.result import Result
from asktell.errors import check_flag
from asktell.signatures import parameters_of
from asktell.spaces.columns import count_variables
from asktell.spaces.constraints import listed
from asktell.spaces.linear import as_function, can_hold
from asktell.spaces.named import start_and_bounds

from .evaluator import Evaluator
from .executors import Executor, count_workers
from .journal import Journal
from .loop import Callback, Driver
from .resume import carrying_result, open_checkpoint, resume, set_limits, with_function_down

_BUDGET_FOR_A_VARIABLE, _LARGEST_DEFAULT_BUDGET = 1000, 100_000
_METHOD_FLAGS = ("noisy", "asynchronous", "residuals")
_LIKENESS_OF_A_TYPO = 0.75  # any less, and a method's own options pass for ours
_NAMES_ELSEWHERE = {  # what other libraries call these
    "budget": ("maxiter", "max_iter", "maxfev", "maxfun", "maxfevals", "max_evals", "n_trials"),
    "workers": ("n_jobs", "num_workers", "n_workers"),
    "seed": ("random_state", "rng"),
    "progress": ("disp", "verbose"),
}


def minimize(
    f: Callable[..., Any],
    x0: Start = None,
    *,
    method: str | type[Optimizer] = "auto",
    budget: int | None = None,
    bounds: Bounds = None,
    seed: int | np.random.Generator | None = None,
    target: float | None = None,
    noisy: bool = False,
    constraints: object = None,
    equality_tolerance: float = 1e-6,
    args: object = (),
    vectorized: bool = False,
    pass_seed: bool = False,
    on_error: str = "raise",
    workers: int | None = None,
    executor: Executor | None = None,
    timeout: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    allow_changed_objective: bool = False,
    callback: Callback | None = None,
    progress: bool = False,
    **method_options: Any,
) -> Result:
    """Search for the `x` with the smallest `f(x)`.

    Args:
        f: Takes a candidate in the form of `x0` and returns a number. NaN is a failed evaluation.
        x0: The start: a number, an array of any shape, or a dict of named variables.
            By default the middle of `bounds`.
        method: A method's name or class.
        budget: The most evaluations. Without one or `max_time`, the run ends when it converges,
            and at the latest after 1,000 a variable or 100,000.
        bounds: One `(low, high)` pair a variable with `None` for an open side, one pair for all,
            or a `scipy.optimize.Bounds`.
        seed: Makes the run repeatable.
        target: Stop at a value this good.
        noisy: The same point may give different values. If left out, repeats test for it.
        constraints: Functions that must be at most 0, or SciPy's dicts and objects; one or a list.
        equality_tolerance: How closely an equality must hold.
        args: Further arguments: `f(x, *args)`.
        vectorized: `f` takes many candidates at once, one a row, and returns their values.
        pass_seed: `f` also gets `seed`, for its random numbers.
        on_error: `"raise"`, or `"fail"` to count an exception as one failed evaluation.
        workers: How many evaluations run at once, in local processes unless there is an
            `executor`. -1 is one a core.
        executor: A `concurrent.futures` executor or a Dask `Client`. It stays open.
        timeout: Seconds for one evaluation, after which it counts as failed.
        checkpoint: A file that records the run. The same call goes on from it.
        allow_changed_objective: Go on from the checkpoint without checking that `f` and the
            constraints still give the recorded values.
        callback: Gets the result so far after each batch, and returns `True` to stop.
        progress: Show a progress bar on standard error.
        **method_options: Passed to the method, such as `sigma`, `popsize`, `restarts`,
            `max_time`, `patience` and `asynchronous`; also `residuals` and `objectives`, with
            which `f` returns a vector.

    Returns:
        The recommendation `x` with its `value`, and how the run went. An exception in `f`, or
        Ctrl-C, carries the result so far as its attribute `result`.

    Examples:
        >>> import asktell
        >>> def rosenbrock(x):
        ...     return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2
        >>> result = asktell.minimize(rosenbrock, [-1.2, 1.0], budget=500, seed=0)
        >>> result.x.round(2)
        array([1., 1.])
    """
    x0, bounds = start_and_bounds(x0, bounds)
    if isinstance(f, SpaceAware) and isinstance(x0, Mapping):
        f.set_space(x0)
    kind, constraints = methods.method_class(method), listed(constraints)
    held = [can_hold(each, x0) and not kind.steps_past_constraints for each in constraints]
    source = FunctionSource(
        f,
        args=args,
        constraints=[as_function(c, x0, is_held) for c, is_held in zip(constraints, held)],
        equality_tolerance=equality_tolerance,
        vectorized=vectorized,
        pass_seed=pass_seed,
        on_error=on_error,
    )
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function of the result so far; got {callback!r}")
    progress = check_flag("progress", progress)
    allow_changed_objective = check_flag("allow_changed_objective", allow_changed_objective)
    options = {"bounds": bounds, "seed": seed, "target": target, "noisy": noisy, **method_options}
    options |= {name: check_flag(name, options[name]) for name in _METHOD_FLAGS if name in options}
    asynchronous, max_time = options.get("asynchronous", False), options.get("max_time")
    settings = options | {"seed": copy.deepcopy(seed)}  # as it is before a generator is drawn from

    ceiling = _default_budget(x0) if budget is None and max_time is None else None
    limits = {"budget": ceiling if budget is None else budget}
    if kind.plans_own_restarts:
        # It would spend all of a budget. Only it gets `workers`: other methods must not vary by it.
        limits = {"budget": budget, "workers": count_workers(workers, executor)}
    linear = {"constraints": list(itertools.compress(constraints, held))} if any(held) else {}
    opt = _create(kind, x0, options | limits | linear)

    def evaluator_for(opt: Optimizer) -> Evaluator:
        return Evaluator(_without_held(source, held, opt), opt, workers, executor, timeout)

    with contextlib.ExitStack() as stack:
        journal = None
        untold: dict[int, Evaluated] = {}
        if checkpoint is not None:
            file = stack.enter_context(open_checkpoint(checkpoint, source, kind, x0, settings))
            journal = Journal(file, source.pass_seed)
        if journal and (journal.counted or journal.checkpoint.has_pending):
            (opt, untold, candidates), function_works = resume(
                journal, opt, evaluator_for, asynchronous, allow_changed_objective
            )
            set_limits(opt, budget, max_time, journal.checkpoint.name)
            if not function_works:
                return with_function_down(opt.result)
            journal.snapshot(opt, candidates)
        evaluator = stack.enter_context(evaluator_for(opt))
        bar = stack.enter_context(_progress_bar(opt, len(untold))) if progress else None
        driver = Driver(opt, evaluator, journal, callback, bar, ceiling)
        with carrying_result(lambda: driver.result):
            if asynchronous:
                driver.as_they_come()
            else:
                driver.in_batches(untold)
        if journal:
            journal.snapshot(opt)
        return driver.result


@functools.wraps(minimize, assigned=("__annotations__",))
def maximize(f: Callable[..., Any], x0: Start = None, **options: Any) -> Result:
    """Search for the `x` with the largest `f(x)`.

    Args:
        f: Takes a candidate in the form of `x0` and returns a number. NaN is a failed evaluation.
        x0: The start: a number, an array of any shape, or a dict of named variables.
            By default the middle of `bounds`.
        **options: The keywords of `minimize`. `target` keeps the sign of `f`.

    Returns:
        The recommendation `x` with its `value`, in the sign of `f`, and how the run went.

    Examples:
        >>> import asktell
        >>> result = asktell.maximize(lambda x: x * (4 - x), 1.0, seed=0)
        >>> round(result.value, 6)
        4.0
    """
    return minimize(f, x0, maximize=True, **options)


def _create(kind: type[Optimizer], x0: Start, options: dict[str, Any]) -> Optimizer:
    """The optimizer. An unknown option may be a misspelling of one that `minimize` itself takes."""
    try:
        return kind(x0, **options)
    except TypeError as error:
        for name in options:
            if f"unknown option {name!r}" in str(error) and (meant := _keyword_meant_by(name)):
                raise TypeError(f"unknown option {name!r}; did you mean {meant!r}?") from None
        raise


def _without_held(source: FunctionSource, held: list[bool], opt: Optimizer) -> FunctionSource:
    """Constraints that always hold need no evaluation. A run of format 1 holds none."""
    source = copy.copy(source)
    if opt.pending.origin.space.polytope is not None:
        source.constraints = [c for c, is_held in zip(source.constraints, held) if not is_held]
    return source


def _keyword_meant_by(name: str) -> str | None:
    meant = [ours for ours, others in _NAMES_ELSEWHERE.items() if name in others]
    meant += difflib.get_close_matches(name, parameters_of(minimize), cutoff=_LIKENESS_OF_A_TYPO)
    return meant[0] if meant else None


def _default_budget(x0: Any) -> int:
    size = 1
    with contextlib.suppress(ValueError):  # the optimizer explains what is wrong with x0
        size = count_variables(x0) if isinstance(x0, Mapping) else max(math.prod(np.shape(x0)), 1)
    return min(_BUDGET_FOR_A_VARIABLE * size, _LARGEST_DEFAULT_BUDGET)


def _progress_bar(opt: Optimizer, untold: int) -> tqdm:
    done = opt.evaluations + untold
    return tqdm(total=opt.budget, initial=done, unit=" evaluations", leave=False)
