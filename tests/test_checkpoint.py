import contextlib
import inspect
import math
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from asktell import (
    CMAES,
    Adam,
    Choice,
    Float,
    GaussianES,
    SavedFileError,
    maximize,
    minimize,
    read_history,
)
from asktell.running import journal

OPTIONS = {"method": "cmaes", "budget": 120, "seed": 0}
RECHECKS = 3  # recorded points that a resumed run evaluates again


def sphere(x):
    return float(np.sum((x - 1) ** 2))


class Interrupted:
    """A sphere with a hole, which counts its calls and presses Ctrl-C at the given ones."""

    def __init__(self, *stops):
        self.calls, self.stops = 0, stops

    def __call__(self, x):
        self.calls += 1
        if self.calls in self.stops:
            raise KeyboardInterrupt
        return math.nan if x[0] < -0.2 else sphere(x)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a run?#%.db"


def until_done(*args, **options):
    while True:
        with contextlib.suppress(KeyboardInterrupt):
            return minimize(*args, **options)


@pytest.mark.parametrize("method", ["auto", "cmaes", "cem", "es", "fd", "random", "grid"])
@pytest.mark.parametrize(
    "extra",
    [{}, {"constraints": lambda x: x[0] - 0.5}, {"noisy": True}, {"asynchronous": True}],
    ids=["plain", "constrained", "noisy", "asynchronous"],
)
def test_interrupted_runs_end_as_the_whole_one_and_repeat_nothing(path, method, extra):
    options = OPTIONS | extra | {"method": method, "bounds": (-2, 2)}
    f = Interrupted(1, 4, 8, 17, 40)
    resumed = until_done(f, [0, 0, 0], checkpoint=path, **options)
    whole = minimize(Interrupted(), [0, 0, 0], **options)
    np.testing.assert_equal(vars(resumed), vars(whole))
    # Each resumption checks a few points, and perhaps the latest failures.
    assert 5 < f.calls - whole.evaluations <= 5 + 4 * (RECHECKS + 3)
    assert read_history(path)["candidate"] == list(range(whole.evaluations))


def test_a_run_without_a_budget_resumes_exactly_up_to_its_default(path):
    def run(f, **options):
        def noisy(x, seed):
            return f(x + 9) + np.random.default_rng([seed, hash(x[0]) % 99]).normal()

        return until_done(noisy, [0], pass_seed=True, noisy=True, seed=0, **options)

    resumed = run(Interrupted(700, 760, 900), checkpoint=path)
    np.testing.assert_equal(vars(resumed), vars(run(Interrupted())))
    assert resumed.evaluations == 1000


def test_snapshots_in_mid_run_are_exact_too(path, monkeypatch):
    monkeypatch.setattr(journal, "_SHORTEST_INTERVAL", 0)
    monkeypatch.setattr(journal, "_INTERVAL_IN_COSTS", 0)
    resumed = until_done(Interrupted(9, 10, 50), [0, 0], checkpoint=path, **OPTIONS)
    assert resumed.history == minimize(Interrupted(), [0, 0], **OPTIONS).history


def test_asynchronous_workers_lose_no_finished_evaluation(path):
    def interrupt(result):
        if result.evaluations in (25, 70):
            raise KeyboardInterrupt

    f = Interrupted()
    with ThreadPoolExecutor(3) as executor:
        options = {"executor": executor, "asynchronous": True, "callback": interrupt, **OPTIONS}
        result = until_done(f, [0, 0], checkpoint=path, **options)
    history = read_history(path)
    assert sorted(history["candidate"]) == list(range(120))
    assert result.value == np.nanmin(np.array(history["value"], float))
    assert f.calls <= 120 + 2 * (2 + RECHECKS + 3)


SCRIPT = """
import os, resource, signal, sys, time, asktell, numpy as np

def f(x):
    with open("calls", "a") as calls:
        calls.write(".")
    if os.path.getsize("calls") >= 45 and mishap.startswith("SIG"):
        os.kill(parent, getattr(signal, mishap))
        time.sleep(60)
    if os.path.getsize("calls") == 45 and mishap == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return float(np.sum((x - 1) ** 2))

if __name__ == "__main__":
    mishap, parent = sys.argv[1], os.getpid()
    options = dict(method="cmaes", budget=120, seed=0, workers=int(sys.argv[2]))
    print(asktell.minimize(f, [0, 0], checkpoint="run.db", **options).x.tolist())
"""


@pytest.mark.parametrize(
    ("mishap", "workers", "symptom"),
    [
        ("SIGKILL", 1, ""),
        ("SIGKILL", 2, ""),
        ("SIGINT", 2, "KeyboardInterrupt"),
        ("full", 1, "OSError: cannot use the checkpoint run.db"),
    ],
)
def test_the_same_call_goes_on_after_a_real_mishap(
    tmp_path, tmp_path_factory, mishap, workers, symptom
):
    def run(mishap):
        command = [sys.executable, "script.py", mishap, str(workers)]
        return subprocess.run(
            command,
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=50,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )

    (tmp_path / "script.py").write_text(SCRIPT)
    first = run(mishap)
    assert first.returncode and symptom in first.stderr
    calls = (tmp_path / "calls").stat().st_size
    copy = shutil.copy(tmp_path / "run.db", tmp_path_factory.mktemp("elsewhere"))
    if workers == 1:
        assert len(read_history(copy)["value"]) == calls - 1 == 44
    assert run("none").stdout.strip() == str(minimize(sphere, [0, 0], **OPTIONS).x.tolist())
    assert 120 <= (tmp_path / "calls").stat().st_size - RECHECKS <= 120 + workers
    assert {file.name for file in tmp_path.iterdir()} == {"script.py", "calls", "run.db"}


def test_a_finished_run_returns_its_result_and_a_larger_budget_goes_on(path):
    f, options = Interrupted(), {"method": "cmaes", "checkpoint": path}
    first = minimize(f, [0, 0], budget=40, **options)
    assert minimize(f, (0.0, 0.0), budget=4e1, **options).history == first.history
    assert minimize(f, np.zeros(2), **options).evaluations == f.calls - 2 * RECHECKS == 40
    assert minimize(f, [0, 0], budget=200, **options).value < first.value
    assert f.calls == 200 + 3 * RECHECKS
    with pytest.raises(ValueError, match="more than the budget of 50"):
        minimize(f, [0, 0], budget=50, **options)


def test_a_larger_budget_after_an_interruption_repeats_nothing(path):
    f = Interrupted(39, 60)
    with pytest.raises(KeyboardInterrupt):
        minimize(f, [0, 0], checkpoint=path, **OPTIONS | {"budget": 40})
    assert until_done(f, [0, 0], checkpoint=path, **OPTIONS).evaluations == 120
    assert f.calls == 120 + 2 * (1 + RECHECKS)


@pytest.mark.parametrize("limit", [{"callback": lambda result: True}, {"max_time": 1e-9}])
def test_a_run_that_was_cut_short_goes_on(path, limit):
    assert minimize(sphere, [0, 0], checkpoint=path, **limit, **OPTIONS).evaluations < 120
    resumed = minimize(sphere, [0, 0], checkpoint=path, **OPTIONS)
    assert resumed.history == minimize(sphere, [0, 0], **OPTIONS).history


@pytest.mark.parametrize("asynchronous", [False, True])
def test_rows_that_the_method_does_not_ask_again_are_kept_for_their_own_points(path, asynchronous):
    options = OPTIONS | {"checkpoint": path, "asynchronous": asynchronous}
    with pytest.raises(KeyboardInterrupt):
        minimize(Interrupted(50), [0, 0], **options)
    with contextlib.closing(sqlite3.connect(path)) as db, db:  # as if other hardware had asked it
        db.execute("UPDATE history SET x = ?, value = 0 WHERE rowid = 48", [np.ones(2).tobytes()])
    before = read_history(path)
    result = minimize(Interrupted(), [0, 0], **options)
    assert (result.x.tolist(), result.value, result.evaluations) == ([1, 1], 0, 120)
    history = read_history(path)
    assert history["value"][:49] == before["value"]
    assert sorted(history["candidate"]) == list(range(120))


def test_a_part_batch_with_gaps_gives_each_candidate_its_own_value(path):
    def rows(points):
        return np.sum((points - 1) ** 2, axis=1)

    with pytest.raises(KeyboardInterrupt):
        minimize(Interrupted(5), [2, 2], checkpoint=path, **OPTIONS)
    with contextlib.closing(sqlite3.connect(path)) as db, db:  # as if 1 were still in flight
        db.execute("UPDATE history SET candidate = NULL WHERE candidate = 1")
    result = minimize(rows, [2, 2], checkpoint=path, vectorized=True, **OPTIONS)
    assert result.history == minimize(sphere, [2, 2], **OPTIONS).history


@pytest.mark.parametrize("other_version", [False, True])
def test_points_too_large_to_log_are_never_taken_for_others(path, monkeypatch, other_version):
    monkeypatch.setattr("asktell.running.rows.MOST_LOGGED_VARIABLES", 1)
    monkeypatch.setattr(journal, "_SHORTEST_INTERVAL", math.inf)
    with pytest.raises(KeyboardInterrupt):
        minimize(Interrupted(50), [2, 2], checkpoint=path, **OPTIONS)
    monkeypatch.setattr(CMAES, "state_version", CMAES.state_version + other_version)
    result = minimize(Interrupted(), [2, 2], checkpoint=path, **OPTIONS)
    assert result.value == sphere(result.x)
    candidates = read_history(path)["candidate"]
    assert (None in candidates) == other_version
    assert len(candidates) - candidates.count(None) == result.evaluations == 120
    with pytest.raises(ValueError, match="another objective"):
        minimize(lambda x: sphere(x) + 1, [2, 2], checkpoint=path, **OPTIONS)


def test_a_default_that_is_spelled_out_is_no_change(path):
    options = OPTIONS | {"method": "es", "checkpoint": path}
    first = minimize(sphere, [0, 0], **options)
    defaults = {name: p.default for name, p in inspect.signature(GaussianES).parameters.items()}
    spelled_out = {name: defaults[name] for name in ("shaping", "step", "asynchronous", "patience")}
    assert minimize(sphere, [0, 0], **spelled_out, **options).history == first.history


def test_an_error_text_with_a_lone_surrogate(path):
    def f(x):
        raise OSError("caf\udce9.dat")

    minimize(f, [0, 0], budget=3, on_error="fail", checkpoint=path)
    assert read_history(path)["failure"][0] == r"OSError: caf\udce9.dat"


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE history SET x = 'here'",
        "UPDATE history SET x = zeroblob(24)",
        "UPDATE history SET value = 'low'",
        "UPDATE snapshot SET piece = 'gone'",
        "DELETE FROM history WHERE candidate > 100",
    ],
)
def test_edited_rows_are_refused(path, edit):
    minimize(sphere, [0, 0], checkpoint=path, **OPTIONS)
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute(edit)
    with pytest.raises(SavedFileError):
        minimize(sphere, [0, 0], checkpoint=path, **OPTIONS)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"seed": 1}, "seed was 0 and is now 1"),
        ({"method": "cem"}, "method was 'CMAES'"),
        ({"x0": [0, 1]}, "x0"),
        ({"bounds": (-1, 1)}, "bounds"),
        ({"popsize": 9}, "popsize"),
        ({"maximize": True}, "maximize"),
        ({"constraints": sum}, "constraints"),
        ({"f": lambda x: 0.0}, "allow_changed_objective"),
    ],
)
def test_other_settings_are_refused_and_the_file_is_untouched(path, change, name):
    call = {"f": sphere, "x0": [0, 0], "checkpoint": path, **OPTIONS}
    minimize(**call)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=name):
        minimize(**call | change)
    assert path.read_bytes() == before


def test_a_step_rule_is_known_by_its_settings(path):
    options = OPTIONS | {"method": "es", "checkpoint": path}
    step = Adam(0.1)
    first = minimize(sphere, [0, 0], step=step, **options)
    assert minimize(sphere, [0, 0], step=step, **options).history == first.history
    with pytest.raises(ValueError, match="step was"):
        minimize(sphere, [0, 0], step=Adam(0.2), **options)


def test_a_function_that_failed_at_once_can_be_mended(path):
    with pytest.raises(NameError):
        minimize(lambda x: spere(x), [0, 0], checkpoint=path, **OPTIONS)  # noqa: F821
    result = minimize(sphere, [0, 0, 0], checkpoint=path, **OPTIONS)
    assert result.history == minimize(sphere, [0, 0, 0], **OPTIONS).history


def test_a_second_run_is_refused_while_the_history_stays_readable(path):
    def intrude(result):
        assert len(read_history(path)["value"]) == result.evaluations
        with pytest.raises(RuntimeError, match="in use"):
            minimize(sphere, [0, 0], checkpoint=path, **OPTIONS)
        code = f"import asktell; asktell.minimize(sum, [0], checkpoint={str(path)!r})"
        other = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
        return "in use by another run" in other.stderr

    result = minimize(sphere, [0, 0], checkpoint=path, callback=intrude, **OPTIONS)
    assert result.stop_reason == "stopped by the callback"


@pytest.mark.parametrize("fault", ["text", "half", "last byte", "foreign", "newer"])
def test_a_bad_file_is_refused_and_untouched(path, fault):
    minimize(sphere, [0, 0], checkpoint=path, **OPTIONS)
    data = path.read_bytes()
    cut = {"text": b"a,b\n" * 1024, "half": data[: len(data) // 2], "last byte": data[:-1]}
    path.write_bytes(cut.get(fault, data))
    if fault not in cut:
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute(f"PRAGMA {'user_version' if fault == 'newer' else 'application_id'} = 99")
    before = path.read_bytes()
    for use in (read_history, lambda _: minimize(sphere, [0, 0], checkpoint=path, **OPTIONS)):
        with pytest.raises(SavedFileError, match="newer" if fault == "newer" else "not an|trunc"):
            use(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_history_loads_into_pandas(path, tmp_path):
    pd = pytest.importorskip("pandas")
    options = {"constraints": lambda x: x[0], "vectorized": False, "bounds": (-3, 3), **OPTIONS}
    maximize(Interrupted(), [0, 0], checkpoint=path, **options)
    frame = pd.DataFrame(read_history(path))
    good = frame.dropna(subset="value")
    assert 0 < len(good) < len(frame) == 120
    assert np.allclose(good.value, (good.x0 - 1) ** 2 + (good.x1 - 1) ** 2)
    assert (good.constraint0 == good.x0).all()

    space = {"value": Float(0, 1), "kind'); --": Choice(["a", None])}
    minimize(lambda p: 2 * p["value"], space, budget=20, checkpoint=tmp_path / "named.db")
    frame = pd.DataFrame(read_history(tmp_path / "named.db"))
    assert (frame["value"] == 2 * frame["x_value"]).all()
    assert set(frame["kind'); --"].dropna()) <= {"a"}


def test_a_file_of_version_one_still_resumes(path):
    """The fixture is this call, interrupted in its 46th evaluation."""
    shutil.copy(Path(__file__).parent / "fixtures" / "checkpoint_v1.db", path)
    f = Interrupted()
    options = {"method": "cem", "popsize": 20, "budget": 200, "seed": 0}
    result = minimize(f, [0, 0], checkpoint=path, **options)
    assert (result.evaluations, len(read_history(path)["value"])) == (200, 200)
    assert f.calls == 200 - 45 + RECHECKS
    assert result.value < 0.1
