import math
import pickle

import pytest

optuna = pytest.importorskip("optuna")
cases = pytest.importorskip("optuna.testing.pytest_samplers")
from asktell.adapters.optuna import Sampler  # noqa: E402


class TestOptunasOwn(
    cases.BasicSamplerTestCase, cases.RelativeSamplerTestCase, cases.SingleOnlySamplerTestCase
):
    @pytest.fixture(params=["auto", "fd"])
    def sampler(self, request):
        return lambda: Sampler(request.param, seed=0)


def objective(trial):
    rate = trial.suggest_float("rate", 1e-6, 1, log=True)
    width = trial.suggest_int("width", 10, 100, step=10)
    share = trial.suggest_float("share", 0, 1, step=0.1)
    kind = trial.suggest_categorical("kind", [None, "a", 2.5])
    return math.log10(rate / 1e-4) ** 2 + abs(width - 30) / 10 + abs(share - 0.3) + (kind != "a")


def run(function, trials, direction="minimize", jobs=1, **options):
    study = optuna.create_study(sampler=Sampler(seed=0, **options), direction=direction)
    study.optimize(function, trials, n_jobs=jobs, catch=[ZeroDivisionError])
    return study


@pytest.mark.parametrize("method", ["auto", "cmaes"])
def test_finds_the_optimum_in_either_direction(method):
    low = run(objective, 150, method=method, budget=150)
    high = run(lambda trial: -objective(trial), 150, "maximize", method=method, budget=150)
    assert low.best_value < 0.2
    assert [t.params for t in low.trials] == [t.params for t in high.trials]


def parabola(trial):
    return sum((trial.suggest_float(name, -9, 9) - 2) ** 2 for name in "xy")


def test_goes_on_past_failed_and_pruned_trials_and_past_its_budget():
    def flaky(trial):
        value = parabola(trial)
        if trial.number % 11 == 5:
            raise optuna.TrialPruned
        return value / (trial.number % 13 != 7)

    assert run(flaky, 250, method="cmaes", budget=20).best_value < 1e-3


def test_learns_with_threads():
    assert run(parabola, 300, jobs=4, workers=4, method="cmaes").best_value < 1e-2


def test_a_new_sampler_starts_from_the_finished_trials():
    study = optuna.create_study(sampler=Sampler("cmaes", seed=0, sigma=0.01))
    for x in (-8, 2.1, 20):  # the last lies outside the range
        study.enqueue_trial({"x": x, "y": 2.1})
    with pytest.warns(UserWarning, match="out of range"):
        study.optimize(parabola, 12)
    assert study.trials[-1].value < 0.1


def test_pickles_and_serves_a_second_study():
    study = run(parabola, 15, method="cmaes")
    twin = pickle.loads(pickle.dumps(study))
    assert parabola(twin.ask()) == parabola(study.ask())
    other = optuna.create_study(sampler=study.sampler, direction="maximize")
    other.optimize(lambda trial: -parabola(trial), 200)
    assert other.best_value > -1e-2
