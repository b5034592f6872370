"""Noise is found, and what is reported under it is calibrated."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from loops import PARAMETER_METHODS, make, run

import asktell
from asktell.core import limits

START = np.array([1.0, -1.0, 1.5])


def bowl(x):
    return float(x @ x)


def chance_of_loss(x):
    return 0.9 - 0.6 * np.exp(-bowl(x) / 4)


def objective(kind, seed):
    """A noisy function, and its true mean."""
    rng, calls = np.random.default_rng(seed), itertools.count()
    return {
        "gaussian": (lambda x: bowl(x) + rng.normal(), bowl),
        "binary": (lambda x: float(rng.random() < chance_of_loss(x)), chance_of_loss),
        "failing": (lambda x: np.nan if rng.random() < 0.3 else bowl(x) + rng.normal(), bowl),
        "rare luck": (lambda x: bowl(x) - 5 * (rng.random() < 0.05), lambda x: bowl(x) - 0.25),
        "late": (lambda x: bowl(x) + (next(calls) >= 50) * rng.normal(), bowl),
        "offset": (lambda x: 1e10 + bowl(x) + rng.normal(), lambda x: 1e10 + bowl(x)),
    }[kind]


def errors(kind, seeds, **options):
    """Each run's result, the error of its value, and that in standard errors."""
    results, misses = [], []
    for seed in range(seeds):
        f, mean = objective(kind, seed)
        results.append(asktell.minimize(f, START, seed=seed, **options))
        misses.append(results[-1].value - mean(results[-1].x))
    assert all(result.standard_error is not None for result in results)
    misses = np.array(misses)
    return results, misses, misses / [result.standard_error for result in results]


HIDDEN_NOISE = ["binary", "failing", "rare luck", "late", "offset"]


@pytest.mark.parametrize("kind", HIDDEN_NOISE)
def test_undeclared_noise_is_found_and_its_value_is_covered(kind):
    _, _, scores = errors(kind, 20, method="cmaes", budget=450)
    assert np.mean(np.abs(scores) <= 2) >= 0.9


def test_the_default_method_covers_undeclared_noise_too():
    """Its runs are slow, so the kinds share one count. Any that it did not cover would show."""
    scores = [errors(kind, 6, budget=450)[2] for kind in HIDDEN_NOISE]
    assert np.mean(np.abs(scores) <= 2) >= 0.9


@pytest.mark.parametrize("variant", PARAMETER_METHODS)
def test_no_method_reports_its_luckiest_sample(variant):
    f, mean = objective("gaussian", 0)
    result = run(make(variant, START, budget=50), f)
    assert abs(result.value - mean(result.x)) < 3 * result.standard_error
    assert any("noisy" in note for note in result.notes)


ENDINGS = {
    "budget spent": {"budget": 100},
    "target reached": {"target": 1.5},
    "stalled": {"patience": 30},
    "stopped by the callback": {"callback": lambda so_far: so_far.value < 3},
    "time limit reached": {"max_time": 60},
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_values_are_unbiased_and_covered_however_the_run_ends(ending, monkeypatch):
    seconds = itertools.count(1)
    monkeypatch.setattr(limits, "time", SimpleNamespace(monotonic=lambda: next(seconds)))
    results, misses, scores = errors("gaussian", 80, method="cmaes", noisy=True, **ENDINGS[ending])
    assert all(result.stop_reason.startswith(ending) for result in results)
    assert np.mean(np.abs(scores) <= 2) >= 0.9
    assert np.std(scores) > 0.5  # so the errors are not just inflated
    assert abs(misses.mean()) < 3 * misses.std() / len(misses) ** 0.5


def test_a_value_between_measurements_is_covered_too():
    covered = []
    for seed in range(30):
        rng, opt = np.random.default_rng(seed), make("cmaes", np.zeros(30), noisy=True, seed=seed)
        result = run(opt, lambda x, rng=rng: bowl(x) + rng.normal(), generations=5)
        covered.append(abs(result.value - bowl(result.x)) <= 2 * result.standard_error)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(("kind", "target"), [("gaussian", -0.02), ("binary", 0.29)])
def test_a_target_just_out_of_reach_is_seldom_confirmed(kind, target):
    results, _, _ = errors(kind, 40, method="cmaes", budget=1000, target=target)
    assert sum(result.stop_reason == "target reached" for result in results) <= 2


def test_luck_does_not_reach_a_target():
    results = [run(make("auto", START, budget=450, target=0), objective("binary", 1)[0])]
    results.append(run(make("es", START, budget=450, target=-2), objective("rare luck", 1)[0]))
    assert [result.stop_reason for result in results] == ["budget spent"] * 2


@pytest.mark.parametrize("variant", ["auto", "cmaes", "fd", "random"])
def test_an_exact_objective_pays_little_and_is_not_called_noisy(variant):
    seen, jitter = [], itertools.cycle([1, 1 + 2e-16])

    def rugged(x):
        seen.append(tuple(x))
        return (1 + bowl(x) + np.cos(7 * x.prod())) * next(jitter) + 1

    opt = make(variant, START, budget=1000, restarts="ipop")
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, [rugged(x) for x in batch])
    assert opt.result.standard_error is None
    assert seen[-1] == tuple(opt.result.x)
    assert len(set(seen)) > 900


@pytest.mark.parametrize("variant", PARAMETER_METHODS)
@pytest.mark.parametrize("budget", [1, 2, 5])
def test_a_noisy_run_of_a_few_evaluations_has_a_value(variant, budget):
    opt = make(variant, START, budget=budget, noisy=True, guesses=[2 * START])
    result = run(opt, objective("gaussian", 0)[0])
    assert np.isfinite(result.value)
    assert result.standard_error > 0


def constrained(f, constraints, x0, seeds, **options):
    return [
        asktell.minimize(f, x0, constraints=constraints, seed=seed, **options)
        for seed in range(seeds)
    ]


def test_under_constraints_more_budget_gives_a_better_estimate():
    f, excess = objective("gaussian", 0)[0], []
    for budget in 1000, 10_000:
        options = {"method": "cmaes", "noisy": True, "budget": budget}
        results = constrained(f, lambda x: 1 - x[0], [2, 1, 1], 3, **options)
        assert all(result.feasible and result.x[0] >= 1 for result in results)
        excess.append(np.mean([bowl(result.x) - 1 for result in results]))
    assert excess[1] < min(excess[0], 0.03)


@pytest.mark.parametrize("method", ["auto", "cmaes", "es"])
def test_a_noisy_constraint_holds_in_the_mean(method):
    rng = np.random.default_rng(0)
    results = constrained(
        bowl, lambda x: 1 - x[0] + rng.normal(0, 0.1), [2, 1, 1], 6, method=method, budget=800
    )
    for result in results:
        assert result.feasible
        assert 1 <= result.x[0] < 1.25
        assert result.constraints[0] == pytest.approx(1 - result.x[0], abs=0.06)


@pytest.mark.parametrize("method", ["auto", "cmaes", "cem", "random"])
@pytest.mark.parametrize("noise", [0, 0.1])
def test_a_feasible_start_is_never_lost_to_an_equality(method, noise):
    rng, curve = np.random.default_rng(0), {"type": "eq", "fun": lambda x: x[0] * x[1] - 1}
    options = {"method": method, "budget": 600, "noisy": noise > 0}
    (result,) = constrained(
        lambda x: bowl(x) + noise * rng.normal(), curve, [4, 0.25, 1], 1, **options
    )
    assert result.feasible
    assert abs(result.x[0] * result.x[1] - 1) <= 1e-6
    assert bowl(result.x) <= (2.2 if noise and method != "random" else 17.0625)


@pytest.mark.parametrize(
    ("deviation", "kind", "offset", "is_noisy"),
    [
        (2e-7, np.float32, 0, False),
        (1e-2, np.float32, 0, True),
        (2e-7, float, 0, True),
        (1e-6, round, 1e6, True),
    ],
)
def test_rounding_in_single_precision_is_no_noise(deviation, kind, offset, is_noisy):
    rng = np.random.default_rng(0)
    result = asktell.minimize(
        lambda x: kind((offset + 1 + x @ x) * rng.normal(1, deviation)),
        np.ones(5),
        method="cmaes",
        budget=300,
        seed=0,
    )
    assert (result.standard_error is not None) == is_noisy
