"""What every optimizer keeps of its evaluations, and what it takes from elsewhere."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import Bounds

import asktell
from asktell import Choice, Float, Int, Study
from asktell.methods import create

METHODS = [
    name for name in asktell.methods.METHODS if not asktell.method_class(name).learns_from_episodes
]
LAB = {"heat": Float(20, 90), "value": Int(1, 9), "salt": Choice(["007", "KCl", (1, 2)])}
BOX = [(-4, 4)] * 2


def bowl(x):
    return float((x[0] - 1) ** 2 + 2 * (x[1] + 0.5) ** 2)


def loss(x):
    return ((x["heat"] - 61) / 10) ** 2 + abs(x["value"] - 7) + 2 * (x["salt"] != (1, 2))


def frame(result):
    return pd.DataFrame(result.trials)


@pytest.mark.parametrize("method", METHODS)
def test_trials_are_the_calls_and_agree_with_the_history(method, tmp_path):
    calls = []

    def f(x):
        calls.append([math.nan if x[0] > 3 else -bowl(x), x[1], *x])
        return calls[-1][0]

    options = {"method": method, "budget": 60, "seed": 0, "checkpoint": tmp_path / "run.db"}
    result = asktell.maximize(f, bounds=BOX, constraints=lambda x: x[1], **options)
    table = frame(result)
    assert list(table) == ["candidate", "value", "constraint0", "x0", "x1"]
    np.testing.assert_equal(table[["value", "x0", "x1"]].to_numpy(), np.array(calls)[:, [0, 2, 3]])
    history = pd.DataFrame(asktell.read_history(tmp_path / "run.db"))
    pd.testing.assert_frame_equal(table, history[list(table)])
    pd.testing.assert_frame_equal(frame(pickle.loads(pickle.dumps(result))), table)


def test_a_named_space_has_a_column_a_variable():
    result = asktell.minimize(loss, LAB, budget=20, seed=0)
    table = frame(result)
    assert list(table) == ["candidate", "value", "heat", "x_value", "salt"]
    best = table.loc[table["value"].idxmin()]
    assert [best["heat"], best["x_value"], best["salt"]] == list(result.x.values())
    assert table["x_value"].dtype == np.int64
    assert frame(asktell.Auto(LAB).result).shape == (0, 5)


@pytest.mark.parametrize("method", ["cmaes", "es"])
@pytest.mark.parametrize("from_the_record", [False, True])
def test_a_result_stays_as_it_was_and_a_file_keeps_the_trials(
    method, from_the_record, tmp_path, monkeypatch
):
    opt = create(method, [3, 3], seed=0)
    batch = opt.ask()
    opt.tell(batch[::-1], [bowl(x) for x in batch[::-1]])
    early = opt.result
    opt.save(tmp_path / "opt.zip")
    monkeypatch.setattr(type(opt), "state_version", type(opt).state_version + from_the_record)
    for each in opt, asktell.load(tmp_path / "opt.zip"):
        each.add([1, 1], 4.5)
        assert frame(each.result)["value"].tolist() == [*map(bowl, batch), 4.5]
    assert early.trials["candidate"].tolist() == batch.ids


@pytest.mark.parametrize(("method", "popsize"), [("cmaes", 6), ("es", 8), ("random", 5000)])
def test_a_huge_run_keeps_its_latest_evaluations(method, popsize, monkeypatch):
    monkeypatch.setattr("asktell.core.trials._MOST_NUMBERS", 400)
    opt, values = create(method, [3, 3], popsize=popsize, seed=0), []
    while opt.evaluations < 2000:
        batch = opt.ask()
        values += [bowl(x) for x in batch]
        opt.tell(batch, values[-len(batch) :])
    table = frame(opt.result)
    assert table["value"].tolist() == values[-100:] == [bowl(x) for x in table.to_numpy()[:, 2:]]
    assert len(pickle.dumps(opt.result._trials)) < 50_000


def test_variables_are_left_out_above_ten_thousand():
    opt = asktell.GaussianES(np.zeros(10_001), popsize=4)
    opt.tell(opt.ask(), [1, 2, 3, 4])
    assert list(opt.result.trials) == ["candidate", "value"]


def test_broken_constraints_are_named():
    constraints = [lambda x: -1.0, lambda x: 2.0]
    result = asktell.minimize(bowl, [0, 0], constraints=constraints, budget=20, seed=0)
    assert result.broken == {"constraint1": 2.0}
    assert "broken=['constraint1']" in repr(result)


@pytest.mark.parametrize("method", METHODS)
def test_add_works_before_between_and_within_generations(method):
    opt, rng = create(method, None, bounds=BOX, seed=0), np.random.default_rng(0)
    for _ in range(12):
        batch = None
        for _ in range(2):
            x = rng.uniform(-4, 4, 2)
            opt.add(x, math.nan if x[0] < -3 else bowl(x))
            batch = batch or opt.ask()
        opt.tell(batch, [bowl(x) for x in batch])
    opt.add([1, -0.5], 0.0)
    assert opt.result.value == 0
    assert opt.result.trials["candidate"].tolist() == list(range(opt.evaluations))


@pytest.mark.parametrize("method", [name for name in ("auto", "model", "trust") if name in METHODS])
def test_a_model_learns_from_added_points(method):
    opt = create(method, LAB, budget=60, seed=0)
    for x in asktell.RandomSearch(LAB, popsize=50, seed=1).ask():
        opt.add(x, loss(x))
    before = opt.result.value
    while not opt.stop_reason:
        batch = opt.ask()
        opt.tell(batch, [loss(x) for x in batch])
    assert opt.result.value < before / 2


def test_warm_start_takes_a_table_or_a_study(tmp_path):
    study = Study(tmp_path / "lab.db", LAB, "random", seed=0)
    batch = study.ask(40)
    study.tell(batch[:30], [-99, math.nan, *map(loss, batch[2:30])])
    study.tell(0, loss(batch[0]), correct=True)
    result = study.result
    assert result.x["salt"] == (1, 2)
    forms = [study, tmp_path / "lab.db", str(tmp_path / "lab.db"), result.trials, study.trials]
    for earlier in [*forms, frame(result), frame(result).convert_dtypes()]:
        first = asktell.CMAES(LAB, warm_start=earlier).ask()[0]
        assert first == result.x


def test_a_table_may_have_constraints_and_rows_outside_the_space():
    table = {"x0": [9, 1, 2], "x1": [0, 0, 0], "value": [0, 1, 2], "constraint0": [0, 5, -1]}
    assert asktell.Auto(bounds=BOX, warm_start=table).ask()[0].tolist() == [2, 0]
    for change, message in [
        ({"x1": [7, 7, 7]}, "no row of warm_start lies in the space"),
        ({"x1": [0, 0]}, "one entry for each row"),
        ({"x2": [0, 0, 0]}, "more variables"),
        ({"value": [0, "1,5", 2]}, "'value' of warm_start must hold numbers"),
    ]:
        with pytest.raises(ValueError, match=message):
            asktell.Auto(bounds=BOX, warm_start=table | change)
    with pytest.raises(ValueError, match="lacks the column 'heat'"):
        asktell.Auto(LAB, warm_start=table)


@pytest.mark.parametrize(
    ("bounds", "start"),
    [
        ([(0, 2), (4, 4)], [1, 4]),
        (zip([0, 2], [2, 4]), [1, 3]),
        (Bounds([0, 2], [2, 4]), [1, 3]),
        ((0, 5), 2.5),
        ([(0, 5)], [2.5]),
        (np.tile([0, 2], (2, 3, 1)), [[1] * 3] * 2),
    ],
)
def test_without_x0_the_search_starts_in_the_middle(bounds, start):
    assert asktell.CEM(bounds=bounds).x.tolist() == start


@pytest.mark.parametrize("bounds", [None, [(0, 1), (0, None)], (0, math.inf)])
def test_x0_is_needed_without_complete_bounds(bounds):
    with pytest.raises(ValueError, match="x0 is needed"):
        asktell.minimize(bowl, bounds=bounds)
