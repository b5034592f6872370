"""The score-function estimates are unbiased, and finite differences have their stated order.

A mean of estimates must lie within 5 standard errors of the exact gradient, which comes from
Gauss-Hermite quadrature. A correct estimator fails one comparison in about a million.
"""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loops import make, rosenbrock, run, sphere

from asktell import SGD, Adam, FiniteDifference, Float, GaussianES, Momentum, Normalized
from asktell.methods.sampling import population
from asktell.methods.sampling.gaussian_es import ScoreFunction


class Quartic:
    """A sum of powers of random linear forms, so that variables interact."""

    def __init__(self, dim, seed):
        rng = np.random.default_rng(seed)
        self.forms, self.weights = rng.uniform(-1, 1, (4, dim)), rng.uniform(0.3, 1, 4)
        self.x, self.sigma = rng.uniform(-1, 1, dim), rng.uniform(0.3, 1, dim)

    def __call__(self, x):
        return 3 + (x @ self.forms.T) ** np.arange(1, 5) @ self.weights

    def gradient(self, x):
        powers = np.arange(1, 5)
        return (self.weights * powers * (x @ self.forms.T) ** (powers - 1)) @ self.forms

    def smoothed_gradients(self):
        """By the mean and by the spread, differentiating under the integral: no score function."""
        nodes, masses = np.polynomial.hermite_e.hermegauss(3)
        index = np.array(list(itertools.product(range(3), repeat=len(self.x))))
        z, mass = nodes[index], (masses / masses.sum())[index].prod(axis=1)
        slopes = self.gradient(self.x + self.sigma * z)
        return np.array([mass @ slopes, mass @ (slopes * z)])


def errors_in_standard_errors(f, generations=1500, keep=None, **options):
    opt = GaussianES(f.x, f.sigma, shaping="none", step=None, seed=0, **options)
    estimates = []
    for _ in range(generations):
        batch = opt.ask()
        values = f(np.asarray(batch))
        opt.tell(batch, values if keep is None else keep(values))
        estimates.append([opt.gradient, opt.sigma_gradient])
    error = np.mean(estimates, axis=0) - f.smoothed_gradients()
    return np.abs(error / np.std(estimates, axis=0) * generations**0.5).max(axis=1)


@pytest.mark.parametrize("antithetic", [False, True])
@pytest.mark.parametrize("orthogonal", [False, True])
@settings(max_examples=5)
@given(
    st.integers(1, 4),
    st.integers(0, 999),
    st.sampled_from([2, 4, 10]),
    st.booleans(),
    st.booleans(),
)
def test_mean_and_spread_are_unbiased(
    antithetic, orthogonal, dim, seed, popsize, baseline, maximize
):
    options = {"antithetic": antithetic, "orthogonal": orthogonal, "baseline": baseline}
    errors = errors_in_standard_errors(
        Quartic(dim, seed), popsize=popsize, maximize=maximize, **options
    )
    assert (errors < 5).all()


def baseline_including_the_sample(algorithm, generation):
    returns = -generation.losses
    return np.tile((returns - returns.mean()) / len(returns), (2, 1))


@pytest.mark.parametrize("antithetic", [False, True])
def test_a_baseline_that_includes_the_sample_is_caught(antithetic, monkeypatch):
    monkeypatch.setattr(ScoreFunction, "_value_weights", baseline_including_the_sample)
    options = {"popsize": 2, "orthogonal": False, "antithetic": antithetic}
    mean, spread = errors_in_standard_errors(Quartic(2, 1), 4000, **options)
    assert (mean < 5) == antithetic  # pairs cancel it for the mean only
    assert spread > 5


def test_orthogonal_directions_of_fixed_length_are_caught(monkeypatch):
    def fixed_length(sets, orthogonalize=population._orthogonalize):
        orthogonalize(sets)
        sets *= sets.shape[-1] ** 0.5 / np.linalg.norm(sets, axis=-1, keepdims=True)

    monkeypatch.setattr(population, "_orthogonalize", fixed_length)
    assert errors_in_standard_errors(Quartic(2, 1), popsize=4)[0] > 5


def test_dropping_the_slowest_results_is_caught():
    def slowest_dropped(values):
        return np.where(values < values.max(), values, np.nan)

    options = {"popsize": 4, "antithetic": False, "keep": slowest_dropped}
    assert errors_in_standard_errors(Quartic(2, 1), **options)[0] > 5


def difference_estimate(f, **options):
    opt = FiniteDifference(f.x, step=None, **options)
    batch = opt.ask()
    opt.tell(batch, f(np.asarray(batch)))
    return opt.gradient, len(batch)


@pytest.mark.parametrize(("scheme", "order"), [("forward", 1), ("central", 2)])
@given(st.integers(2, 5), st.integers(0, 999), st.booleans())
@settings(max_examples=30)
def test_differences_have_their_order(scheme, order, dim, seed, at_bound):
    f, errors = Quartic(dim, seed), []
    bounds = [(None, x) for x in f.x] if at_bound else None
    for epsilon in 1e-3, 5e-4:
        gradient, count = difference_estimate(f, scheme=scheme, epsilon=epsilon, bounds=bounds)
        errors.append(np.linalg.norm(gradient - f.gradient(f.x)))
    assert count == 1 + order * dim
    assert np.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.15)


def test_spsa_averages_to_the_gradient():
    f = Quartic(3, 0)
    found = {tuple(difference_estimate(f, scheme="spsa", seed=s)[0].round(6)) for s in range(40)}
    assert len(found) == 4  # one for each pair of opposite sign patterns
    assert np.allclose(np.mean(list(found), axis=0), f.gradient(f.x), atol=1e-5)


def test_the_gradient_is_in_the_users_coordinates():
    opt = FiniteDifference({"a": Float(1, 100, log=True, start=10)}, maximize=True)
    run(opt, lambda x: x["a"] ** 2, generations=1)
    assert opt.gradient["a"] == pytest.approx(20, rel=1e-5)


@pytest.mark.parametrize("variant", ["fd", "es"])
def test_users_can_take_their_own_steps(variant):
    opt = make(variant, np.zeros((2, 2)), step=None, **{"es": {"shaping": "none"}}.get(variant, {}))
    for _ in range(60):
        before = opt.x
        run(opt, sphere, generations=1)
        assert np.array_equal(opt.x, before)
        opt.x = before - 0.1 * opt.gradient
    assert np.allclose(opt.x, 1, atol=1e-3)
    opt.ask(1)
    with pytest.raises(RuntimeError, match="between generations"):
        opt.x = before


@pytest.mark.parametrize("step", [SGD(0.1), Momentum(0.02), Adam(), Normalized(), "adam", 0.1])
@pytest.mark.parametrize("variant", ["fd", "es"])
def test_every_step_rule_serves_every_method(variant, step):
    opt = make(variant, step=step, **{"es": {"shaping": "none"}}.get(variant, {}))
    run(opt, sphere, generations=300)
    assert sphere(opt.x) < 1e-4


@pytest.mark.parametrize("variant", ["cmaes", "limited", "diagonal", "cem", "es"])
@given(st.floats(-50, 50), st.floats(0.01, 100))
@settings(max_examples=5)
def test_ranking_methods_ignore_monotone_changes_shifts_and_scales(variant, shift, scale):
    x0 = np.array([0.3, -0.7, 2.0])
    plain, changed = make(variant, x0, sigma=1), make(variant, x0 * scale + shift, sigma=scale)
    run(plain, generations=15)
    run(changed, lambda x: np.log1p(rosenbrock((x - shift) / scale)) - 7, generations=15)
    assert np.allclose((changed.x - shift) / scale, plain.x, atol=1e-6)
