"""A study in one process: each call on an object of its own, as if days lay between them."""

import math
import pickle
import shutil
import sqlite3
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import asktell
from asktell import BudgetExhausted, Choice, Float, Int, SavedFileError, Study

METHODS = [
    name for name in asktell.methods.METHODS if not asktell.method_class(name).learns_from_episodes
]
LAB = {"heat": Float(20, 90), "stirs": Int(1, 9), "salt": Choice(["007", "KCl", (1, 2)])}
BOX = [(-4, 4)] * 2
FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


@pytest.fixture(autouse=True)
def no_wait_for_the_disk(monkeypatch):
    """A test of power cuts is elsewhere, and thousands of waits would take minutes."""
    monkeypatch.setattr("asktell.storage.database._SYNCHRONOUS", "OFF")


def bowl(x):
    return float((x[0] - 1) ** 2 + 2 * (x[1] + 0.5) ** 2)


def loss(x):
    return ((x["heat"] - 61) / 10) ** 2 + abs(x["stirs"] - 7) + 2 * (x["salt"] != "KCl")


def run(study, f, n, rounds):
    for _ in range(rounds):
        batch = study.ask(n)
        study.tell(batch.ids, [f(x) for x in batch])


def same(table, other):
    pd.testing.assert_frame_equal(pd.DataFrame(table), pd.DataFrame(other))


@pytest.mark.parametrize("method", METHODS)
def test_opening_afresh_and_the_order_of_telling_change_nothing(method, path, tmp_path):
    kept = Study(tmp_path / "kept.db", bounds=BOX, method=method, seed=0)
    run(kept, bowl, 4, 5)
    Study(path, bounds=BOX, method=method, seed=0)
    for _ in range(5):
        batch = Study(path).ask(4)
        for i in (2, 0, 3, 1):
            Study(path).tell(batch.ids[i], bowl(batch[i]))
    same(Study(path).result.trials, kept.result.trials)
    assert kept.result.evaluations == 20


def test_asked_as_the_method_likes_it_is_the_plain_optimizer(path):
    study, opt = Study(path, [3, 3], "cmaes", seed=1), asktell.CMAES([3, 3], seed=1)
    for _ in range(6):
        batch, twin = study.ask(), opt.ask()
        assert batch.seeds == twin.seeds == study.pending.seeds
        study.tell(batch, [bowl(x) for x in batch])
        opt.tell(twin, [bowl(x) for x in twin])
    same(study.result.trials, opt.result.trials)


@pytest.mark.parametrize("method", METHODS)
def test_workers_out_of_step_all_get_candidates_and_the_search_learns(method, path):
    study, rng = (
        Study(path, [3, 3], method, bounds=BOX, seed=0, budget=150),
        np.random.default_rng(0),
    )
    out, ids = [], []
    while not study.stop_reason or out:
        while len(out) < 5 and study.remaining and not study.stop_reason:
            batch = study.ask(1)
            assert len(batch) == 1
            ids += batch.ids
            out += [batch] * (batch.ids[0] not in (1, 30))  # two never come back
        batch = out.pop(rng.integers(len(out)))
        study.tell(batch, [bowl(batch[0])])
    assert len(set(ids)) == len(ids)
    assert study.pending.ids == [1, 30]
    assert study.result.failures == 0
    assert study.result.value < (1.0 if method in ("random", "grid", "es", "cem") else 0.05)


def test_a_lost_candidate_gives_back_its_budget_and_a_late_result_counts(path):
    study = Study(path, [3, 3], "fd", budget=30, seed=0)
    lost = study.ask(1)
    while not study.stop_reason:
        run(study, bowl, 1, 1)
    assert study.result.evaluations == 30
    assert study.trials["status"] == ["lost"] + ["done"] * 30
    study.tell(lost, [-1.0])
    assert (study.result.value, study.result.evaluations) == (-1.0, 31)
    assert study.result.x.tolist() == lost[0].tolist()


def test_the_last_candidates_are_lost_by_the_clock_or_by_abandoning(path, monkeypatch):
    study = Study(path, LAB, budget=8, seed=0)
    batch = study.ask(8)
    study.tell(batch[:5], [1, 2, 3, 4, 5])
    with pytest.raises(BudgetExhausted, match="abandon the 3 that are pending"):
        study.ask(1)
    study.abandon(7)
    assert study.ask(8).ids == [8]
    later = time.time() + 3600
    monkeypatch.setattr("time.time", lambda: later)
    assert study.remaining == 3
    assert Study(path, lost_after=7200).remaining == 0
    assert Study(path, lost_after=600).ask(8).ids == [9, 10, 11]


def test_telling_is_all_or_nothing_and_may_be_repeated(path):
    study = Study(path, LAB, seed=0)
    batch, extra = study.ask(4), {"heat": 50, "stirs": 2, "salt": (1, 2)}
    call = {"ids": [0, 1, None], "results": [1.5, math.nan, 3], "x": [None, None, extra]}
    assert (study.tell(**call), study.tell(**call)) == (3, 0)
    before = path.read_bytes()
    for ids, results, more, message in [
        ([2, 99], [1, 2], {}, "no candidate with id 99"),
        ([2, 0], [1, 2], {}, "0 was already told, with the value 1.5.*correct=True"),
        ([2, 2], [1, 2], {}, "2 stands twice"),
        ([2, 3], [1], {}, "expected 2 results"),
        ([2, 3], [1, "x"], {}, "id 3"),
        ([2, 2.5], [1, 2], {}, "whole number"),
        ([2, 3], [1, 2], {"x": [None, {"heat": 91}]}, "candidate 3.*heat"),
        ([2, 3], [1, 2], {"x": [None, {"haet": 50}]}, "did you mean 'heat'"),
        ([2, 3], [1, 2], {"constraints": [[0.0], [0.0]]}, "0 constraint values"),
        (asktell.Auto(LAB).ask(1), [1], {}, "foreign"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            study.tell(ids, results, **more)
    assert path.read_bytes() == before
    assert list(study.pending) == list(batch[2:])
    table = pd.DataFrame(study.trials)
    assert table["status"].tolist() == ["done", "failed", "pending", "pending", "done"]
    assert table.iloc[4][list(LAB)].to_dict() == extra


@pytest.mark.parametrize("method", METHODS)
def test_the_settings_that_were_really_run_are_what_counts(method, path):
    study, ran = Study(path, [3, 3], method, bounds=BOX, seed=0), []
    for _ in range(8):
        batch = study.ask(6)
        points = [x.round(1) for x in batch]
        study.tell(batch, [bowl(x) for x in points], x=points)
        ran += points
    result = study.result
    assert (
        np.column_stack([result.trials["x0"], result.trials["x1"]]).tolist()
        == np.array(ran).tolist()
    )
    assert result.value == bowl(result.x) == min(map(bowl, ran))
    assert result.standard_error is None  # rounding did not pass for noise


def test_a_mistake_corrected_before_the_next_ask_leaves_no_trace(path, tmp_path):
    clean, study = (Study(each, LAB, seed=0, budget=40) for each in (tmp_path / "clean.db", path))
    run(clean, loss, 8, 3)
    batch = study.ask(8)
    study.tell(batch, [-1000, *map(loss, batch[1:])])
    assert study.result.value == -1000
    assert study.tell(batch, list(map(loss, batch)), correct=True) == 1
    run(study, loss, 8, 2)
    same(study.result.trials, clean.result.trials)
    assert asktell.read_history(path)["value"][0] == -1000  # the file forgets nothing


@pytest.mark.parametrize("method", METHODS)
def test_a_mistake_that_misled_the_search_is_forgotten_whatever_it_was(method, tmp_path):
    study = Study(tmp_path / "a.db", [3, 3], method, bounds=BOX, seed=0)
    batch = study.ask(6)
    worst = int(np.argmax([bowl(x) for x in batch]))
    study.tell(batch, [-1000 if i == worst else bowl(x) for i, x in enumerate(batch)])
    run(study, bowl, 6, 4)
    out = study.ask(2)
    study.tell(batch.ids[worst], bowl(batch[worst]), correct=True)
    result = study.result
    assert result.value == min(result.trials["value"]) >= 0
    assert min(row.value for row in result.history) >= 0
    assert result.evaluations == 30
    study.tell(out, [bowl(x) for x in out])
    run(study, bowl, 6, 20)
    assert study.result.value < (1.0 if method in ("random", "grid", "es", "cem") else 0.05)


def test_constraints_and_maximizing(path):
    study = Study(path, bounds=BOX, maximize=True, budget=96, seed=0)
    while not study.stop_reason:
        batch = study.ask(8)
        fails = [x[1] > 3 for x in batch]
        values = [math.nan if bad else -bowl(x) for x, bad in zip(batch, fails)]
        study.tell(batch, values, [None if bad else [x[0], -9] for x, bad in zip(batch, fails)])
    result = study.result
    assert result.feasible and -1.5 < result.value <= -1
    assert list(result.trials) == ["candidate", "value", "constraint0", "constraint1", "x0", "x1"]


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_lab_with_constraints_gets_full_batches_and_a_measured_result(seed, path):
    study, rng = Study(path, LAB, noisy=True, budget=64, seed=seed), np.random.default_rng(seed)
    for _ in range(8):
        batch = study.ask(8)
        ran = [x | {"heat": round(x["heat"])} for x in batch]
        values = [loss(x) + 0.1 * rng.standard_normal() for x in ran]
        study.tell(batch, values, [x["heat"] - 58 for x in ran], x=ran)
    for _ in range(2):
        result = study.result
        assert result.stop_reason == "budget spent" and result.x["heat"] <= 58
        assert abs(result.value - loss(result.x)) < 3 * result.standard_error < 0.5
        study.tell(3, 9.0, [0.0], correct=True)


@pytest.mark.parametrize("method", ["auto", "cmaes", "fd"])
def test_jobs_out_of_step_leave_room_to_measure_a_noisy_result(method, path):
    study, rng = (
        Study(path, [3, 3], method, noisy=True, budget=100, seed=0),
        np.random.default_rng(0),
    )
    out = []
    while not study.stop_reason:
        out += [study.ask(1) for _ in range(int(min(16 - len(out), study.remaining)))]
        batch = out.pop(rng.integers(min(len(out), 4)))
        study.tell(batch, bowl(batch[0]) + 0.1 * rng.standard_normal())
    result = study.result
    assert abs(result.value - bowl(result.x)) < 3 * result.standard_error < 0.5


def test_the_same_line_makes_and_opens_it_and_other_settings_are_refused(path):
    with pytest.raises(FileNotFoundError, match="give x0 or bounds"):
        Study(path)
    with pytest.raises(TypeError, match="did you mean 'seed'"):
        Study(path, LAB, sead=1)
    assert not path.exists()
    Study(path, LAB, seed=0, budget=8).ask(8)
    assert len(Study(path, LAB, seed=0, budget=8).pending) == 8
    for other in ({"seed": 1}, {"maximize": True}, {"method": "cmaes"}, {"x0": [1.0]}):
        with pytest.raises(ValueError, match=f"other settings: {next(iter(other))}"):
            Study(path, **other)
    with pytest.raises(ValueError, match="other settings"):
        asktell.minimize(bowl, [1, 1], checkpoint=path)
    study = pickle.loads(pickle.dumps(Study(path, budget=12)))
    assert (study.budget, study.remaining, list(study.variables)) == (12, 4, list(LAB))


def test_a_file_that_is_no_study_is_refused_and_untouched(path):
    with sqlite3.connect(path) as db:
        db.execute("CREATE TABLE samples (name)")
    db.close()
    for content in path.read_bytes(), b"heat,value\n" * 100:
        path.write_bytes(content)
        with pytest.raises(SavedFileError, match="not an asktell"):
            Study(path, LAB)
        assert path.read_bytes() == content


def test_a_checkpoint_goes_on_as_a_study_and_back(path):
    first = asktell.minimize(bowl, [3, 3], method="cmaes", budget=30, seed=0, checkpoint=path)
    study = Study(path)
    same(study.result.trials, first.trials)
    study.budget = 60
    run(study, bowl, 5, 4)
    study.ask(3)
    told = study.result.trials
    last = asktell.minimize(bowl, [3, 3], method="cmaes", budget=200, seed=0, checkpoint=path)
    assert last.evaluations == 200 and last.value < 1e-3
    assert set(told["value"]) <= set(last.trials["value"])
    same(Study(path).result.trials, last.trials)
    assert not Study(path).pending


@pytest.mark.parametrize("name", ["killed", "named", "constraints", "asynchronous", "failures"])
def test_a_checkpoint_of_format_1_opens_as_a_study(name, tmp_path):
    for file in FORMAT_1.glob(f"{name}.db*"):
        shutil.copy(file, tmp_path)
    path = tmp_path / f"{name}.db"
    history = asktell.read_history(path)
    study, count = Study(path), len(history["value"])
    assert sorted(study.result.trials["candidate"]) == sorted(history["candidate"])
    assert study.result.evaluations == count
    batch = study.ask(3)
    assert not set(batch.ids) & set(history["candidate"])
    study.tell(batch, [-7, 1, 2], [[-1, -1]] * 3 if name == "constraints" else None)
    assert Study(path).result.trials["value"][count:].tolist() == [-7, 1, 2]
