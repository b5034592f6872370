"""`Auto` picks the right part, and each part earns its place."""

import numpy as np
import pytest
from loops import future, make, rosenbrock, run, sphere

import asktell

ROTATION = np.linalg.qr(np.random.default_rng(0).normal(size=(5, 5)))[0]
START = np.array([3.0, -2.0, 1.5, -3.5, 2.5])


def ellipsoid(x):
    return np.geomspace(1, 1e6, 5) @ (ROTATION @ (x - 1)) ** 2


def wavy_ellipsoid(x):
    z = ROTATION @ (x - 1)
    return np.geomspace(1, 1e6, 5) @ (z**2 * (1 + 0.1 * np.sin(10 * np.log(np.abs(z) + 1e-99))))


def rastrigin(x):
    return float(np.sum((x - 1) ** 2 + 10 * (1 - np.cos(2 * np.pi * (x - 1)))))


def ledges(x):
    return float(np.sum(np.abs(np.rint(2 * ROTATION @ (x - 1))) ** 0.5))


@pytest.mark.parametrize(
    ("f", "budget", "part"),
    [
        (ellipsoid, 100, "trust region"),
        (wavy_ellipsoid, 400, "quasi-Newton"),
        (rastrigin, 800, "coordinate search"),
        (ledges, 3000, "surrogate CMA-ES"),
    ],
)
def test_it_solves_each_kind_and_says_how(f, budget, part):
    result = run(make("auto", START, bounds=(-5, 5), budget=budget, target=1e-8), f)
    assert result.stop_reason == "target reached"
    assert any(part in note and "because" in note for note in result.notes)


def test_steps_and_a_small_budget_get_a_gaussian_process():
    result = run(make("auto", START, bounds=(-5, 5), budget=250), lambda x: round(ledges(x)))
    assert result.value < ledges(START) / 2 and any(
        "Gaussian-process" in note for note in result.notes
    )


def test_without_a_budget_it_stops_by_itself():
    result = run(make("auto", START), rosenbrock)
    assert result.value < 1e-10
    assert result.stop_reason.startswith("converged")


def test_it_escapes_a_start_that_fails():
    result = run(
        make("auto", [0.0, 0.0], budget=600), lambda x: sphere(x) if x[0] > 0.7 else np.nan
    )
    assert result.value < 1e-10


def test_every_batch_fills_all_workers():
    opt = make("auto", START, workers=4, bounds=(-5, 5))
    for _ in range(300):
        batch = opt.ask()
        assert len(batch) % 4 == 0
        opt.tell(batch, [rastrigin(x) for x in batch])


def test_it_resumes_exactly_in_every_stage(tmp_path):
    opt = make("auto", START, bounds=(-5, 5), budget=10**5)
    for _ in range(25):
        run(opt, rastrigin, generations=17)
        opt.save(tmp_path / "state")
        loaded = asktell.load(tmp_path / "state")
        assert np.array_equal(run(loaded, rastrigin, 9).x, run(opt, rastrigin, 9).x)
        assert future(loaded, 1) == future(opt, 1)
    assert len({note.split()[1] for note in opt.result.notes}) >= 3


def test_the_surrogate_saves_most_evaluations():
    plain, screened = (run(make(v, START, target=1e-8), ellipsoid) for v in ("cmaes", "surrogate"))
    assert max(plain.value, screened.value) <= 1e-8
    assert screened.evaluations < plain.evaluations / 5


def test_coordinate_search_notices_interaction():
    assert "interact" in run(make("coordinate", START), ellipsoid).stop_reason


@pytest.mark.parametrize("dim", [2, 10])
def test_cmaes_needs_no_more_evaluations_than_pycma(dim):
    cma = pytest.importorskip("cma")
    weights, ours, theirs = np.geomspace(1, 1e6, dim), [], []
    for seed in range(1, 8):
        ours.append(
            run(
                make("cmaes", np.ones(dim), sigma=1, target=1e-8, seed=seed),
                lambda x: weights @ x**2,
            ).evaluations
        )
        peer = cma.CMAEvolutionStrategy(
            np.ones(dim), 1, {"ftarget": 1e-8, "seed": seed, "verbose": -9}
        )
        theirs.append(peer.optimize(lambda x: weights @ x**2).countevals)
    assert np.median(ours) <= 1.1 * np.median(theirs)


@pytest.mark.parametrize("x0", [np.ones(500), {"n": asktell.Int(0, 99, start=1)}])
def test_it_never_does_worse_than_the_start(x0):
    result = run(make("auto", x0, budget=3), lambda x: sphere(x["n"] if len(x) == 1 else x))
    assert result.value == 0


def test_a_new_budget_reopens_a_settled_run():
    opt = make("auto", [3.0, 3.0])
    settled = run(opt, lambda x: float(np.linalg.norm(x)))
    assert settled.evaluations < 3000
    opt.budget = settled.evaluations + 100
    assert run(opt, lambda x: float(np.linalg.norm(x))).stop_reason == "budget spent"


def test_local_restarts_get_most_evaluations_where_cmaes_only_returns_to_their_optimum():
    opt, local = asktell.Auto(np.ones(20), bounds=(-5, 5), budget=8000, seed=0), 0
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, [1 + float(np.sum(np.cumsum(x) ** 2)) for x in batch])
        latest = [note for note in opt.result.notes if "because" in note][-1:]
        local += len(batch) * any("another basin" in note for note in latest)
    assert local > opt.evaluations / 2
