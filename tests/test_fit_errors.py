"""A fit's covariance and standard errors."""

import numpy as np
import pytest
from decay import DATA, START, TIMES, TRUTH, best_fit, decay, printed, residuals
from scipy.optimize import LinearConstraint, curve_fit

import asktell
from asktell import Float

BEST, ERRORS = best_fit()
LEAST = residuals(BEST) @ residuals(BEST)


@pytest.mark.parametrize("show", [np.asarray, printed])
@pytest.mark.parametrize(
    "options",
    [{}, {"budget": 25}, {"target": 1.1 * LEAST}, {"method": "cmaes", "budget": 400}],
    ids=str,
)
def test_they_agree_with_curve_fit_however_the_run_ends(show, options):
    calls = []
    fit = asktell.least_squares(
        lambda x: calls.append(x) or show(decay(TIMES, *x)) - DATA, START, seed=0, **options
    )
    assert len(calls) == fit.evaluations <= options.get("budget", 100)
    assert fit.x_error == pytest.approx(ERRORS, rel=0.01) and not fit.undetermined
    expected = curve_fit(decay, TIMES, DATA, TRUTH)[1]
    assert np.abs((fit.covariance - expected) / np.outer(ERRORS, ERRORS)).max() < 0.02


def test_a_printed_model_with_nearly_dependent_parameters():
    years = np.arange(2000.0, 2020)
    data = 2 * years + np.random.default_rng(0).normal(0, 1, len(years))
    fit = asktell.least_squares(lambda x: printed(x[0] * years + x[1]) - data, [1, 100], seed=0)
    expected = np.polyfit(years, data, 1, cov=True)[1].diagonal() ** 0.5
    assert fit.x_error == pytest.approx(expected, rel=0.01)


def test_they_cover_the_truth_as_often_as_they_claim():
    rng, scores = np.random.default_rng(0), []
    for seed in range(100):
        data = decay(TIMES, *TRUTH) + rng.normal(0, 0.1, len(TIMES))
        fit = asktell.least_squares(
            lambda x, y: decay(TIMES, *x) - y, TRUTH, args=(data,), budget=20, seed=seed
        )
        scores.append(np.abs(fit.x - TRUTH) / fit.x_error)
    assert 0.6 < np.mean(np.array(scores) < 1) < 0.76
    assert 0.9 < np.mean(np.array(scores) < 2) < 0.985


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses_are_those_of_scipy(loss):
    data = DATA + 3 * (np.arange(len(DATA)) % 9 == 4)
    best, errors = best_fit(data=data, loss=loss, f_scale=0.2)
    fit = asktell.least_squares(
        lambda x: decay(TIMES, *x) - data, START, loss=loss, f_scale=0.2, seed=0
    )
    assert fit.x == pytest.approx(best, rel=1e-4)
    assert fit.x_error == pytest.approx(errors, rel=0.01)
    assert fit.residuals.min() < -2.5  # as they were told


@pytest.mark.parametrize("show", [np.asarray, printed])
def test_parameters_that_cannot_be_told_apart_are_named_and_the_others_keep_their_errors(show):
    space = {name: Float(start=1.0) for name in ("gain", "size", "rate", "floor", "unused")}
    fit = asktell.least_squares(
        lambda x: show(decay(TIMES, x["gain"] * x["size"], x["rate"], x["floor"])) - DATA,
        space,
        seed=0,
    )
    assert fit.undetermined == ["gain", "size", "unused"] and "gain, size, unused" in fit.notes[-1]
    assert fit.x_error["gain"] == fit.x_error["unused"] == np.inf
    assert [fit.x_error["rate"], fit.x_error["floor"]] == pytest.approx(ERRORS[1:], rel=0.01)


def test_they_are_in_the_form_and_the_units_of_x():
    space = {"size": Float(0, 9), "rate": Float(1e-3, 1e3, log=True), "floor": Float(start=0.0)}
    fit = asktell.least_squares(lambda x: residuals(x.values()), space, seed=0)
    assert fit.x_error == pytest.approx(dict(zip(space, ERRORS)), rel=0.01)
    matrix = asktell.least_squares(lambda x: residuals(x[0]), [START], seed=0)
    assert matrix.x_error.shape == (1, 3) and matrix.covariance.shape == (3, 3)


def test_at_a_bound_they_are_measured_from_inside():
    low, high = [0, 0, 0], [2, 5, 1]
    fit = asktell.least_squares(residuals, START, bounds=list(zip(low, high)), seed=0)
    assert fit.x[0] == fit.trials["x0"].max() == 2
    assert fit.x_error == pytest.approx(best_fit(start=START, bounds=(low, high))[1], rel=0.01)


@pytest.mark.parametrize(
    "equality",
    [LinearConstraint([[1, 0, 1]], 3, 3), {"type": "eq", "fun": lambda x: x[0] + x[2] - 3}],
)
def test_an_equality_narrows_them_as_a_substitution_would(equality):
    fit = asktell.least_squares(residuals, START, constraints=equality, seed=0)
    covariance = curve_fit(lambda t, size, rate: decay(t, size, rate, 3 - size), TIMES, DATA)[1]
    assert fit.x_error == pytest.approx(covariance.diagonal()[[0, 1, 0]] ** 0.5, rel=0.01)


def very_noisy(x, rng=np.random.default_rng(0)):  # noqa: B008
    return residuals(x) + rng.normal(0, 0.3, len(DATA))


@pytest.mark.parametrize(
    ("f", "options", "why"),
    [
        (residuals, {"budget": 8}, "ended before"),
        (residuals, {"target": 30 * LEAST}, "from a minimum"),
        (residuals, {"method": "random", "bounds": (-5, 5), "budget": 100}, "from a minimum"),
        (very_noisy, {"noisy": True}, "noise or rounding"),
    ],
)
def test_there_are_none_unless_they_can_be_trusted(f, options, why):
    fit = asktell.least_squares(f, START, seed=0, **options)
    assert fit.x_error is None and fit.covariance is None and not fit.undetermined
    assert why in fit.notes[-1]


def test_a_long_run_has_them_before_it_ends():
    fit = asktell.least_squares(
        residuals, START, budget=10_000, callback=lambda r: r.x_error is not None, seed=0
    )
    assert fit.evaluations < 200 and fit.x_error == pytest.approx(ERRORS, rel=0.01)
