import inspect
import math
import time

import numpy as np
import pytest
from asktell.adapters.function import FunctionSource

import asktell
from asktell import Choice, Float, Int, maximize, minimize


def sphere(x):
    return float(np.sum((x - 1) ** 2))


def rosenbrock(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def test_defaults_solve_rosenbrock_and_print_nothing(capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = minimize(rosenbrock, [-1.2, 1], seed=0)
    assert result.x == pytest.approx([1, 1], abs=1e-4)
    assert result.stop_reason.startswith("converged")
    assert capfd.readouterr() == ("", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("method", ["auto", "cmaes", "cem", "es", "fd", "random", "grid"])
def test_equals_a_loop_written_by_hand(method):
    options = {"budget": 203, "seed": 1, "bounds": (-3, 4)}
    opt = asktell.methods.create(method, [0, 2, 3], **options)
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, [sphere(x) for x in batch])
    calls = []
    result = minimize(
        lambda x: calls.append(x) or sphere(x), [0, 2, 3], method=type(opt), **options
    )
    assert result.history == opt.result.history
    assert len(calls) == result.evaluations <= 203


def test_maximize_keeps_the_users_sign():
    result = maximize(lambda x: 5 - sphere(x), [0, 0], target=4.999, seed=0)
    assert 4.999 <= result.value <= 5
    assert result.stop_reason == "target reached"
    assert "checkpoint" in inspect.signature(maximize).parameters


def test_named_space():
    space = {"lr": Float(1e-5, 1e-1, log=True), "n": Int(1, 8), "act": Choice(["relu", "tanh"])}

    def loss(p):
        return (math.log10(p["lr"]) + 3) ** 2 + abs(p["n"] - 3) + (p["act"] == "relu")

    result = minimize(loss, space, budget=400, seed=0)
    assert result.x == {"lr": pytest.approx(1e-3, rel=0.3), "n": 3, "act": "tanh"}


@pytest.mark.parametrize("x0", [0.5, [[1, 2], [3, 4]]])
def test_the_function_sees_the_shape_of_x0_and_may_change_it(x0):
    def spoiling(x):
        assert np.shape(x) == np.shape(x0)
        value = sphere(x)
        x *= 0
        return value

    result = minimize(spoiling, x0, seed=0)
    assert result.x == pytest.approx(np.ones(np.shape(x0)), abs=1e-4)


def test_args_follow_the_candidate():
    result = minimize(lambda x, a, b: (x - a - b) ** 2, 0.0, args=(1, 2), seed=0)
    assert result.x == pytest.approx(3, abs=1e-4)


@pytest.mark.parametrize("dimension", [3, 10])
def test_vectorized_gives_the_same_result(dimension):
    reused = np.empty(10)

    def rows(points):
        reused[: len(points)] = np.sum((points - 1) ** 2, axis=1)
        return reused[: len(points)]

    options = {"method": "cmaes", "popsize": 10, "budget": 95, "seed": 0}
    together = minimize(rows, np.zeros(dimension), vectorized=True, **options)
    assert together.history == minimize(sphere, np.zeros(dimension), **options).history


@pytest.mark.parametrize("f", [sphere, lambda x: x[0] ** 2 + x[1] ** 2])
def test_a_function_of_one_point_is_not_taken_for_vectorized(f):
    with pytest.raises(ValueError, match="a value for each"):
        minimize(f, np.zeros(10), method="cmaes", popsize=10, vectorized=True)


@pytest.mark.parametrize("vectorized", [False, True])
@pytest.mark.parametrize("returned", [None, "1.5", 1j])
def test_a_result_that_is_no_number_raises_even_when_errors_are_excused(returned, vectorized):
    def f(x):
        return [returned] * len(x) if vectorized else returned

    with pytest.raises(TypeError, match="candidate"):
        minimize(f, [0, 0], vectorized=vectorized, on_error="fail")


@pytest.mark.parametrize("convert", [np.float32, int, lambda v: np.array([v])])
def test_other_kinds_of_number(convert):
    assert minimize(lambda x: convert(7), [0, 0], budget=20).value == 7


@pytest.mark.parametrize(
    "signature", [lambda x, s: s, lambda x, scale=1, seed=None: seed, lambda x, *, seed: seed]
)
def test_seeds_are_passed_on_request(signature):
    batch = asktell.GaussianES([0, 0], seed=0).ask()
    assert FunctionSource(signature, pass_seed=True)(batch) == list(batch.seeds)


def test_an_exception_keeps_its_type_and_names_the_candidate():
    def f(x):
        if x[0] > 0.9:
            raise ZeroDivisionError("no")
        return sphere(x)

    with pytest.raises(ZeroDivisionError) as caught:
        minimize(f, [-5, -5], method="cmaes", sigma=0.1, seed=0)
    assert caught.value.candidate[0] > 0.9
    assert "while evaluating the candidate array([" in str(caught.getrepr())
    assert caught.traceback[-1].name == "f"
    assert caught.value.result.value < sphere(np.array([-5, -5]))


@pytest.mark.parametrize("vectorized", [False, True])
def test_exceptions_can_count_as_failures(vectorized):
    def fragile(x):
        if np.any(x[..., 0] > 1.5):
            raise ValueError("too large")
        return np.sum((x - 1) ** 2, axis=-1)

    options = {"method": "cmaes", "sigma": 2, "budget": 300, "seed": 0}
    result = minimize(fragile, [0, 0], on_error="fail", vectorized=vectorized, **options)
    expected = minimize(lambda x: math.nan if x[0] > 1.5 else sphere(x), [0, 0], **options)
    assert result.failures == expected.failures > 0
    assert result.history == expected.history
    assert "ValueError: too large" in result.notes[-1]


def stop_by_raising(result):
    if result.evaluations >= 30:
        raise StopIteration


@pytest.mark.parametrize("callback", [lambda r: r.evaluations >= 30, stop_by_raising])
@pytest.mark.parametrize("asynchronous", [False, True])
def test_callback_stops_the_run(callback, asynchronous):
    options = {"method": "cem", "popsize": 10, "asynchronous": asynchronous}
    result = minimize(sphere, [0, 0], callback=callback, **options)
    assert (result.evaluations, result.stop_reason) == (30, "stopped by the callback")


def test_a_callback_that_only_logs_does_not_stop_the_run(tmp_path):
    with open(tmp_path / "log", "w") as log:
        result = minimize(
            sphere, [0, 0], method="cem", budget=90, callback=lambda r: log.write(".")
        )
    assert result.evaluations == 90


def test_progress_goes_to_stderr_and_changes_nothing(capsys):
    shown = minimize(sphere, [0, 0], budget=50, seed=0, progress=True)
    out, err = capsys.readouterr()
    assert not out and "/50" in err
    assert shown.history == minimize(sphere, [0, 0], budget=50, seed=0).history


@pytest.mark.parametrize("method", ["auto", "random"])
def test_a_run_that_never_converges_ends_at_the_default_budget(method):
    rng = np.random.default_rng(0)
    result = minimize(lambda x: sphere(x) + rng.normal(), [0, 0], method=method, noisy=True, seed=0)
    assert (result.evaluations, result.stop_reason) == (2000, "budget spent")
    assert result.standard_error < 1


@pytest.mark.parametrize("workers", [1, 2])
def test_a_time_limit_cuts_a_long_batch_short(workers):
    def slow(x):
        time.sleep(0.02)
        return sphere(x)

    result = minimize(slow, [0, 0], method="cem", popsize=500, max_time=0.1, workers=workers)
    assert 0 < result.evaluations < 20
    assert result.stop_reason == "time limit reached"


def test_a_vectorized_function_gets_a_named_space_as_dicts():
    result = minimize(lambda ps: [p["n"] for p in ps], {"n": Int(2, 5)}, vectorized=True, seed=0)
    assert result.x == {"n": 2}


def test_a_time_limit_replaces_the_default_budget():
    result = minimize(sphere, [0.0], method="random", max_time=0.05)
    assert result.stop_reason == "time limit reached"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"worker": 2}, "did you mean 'workers'"),
        ({"maxiter": 9}, "did you mean 'budget'"),
        ({"vectorised": True}, "did you mean 'vectorized'"),
        ({"method": "cem", "popsise": 9}, "did you mean 'popsize'"),
        ({"method": "cmeas"}, "did you mean 'cmaes'"),
        ({"workers": 0}, "workers must be"),
        ({"workers": 10**6}, "at most 1024"),
        ({"timeout": -1}, "timeout must be"),
        ({"executor": 4}, "executor must be"),
        ({"on_error": "ignore"}, "on_error"),
        ({"callback": 3}, "callback must be"),
        ({"budget": 0}, "budget must be"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(sphere, [0, 0], **options)


@pytest.mark.parametrize(
    "flag",
    [
        "maximize",
        "noisy",
        "asynchronous",
        "vectorized",
        "pass_seed",
        "progress",
        "allow_changed_objective",
    ],
)
def test_text_is_never_a_truth_value(flag):
    with pytest.raises(TypeError, match=f"{flag} must be True or False"):
        minimize(sphere, [0, 0], **{flag: "no"})


def test_annotations_may_name_what_only_a_type_checker_imports():
    def f(x: NDArray, seed: Seed) -> float:  # noqa: F821
        return float(seed)

    assert minimize(f, [0, 0], pass_seed=True, budget=5).evaluations == 5


@pytest.mark.parametrize("asynchronous", [False, True])
def test_the_value_after_a_callback_stops_a_noisy_run_is_not_the_lucky_one(asynchronous):
    options = {"method": "cmaes", "noisy": True, "asynchronous": asynchronous, "budget": 2000}
    covered = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        result = minimize(
            lambda x, rng=rng: sphere(x) / 100 + rng.normal(),
            [0, 0],
            callback=lambda so_far: so_far.value < -0.2,  # only luck gets there
            seed=seed,
            **options,
        )
        if result.stop_reason == "stopped by the callback":
            covered.append(abs(result.value - sphere(result.x) / 100) < 2 * result.standard_error)
            assert result.standard_error < 0.5
    assert len(covered) > 30 and np.mean(covered) >= 0.85
