"""`TrustRegion` alone: what it infers, and how it steers."""

import copy

import numpy as np
import pytest
from loops import future, make, rosenbrock, run

import asktell
from asktell.methods.rounding import Rounding

SHAPE = np.linalg.qr(np.random.default_rng(0).normal(size=(6, 6)))[0] * np.geomspace(1, 30, 6)


def ellipsoid(x):
    return float(np.sum(((x - 0.3) @ SHAPE) ** 2))


def test_a_quadratic_costs_little_more_than_its_coefficients():
    assert run(make("trust", np.ones(6), target=1e-9), ellipsoid).evaluations < 2 * 28


@pytest.mark.parametrize(
    ("distort", "error"),
    [
        (lambda value, x: float(f"{value:.4g}"), 2e-3),
        (lambda value, x: round(value, 3), 2e-3),
        (lambda value, x: float(np.float32(value)), 1e-6),
        (lambda value, x: value + 1e-3 * np.sin(1e7 * x.sum()), 2e-3),
    ],
    ids=["digits", "decimals", "single", "solver"],
)
def test_it_gets_as_near_as_the_values_allow(distort, error):
    starts = [make("trust", [-1.2, 1.0], budget=150, seed=seed) for seed in range(5)]
    results = [run(opt, lambda x: distort(1 + rosenbrock(x), x)) for opt in starts]
    assert np.median([rosenbrock(result.x) for result in results]) < error
    assert all(result.standard_error is None for result in results)


@pytest.mark.parametrize(
    ("values", "relative"), [([1.23457, 98765.4], 1e-5), ([0.5, 1 / 3], 2e-16), ([12.0, 7.0], 0.1)]
)
def test_rounding_is_read_from_the_digits(values, relative):
    rounding = Rounding()
    rounding.see(np.array(values))
    assert rounding.relative == pytest.approx(relative, rel=1e-9, abs=0)


def test_under_noise_it_beats_the_noise_and_looking_changes_nothing():
    rng = np.random.default_rng(0)
    opt = make("trust", [2.0, -1.0, 1.0], noisy=True, budget=120)
    run(opt, lambda x: x @ x + 0.1 * rng.normal(), generations=20)
    twin = copy.deepcopy(opt)
    assert opt.result.x @ opt.result.x < 1
    assert future(copy.deepcopy(opt), 3) == future(twin, 3)
    result = run(opt, lambda x: x @ x + 0.1 * rng.normal())
    assert result.x @ result.x < 0.02


def test_failures_act_like_a_wall():
    def fragile(x):
        return np.nan if x.sum() > 1 else np.sum((x - 2) ** 2)

    starts = [make("trust", [-1.0, 0.5], budget=150, seed=seed) for seed in range(5)]
    assert np.median([run(opt, fragile).value for opt in starts]) < 4.5 * 1.01


def test_equalities_from_a_start_outside():
    def cost(x):
        return x[0] * x[3] * x[:3].sum() + x[2]

    constraints = [lambda x: 25 - x.prod(), {"type": "eq", "fun": lambda x: x @ x - 40}]
    result = asktell.minimize(
        cost,
        [1, 5, 5, 1],
        bounds=(1, 5),
        constraints=constraints,
        method="trust",
        budget=60,
        seed=0,
    )
    assert result.feasible and result.value == pytest.approx(17.0140173, abs=1e-5)


def test_a_constraint_with_poles_is_not_run_into():
    loads = np.array([61, 37, 19, 7, 1])
    result = asktell.minimize(
        sum,
        np.ones(5),
        bounds=(1e-6, None),
        constraints=lambda x: loads @ x**-3 - 1,
        method="trust",
        budget=150,
        seed=0,
    )
    assert result.feasible and result.value == pytest.approx(np.sum(loads**0.25) ** (4 / 3), 1e-4)


def test_workers_save_rounds():
    opt, rounds = make("trust", np.ones(6), target=1e-9, workers=16), 0
    while opt.result.value > 1e-9 or not rounds:
        batch, rounds = opt.ask(), rounds + 1
        assert len(batch) == 16
        opt.tell(batch, [ellipsoid(x) for x in batch])
    assert rounds <= 6


def test_it_always_has_more_to_ask_and_learns_from_points_in_any_order():
    opt, rng = make("trust", np.ones(6)), np.random.default_rng(0)
    for _ in range(150):
        assert len(opt.ask(5 - len(opt.pending))) > 0 and len(opt.pending) == 5
        one = opt.pending[[int(rng.integers(5))]]
        opt.tell(one, [ellipsoid(one[0])])
    assert opt.result.value < 1e-6


def test_outside_points_save_its_own():
    opt = make("trust", np.ones(6), target=1e-6)
    for x in np.random.default_rng(0).normal(0.5, 0.5, (40, 6)):
        opt.add(x, ellipsoid(x))
    assert run(opt, ellipsoid).evaluations < 40 + 15


def test_too_many_variables_are_refused():
    with pytest.raises(ValueError, match="limited to 100 variables"):
        asktell.TrustRegion(np.zeros(101))
