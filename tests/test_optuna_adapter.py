import math
import pickle

import pytest

optuna = pytest.importorskip("optuna")
from asktell.adapters.optuna import Sampler  # noqa: E402
from asktell.adapters.optuna_space import LearnedSpace  # noqa: E402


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


@pytest.mark.parametrize("first_constrained", [0, 10])
@pytest.mark.parametrize("method", ["auto", "cmaes"])
def test_constraints_are_used(method, first_constrained):
    def constrained(trial):
        value = parabola(trial)
        if trial.number >= first_constrained:
            trial.set_constraint("x", trial.params["x"] + 6)
            if trial.params["y"] > -8:
                trial.set_constraint("y", trial.params["y"] + 3)
        return value

    study = run(constrained, 200, method=method, budget=200)
    late = study.trials[first_constrained:]
    assert min(t.value for t in late if max(t.constraints.values()) <= 0) < 1.05 * (8**2 + 5**2)


@pytest.mark.parametrize("fate", ["never told", "failed in storage"])
@pytest.mark.parametrize("method", ["cmaes", "fd"])
def test_learning_goes_on_past_a_trial_that_the_sampler_never_hears_of(method, fate):
    storage = optuna.storages.InMemoryStorage()
    study = optuna.create_study(storage=storage, sampler=Sampler(method, seed=0))
    study_id = storage.get_study_id_from_name(study.study_name)
    for number in range(200):
        trial = study.ask()
        value = parabola(trial)
        if number % 30 != 4:
            study.tell(trial, value)
        elif fate == "failed in storage":
            trial_id = storage.get_trial_id_from_study_id_trial_number(study_id, number)
            storage.set_trial_state_values(trial_id, optuna.trial.TrialState.FAIL)
    assert study.best_value < 1e-3


@pytest.mark.parametrize("given", [{"x": -7.0, "y": 7.0}, {"x": -7.0}], ids=["whole", "in part"])
@pytest.mark.parametrize("method", ["auto", "cmaes"])
def test_a_trial_enqueued_in_mid_run_is_used(method, given):
    def with_a_narrow_valley(trial):
        value, x = parabola(trial), trial.params["x"]
        return value if abs(x + 7) > 0.2 else (x + 6.9) ** 2 + abs(trial.params["y"]) - 100

    study = optuna.create_study(sampler=Sampler(method, seed=0, sigma=0.3))
    study.optimize(with_a_narrow_valley, 40)
    assert study.best_value >= 0
    study.enqueue_trial(given)
    study.optimize(with_a_narrow_valley, 60)
    assert study.best_value < study.trials[40].value < 0


def test_samplers_with_one_seed_on_one_study_do_not_repeat_each_other():
    storage = optuna.storages.InMemoryStorage()
    shared = {"storage": storage, "study_name": "shared", "load_if_exists": True}
    studies = [optuna.create_study(sampler=Sampler("cmaes", seed=0), **shared) for _ in range(2)]
    for study in studies * 15:
        study.optimize(parabola, 1)
    assert len({trial.params["x"] for trial in study.trials[10:]}) == 20


def test_under_hyperband_and_with_a_value_between_steps():
    def reporting(trial):
        value = parabola(trial) + trial.suggest_int("n", 0, 8, step=2)
        trial.report(value, 0)
        trial.should_prune()
        return value

    pruner = optuna.pruners.HyperbandPruner(max_resource=9)
    study = optuna.create_study(study_name="a", sampler=Sampler("cmaes", seed=0), pruner=pruner)
    study.optimize(reporting, 20)
    study.enqueue_trial({"n": 3})
    with pytest.warns(UserWarning, match="out of range"):
        study.optimize(reporting, 180)
    assert study.best_value < 0.1


def test_several_objectives_with_their_directions_failures_and_added_trials():
    def trade_off(trial):
        x, y = trial.suggest_float("x", -2, 3), trial.suggest_float("y", -2, 2)
        return x**2 + y**2 / (x < 2.5), -((x - 1) ** 2) - y**2

    study = optuna.create_study(
        sampler=Sampler(seed=0, budget=50), directions=["minimize", "maximize"]
    )
    study.optimize(trade_off, 10, catch=[ZeroDivisionError])
    study.enqueue_trial({"x": 2.9, "y": 1.0})
    study.enqueue_trial({"x": 0.5, "y": 0.0})
    study.optimize(trade_off, 40, catch=[ZeroDivisionError])
    on_front = [t.params["x"] for t in study.best_trials if abs(t.params["y"]) < 0.05]
    assert len(on_front) > 20 and min(on_front) < 0.1 and max(on_front) > 0.9


def test_a_method_for_one_objective_is_refused_at_the_first_suggestion():
    study = optuna.create_study(sampler=Sampler("cmaes"), directions=["minimize"] * 2)
    with pytest.raises(ValueError, match="seeks one best point"):
        study.ask().suggest_float("x", 0, 1)


def branching(trial):
    """The least value, 0, needs all six parameters of one branch."""
    model = trial.suggest_categorical("model", ["tree", "net", "svm"])
    if model == "tree":
        return 1 + abs(trial.suggest_int("depth", 1, 20) - 7) / 10
    if model == "svm":
        if trial.suggest_categorical("kernel", ["linear", "rbf"]) == "linear":
            return 3.0
        return 1 + math.log10(trial.suggest_float("gamma", 1e-4, 1, log=True)) ** 2
    layers = trial.suggest_int("layers", 1, 4)
    shares = [trial.suggest_float(f"share{i}", 0, 1) for i in range(layers)]
    return (4 - layers) / 8 + sum((share - 0.7) ** 2 for share in shares)


def test_conditions_are_learned_from_the_trials():
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
    study.optimize(branching, 60)
    whens = {name: kind.when for name, kind in LearnedSpace(study.trials, ()).variables.items()}
    assert whens == {
        "model": None,
        "depth": {"model": [0]},
        "layers": {"model": [1]},
        "share0": {"model": [1]},
        **{f"share{i}": {"layers": list(range(i + 1, 5))} for i in (1, 2, 3)},
        "kernel": {"model": [2]},
        "gamma": {"kernel": [1]},
    }


def test_conditional_parameters_are_searched():
    assert run(branching, 100, budget=100).best_value < 0.01


def test_a_parameter_whose_range_or_existence_follows_from_a_real_one():
    def nested(trial):
        high = trial.suggest_float("high", 1, 9)
        low = trial.suggest_float("low", 0, high)
        extra = trial.suggest_float("extra", -5, 5) if high > 3 else 5
        return (high - 6) ** 2 + (low - 2) ** 2 + (extra - 1) ** 2

    assert run(nested, 250, method="cmaes").best_value < 1e-2


@pytest.mark.filterwarnings("ignore:PartialFixedSampler")
def test_a_range_that_is_replaced_and_a_parameter_that_is_held():
    def narrow(trial):
        return (trial.suggest_float("x", 7, 7.01) - 7.002) ** 2 + trial.suggest_float("y", -9, 9)

    study = run(parabola, 10, method="cmaes")
    study.sampler = optuna.samplers.PartialFixedSampler({"y": -9}, Sampler("cmaes", seed=0))
    study.optimize(narrow, 80)
    assert study.best_params["x"] == pytest.approx(7.002, abs=2e-5)
