"""Several objectives: what `result.front` holds, and how well the default finds it."""

import subprocess
import sys

import moocore
import numpy as np
import pytest
from scipy.optimize import LinearConstraint

import asktell
from asktell import Choice, Float, Int
from asktell.core.front import archive, measures

START = np.full(3, 2.0)
WHOLE_VOLUME = 5 / 6  # of the front of `distances`, in its own box


def distances(x):
    return np.array([x @ x, (x - 1) @ (x - 1)]) / len(x)


def search(f=distances, x0=START, **options):
    return asktell.minimize(f, x0, **{"objectives": 2, "seed": 0, **options})


def values_of(result):
    return np.array([point.values for point in result.front])


def true_volume(result):
    return moocore.hypervolume([distances(point.x) for point in result.front], ref=[1, 1])


def run(opt, f, evaluations):
    while opt.evaluations < evaluations:
        batch = opt.ask()
        opt.tell(batch, [f(x) for x in batch])
    return opt


def test_the_front_is_every_feasible_trial_that_no_other_dominates():
    def f(x):
        return np.nan if x[1] > 0.8 else distances(x) * [1, -1]

    result = search(f, maximize=[False, True], constraints=lambda x: 0.2 - x[0], budget=150)
    trials = result.trials
    told = np.column_stack([trials["value0"], trials["value1"]])[trials["constraint0"] <= 0]
    beaten = [((told * [1, -1] <= v * [1, -1]).all(1) & (told != v).any(1)).any() for v in told]
    expected = np.unique(told[~np.array(beaten)], axis=0)
    assert result.failures and len(expected) > 40
    np.testing.assert_array_equal(values_of(result), expected)
    np.testing.assert_array_equal(values_of(result), [f(point.x) for point in result.front])


def test_x_is_the_point_whose_worst_scaled_objective_is_best():
    opt = asktell.Auto([0.0], objectives=["cost", "yield"], maximize=[False, True])
    for x, values in enumerate([(0, 0), (1, 300), (4, 700), (10, 1000), (5, 600)]):
        opt.add([x], values)
    assert [point.x[0] for point in opt.result.front] == [0, 1, 2, 3]
    assert opt.result.x == [2] and opt.result.values.tolist() == [4, 700]


def test_without_a_feasible_point_the_front_is_empty():
    result = search(constraints=lambda x: 1 + x @ x, budget=40)
    assert result.front == [] and not result.feasible and result.constraints < 1.01


def test_one_objective_has_a_front_of_one_point():
    result = asktell.minimize(lambda x: x @ x, START, budget=20)
    ((x, values),) = result.front
    assert (x == result.x).all() and values == [result.value]


@pytest.mark.parametrize("sizes", [(1, 1), (1e-12, 1e15)])
def test_models_find_a_smooth_front_in_few_evaluations_whatever_the_sizes(sizes):
    result = search(lambda x: distances(x) * sizes, budget=100)
    assert true_volume(result) > WHOLE_VOLUME - 0.012


def test_four_objectives():
    result = search(lambda x: ((x - np.eye(4)) ** 2).sum(1), np.zeros(4), objectives=4, budget=150)
    points = np.array([point.x for point in result.front])
    assert np.median(np.abs(points.sum(axis=1) - 1)) < 0.1  # the true ones form a simplex
    assert values_of(result).min(axis=0).max() < 0.1


def test_rounded_values():
    assert true_volume(search(lambda x: distances(x).round(2), budget=100)) > WHOLE_VOLUME - 0.025


def test_linear_constraints_hold_at_every_candidate():
    limits = LinearConstraint([[1, -1, 0], [0, 0, 1]], [0.2, -9], [0.2, 0.5])
    result = search(x0=np.zeros(3), constraints=limits, budget=60)
    trials = result.trials
    np.testing.assert_allclose(trials["x0"] - trials["x1"], 0.2)
    assert trials["x2"].max() <= 0.5 and true_volume(result) > 0.75


def test_the_front_follows_a_curved_equality():
    result = search(constraints={"type": "eq", "fun": lambda x: x[0] - x[1] ** 2}, budget=150)
    assert true_volume(result) > 0.78
    assert max(abs(x[0] - x[1] ** 2) for x, _ in result.front) < 2e-6


def test_a_sweep_escapes_the_local_fronts_of_a_rugged_function():
    def f(x):
        height = 1 + (x[1:] ** 2 + 10 - 10 * np.cos(4 * np.pi * x[1:])).sum()
        return x[0], height - np.sqrt(x[0] * height)

    bounds, x0 = [(0, 1)] + [(-4, 5)] * 6, [0.5] + [3.0] * 6
    result = search(f, x0, bounds=bounds, budget=2500, without="model")
    assert np.abs(result.x[1:]).max() < 0.01


def test_a_mixed_space():
    def f(p):
        shared = (p["kind"] != "b") + abs(p["n"] - 3) + np.log(p["rate"]) ** 2
        return p["a"] ** 2 + shared, (p["a"] - 1) ** 2 + shared

    kinds = Choice(["a", "b", "c"])
    space = {"a": Float(-2, 2), "n": Int(0, 9), "kind": kinds, "rate": Float(0.01, 10, log=True)}
    front = search(f, space, budget=200).front
    assert len(front) > 10 and {(p.x["kind"], p.x["n"]) for p in front} == {("b", 3)}


def test_evolution_finds_the_whole_front_of_a_bit_string_without_repeats():
    def ones_then_zeros(p):
        bits = np.array(list(p.values()))
        return bits.cumprod().sum(), (1 - bits[::-1]).cumprod().sum()

    bits = {f"b{i}": Int(0, 1) for i in range(14)}
    result = search(ones_then_zeros, bits, maximize=True, budget=900)
    assert values_of(result).tolist() == [[14 - i, i] for i in range(15)]
    rows = np.column_stack([result.trials[name] for name in bits])
    assert len(np.unique(rows, axis=0)) > 0.95 * len(rows)  # the rest test for noise


def test_a_small_space_is_exhausted():
    space = {"a": Int(0, 4), "c": Choice(["t", "u", "v"])}
    result = search(lambda p: (p["a"], (p["c"] == "t") - p["a"]), space, budget=200)
    assert "every point" in result.stop_reason and len(result.front) == 5


def test_without_a_budget_it_stops_when_the_front_stands_still():
    opt = asktell.Auto(START, objectives=2, seed=0, without="model")
    while not opt.stop_reason and opt.evaluations < 20_000:
        run(opt, distances, opt.evaluations + 1)
    assert "no longer moves" in opt.stop_reason and true_volume(opt.result) > WHOLE_VOLUME - 0.005


def test_under_noise_the_front_holds_estimates_and_an_exact_constraint_holds():
    rng, noise = np.random.default_rng(0), 0.1
    result = search(
        lambda x: distances(x) + noise * rng.normal(size=2),
        constraints=lambda x: x[0] - 0.7,
        budget=250,
    )
    errors = values_of(result) - [distances(point.x) for point in result.front]
    assert np.abs(errors.mean(axis=0)).max() < noise / 3  # the luckiest samples are off by 1.3
    assert errors.std() < noise / 2 and true_volume(result) > WHOLE_VOLUME - 0.06
    assert all(point.x[0] <= 0.7 for point in result.front)
    assert any((point.x == result.x).all() for point in result.front)


def test_two_standard_errors_cover_each_objective_of_the_compromise():
    rng, noise, covered = np.random.default_rng(0), np.array([0.1, 10]), []
    for seed in range(40):
        result = search(
            lambda x: distances(x) + noise * rng.normal(size=2), noisy=True, budget=12, seed=seed
        )
        covered.append(np.abs(result.values - distances(result.x)) < 2 * result.standard_error)
        assert (result.standard_error < 5 * noise).all()
    assert np.mean(covered, axis=0).min() >= 0.85


def test_surplus_candidates_told_out_of_order_serve_as_well():
    opt, out = asktell.Auto(START, objectives=2, seed=0, budget=120, asynchronous=True), []
    rng = np.random.default_rng(0)
    while not opt.stop_reason:
        while len(out) < 6 and opt.remaining:
            out.append(opt.ask(1))
        batch = out.pop(rng.integers(len(out)))
        opt.tell(batch, [distances(x) for x in batch])
    assert true_volume(opt.result) > WHOLE_VOLUME - 0.015


def test_batches_fill_the_workers():
    opt = asktell.Auto(START, objectives=2, seed=0, workers=8)
    while opt.evaluations < 120:
        batch = opt.ask()
        assert len(batch) % 8 == 0
        opt.tell(batch, [distances(x) for x in batch])
    assert true_volume(opt.result) > WHOLE_VOLUME - 0.02


_GO_ON = """
import sys, asktell
opt = asktell.load(sys.argv[1])
batch = opt.pending
while opt.evaluations < 90:
    opt.tell(batch, [(x @ x / 3, (x - 1) @ (x - 1) / 3) for x in batch])
    batch = opt.ask()
opt.save(sys.argv[1])
"""


def test_another_process_goes_on_bit_for_bit(tmp_path):
    opt = run(asktell.Auto(START, objectives=2, seed=0), distances, 50)
    batch = opt.ask()
    opt.save(tmp_path / "run")
    subprocess.run([sys.executable, "-c", _GO_ON, tmp_path / "run"], check=True)
    opt.tell(batch, [distances(x) for x in batch])
    expected = values_of(run(opt, distances, 90).result)
    np.testing.assert_array_equal(values_of(asktell.load(tmp_path / "run").result), expected)


def test_another_version_keeps_the_front_and_goes_on_from_it():
    opt = run(asktell.Auto(START, objectives=2, seed=0), distances, 60)
    again = asktell.Auto.from_record(opt.to_record())
    np.testing.assert_array_equal(values_of(again.result), values_of(opt.result))
    assert len(run(again, distances, 80).result.front) > len(opt.result.front) + 8


def test_a_huge_front_is_thinned_evenly_and_keeps_its_ends(monkeypatch):
    monkeypatch.setattr(archive, "_MOST_POINTS", 100)
    result = search(lambda x: (x, 1 - x), 0.5, bounds=(0, 1), budget=600, without="model")
    firsts = values_of(result)[:, 0]
    assert 75 <= len(firsts) <= 100 and np.diff(firsts).max() < 0.05
    assert (firsts[0], firsts[-1]) == (result.trials["x0"].min(), result.trials["x0"].max())


@pytest.mark.parametrize("objectives", [2, 3, 4])
def test_an_improvement_is_the_hypervolume_that_a_point_adds(objectives):
    front, others = np.random.default_rng(0).random((2, 12, objectives))
    front, reference = (1 + 3 * front) / 4, np.ones(objectives)
    after = np.array([moocore.hypervolume([*front, other], ref=reference) for other in others])
    added = after - moocore.hypervolume(front, ref=reference)
    assert added.max() > 0
    np.testing.assert_allclose(measures.improvements(others, front, reference), added, atol=1e-12)
