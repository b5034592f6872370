"""Files that a release wrote open whole, each in a fresh process, and their runs go on."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import saved_runs
from saved_runs import FIXTURES, same

import asktell

FOLDERS = sorted(FIXTURES.glob("format-*"))
every_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def in_a_fresh_process(check, folder, name, tmp_path):
    for file in folder.glob(f"{name}*"):
        shutil.copy(file, tmp_path)
    command = [sys.executable, __file__, check.__name__, folder, tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def check_optimizer(path, expected):
    case, opt = saved_runs.OPTIMIZERS[path.stem], asktell.load(path)
    found = saved_runs.shown(opt)
    notes = expected["result"].pop("notes")
    assert found["result"]["notes"][: len(notes)] == notes
    for name, item in expected.items():
        assert same({name: found[name]}, {name: item}), (name, found[name], item)

    before = opt.result
    opt.budget = before.evaluations + len(opt.pending) + 100
    saved_runs.tell(opt, opt.pending, case)
    while not opt.stop_reason:
        saved_runs.tell(opt, opt.ask(), case)
    after = opt.result
    assert after.evaluations > before.evaluations + len(expected["pending"]["ids"])
    assert after.history[: len(before.history[:-1])] == before.history[:-1]
    assert after.feasible
    assert np.isfinite(after.value)
    if before.feasible and not opt.noisy:
        assert not (after.value < before.value if opt.maximize else after.value > before.value)
    opt.save(path)
    assert same(saved_runs.shown(asktell.load(path)), saved_runs.shown(opt))


@every_format
@pytest.mark.parametrize("name", saved_runs.OPTIMIZERS)
def test_an_optimizer(folder, name, tmp_path):
    if name == "tensor":
        pytest.importorskip("torch")
    in_a_fresh_process(check_optimizer, folder, f"{name}.zip", tmp_path)


def begins_with(history, expected):
    return same({name: history[name][: len(cells)] for name, cells in expected.items()}, expected)


def check_checkpoint(path, expected):
    assert same(saved_runs.history(path), expected)
    held = len(expected["value"])
    budget = saved_runs.CHECKPOINTS[path.stem][2]["budget"] + 50
    result, calls = saved_runs.minimize(path.stem, path, budget=budget)
    history = saved_runs.history(path)
    assert begins_with(history, expected)
    assert result.evaluations == len(history["value"]) == len(set(history["candidate"]))
    # Beyond the budget, a few calls may check that the function is the same.
    assert 0 < result.evaluations - held <= calls <= result.evaluations - held + 3
    assert result.failures == history["value"].count(None)
    if "constraint0" not in history:
        assert result.value == min(value for value in history["value"] if value is not None)


@every_format
@pytest.mark.parametrize("name", saved_runs.CHECKPOINTS)
def test_a_checkpoint_of_minimize(folder, name, tmp_path):
    in_a_fresh_process(check_checkpoint, folder, f"{name}.db", tmp_path)


def check_training(path, expected):
    assert same(saved_runs.history(path), expected)
    result = saved_runs.train(path.stem, path, steps=2 * saved_runs.TRAINING_STEPS)
    history = saved_runs.history(path)
    assert begins_with(history, expected)
    assert len(result.history) == len(history["steps"]) > len(expected["steps"])
    assert [point.steps for point in result.history] == sorted(history["steps"])


@every_format
@pytest.mark.parametrize("name", saved_runs.TRAINING)
def test_a_checkpoint_of_train(folder, name, tmp_path):
    in_a_fresh_process(check_training, folder, f"{name}.db", tmp_path)


def check_agent(path, expected):
    from asktell.adapters.gymnasium import load_agent

    assert same(saved_runs.actions(load_agent(path), path.stem), expected)


@every_format
@pytest.mark.parametrize("name", saved_runs.TRAINING)
def test_an_agent(folder, name, tmp_path):
    in_a_fresh_process(check_agent, folder, f"{name}.agent", tmp_path)


if __name__ == "__main__":
    check, folder, path = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
    everything = json.loads((folder / "expected.json").read_text(encoding="utf-8"))
    globals()[check](path, everything[path.name])
