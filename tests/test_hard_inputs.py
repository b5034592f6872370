"""Objectives, starts and bounds of the kinds that break optimizers."""

import itertools
from inspect import signature

import numpy as np
import pandas as pd
import pytest
from loops import LEARNERS, PARAMETER_METHODS, make, run, sphere
from scipy.optimize import Bounds

import asktell

every_learner = pytest.mark.parametrize("variant", LEARNERS)
every_method = pytest.mark.parametrize("variant", PARAMETER_METHODS)


@pytest.mark.parametrize(
    ("variant", "target"), [("cmaes", 1e-8), ("fd", 1e-6), ("cem", 1e-3), ("es", 1e-3)]
)
@pytest.mark.parametrize("seed", range(3))
def test_defaults_solve_a_rotated_quadratic(variant, target, seed):
    rotation = np.linalg.qr(np.random.default_rng(seed).normal(size=(6, 6)))[0]
    opt = make(variant, np.zeros(6), budget=20_000, target=target, seed=seed)
    result = run(opt, lambda x: np.geomspace(1, 100, 6) @ (rotation @ (x - 2)) ** 2)
    assert result.stop_reason == "target reached"
    assert result.value <= target


@every_learner
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_quarter_of_the_evaluations_fail(variant, bad):
    luck = np.random.default_rng(0)
    opt = make(variant, budget=8000, target=1e-6)
    assert run(opt, lambda x: bad if luck.random() < 0.25 else sphere(x)).value <= 1e-6


@every_learner
def test_the_optimum_lies_next_to_a_region_that_fails(variant):
    opt = make(variant, [3.0, 3.0], budget=5000, target=1e-6)
    assert run(opt, lambda x: sphere(x) if x.min() > 0.99 else np.nan).value <= 1e-6


@every_learner
def test_a_failed_generation_moves_nothing(variant):
    opt = make(variant)
    run(opt, sphere, generations=2)
    before = opt.x
    run(opt, lambda x: np.nan, generations=1)
    assert np.array_equal(opt.x, before)


@every_method
def test_infinities_rank_by_sign_and_stay_out_of_the_state(variant):
    opt, values = make(variant), itertools.cycle([1.0, np.inf, 2.0, -np.inf, 1e308, -1e308, 3.0])
    result = run(opt, lambda x: next(values), generations=30)
    assert (result.value, result.failures) == (-np.inf, 0)
    assert np.isfinite(np.asarray(opt.ask())).all()


def test_results_may_be_small_arrays_and_errors_name_the_candidate():
    opt = asktell.CMAES([0.0], popsize=4)
    batch = opt.ask()
    with pytest.raises(TypeError, match=r"candidate 2 \(\[.*None"):
        opt.tell(batch, [1, 2, None, 4])
    opt.tell(batch, [np.array([3.0]), np.float32(2), 1, np.array([[4]])])
    assert opt.result.value == 1
    assert opt.result.x == batch[2]


@every_learner
@pytest.mark.parametrize("x0", [3.0, [3], [0, 2], np.zeros((2, 2)), pd.Series([2, 3], ["a", "b"])])
def test_f_sees_floats_in_the_shape_of_x0(variant, x0):
    def f(x):
        assert (np.shape(x), np.asarray(x).dtype) == (np.shape(x0), np.float64)
        return sphere(x)

    result = run(make(variant, x0, budget=5000, target=1e-8), f)
    assert np.shape(result.x) == np.shape(x0)
    assert result.value <= 1e-8


@every_method
def test_candidates_stay_inside_and_fixed_variables_fixed(variant):
    def f(x):
        assert -1 <= x[0] <= 0.5
        assert x[1] == 7
        assert x[2] >= 2
        return sphere(x)

    opt = make(variant, [0, 7, 3], bounds=[(-1, 0.5), (7, 7), (2, None)], budget=100)
    assert f(run(opt, f).x) < f([0, 7, 3])


@every_learner
@pytest.mark.parametrize("high", [1.0, 0.5])
def test_an_optimum_on_or_beyond_a_bound(variant, high):
    opt = make(variant, np.zeros(4), bounds=[(-2, high)] * 3 + [(-2, 2)], budget=8000)
    assert np.allclose(run(opt, sphere).x, [high, high, high, 1], atol=1e-4)


@pytest.mark.parametrize("variant", ["cmaes", "cem", "es", "random"])
def test_samples_do_not_pile_up_on_a_bound(variant):
    rows = np.asarray(make(variant, [0.0, 1.0], bounds=(0, 1), sigma=5).ask(500))
    assert len(rows) == 500
    assert ((rows > 0) & (rows < 1)).all()


@pytest.mark.parametrize(
    ("x0", "bounds", "message"),
    [
        ([0, 5], (-1, 1), "variable 1 of x0 is 5"),
        ([0, 0], [(0, 1), (1, -1)], "variable 1 need low <= high"),
        ([0, 0], ([-1, -1], [1, 1]), "ambiguous"),
        ([0, 0], (np.zeros(2), np.ones(2)), "ambiguous"),
        ([0, 0, 0], ([-1] * 3, [1] * 3), r"zip\(lows, highs\)"),
        ([0, 0, 0], Bounds([0, 0], [1, 1]), "2 variables but x0 has 3"),
        ([0, 0], [(0, 1), ("0", "1")], "numbers or None"),
        ([0, np.nan], None, "variable 1 is nan"),
        ([], None, "empty"),
        (["1", "2"], None, "real numbers"),
    ],
)
def test_bad_starts_and_bounds_are_named(x0, bounds, message):
    with pytest.raises(ValueError, match=message):
        asktell.CMAES(x0, bounds=bounds)


def test_all_forms_of_bounds_mean_the_same():
    forms = [(0, 1), [0, 1], [(0, 1)] * 2, ((0, 1), (0, 1)), np.array([[0, 1]] * 2), Bounds(0, 1)]
    forms += [[(0, 1)], zip([0, 0], [1, 1]), {"a": (0, 1), "b": (0, 1)}.values()]
    batches = [np.asarray(make("cmaes", [0.5, 0.5], bounds=form).ask()) for form in forms]
    assert all(np.array_equal(batch, batches[0]) for batch in batches)


@every_learner
def test_different_scales_cost_little(variant):
    def cost(scales):
        opt = make(variant, 3 * scales, budget=20_000, target=1e-8)
        result = run(opt, lambda x: sphere(x / scales))
        assert result.value <= 1e-8
        return result.evaluations

    assert cost(np.geomspace(1e-6, 1e6, 4)) <= 1.5 * cost(np.ones(4))


@every_learner
@pytest.mark.parametrize("x0", [[1e-6] * 3, [1e-9, 2, 3]])
def test_a_start_far_smaller_than_the_optimum(variant, x0):
    assert run(make(variant, x0, budget=20_000, target=1e-6), sphere).value <= 1e-6


@pytest.mark.parametrize("variant", ["auto", "fd"])
def test_an_objective_in_single_precision(variant):
    opt = make(variant, budget=300)
    assert run(opt, lambda x: np.sum((x.astype(np.float32) - 1) ** 2) + 5).value < 5.0001


@every_learner
@pytest.mark.parametrize("f", [sphere, lambda x: 1.0, lambda x: float(x[0])])
def test_two_thousand_generations_past_the_end(variant, f):
    opt = make(variant, [0.3, 2.0])
    stopped = run(opt, f)
    assert "verged" in stopped.stop_reason or "stalled" in stopped.stop_reason
    assert run(opt, f, generations=2000).value <= stopped.value
    assert np.isfinite(np.asarray(opt.ask())).all()


@every_learner
def test_maximizing_mirrors_minimizing(variant):
    down = run(make(variant, budget=200), sphere)
    up = run(make(variant, budget=200, maximize=True), lambda x: -sphere(x))
    assert np.array_equal(up.x, down.x)
    assert up.value == up.history[-1].value == -down.value


def test_a_part_waits_for_the_rest():
    opt = asktell.CEM(np.zeros(3), popsize=25, seed=0)
    first, second = opt.ask(12), opt.ask()
    opt.tell(second, [sphere(x) for x in second])
    assert (len(opt.pending), len(opt.ask()), opt.x.any()) == (12, 0, False)
    opt.tell(first, [sphere(x) for x in first])
    assert opt.x.any()


def test_a_loop_that_forgets_pending_candidates_is_told_so():
    opt = asktell.CMAES([0.0])
    opt.ask()
    with pytest.raises(RuntimeError, match=r"opt\.pending"):
        run(opt)


def test_history_is_thinned():
    result = run(make("random", budget=30_000, popsize=10), sphere)
    assert 50 < len(result.history) < 400
    assert list(pd.DataFrame(result.history)) == ["evaluations", "value", "sigma", "x"]


def test_a_covariance_that_cannot_fit_is_refused():
    with pytest.raises(ValueError, match="diagonal"):
        asktell.CMAES(np.zeros(200_000), covariance="full")
    assert asktell.CMAES(np.zeros(200_000)).covariance == "diagonal"


def test_a_misspelt_method_gets_the_nearest_name():
    with pytest.raises(ValueError, match="did you mean 'cmaes'"):
        asktell.methods.create("cmeas", [0.0])
    assert type(asktell.methods.create("CMA-ES", [0.0])) is asktell.CMAES


@every_method
def test_a_space_with_every_variable_fixed_gives_its_point(variant):
    result = run(make(variant, [1, 2], bounds=[(1, 1), (2, 2)], restarts="ipop"), np.sum)
    assert (result.x.tolist(), result.value, result.evaluations) == ([1, 2], 3, 1)
    space = {"a": asktell.Float(1, 1), "b": asktell.Choice(["only"])}
    assert run(make(variant, space, noisy=True), lambda x: x["a"]).x == {"a": 1, "b": "only"}


@every_learner
@pytest.mark.parametrize("scales", [[1e-19, 1e29], [1e-60, 1e60]])
def test_boxes_of_very_different_sizes_are_no_divergence(variant, scales):
    bounds = np.multiply.outer(scales, [0.1, 10])
    opt = make(variant, bounds.mean(axis=1), bounds=bounds, budget=4000, target=1e-8)
    assert run(opt, lambda x: sphere(x / scales)).stop_reason == "target reached"


@every_method
@pytest.mark.parametrize(
    "first", [(-1.7e308, 1.7e308), (1, np.nextafter(1, 2)), (1, 1 + 2e-15), (0, 1e-250)]
)
def test_extreme_bounds_give_a_value_and_no_warning(variant, first):
    x0 = [np.clip(1, *first), 4]
    opt = make(variant, x0, bounds=[first, (0, 9)], budget=40 if variant == "model" else 200)
    result = run(opt, lambda x: np.abs(x - 1).sum())
    assert result.value < 4
    assert "diverged" not in result.stop_reason


@every_method
def test_sizes_that_cannot_fit_are_refused_at_once(variant):
    attempts = [
        lambda: make(variant, np.broadcast_to(0.0, 10**13)),
        lambda: make(variant).ask(10**14),
        lambda: make(variant, {"c": asktell.Choice(range(10**13))}),
    ]
    for option in {"popsize", "workers", "levels"} & set(signature(type(make(variant))).parameters):
        attempts.append(lambda option=option: make(variant, **{option: 10**14}).ask())
    for attempt in attempts:
        with pytest.raises(ValueError, match=r"GB of memory, and the limit is"):
            attempt()


@pytest.mark.parametrize("option", [1.0, 1, True, np.float64(1), (1.0,), (1,)])
def test_equal_options_of_different_types_are_told_apart(option):
    options = ["sqrt", 1, 1.0, True, (1,), (1.0,)]
    expected = repr(option.item() if isinstance(option, np.generic) else option)
    assert repr(make("cmaes", {"c": asktell.Choice(options, start=option)}).x["c"]) == expected
    for first in {"guesses": [{"c": option}]}, {"warm_start": [({"c": option}, 0)]}:
        assert (
            repr(make("cmaes", {"c": asktell.Choice(options)}, **first).ask()[0]["c"]) == expected
        )


@pytest.mark.parametrize(
    "option", ["maximize", "noisy", "asynchronous", "surrogate", "antithetic", "online"]
)
def test_text_is_never_a_truth_value(option):
    variant = {"antithetic": "es", "online": "reinforce"}.get(option, "cmaes")
    with pytest.raises(TypeError, match=f"{option} must be True or False; got 'no'"):
        make(variant, **{option: "no"})
