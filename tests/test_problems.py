"""Named spaces, constraints, noise, restarts, warm starts and limits, for every method."""

import time

import numpy as np
import pytest
from loops import LEARNERS, PARAMETER_METHODS, make, run, sphere

import asktell
from asktell import Choice, Float, Int

every_learner = pytest.mark.parametrize("variant", LEARNERS)
every_method = pytest.mark.parametrize("variant", PARAMETER_METHODS)
SPACE = {
    "rate": Float(1e-5, 1e-1, log=True),
    "layers": Int(1, 8),
    "width": Int(4, 1024, log=True),
    "act": Choice(["relu", "tanh", None, (1, 2), "gelu"]),
    "fixed": Float(2, 2),
}


def tuning_loss(x):
    assert [type(x[name]) for name in ("rate", "layers", "width")] == [float, int, int]
    assert 1e-5 <= x["rate"] <= 1e-1
    assert (1 <= x["layers"] <= 8, 4 <= x["width"] <= 1024, x["fixed"]) == (True, True, 2)
    sizes = (x["layers"] - 7) ** 2 + np.log(x["width"] / 20) ** 2
    return (np.log10(x["rate"]) + 4) ** 2 + sizes + (x["act"] != "gelu")


@every_method
def test_a_named_space_gives_plain_values_and_saves(variant, tmp_path):
    opt = make(variant, SPACE, budget=60)
    result = run(opt, tuning_loss)
    assert tuning_loss(result.x) == result.value
    opt.save(tmp_path / "state")
    assert asktell.load(tmp_path / "state").result.x == result.x


@every_learner
def test_a_named_space_is_solved(variant):
    x = run(make(variant, SPACE, budget=8000, target=1e-6), tuning_loss).x
    assert (x["layers"], x["width"], x["act"]) == (7, 20, "gelu")


@every_learner
def test_no_binary_variable_freezes(variant):
    space = {f"b{i}": Int(0, 1) for i in range(10)} | {f"x{i}": Float(-3, 3) for i in range(10)}
    weights = np.append(np.full(10, 1e-3), np.ones(10))
    opt = make(variant, space, budget=40_000, target=1e-4)
    assert run(opt, lambda x: weights @ (np.array(list(x.values())) - 1) ** 2).value <= 1e-4


def test_random_search_is_uniform_over_whole_numbers_and_choices():
    rows = np.asarray(make("random", {"n": Int(0, 3), "c": Choice(list("abcd"))}).ask(8000))
    for column in rows.T:
        assert np.allclose(np.bincount(column.astype(int)), 2000, atol=170)


def test_grid_search_visits_every_point_once():
    seen = []
    space = {"a": Float(0, 1), "n": Int(1, 2), "c": Choice(list("xyz"))}
    result = run(make("grid", space, levels=5), lambda x: seen.append(tuple(x.values())) or x["a"])
    assert set(seen[30:]) == {tuple(result.x.values())}  # the test for noise
    assert sorted(seen[:30]) == [(a / 4, n, c) for a in range(5) for n in (1, 2) for c in "xyz"]
    assert result.stop_reason == "the whole grid was searched"


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Float(2, 1), "low <= high"),
        (lambda: Float(0, 1, log=True), "low > 0"),
        (lambda: Float(0), "both bounds, or a start"),
        (lambda: Int(0.5, 3), "whole number"),
        (lambda: Choice([]), "at least one"),
        (lambda: Choice("abc"), "list of options"),
        (lambda: asktell.CMAES({"a": (0, 1)}), "'a' must be a Float"),
        (lambda: asktell.CMAES(SPACE, bounds=(0, 1)), "its own bounds"),
        (lambda: asktell.CMAES(SPACE, guesses=[{"rte": 1}]), "did you mean 'rate'"),
        (lambda: asktell.CMAES([0, 0], sigma=[1, 2, 3]), "1 or 2 numbers"),
        (lambda: asktell.CMAES([0, 0], sigma=0), "positive"),
        (lambda: asktell.CMAES([0, 0], budget=2.5), "whole number"),
    ],
)
def test_bad_descriptions_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def run_constrained(opt, constraints):
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, [sphere(x) for x in batch], [constraints(x) for x in batch])
    return opt.result


@every_learner
def test_constraints_from_an_infeasible_start(variant):
    def constraints(x):
        return [x @ x - 1, x[0] - 0.2, -x[1] - 5]

    result = run_constrained(make(variant, [2.0, 2.0, 2.0], budget=6000), constraints)
    assert result.feasible
    assert max(constraints(result.x)) <= 0
    assert result.value == pytest.approx(sphere([0.2, 0.48**0.5, 0.48**0.5]), abs=2e-3)


@every_method
def test_nothing_feasible_is_said(variant):
    result = run_constrained(make(variant, budget=100, target=1e9), lambda x: 1 + x @ x)
    assert not result.feasible
    assert "nothing feasible" in result.stop_reason


def test_constraints_cannot_be_dropped_midway():
    opt = make("cmaes")
    batch = opt.ask()
    opt.tell(batch[:1], [1.0], [[0.0, 0.0]])
    for constraints in None, [[0.0]]:
        with pytest.raises(ValueError, match="earlier results"):
            opt.tell(batch[1:2], [1.0], constraints)


@pytest.mark.parametrize(
    ("variant", "noisy"), [("auto", False), *((variant, True) for variant in LEARNERS)]
)
def test_noise_gets_an_honest_estimate(variant, noisy):
    noise = np.random.default_rng(1)
    opt = make(variant, np.full(4, 3.0), budget=4000, target=-0.5, noisy=noisy)
    result = run(opt, lambda x: sphere(x) + noise.normal())
    assert result.stop_reason == "budget spent"  # only luck passes this target
    assert sphere(result.x) < 0.3
    assert 0.03 < result.standard_error < 0.15
    assert abs(result.value - sphere(result.x)) < 4 * result.standard_error


@every_learner
def test_a_noisy_target_is_confirmed(variant):
    noise = np.random.default_rng(2)
    opt = make(variant, np.full(4, 3.0), budget=20_000, target=1.0, noisy=True)
    result = run(opt, lambda x: sphere(x) + noise.normal())
    assert result.stop_reason == "target reached"
    assert sphere(result.x) < 1


def test_a_noisy_recommendation_is_feasible():
    noise, opt = np.random.default_rng(3), make("auto", budget=3000, noisy=True)
    while not opt.stop_reason:
        rows = np.asarray(batch := opt.ask())
        opt.tell(batch, [sphere(x) + 0.1 * noise.normal() for x in rows], rows[:, 0])
    assert opt.result.feasible
    assert -0.3 < opt.result.x[0] <= 0


def test_seeds_are_shared_where_they_cut_variance():
    assert len(set(make("fd", noisy=True).ask().seeds)) == 1
    seeds = make("es").ask().seeds
    assert seeds[::2] == seeds[1::2]
    assert len(set(seeds)) == len(seeds) // 2
    assert len(set(make("reinforce").ask().seeds)) == 4


@pytest.mark.parametrize("variant", ["cmaes", "cem", "es", "fd"])
@pytest.mark.parametrize("restarts", ["ipop", "bipop"])
def test_restarts_leave_a_local_optimum(variant, restarts):
    def two_wells(x):
        return min(1e3 * sphere(x) + 1, 1e3 * sphere(x + 0.2))

    options = {"x0": [0.99], "sigma": 0.1, "budget": 50_000, "target": 1e-6}
    runs = ({**options, "seed": seed} for seed in range(20))
    trapped = next(o for o in runs if run(make(variant, **o), two_wells).value >= 1)
    result = run(make(variant, restarts=restarts, **trapped), two_wells)
    assert result.value <= 1e-6
    assert "restart" in result.notes[0]


def test_ipop_doubles_the_population():
    opt = make("cmaes", popsize=6, restarts=2)
    assert len(run(opt, lambda x: 1.0).notes) == 2
    assert opt.popsize == 24


@every_learner
def test_warm_starts_begin_at_the_best_and_never_report_its_old_value(variant):
    earlier = [([50, 50, 50], 3.0), ([1.1, 1, 1], -99.0)]
    for options in {"guesses": [[9, 9, 9], [1.1, 1, 1]]}, {"warm_start": earlier}:
        opt = make(variant, [30.0, 30.0, 30.0], **options)
        result = run(opt, sphere, generations=1)
        assert np.allclose(opt.x, [1.1, 1, 1])
        assert result.value == pytest.approx(0.01)
    assert run(make(variant, warm_start=result), sphere, generations=1).value == result.value


def test_limits_on_time_and_on_stalled_progress():
    assert run(make("random", max_time=0.02), lambda x: time.sleep(1e-3) or 1).stop_reason == (
        "time limit reached"
    )
    result = run(make("random", patience=100, popsize=1), lambda x: 1)
    assert (result.evaluations, result.stop_reason[:7]) == (101 + 24, "stalled")  # and a noise test


@pytest.mark.parametrize("variant", ["auto", "cmaes", "cem", "es"])
def test_late_results_do_not_corrupt_the_asynchronous_mode(variant):
    opt, luck = (
        make(
            variant,
            asynchronous=True,
            **{"auto": {"without": "descent"}}.get(variant, {}),
            budget=20_000,
            target=1e-8,
        ),
        np.random.default_rng(0),
    )
    run(opt, sphere, generations=4)
    straggler = opt.ask(60)[-1:]
    opt.tell(opt.pending[:-1], [sphere(x) for x in opt.pending[:-1]])
    running = [opt.ask(1) for _ in range(8)]
    while not opt.stop_reason:
        batch = running.pop(luck.integers(8))
        opt.tell(batch, [sphere(x) for x in batch])
        running.append(opt.ask(1))
        if straggler and (opt.result.value < 1e-3 or not any(running)):
            opt.tell(straggler, [sphere(straggler[0])])
            straggler = None
    assert opt.stop_reason == "target reached"


def test_a_noisy_run_has_a_value_from_its_first_results_and_across_restarts():
    opt = make("cmaes", noisy=True, restarts=2)
    opt.tell(opt.ask(2), [1.0, 3.0])
    assert opt.result.value == 2
    while not opt.stop_reason:
        assert run(opt, lambda x: 2.0, generations=1).value == pytest.approx(2)
    assert len(opt.result.notes) == 2


def test_a_noisy_recommendation_is_feasible_before_the_first_generation_ends():
    opt = make("cmaes", [1.0, 1.0], sigma=2, noisy=True, popsize=20)
    rows = np.asarray(batch := opt.ask(15))
    opt.tell(batch, rows[:, 1], constraints=rows[:, 0])
    assert opt.result.feasible
    assert opt.result.x[0] <= 0


@every_method
def test_a_point_that_was_not_asked_counts_for_the_result(variant):
    opt = make(variant, SPACE, budget=40)
    first = opt.ask(1)
    x = {"rate": 1e-4, "layers": 7, "width": 20, "act": "gelu", "fixed": 2}
    for wrong in x | {"layers": 9}, x | {"fixed": 3}:
        with pytest.raises(ValueError, match="must be a number from"):
            opt.add(wrong, 0.0)
    assert opt.add(x, tuning_loss(x)) == 1
    opt.tell(first, [tuning_loss(first[0])])
    rest = opt.ask()
    assert ([*first.ids, 1, *rest.ids])[: 2 + len(rest)] == list(range(2 + len(rest)))
    assert opt.pending.ids == rest.ids
    opt.tell(rest, [tuning_loss(point) for point in rest])
    result = run(opt, tuning_loss)
    assert (result.x, result.evaluations <= 40) == (x, True)


@every_learner
def test_a_run_that_failures_stopped_can_be_reopened(variant):
    opt = make(variant, budget=20_000, target=1e-8)
    run(opt, sphere, generations=1)
    assert run(opt, lambda x: np.nan).value > 1e-8
    opt.reopen()
    assert run(opt, sphere).stop_reason == "target reached"
