import math
import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
import threadpoolctl

from asktell import Choice, Float, minimize
from asktell.running.pool import Pool, WorkerLost

OPTIONS = {"method": "cmaes", "sigma": 1.0, "budget": 60, "seed": 0}


def sphere(x):
    return np.sum((x - 1) ** 2, axis=-1)


def run_script(folder, source):
    (folder / "script.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "script.py"]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("method", ["cmaes", "cem", "es", "fd", "random"])
def test_one_or_four_workers_give_the_same_result(method):
    def noisy(x, seed):
        return sphere(x) + np.random.default_rng(seed).normal()

    options = {"method": method, "budget": 90, "seed": 0, "pass_seed": True, "noisy": True}
    serial, pooled = (minimize(noisy, [0, 0, 0], workers=n, **options) for n in (1, 4))
    np.testing.assert_equal(pooled.history, serial.history)
    assert not multiprocessing.active_children()


@pytest.mark.parametrize("kind", [ThreadPoolExecutor, ProcessPoolExecutor])
@pytest.mark.parametrize("vectorized", [False, True])
def test_executors_take_lambdas_and_stay_open(kind, vectorized):
    with kind(2) as executor:
        options = {"executor": executor, "vectorized": vectorized, **OPTIONS}
        result = minimize(lambda x: sphere(x), [0, 0], **options)
        assert executor.submit(abs, -1).result() == 1
    assert result.history == minimize(sphere, [0, 0], **OPTIONS).history


def test_choices_may_be_lambdas():
    space = {"x": Float(-1, 2), "g": Choice([lambda v: v * v + 1, lambda v: v * v])}
    result = minimize(lambda p: p["g"](p["x"]), space, workers=2, budget=60, seed=0)
    assert result.x["g"](0) == 0


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("mishap", ["exit", "signal", "hang"])
def test_a_dead_or_hung_worker_is_one_failure(mishap, vectorized):
    seen = []
    minimize(lambda x: seen.append(x[0]) or sphere(x), [0, 0], **OPTIONS)
    fatal = seen[7]

    def fragile(x):
        if np.any(x[..., 0] == fatal):
            if mishap == "exit":
                os._exit(0 if vectorized else 1)
            os.kill(os.getpid(), signal.SIGKILL) if mishap == "signal" else time.sleep(600)
        return sphere(x)

    timeout = 1 if mishap == "hang" else None
    result = minimize(fragile, [0, 0], workers=2, timeout=timeout, vectorized=vectorized, **OPTIONS)
    expected = minimize(lambda x: math.nan if x[0] == fatal else sphere(x), [0, 0], **OPTIONS)
    assert (result.failures, result.history) == (1, expected.history)
    assert result.notes[-1].endswith("timed out" if timeout else "worker died")


def test_a_worker_killed_while_idle_costs_nothing():
    with Pool(lambda _: os.getpid(), workers=2) as pool:
        for pid in set(pool.map(range(4))):
            os.kill(pid, signal.SIGKILL)
        assert len(pool.map(range(4))) == 4


def test_map_raises_when_a_worker_is_lost():
    with Pool(os._exit, workers=2) as pool, pytest.raises(WorkerLost):
        pool.map([1])


def test_timeout_alone_uses_one_worker():
    result = minimize(lambda x: os.getpid(), [0, 0], timeout=30, budget=5)
    assert result.value != os.getpid()


def test_timeout_is_refused_where_it_cannot_be_enforced():
    with ThreadPoolExecutor(1) as executor, pytest.raises(ValueError, match="timeout cannot"):
        minimize(sphere, [0, 0], executor=executor, timeout=1)


class Stubborn(Exception):
    def __init__(self, *words):
        super().__init__(*words)
        self.lock = threading.Lock()  # so that it does not pickle


@pytest.mark.parametrize(("error", "kind"), [(KeyError, KeyError), (Stubborn, RuntimeError)])
def test_an_exception_arrives_with_its_traceback_and_candidate(error, kind):
    def simulate(x):
        raise error("bad", "mesh")

    with pytest.raises(kind, match="mesh") as caught:
        minimize(simulate, [0, 0], workers=2)
    remote = str(caught.value.__cause__)
    assert "in simulate" in remote and "while evaluating the candidate" in remote
    assert caught.value.candidate.shape == (2,)
    assert not multiprocessing.active_children()


def test_the_objectives_own_timeout_error_is_an_exception():
    def f(x):
        raise TimeoutError("the database")

    with pytest.raises(TimeoutError, match="the database"):
        minimize(f, [0, 0], timeout=30)


def test_what_cannot_be_sent_is_explained_and_works_in_threads():
    lock = threading.Lock()

    def f(x):
        with lock:
            return sphere(x)

    with ProcessPoolExecutor(1) as executor, pytest.raises(TypeError, match="cannot be sent"):
        minimize(f, [0, 0], executor=executor)
    with ThreadPoolExecutor(2) as executor:
        assert minimize(f, [0, 0], executor=executor, **OPTIONS).evaluations == 60


def test_workers_draw_different_noise_and_share_the_cores():
    def probe(_):
        time.sleep(0.05)
        threads = max(library["num_threads"] for library in threadpoolctl.threadpool_info())
        return np.random.random(), threads  # noqa: NPY002

    with Pool(probe, workers=2) as pool:
        draws, threads = zip(*pool.map(range(4)))
    assert len(set(draws)) == 4
    assert max(threads) <= max(os.cpu_count() // 2, 1)


def test_spawn_takes_closures_and_its_timeout_excludes_start_up(tmp_path):
    done = run_script(
        tmp_path,
        """
        import multiprocessing, time, asktell

        class SlowToLoad:
            def __reduce__(self):
                return time.sleep, (2,)

        def main():
            centre, heavy = 3.0, SlowToLoad()
            f = lambda x: (x[0] - centre) ** 2 if heavy is None else 1 / 0
            result = asktell.minimize(f, [0.0], workers=2, timeout=1, budget=60, seed=0)
            print(result.failures, round(result.x[0]))

        if __name__ == "__main__":
            multiprocessing.set_start_method("spawn")
            main()
        """,
    )
    assert (done.stdout, done.stderr) == ("0 3\n", "")


def test_a_script_without_the_main_guard_is_told_so(tmp_path):
    done = run_script(
        tmp_path,
        """
        import multiprocessing, asktell
        multiprocessing.set_start_method("spawn", force=True)
        asktell.minimize(sum, [0.0], timeout=10)
        """,
    )
    assert "must be under `if __name__" in done.stderr.splitlines()[-1]


class Metered(Executor):
    """Pickles each task as a cluster would, and notes its size."""

    def __init__(self):
        self.sizes = []

    def submit(self, *call):
        packed = cloudpickle.dumps(call)
        self.sizes.append(len(packed))
        function, *args = cloudpickle.loads(packed)
        future = Future()
        future.set_result(function(*args))
        return future


def test_the_objective_is_sent_once_a_worker():
    data, executor = np.ones(100_000), Metered()
    minimize(lambda x: sphere(x) + data[0], [0, 0], executor=executor, workers=2, **OPTIONS)
    assert sum(size > data.nbytes for size in executor.sizes) == 2


def test_a_large_mean_is_sent_once_a_generation_and_worker():
    x0, executor = np.zeros(300_000, np.float32), Metered()
    options = {"method": "es", "popsize": 512, "budget": 24, "seed": 0}
    result = minimize(sphere, x0, executor=executor, workers=2, **options)
    *search, repeat_of_the_best = executor.sizes
    assert sum(size > 2000 for size in search) == 2
    assert repeat_of_the_best < 2 * x0.nbytes
    assert np.array_equal(result.x, minimize(sphere, x0, **options).x)


def test_asynchronous_mode_goes_on_past_a_slow_evaluation():
    calls, released = [], threading.Event()

    def f(x):
        calls.append(x)
        if len(calls) == 1:
            assert released.wait(60)
        return sphere(x)

    def release(result):
        if result.evaluations > 200:
            released.set()

    with ThreadPoolExecutor(3) as executor:
        options = OPTIONS | {"budget": 400, "asynchronous": True, "callback": release}
        result = minimize(f, [0, 0], executor=executor, **options)
    assert result.evaluations <= len(calls) <= 400
    assert result.value < 1e-3


@pytest.mark.parametrize(
    ("mishap", "leave", "output"),
    [
        ("time.sleep(600)", "setsid", "started\n1\n"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "setpgrp", "started\n1\n"),
        ("os.kill(parent, signal.SIGKILL) or time.sleep(600)", "setsid", "started\n"),
    ],
    ids=["timeout", "worker killed", "parent killed"],
)
def test_a_stubborn_program_ends_with_its_worker_and_no_output_is_lost(
    tmp_path, mishap, leave, output
):
    done = run_script(  # returns only when the program has let go of the output
        tmp_path,
        f"""
        import os, signal, subprocess, time, asktell

        def f(x):
            ignore = lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN)
            subprocess.Popen(["sleep", "150"], preexec_fn=ignore)
            subprocess.Popen(["sleep", "150"], preexec_fn=lambda: (ignore(), os.{leave}()))
            print("started")
            {mishap}

        if __name__ == "__main__":
            parent = os.getpid()
            print(asktell.minimize(f, [0.0], timeout=1, budget=1).failures)
        """,
    )
    assert done.stdout == output


def test_a_crash_among_quick_evaluations_is_still_one_failure():
    seen, options = [], {"method": "cmaes", "popsize": 12, "budget": 60, "seed": 0}
    minimize(lambda x: seen.append(x[0]) or sphere(x), [0, 0], **options)
    crashed = minimize(
        lambda x: os._exit(1) if x[0] == seen[27] else sphere(x), [0, 0], workers=2, **options
    )
    expected = minimize(lambda x: np.nan if x[0] == seen[27] else sphere(x), [0, 0], **options)
    assert (crashed.failures, crashed.history) == (1, expected.history)


def test_annotations_that_only_a_type_checker_can_read_do_not_stop_a_function_from_travelling():
    def power(x: OnlyForTypeCheckers, n=2, *, scale=3.0):  # noqa: F821
        return scale if n == 0 else x[0] * power(x, n - 1)

    result = minimize(power, [2.0], budget=1, executor=Metered(), workers=1)
    assert result.value == 3 * result.x[0] ** 2


@pytest.mark.parametrize("workers, count", [(1, 0), (1, 3), (2, 1), (2, 5)])
def test_map_does_the_callers_other_work_once(workers, count):
    calls = []
    with Pool(abs, workers) as pool:
        assert pool.map(range(-count, 0), lambda: calls.append(1)) == list(range(count, 0, -1))
    assert calls == [1]
