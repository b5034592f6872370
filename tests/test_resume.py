"""A resumed run checks that its function is the same, and goes on after an outage."""

import itertools
import math

import numpy as np
import pytest

from asktell import Choice, Float, Int, minimize, read_history

REFUSED = "another objective.*allow_changed_objective"
SCALE = {"x1": 1.0}


@pytest.fixture
def run(tmp_path):
    def run(f, x0=(3, 0), file="run.db", **options):
        options = {"budget": 60, "seed": 0, "checkpoint": file and tmp_path / file, **options}
        return minimize(f, x0, **options)

    return run


def bowl(x):
    return float(np.sum((x - 1) ** 2))


@pytest.mark.parametrize("method", ["auto", "cmaes"])
def test_a_change_that_shows_neither_at_the_start_nor_at_the_optimum(run, method, monkeypatch):
    def f(x):
        return x[0] ** 2 + SCALE["x1"] * x[1] ** 2

    first = run(f, method=method, budget=200)
    assert run(f, method=method, budget=200).history == first.history
    monkeypatch.setitem(SCALE, "x1", 1.5)
    with pytest.raises(ValueError, match=REFUSED):
        run(f, method=method, budget=200)


@pytest.mark.parametrize("how", [{}, {"workers": 2}, {"vectorized": True}], ids=str)
def test_changed_arguments_and_constraints_are_refused(run, tmp_path, how):
    def call(centre, limit):
        def f(x, data):
            return np.sum((x - data["c"]) ** 2, axis=-1)

        return run(f, args=({"c": centre},), constraints=lambda x: x[..., 0] - limit, **how)

    first = call(1, 4)
    before = (tmp_path / "run.db").read_bytes()
    for change in (5, 4), (1, 4.001):
        with pytest.raises(ValueError, match=REFUSED):
            call(*change)
    assert (tmp_path / "run.db").read_bytes() == before
    assert call(1, 4).history == first.history


def test_a_function_that_now_fails_at_the_best_point_is_refused(run):
    def make(hole):
        return lambda x: math.nan if bowl(x) < hole else bowl(x)

    run(make(-1))
    with pytest.raises(ValueError, match="now fails"):
        run(make(0.01))


def test_logging_counting_and_rounding_are_no_change(run):
    def counted(x, log):
        log.append(x)
        return bowl(x) * (1 + 1e-15)

    first, log = run(bowl), []
    assert run(counted, args=(log,)).history == first.history
    assert len(log) <= 8
    log.clear()
    run(counted, args=(log,))
    assert len(log) == 3


def test_an_allowed_change_is_not_asked_about_again(run):
    run(bowl)
    run(lambda x: bowl(x) + 1, allow_changed_objective=True, budget=70)
    assert run(lambda x: bowl(x) + 1, budget=80).evaluations == 80
    with pytest.raises(ValueError, match=REFUSED):
        run(lambda x: bowl(x) + 2, budget=80)


def test_named_points_are_evaluated_again_exactly_as_they_were(run):
    options = [(1, 2), [1, 3], None, 1, 1.0]
    space = {"rate": Float(1e-5, 1, log=True), "n": Int(1, 9), "kind": Choice(options)}
    seen = []

    def f(point):
        seen.append(repr(point))
        return float(sum(repr(point).encode()))

    run(f, space, method="random")
    run(lambda point: f(point), space, method="random")
    assert len(seen) == 68 and set(seen[60:]) <= set(seen[:60])


def test_with_its_seeds_a_noisy_function_is_checked_exactly(run):
    def f(x, data, seed):
        return bowl(x) + data["bias"] + np.random.default_rng(seed).normal()

    options = {"noisy": True, "pass_seed": True}
    first = run(f, args={"bias": 0}, **options)
    assert run(f, args={"bias": 0}, **options).value == first.value
    with pytest.raises(ValueError, match=REFUSED):
        run(f, args={"bias": 1e-6}, **options)


NOISES = {
    "normal": lambda rng: rng.normal(),
    "coin": lambda rng: float(rng.random() < 0.5),
    "rare": lambda rng: -5.0 * (rng.random() < 0.05),
    "failing": lambda rng: math.nan if rng.random() < 0.3 else rng.normal(),
}


@pytest.mark.parametrize("noise", NOISES)
def test_noise_alone_is_no_change_but_a_large_shift_is(run, noise):
    rng, data = np.random.default_rng(0), {"shift": 0}

    def f(x):
        return bowl(x) + data["shift"] + NOISES[noise](rng)

    for seed in range(5):
        options = {"method": "cmaes", "noisy": True, "seed": seed, "file": f"{seed}.db"}
        data["shift"] = 0
        run(f, **options)
        assert run(f, budget=70, **options).evaluations == 70
        data["shift"] = 12
        with pytest.raises(ValueError, match=REFUSED):
            run(f, budget=70, **options)


def failing_from(call, f=bowl):
    calls = itertools.count(1)

    def fragile(x):
        if next(calls) >= call:
            raise ConnectionError("no licence")
        return f(x)

    return fragile


@pytest.mark.parametrize("method", ["auto", "cmaes", "fd"])
@pytest.mark.parametrize(("budget", "first_failure"), [(60, 1), (60, 20), (500, 20), (None, 20)])
def test_after_an_outage_the_run_ends_as_if_there_had_been_none(
    run, tmp_path, method, budget, first_failure
):
    def valley(x):
        return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

    options = {"method": method, "budget": budget, "on_error": "fail", "target": 1e-9}
    broken = run(failing_from(first_failure, valley), **options)
    still_broken = run(failing_from(1, valley), **options)
    assert still_broken.evaluations == broken.evaluations
    mended = run(failing_from(math.inf, valley), **options)
    whole = run(valley, file=None, **options)
    np.testing.assert_equal(vars(mended), vars(whole))
    history = read_history(tmp_path / "run.db")
    assert history["candidate"].count(None) == history["value"].count(None) == broken.failures > 0
    assert len(history["value"]) == broken.failures + whole.evaluations


@pytest.mark.parametrize("maximize", [False, True])
def test_infinities_in_an_outage_are_failures_too(run, maximize):
    sign, calls = -1 if maximize else 1, itertools.count()
    is_down = True

    def solver(x):
        return sign * (math.inf if is_down and next(calls) >= 20 else bowl(x))

    options = {"method": "cmaes", "budget": 60, "maximize": maximize}
    run(solver, **options)
    assert "fails at points where it worked" in run(solver, **options).notes[-1]
    is_down = False
    np.testing.assert_equal(vars(run(solver, **options)), vars(run(solver, file=None, **options)))


def test_a_change_near_the_start_alone_is_found(run):
    bump, seen = 0.0, []

    def patched(x):
        seen.append(x)
        return bowl(x) + bump * (np.abs(x - seen[0]).max() < 1e-3)

    run(patched)
    bump = 1.0
    with pytest.raises(ValueError, match="candidate 0 gave"):
        run(patched)


@pytest.mark.parametrize(("budget", "most"), [(None, 30), (100, 30), (1000, 120)])
def test_errors_from_the_first_call_on_end_the_run_soon_and_are_named(run, budget, most):
    result = run(failing_from(1), budget=budget, on_error="fail")
    assert result.stop_reason == "no evaluation succeeded" and 16 <= result.evaluations <= most
    again = run(failing_from(1), budget=budget, on_error="fail")
    assert again.evaluations == result.evaluations
    assert "ConnectionError: no licence" in repr(result) and repr(again) == repr(result)


def test_failures_that_belong_to_their_points_stay(run):
    def fenced(x):
        return math.nan if x[0] > 0.5 else bowl(x)

    options = {"x0": (0, 0), "method": "grid", "bounds": (0, 1), "levels": 7, "budget": 49}
    first = run(fenced, **options)
    assert first.failures > 10
    np.testing.assert_equal(vars(run(fenced, **options)), vars(first))


def test_a_function_that_is_down_costs_no_budget(run):
    run(failing_from(math.inf), budget=30, on_error="fail")
    result = run(failing_from(1), on_error="fail")
    assert (result.evaluations, result.failures) == (30, 0)
    assert "fails at points where it worked" in result.stop_reason
    with pytest.raises(ConnectionError) as caught:
        run(failing_from(1))
    assert caught.value.result.evaluations == 30


def test_a_noisy_run_that_a_callback_stopped_goes_on(run, tmp_path):
    rng = np.random.default_rng(0)

    def f(x):
        return bowl(x) + rng.normal()

    stopped = run(f, noisy=True, budget=400, callback=lambda result: result.evaluations > 50)
    assert stopped.stop_reason == "stopped by the callback"
    resumed = run(f, noisy=True, budget=400)
    assert (resumed.stop_reason, resumed.evaluations) == ("budget spent", 400)
    assert read_history(tmp_path / "run.db")["candidate"] == list(range(400))
