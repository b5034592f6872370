"""Runs every method on every case, in parallel, unless a kept run still stands for it."""

import contextlib
import functools
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from asktell.running.isolation import Isolation
from asktell.running.pool import Pool, WorkerLost

from .changes import differs
from .contender import Contender
from .fronts import FrontCounter
from .kept import KeptRuns
from .problem import Counter, Problem, Sample
from .suites import Case, Suite, blaming_function

_KEPT_FIELDS = ("evaluations", "seconds", "trace", "optimum", "samples", "arrivals")


@dataclass(frozen=True)
class Run:
    """One method on one case.

    Attributes:
        method: The method's label.
        case: The problem, dimension, seed and budget.
        evaluations: How many the method made.
        seconds: The CPU time of the method alone.
        trace: Pairs of evaluations and loss, where less is better.
        optimum: The least loss, if it is known.
        crash: What went wrong, if the method did not finish.
        reused: Whether the run was kept from an earlier call.
        samples: A few points with their losses, which show whether the function has changed.
        arrivals: With several objectives, the count and the losses of each point that no earlier
            one dominated. The trace then holds minus the hypervolume, and `optimum` the best run's.
    """

    method: str
    case: Case
    evaluations: int = 0
    seconds: float = 0.0
    trace: list[tuple[int, float]] = field(default_factory=list)
    optimum: float | None = None
    crash: str | None = None
    reused: bool = False
    samples: list[Sample] = field(default_factory=list, repr=False)
    arrivals: list[list[float]] = field(default_factory=list, repr=False)


class NoiseFound(Exception):
    """A function that was taken for exact gave another value at the best point of a run."""


class _Job(NamedTuple):
    contender: int  # its place in the list
    case: Case


class _Check(NamedTuple):
    """Whether the function has changed at any of these points."""

    case: Case
    samples: list[Sample]


def run_all(
    contenders: list[Contender],
    suite: Suite,
    versions: dict[str, str],
    folder: Path | None,
    *,
    workers: int | None,
    timeout: float | None,
    progress: bool,
) -> list[Run]:
    """A run for each case and method. `folder` keeps those that did not crash."""
    jobs = [_Job(index, case) for case in suite.cases for index in range(len(contenders))]
    with contextlib.ExitStack() as stack:
        work = functools.partial(_work, contenders, suite)
        pool = stack.enter_context(Pool(work, workers=workers, timeout=timeout))
        if pool.is_serial:  # workers have their threads limited already
            stack.enter_context(threadpool_limits(1))

        kept, runs = None, {}
        if folder:
            kept = stack.enter_context(contextlib.closing(KeptRuns(folder, suite.identity)))
            methods = [contender.identity(versions) for contender in contenders]
            keys = {job: kept.key(methods[job.contender], job.case) for job in jobs}
            runs = _read_kept(kept, keys, contenders, suite)
            if suite.may_change and _function_changed(pool, list(runs.values())):
                kept.discard_all()
                runs = {}

        bar = tqdm(total=len(jobs), initial=len(runs), unit="run", disable=not progress)
        stack.enter_context(bar)
        for job in jobs:
            if job not in runs:
                pool.submit(job, job)
        while len(pool):
            job, run = pool.collect()
            if isinstance(run, WorkerLost):
                run = Run(contenders[job.contender].label, job.case, crash=str(run))
            if kept and not run.crash:
                kept.add(keys[job], {name: getattr(run, name) for name in _KEPT_FIELDS})
            runs[job] = run
            bar.update()
    return [runs[job] for job in jobs]


def _read_kept(
    kept: KeptRuns, keys: dict[_Job, str], contenders: list[Contender], suite: Suite
) -> dict[_Job, Run]:
    stored, runs = kept.read(), {}
    for job, key in keys.items():
        if key not in stored:
            continue
        fields = stored[key]
        fields.pop("reused", None)  # which the first release wrote
        fields["samples"] = [Sample(*sample) for sample in fields.get("samples", [])]
        if fields["samples"] or not suite.may_change:  # or nothing could show a change
            runs[job] = Run(contenders[job.contender].label, job.case, reused=True, **fields)
    return runs


def _function_changed(pool: Pool, runs: list[Run]) -> bool:
    """A change that one run shows makes all of them suspect, and so does a lost worker."""
    for first in range(0, len(runs), pool.workers):
        for run in runs[first : first + pool.workers]:
            pool.submit(None, _Check(run.case, run.samples))
        answers = [pool.collect()[1] for _ in range(len(pool))]
        if any(answers):
            return True
    return False


def _work(contenders: list[Contender], suite: Suite, task: _Job | _Check) -> Run | bool:
    with suite.open(task.case) as problem:
        if isinstance(task, _Check):
            return _any_differs(problem, task.case, task.samples)
        return _run(contenders[task.contender], suite, task.case, problem)


def _any_differs(problem: Problem, case: Case, samples: list[Sample]) -> bool:
    # Not the run's seed, under which noise from the global generators might repeat.
    with blaming_function(case.problem), Isolation(problem.seed + 1)():
        return any(differs(problem, sample) for sample in samples)


def _run(contender: Contender, suite: Suite, case: Case, problem: Problem) -> Run:
    contender.load()  # so that the import is not timed
    counting = FrontCounter if problem.objectives > 1 else Counter
    counter, crash = counting(problem, case.budget), None
    began = time.process_time()
    try:
        contender.run(counter, problem)
    except (Exception, SystemExit) as error:
        crash = f"{type(error).__name__}: {error}"
    seconds = time.process_time() - began - counter.function_seconds
    if counter.error:
        with blaming_function(case.problem):
            raise counter.error
    # Two values at the start can agree by chance. If there is luck, the best point has had it.
    if suite.may_hide_noise and _any_differs(problem, case, counter.samples[:1]):
        raise NoiseFound
    return Run(
        contender.label,
        case,
        counter.evaluations,
        seconds,
        counter.trace,
        problem.optimum,
        crash,
        samples=counter.samples if suite.may_change else [],
        arrivals=counter.arrivals,
    )
