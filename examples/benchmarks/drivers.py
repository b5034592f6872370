"""What `minimize` costs and what its workers gain. Needs two idle cores and about 80 seconds."""

import argparse
import concurrent.futures
import multiprocessing
import resource
import statistics
import tempfile
import time
import zlib
from pathlib import Path

import numpy as np
from contest import print_table
from threadpoolctl import threadpool_limits

import asktell

METHODS = ("auto", "cmaes")
START = np.full(10, 3.0)
WORKERS, TARGET = 8, 1e-3


def valley(x):
    return float(np.sum(np.cumsum(x - 1) ** 2))


def computes(x):
    end = time.thread_time() + 0.010
    while time.thread_time() < end:
        pass
    return valley(x)


def waits(x):
    """Sleeps for a log-normal time: median 10 ms, and one in six above 27 ms."""
    time.sleep(np.random.default_rng(zlib.crc32(x.tobytes())).lognormal(np.log(0.010), 1.0))
    return valley(x)


def trivial(x):
    return x[0] * x[0] + x[1] * x[1] + 1e-3 * np.sin(1e3 * x[2])


def timed(function, *args, **options):
    start = time.perf_counter()
    returned = function(*args, **options)
    return time.perf_counter() - start, returned


def pycma_pool(workers, budget):
    import cma
    from cma.optimization_tools import EvalParallel2

    strategy = cma.CMAEvolutionStrategy(START, 1.5, {"verbose": -9, "seed": 1})
    with EvalParallel2(computes, workers if workers > 1 else 0) as evaluate:
        while strategy.countevals < budget:
            points = strategy.ask()
            strategy.tell(points, evaluate(points))


def two_workers(budget=500):
    def ours(method):
        options = {"method": method, "budget": budget, "seed": 0}
        return lambda workers: asktell.minimize(computes, START, workers=workers, **options)

    pycma_pool(1, 1)  # so that its import is not timed
    rows = []
    runs = {name: ours(name) for name in METHODS} | {"pycma": lambda n: pycma_pool(n, budget)}
    for name, run in runs.items():
        one, two = (timed(run, workers)[0] for workers in (1, 2))
        rows.append([name, one, two, one / two])
    print(f"{budget} evaluations of 10 ms, with the pool's start and end\n")
    print_table(["method", "1 worker, s", "2 workers, s", "speed-up"], rows)


def busy_run(method, asynchronous, seed):
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "run.db"
        options = {"method": method, "asynchronous": asynchronous, "seed": seed, "checkpoint": log}
        seconds, result = timed(
            asktell.minimize, waits, START, workers=WORKERS, target=TARGET, budget=3000, **options
        )
        busy = sum(asktell.read_history(log)["seconds"]) / (WORKERS * seconds)
    return seconds if result.value <= TARGET else np.inf, result.evaluations, busy


def nevergrad_run(seed):
    import nevergrad as ng

    log = []

    def logged(x):
        log.append(entry := timed(waits, x))
        return entry[1]

    parameter = ng.p.Array(init=START).set_mutation(sigma=1.5)
    parameter.random_state.seed(seed)
    optimizer = ng.optimizers.CMA(parameter, budget=3000, num_workers=WORKERS)
    reached = ng.callbacks.EarlyStopping(lambda _: any(value <= TARGET for _, value in log))
    optimizer.register_callback("ask", reached)
    with concurrent.futures.ThreadPoolExecutor(WORKERS) as threads:
        seconds, _ = timed(optimizer.minimize, logged, executor=threads, batch_mode=False)
    busy = sum(wait for wait, _ in log) / (WORKERS * seconds)
    return seconds if min(value for _, value in log) <= TARGET else np.inf, len(log), busy


def asynchronous_mode(seeds=3):
    rows = []
    for method in METHODS:
        waiting, flowing = (
            np.median([busy_run(method, mode, seed) for seed in range(seeds)], axis=0).tolist()
            for mode in (False, True)
        )
        rows += [[method, *waiting], [f"{method}, asynchronous", *flowing]]
    rows.append(["nevergrad CMA, asynchronous, 1 seed", *nevergrad_run(0)])
    rows = [[name, s, int(n), f"{busy:.0%}"] for name, s, n, busy in rows]
    print(f"{WORKERS} workers, log-normal waits, median of {seeds} seeds\n")
    print_table(["method", "to the target, s", "evaluations", "busy"], rows)


def by_hand(method, **options):
    opt = asktell.methods.create(method, START, **options)
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, [trivial(x) for x in batch])
    return opt.result


def overhead(budget=3000, repeats=5):
    def microseconds(run, **options):
        seconds, result = timed(run, budget=budget, seed=0, **options)
        return 1e6 * seconds / result.evaluations

    def driven(**options):
        return asktell.minimize(trivial, START, **options)

    rows = []
    for method in METHODS:
        with tempfile.TemporaryDirectory() as folder:
            times = [
                [
                    microseconds(by_hand, method=method),
                    microseconds(driven, method=method),
                    microseconds(driven, method=method, checkpoint=Path(folder) / f"{i}.db"),
                ]
                for i in range(repeats)
            ]
        hand, plain, logged = np.median(times, axis=0).tolist()
        more = statistics.median(plain - hand for hand, plain, _ in times)
        rows.append([method, hand, plain, more, logged])
    print("Microseconds for one evaluation of a trivial function\n")
    print_table(["method", "by hand", "minimize", "more", "with a checkpoint"], rows)


def peak_megabytes(method, budget):
    """After a tenth of the budget, and after all of it."""
    peaks = {}

    def note(result):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        peaks[result.evaluations > budget // 10] = peak

    options = {"method": method, "budget": budget, "seed": 0, "callback": note}
    options |= {"restarts": 10**6, "popsize": 200} if method == "cmaes" else {}
    evaluations = asktell.minimize(trivial, START, **options).evaluations
    return evaluations, peaks[False], peaks[True]


def memory(budget=1_000_000):
    fresh = multiprocessing.get_context("forkserver")  # a peak of its own
    with concurrent.futures.ProcessPoolExecutor(1, fresh) as process:
        evaluations, early, late = process.submit(peak_megabytes, "cmaes", budget).result()
    row = ["cmaes", evaluations, early, late]
    print_table(["method", "evaluations", "MB after a tenth", "MB at the end"], [row])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (two_workers, asynchronous_mode, overhead, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    threadpool_limits(1)
    for part in [parts[only]] if only else parts.values():
        part()
