"""The default method on objectives that are rounded, noisy, constrained, whole or parallel."""

import tracemalloc

import numpy as np
import pytest
from designs import DESIGNS, pressure_vessel
from loops import rosenbrock
from scipy.optimize import LinearConstraint

import asktell
from asktell import Choice, Float, Int


def printed(value):
    return float(f"{value:.6g}")


@pytest.mark.parametrize("design", DESIGNS)
def test_designs_whose_outputs_are_printed(design):
    bounds, best = DESIGNS[design]
    result = asktell.minimize(
        lambda x: printed(design(x)[0]),
        np.mean(bounds, axis=1),
        bounds=bounds,
        constraints=lambda x: [printed(value) for value in design(x)[1]],
        target=best * 1.0001,
        budget=100,
        seed=0,
    )
    assert result.feasible and result.stop_reason == "target reached"


@pytest.mark.parametrize(
    "sum_to_one", [LinearConstraint(np.ones(20), 1, 1), {"type": "eq", "fun": lambda w: sum(w) - 1}]
)
def test_twenty_weights_whose_cost_is_printed(sum_to_one):
    risks = np.linspace(1, 5, 20)
    result = asktell.minimize(
        lambda w: printed(risks @ w**2),
        np.full(20, 0.05),
        bounds=(0, 1),
        constraints=sum_to_one,
        target=1.0001 / (1 / risks).sum(),
        budget=300,
        seed=0,
    )
    assert result.feasible and result.stop_reason == "target reached"


def test_a_linear_objective_stays_near_its_constraint():
    result = asktell.maximize(sum, [0, 0], constraints=lambda x: x @ x - 1, budget=25, seed=0)
    assert result.feasible and result.value == pytest.approx(2**0.5, abs=1e-4)


@pytest.mark.parametrize("edge", [1e3, 1e9, 1e13, 1e17])
def test_a_generous_box_is_not_the_scale(edge):
    assert asktell.minimize(rosenbrock, [-1.2, 1], bounds=(-edge, edge), budget=100).value < 1e-10


def test_nor_is_it_for_the_global_search():
    def ripples(x):
        z = np.array([x[0] + x[1], x[0] - x[1]])
        return np.sum(z**2 + 3 * (1 - np.cos(2 * np.pi * z)))

    options = {"budget": 600, "without": ["multistart", "trust"], "seed": 0}
    boxed = asktell.minimize(ripples, [3.1, -2.2], bounds=(-1e15, 1e15), **options)
    assert boxed.value < 1e-8 and np.abs(boxed.trials["x0"][:100]).max() < 1e3


def test_four_rounds_of_eight_workers_under_undeclared_noise():
    def bowl(x):
        return 1 + np.sum(((x - [62, 3.1, 0.4]) / [20, 2, 0.3]) ** 2)

    errors = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        bounds = [(20, 90), (1, 8), (0, 1)]
        opt = asktell.Auto([55, 4.5, 0.5], bounds=bounds, workers=8, budget=32, seed=seed)
        while not opt.stop_reason:
            batch = opt.ask()
            opt.tell(batch, [bowl(x) * (1 + 0.02 * rng.normal()) for x in batch])
        errors.append(bowl(opt.result.x) - 1)
    assert np.median(errors) < 0.01


def test_a_pressure_vessel_with_whole_thicknesses():
    def design(v):
        return pressure_vessel([v["shell"] / 16, v["head"] / 16, v["radius"], v["length"]])

    space = {
        "shell": Int(1, 99),
        "head": Int(1, 99),
        "radius": Float(10, 200),
        "length": Float(10, 200),
    }
    result = asktell.minimize(
        lambda v: design(v)[0],
        space,
        constraints=lambda v: design(v)[1],
        target=6059.72,
        budget=200,
        seed=0,
    )
    assert result.feasible and result.value == pytest.approx(6059.714, abs=0.01)


@pytest.mark.parametrize("is_known", [False, True])
def test_whole_numbers_that_must_ascend(is_known):
    wanted = np.array([400, 1500, 1100, 3000, 5200, 4800, 7000])
    steps = np.diff(np.eye(7), axis=0)
    result = asktell.minimize(
        lambda v: float(np.sum((list(v.values()) - wanted) ** 2)),
        dict.fromkeys("abcdefg", Int(200, 8000)),
        constraints=LinearConstraint(steps, lb=0) if is_known else lambda v: -steps @ [*v.values()],
        target=4 * 200**2,
        budget=100,
        seed=0,
    )
    assert list(result.x.values()) == [400, 1300, 1300, 3000, 5000, 5000, 7000]


def inventory_cost(policy, rng):
    """A hundred days of ordering `q` whenever the stock and the orders fall to `s`."""
    stock, arriving, cost = policy["s"] + policy["q"], [0.0] * 3, 0.0
    for demand in rng.poisson(20, 100).tolist():
        stock += arriving.pop(0) - demand
        orders = stock + sum(arriving) <= policy["s"]
        arriving.append(policy["q"] * orders)
        cost += 200 * orders + max(stock, 0) + 9 * max(-stock, 0)
    return cost / 100


@pytest.mark.parametrize("seed", range(6))
def test_a_noisy_inventory_policy_leaves_the_bounds(seed):
    rng, space = np.random.default_rng(seed), {"s": Float(0, 200), "q": Float(1, 300)}
    result = asktell.minimize(inventory_cost, space, args=(rng,), budget=300, seed=seed)
    best = np.mean([inventory_cost({"s": 60, "q": 100}, rng) for _ in range(100)])
    assert np.mean([inventory_cost(result.x, rng) for _ in range(100)]) < 1.05 * best


@pytest.mark.parametrize("method", ["auto", "fd"])
def test_memory_is_linear_in_the_constraints(method):
    normals = np.random.default_rng(0).normal(size=(20_000, 10))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    tracemalloc.start()
    result = asktell.minimize(
        sum, np.zeros(10), constraints=lambda x: normals @ x - 1, method=method, budget=40, seed=0
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.feasible and result.value < -3.4
    assert peak < 300e6  # one square matrix of them has 3,200 MB


@pytest.mark.parametrize(("budget", "workers"), [(100, 1), (100, 4), (1000, 1), (1000, 4)])
def test_no_point_of_a_finite_space_is_evaluated_twice(budget, workers):
    space = {"a": Int(0, 9), "b": Int(0, 9), "c": Choice(["x", "y", "z"])}
    opt, seen = asktell.Auto(space, budget=budget, workers=workers, seed=0), []
    while not opt.stop_reason:
        batch = opt.ask()
        seen += [tuple(v.values()) for v in batch]
        opt.tell(batch, [(v["a"] - 3) ** 2 + abs(v["b"] - 7.2) + (v["c"] != "z") for v in batch])
    assert opt.result.x == {"a": 3, "b": 7, "c": "z"}
    repeated = {point for point in seen if seen.count(point) > 1}
    assert len(repeated) <= 2 + workers  # the best points that the tests for noise have repeated
    if budget > 300:
        assert len(set(seen)) == 300 and "every point" in opt.stop_reason
    else:
        assert len(set(seen)) >= 100 - 5 * workers


@pytest.mark.parametrize("dim", [50, 200])
def test_printed_values_with_many_variables(dim):
    weights = np.geomspace(1, 30, dim)

    def cost(x):
        return printed(1 + weights @ (x - 0.3) ** 2 + np.sum(np.diff(x) ** 2))

    result = asktell.minimize(cost, np.ones(dim), budget=60 * dim, target=1.001, seed=0)
    assert result.stop_reason == "target reached"
