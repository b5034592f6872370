"""`minimize` and `maximize`: the ask/tell loop, run for you on a Python function."""

import contextlib
import difflib
import functools
import inspect
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from asktell import methods
from asktell.adapters.function import FunctionSource
from asktell.core.optimizer import Optimizer
from asktell.core.result import Result
from asktell.errors import check_count
from asktell.storage.checkpoint import OtherSettings
from asktell.storage.fingerprint import describe

from .evaluator import Evaluator
from .executors import count_workers
from .journal import Journal
from .loop import Run

_BUDGET_FOR_A_VARIABLE, _LARGEST_DEFAULT_BUDGET = 1000, 100_000
_ELSEWHERE = {  # what other libraries call these
    "budget": ("maxiter", "max_iter", "maxfev", "maxfun", "maxfevals", "max_evals", "n_trials"),
    "workers": ("n_jobs", "num_workers", "n_workers"),
    "seed": ("random_state", "rng"),
    "progress": ("disp", "verbose"),
}
_FUNCTIONS = ("objective", "constraints")


def minimize(
    f: Callable[..., Any],
    x0: Any,
    *,
    method: str | type[Optimizer] = "auto",
    budget: int | None = None,
    bounds: Any = None,
    seed: int | np.random.Generator | None = None,
    target: float | None = None,
    noisy: bool = False,
    constraints: Any = None,
    equality_tolerance: float = 1e-6,
    args: Any = (),
    vectorized: bool = False,
    pass_seed: bool = False,
    on_error: str = "raise",
    workers: int | None = None,
    executor: Any = None,
    timeout: float | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    allow_changed_objective: bool = False,
    callback: Callable[[Result], Any] | None = None,
    progress: bool = False,
    **method_options: Any,
) -> Result:
    """Search for the `x` with the smallest `f(x)`, from an array `x0` or in a named space.

    budget: evaluations at most. Without one, the run ends when it converges, and at the latest
        after 1,000 a variable or 100,000.
    constraints: functions that must be at most 0, or SciPy's dicts and objects.
    vectorized: `f` takes many candidates at once, one a row.
    pass_seed: `f` also gets `seed`, for its random numbers.
    on_error: "fail" counts an exception in `f` as one failed evaluation.
    workers, executor: local processes; a `concurrent.futures` executor or a Dask `Client`.
    timeout: seconds for one evaluation, after which it counts as failed.
    checkpoint: a file that records the run. The same call goes on from it.
    callback: gets the result so far after each batch, and returns True to stop.

    Other keywords go to the method. docs/minimize.md has the details.
    """
    source = FunctionSource(
        f,
        args=args,
        constraints=constraints,
        equality_tolerance=equality_tolerance,
        vectorized=vectorized,
        pass_seed=pass_seed,
        on_error=on_error,
    )
    if not (callback is None or callable(callback)):
        raise TypeError(f"callback must be a function of the result so far; got {callback!r}")
    kind = methods.method_class(method)
    options = {"bounds": bounds, "seed": seed, "target": target, "noisy": noisy, **method_options}
    # Before the optimizer is made, which draws from a generator given as the seed.
    settings = None if checkpoint is None else _settings(source, kind, x0, options)
    is_auto = any(base.__name__ == "Auto" for base in kind.__mro__)
    if is_auto:  # the results of other methods must not vary with the number of workers
        options["workers"] = count_workers(workers, executor)
    ceiling = _default_budget(x0) if budget is None and options.get("max_time") is None else None
    # Auto spends all of a budget, and without one stops when it finds nothing better.
    opt = _create(kind, x0, budget if is_auto or budget is not None else ceiling, options)
    asynchronous = bool(options.get("asynchronous"))

    with contextlib.ExitStack() as stack:
        journal, known = None, {}
        if checkpoint is not None and settings:
            journal = stack.enter_context(_open(checkpoint, settings, allow_changed_objective))
            if saved := journal.load(Optimizer):
                opt, known = saved, journal.replay(saved, asynchronous)
                _set_limits(opt, budget, options.get("max_time"), checkpoint)
                journal.snapshot(opt)
        evaluator = Evaluator(source, opt, workers, executor, timeout)
        stack.enter_context(evaluator.pool)
        bar = stack.enter_context(_bar(opt, len(known))) if progress else None
        run = Run(opt, evaluator, journal, callback, bar, ceiling)
        try:
            run.as_they_come() if asynchronous else run.in_batches(known)
        except BaseException as error:
            with contextlib.suppress(Exception):  # Ctrl-C may have struck in mid-update
                vars(error).setdefault("result", run.result)
            raise
        if journal:
            journal.snapshot(opt)
        return run.result


@functools.wraps(minimize, assigned=("__annotations__",))
def maximize(f: Callable[..., Any], x0: Any, **options: Any) -> Result:
    """`minimize`, for the largest `f(x)`. `target` and all values keep the sign of `f`."""
    return minimize(f, x0, maximize=True, **options)


def _create(kind: type[Optimizer], x0: Any, budget: Any, options: dict[str, Any]) -> Optimizer:
    try:
        return kind(x0, budget=budget, **options)
    except TypeError as error:
        ours = inspect.signature(minimize).parameters
        for name in options:
            meant = [known for known, others in _ELSEWHERE.items() if name in others]
            meant += difflib.get_close_matches(name, ours, cutoff=0.75)
            if meant and f"unknown option {name!r}" in str(error):
                raise TypeError(f"unknown option {name!r}; did you mean {meant[0]!r}?") from None
        raise


def _default_budget(x0: Any) -> int:
    size = 1
    with contextlib.suppress(ValueError):  # the optimizer explains what is wrong with x0
        size = len(x0) if isinstance(x0, Mapping) else max(math.prod(np.shape(x0)), 1)
    return min(_BUDGET_FOR_A_VARIABLE * size, _LARGEST_DEFAULT_BUDGET)


def _settings(
    source: FunctionSource, kind: type[Optimizer], x0: Any, options: dict[str, Any]
) -> dict[str, Any]:
    """Everything that decides which candidates are asked, and what their results mean."""
    settings = options | {
        "objective": functools.partial(source.function, *source.args),
        "constraints": [
            (functools.partial(c.function, *c.args), c.low, c.high) for c in source.constraints
        ],
        "method": kind,
        "x0": x0,
        "pass_seed": bool(source.pass_seed),
        **{name: bool(options.get(name)) for name in ("maximize", "noisy", "asynchronous")},
    }
    return {name: describe(value) for name, value in settings.items()}


def _open(path: Any, settings: dict[str, Any], allow_changed_objective: bool) -> Journal:
    return Journal(path, settings, ("max_time", *_FUNCTIONS * bool(allow_changed_objective)))


def _set_limits(opt: Optimizer, budget: Any, max_time: Any, path: Any) -> None:
    if budget is not None:
        if check_count("budget", budget) < (asked := opt.evaluations + len(opt.pending)):
            raise OtherSettings(
                f"{path} already holds {asked} candidates, more than the budget of {budget}"
            )
        opt.budget = budget
    opt.max_time = max_time


def _bar(opt: Optimizer, untold: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(
        total=opt.budget, initial=opt.evaluations + untold, unit=" evaluations", leave=False
    )
