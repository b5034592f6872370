"""Residuals and several objectives on their way from a function to an algorithm and a result."""

import itertools
import math
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import asktell
from asktell.core.books import Books

TIMES = np.linspace(0, 1, 7)
BOX = [(-2, 2)] * 2


class Sampler(asktell.Optimizer):
    """Keeps what it is shown."""

    serves_fronts = True

    def __init__(self, x0=None, **options):
        super().__init__(x0, **options)
        self.seen = []

    def _propose(self):
        return self._mean + self._sigma0 * self._rng.normal(size=(4, self._space.dim))

    def _update(self, generation):
        self.seen.append((generation.losses.copy(), generation.vectors))


def misfit(x):
    return x[0] + x[1] * TIMES - (1 - 0.5 * TIMES)


def distances(x):
    return x @ x, -((x - 1) @ (x - 1))


def test_an_algorithm_gets_softened_residuals_whose_squares_sum_to_the_loss():
    opt = Sampler([3.0, 3.0], residuals=True, loss="cauchy", f_scale=2.0, seed=0)
    batch = opt.ask()
    told = [misfit(x) for x in batch]
    opt.tell(batch[2:], [math.nan, told[3]])
    opt.tell(batch[:2], np.array(told[:2]))
    ((losses, vectors),) = opt.seen
    np.testing.assert_array_equal(losses, (vectors**2).sum(axis=1))
    assert np.isnan(vectors[2]).all()
    assert losses[0] == pytest.approx((4 * np.log1p(told[0] ** 2 / 4)).sum())
    assert opt.result.trials["residual1"][0] == told[0][1]


def test_an_algorithm_gets_objectives_that_are_all_minimized():
    opt = Sampler([0.0], objectives=["cost", "gain"], maximize=[False, True])
    opt.tell(opt.ask(), [(1, 2), {"gain": 4, "cost": 3}, [5, math.nan], math.inf])
    np.testing.assert_array_equal(opt.seen[0][1], [[1, -2], [3, -4], *[[math.nan] * 2] * 2])
    assert list(opt.result.trials) == ["candidate", "cost", "gain", "x0"]
    assert opt.result.trials["gain"][:2].tolist() == [2, 4]
    assert opt.result.failures == 2 and opt.maximize == [False, True]


@pytest.mark.parametrize("method", ["auto", "cmaes", "trust"])
def test_any_method_minimizes_the_sum_of_squares(method):
    result = asktell.minimize(misfit, [0, 0], method=method, residuals=True, budget=400, seed=0)
    assert result.value == pytest.approx((misfit(result.x) ** 2).sum())
    assert result.x == pytest.approx([1, -0.5], abs=1e-3)


def test_the_value_of_several_objectives_is_what_the_function_gives_at_x():
    options = {"objectives": 2, "maximize": [False, True], "budget": 20}
    result = asktell.minimize(distances, bounds=BOX, method=Sampler, **options)
    assert result.value.tolist() == result.values.tolist() == list(distances(result.x))
    assert repr(result).startswith("Result(value=[")


FIT = {"residuals": True, "loss": "soft_l1", "f_scale": 0.5}
FRONT = {"objectives": ["cost", "seconds"], "maximize": [False, True]}
BOTH = pytest.mark.parametrize(
    ("f", "goal"), [(misfit, FIT), (distances, FRONT)], ids=["fit", "front"]
)


def search(f, goal, **options):
    return asktell.minimize(f, bounds=BOX, **{"budget": 40, "seed": 0, **goal, **options})


def assert_same(one, other):
    np.testing.assert_equal(one.trials, other.trials)
    for name in ("x", "value", "front", "residuals", "covariance"):
        np.testing.assert_equal(getattr(one, name), getattr(other, name))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"objectives": 2, "target": 0}, "several objectives have a front"),
        ({"objectives": 2, "method": "cmaes"}, 'CMAES seeks one best point.*"auto"'),
        ({"objectives": 2, "residuals": True}, "not both"),
        ({"objectives": 2, "maximize": [True]}, "one for each of the 2 objectives"),
        ({"objectives": 2, "maximize": ["min", "max"]}, "must be True or False; got 'min'"),
        ({"maximize": [True, False]}, "each of the 1 objective that objectives="),
        ({"objectives": "cost"}, "their number or a list of their names"),
        ({"objectives": ["a", "a"]}, "a different name for each"),
        ({"objectives": 10**9}, "from 1 to 20 objectives"),
        ({"residuals": True, "maximize": True}, "minimized, not maximized"),
        ({"residuals": "no"}, "residuals must be True or False"),
        ({"residuals": True, "loss": "hubert"}, "did you mean 'huber'"),
        ({"loss": "huber"}, "need residuals=True"),
        ({}, "pass residuals=True.*objectives="),
        ({"vectorized": True}, "pass residuals=True.*objectives="),
        ({"objectives": 3}, "has 2 numbers, and objectives= asks for 3.*residuals=True"),
    ],
)
def test_what_makes_no_sense_is_refused(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        search(lambda x: np.stack([x.T[0], x.T[1]], axis=-1), options)


def test_a_rejected_tell_settles_no_length():
    opt = Sampler([0.0], residuals=True)
    batch = opt.ask()
    with pytest.raises(ValueError, match=r"has 3 numbers.*as many as the others, 2.*objectives="):
        opt.tell(batch[:2], [[1, 2], [1, 2, 3]])
    with pytest.raises(TypeError, match="residuals as real numbers"):
        opt.tell(batch[:1], [[1j, 2]])
    opt.tell(batch[:1], [1, 2, 3])
    opt.add([5.0], [np.zeros(2), 0.5])
    assert opt.result.trials["value"].tolist() == [14, 0.25] and opt.result.x == [5]


@BOTH
def test_vectorized_functions_reused_arrays_and_workers_change_nothing(f, goal):
    buffer = np.empty(len(f(np.zeros(2))))

    def reusing(x):
        buffer[:] = f(x)
        return buffer

    plain = search(f, goal, method=Sampler)
    assert_same(plain, search(reusing, goal, method=Sampler))
    assert_same(plain, search(lambda X: [f(x) for x in X], goal, method=Sampler, vectorized=True))
    assert_same(plain, search(f, goal, method=Sampler, workers=2))


def test_a_vectorized_function_that_returns_columns_is_refused():
    with pytest.raises(ValueError, match="column_stack"):
        search(lambda X: [X[:, 0], X[:, 1]] * 2, {"objectives": 4}, method=Sampler, vectorized=True)


def test_noise_in_a_later_objective_alone_is_found():
    rng = np.random.default_rng(0)
    result = search(lambda x: (x @ x, x[0] + 0.01 * rng.normal()), {"objectives": 2})
    assert result.standard_error is not None
    assert search(distances, FRONT).standard_error is None


@BOTH
@pytest.mark.parametrize("asynchronous", [False, True])
def test_an_interrupted_run_ends_as_an_unbroken_one(f, goal, asynchronous, tmp_path):
    calls = itertools.count()

    def fragile(x):
        if next(calls) == 23:
            raise KeyboardInterrupt
        return math.nan if x[0] < -0.7 else f(x)

    options = {"constraints": lambda x: x[1] - 0.9, "asynchronous": asynchronous}
    with pytest.raises(KeyboardInterrupt):
        search(fragile, goal, checkpoint=tmp_path / "run.db", **options)
    resumed = search(fragile, goal, checkpoint=tmp_path / "run.db", **options)
    assert_same(resumed, search(fragile, goal, **options))
    assert_same(resumed, asktell.Study(tmp_path / "run.db").result)
    history = asktell.read_history(tmp_path / "run.db")
    last = "residual6" if goal is FIT else "seconds"
    np.testing.assert_equal(history.get("value_seconds", history[last]), resumed.trials[last])


@BOTH
def test_a_change_in_the_last_number_alone_is_refused_on_resuming(f, goal, tmp_path):
    shift = np.zeros(len(f(np.zeros(2))))
    shifted = lambda x: f(x) + shift  # noqa: E731
    search(shifted, goal, checkpoint=tmp_path / "run.db", budget=15)
    shift[-1] = 0.01
    with pytest.raises(ValueError, match="another objective"):
        search(shifted, goal, checkpoint=tmp_path / "run.db")


@BOTH
def test_a_saved_file_goes_on_from_its_state_and_from_its_record(f, goal, tmp_path, monkeypatch):
    def run_on(opt, until):
        while opt.evaluations < until and not opt.stop_reason:
            batch = opt.ask()
            opt.tell(batch, [f(x) for x in batch])
        return opt.result

    opt = asktell.Auto(bounds=BOX, budget=40, seed=0, **goal)
    before = run_on(opt, 12)
    opt.save(tmp_path / "opt.zip")
    assert_same(run_on(asktell.load(tmp_path / "opt.zip"), 40), run_on(opt, 40))
    code = "import asktell; print(asktell.load('opt.zip').result.notes)"
    fresh = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert fresh.strip() == str(before.notes)  # a new process finds every class of the state
    monkeypatch.setattr(Books, "state_version", -1)
    rebuilt = asktell.load(tmp_path / "opt.zip")
    assert "from the file's record" in "".join(rebuilt.result.notes)
    assert_same(rebuilt.result, before)
    assert run_on(rebuilt, 40).evaluations > before.evaluations


@pytest.mark.parametrize("form", ["result", "front", "trials", "path"])
def test_a_warm_start_evaluates_an_earlier_front_again_from_end_to_end(form, tmp_path):
    path = tmp_path / "run.db"
    first = search(distances, FRONT, checkpoint=path, method=Sampler)
    earlier = {"result": first, "front": first.front, "trials": first.trials, "path": path}[form]
    result = search(
        lambda x: np.add(distances(x), 1),
        FRONT,
        warm_start=earlier,
        method=Sampler,
        budget=20,
        seed=1,
    )
    for end in first.front[0], first.front[-1]:
        assert (end.values + 1)[0] in result.trials["cost"][:4]
    assert all(values.tolist() == np.add(distances(x), 1).tolist() for x, values in result.front)


@pytest.mark.parametrize("form", ["result", "trials", "pairs"])
def test_a_fit_starts_at_the_best_of_an_earlier_one(form):
    first = search(misfit, FIT)
    pairs = [([2, 2], misfit([2, 2])), (first.x, misfit(first.x)), ([0, 1], math.nan)]
    earlier = {"result": first, "trials": first.trials, "pairs": pairs}[form]
    result = search(misfit, FIT, warm_start=earlier, guesses=[[1, 1]], budget=20)
    assert result.trials["value"][1] == first.value >= result.value


@BOTH
def test_a_study_takes_late_added_and_corrected_vectors(f, goal, tmp_path):
    study = asktell.Study(tmp_path / "lab.db", bounds=BOX, budget=30, seed=0, **goal)
    batch = study.ask(4)
    study.tell(batch.ids[1:], [f(batch[1]), math.nan, np.add(f(batch[3]), -9)])
    with pytest.raises(ValueError, match=r"7 residuals each|asks for 2"):
        study.tell(0, [1, 2, 3])
    study.add([1, -0.5], f(np.array([1, -0.5])))
    while study.remaining:
        more = asktell.Study(study).ask(5)
        study.tell(more, [f(x) for x in more])
    assert study.tell(1, f(batch[1])) == 0
    with pytest.raises(ValueError, match="already told, with the values"):
        study.tell(3, f(batch[3]))
    study.tell([0, 3], [f(batch[0]), f(batch[3])], correct=True)
    result = asktell.Study(study).result
    assert (result.failures, result.standard_error, len(study.pending)) == (1, None, 0)
    if goal is FIT:
        assert result.residuals.tolist() == f(result.x).tolist() and result.value < 1e-20
    else:
        assert all(tuple(values) == f(x) for x, values in result.front) and result.front


def test_long_residuals_stay_out_of_trials_and_of_reading_a_history(tmp_path):
    times, path = np.linspace(0, 1, 50_000), tmp_path / "run.db"
    options = {"residuals": True, "method": "cmaes", "checkpoint": path}
    search(lambda x: x[0] + x[1] * times - 1, options, budget=100)
    tracemalloc.start()
    history, trials = asktell.read_history(path), asktell.Study(path).result.trials
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert list(trials) == ["candidate", "value", "x0", "x1"]
    assert history["value"] == trials["value"].tolist() and "residual0" not in history
    assert peak < 40 * times.nbytes < path.stat().st_size
