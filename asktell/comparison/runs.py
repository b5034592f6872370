"""Runs every method on every case, in parallel, and keeps finished runs for the next call."""

import contextlib
import functools
import json
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits
from tqdm import tqdm

from asktell.running.pool import Pool, WorkerLost
from asktell.storage.checkpoint import Checkpoint
from asktell.storage.fingerprint import describe

from .contender import Contender
from .problem import Counter
from .suites import Case, FunctionFailed, Suite


@dataclass(frozen=True)
class Run:
    """One method on one case. `trace` holds (evaluations, loss) pairs, where less is better."""

    method: str
    case: Case
    evaluations: int = 0
    seconds: float = 0.0  # of CPU, in the method alone
    trace: list[tuple[int, float]] = field(default_factory=list)
    optimum: float | None = None
    crash: str | None = None
    reused: bool = False


def run_all(
    contenders: list[Contender],
    suite: Suite,
    versions: dict[str, str],
    journal: Path | None,
    progress: bool,
    **pool_options: Any,
) -> list[Run]:
    """A run for each case and method. Those found in `journal` are not repeated, unless crashed."""
    jobs = [(index, case) for case in suite.cases for index in range(len(contenders))]
    shared = describe(suite.identity)
    methods = [contender.identity(versions) for contender in contenders]
    keys = {(index, case): json.dumps([methods[index], shared, case]) for index, case in jobs}
    with contextlib.ExitStack() as stack:
        work = functools.partial(_run, contenders, suite)
        pool = stack.enter_context(Pool(work, **pool_options))
        book = journal and stack.enter_context(Checkpoint(journal, {}, ["key", "run"]))
        kept = {row[0]: row[1] for row in book.rows()} if book else {}
        runs = {
            (index, case): Run(contenders[index].label, case, **json.loads(kept[key]))
            for (index, case), key in keys.items()
            if key in kept
        }
        bar = tqdm(total=len(jobs), initial=len(runs), unit="run", disable=not progress)
        stack.enter_context(bar)
        if pool.is_serial:  # workers have their threads limited already
            stack.enter_context(threadpool_limits(1))
        for job in jobs:
            if job not in runs:
                pool.submit(job, job)
        while len(pool):
            (index, case), run = pool.collect()
            if isinstance(run, WorkerLost):
                run = Run(contenders[index].label, case, crash=str(run))
            if book and not run.crash:
                book.append([keys[index, case], _as_kept(run)])
            runs[index, case] = run
            bar.update()
    return [runs[job] for job in jobs]


def _as_kept(run: Run) -> str:
    fields = {name: getattr(run, name) for name in ("evaluations", "seconds", "trace", "optimum")}
    return json.dumps(fields | {"reused": True})


def _run(contenders: list[Contender], suite: Suite, job: tuple[int, Case]) -> Run:
    contender, case = contenders[job[0]], job[1]
    contender.load()
    with suite.open(case) as problem:
        counter, crash = Counter(problem, case.budget), None
        began = time.process_time()
        try:
            contender.run(counter, problem)
        except (Exception, SystemExit) as error:
            crash = f"{type(error).__name__}: {error}"
        seconds = time.process_time() - began - counter.function_seconds
    if counter.error:
        raise FunctionFailed(
            f"evaluating {case.problem} raised {counter.error!r}"
        ) from counter.error
    evaluations, trace = counter.evaluations, counter.trace
    return Run(contender.label, case, evaluations, seconds, trace, problem.optimum, crash)
