import json
import shlex
import subprocess
import sys

import pytest

from asktell import minimize
from asktell.cli import main
from asktell.cli.common import read_bounds
from asktell.methods import METHODS, method_class

MODEL = """
import math
import numpy as np
from asktell import Float

SPACE = {"x": Float(0, 4)}
calls = 0

def rosenbrock(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2

def sphere(x):
    print("chatter")
    return np.sum((x - 3) ** 2)

def tune(p):
    return abs(math.log10(p["lr"]) + 3) + abs(p["layers"] - 3) + (p["act"] != "Tanh")

def named(p):
    return -((p["x"] - 1) ** 2)

def at_most_one(x):
    return x[0] - 1

def broken(x):
    return {}["key"]

def interrupted(x):
    global calls
    calls += 1
    if calls == 30:
        raise KeyboardInterrupt
    return rosenbrock(x)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    (tmp_path / "my folder").mkdir()
    for name in ("user_model.py", "my folder/random.py"):
        (tmp_path / name).write_text(MODEL)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line):
        status = main(shlex.split(line))
        out, err = capsys.readouterr()
        return status, json.loads(out) if "--json" in line and out else out, err

    yield run
    sys.modules.pop("user_model", None)


@pytest.mark.parametrize(
    "typed",
    [
        "user_model:rosenbrock --x0 -1.2,1 --budget 1e2",
        "user_model.py:rosenbrock --x0 -1.2 1 --budget 100",
        "./user_model.py:rosenbrock --x0=-1.2,1 --budget 0.1k --max-time 2h",
        "user_model.rosenbrock --x0 '[-1.2, 1]' --budget 100",
        "'my folder/random.py:rosenbrock' --x0 -12e-1, 1 --budget 100",
        "'my folder/random.py:rosenbrock' --x0 '\N{MINUS SIGN}1.2 1' --budget 100 --workers 2",
        "--budget 100 --x0 -1.2 1 user_model:rosenbrock",
    ],
)
def test_ways_of_typing_one_command(run, typed):
    status, data, _ = run(f"minimize {typed} --seed 0 --method CMA-ES -o popsize=8 --json")
    expected = minimize(
        lambda x: 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2,
        [-1.2, 1],
        method="cmaes",
        popsize=8,
        budget=100,
        seed=0,
    )
    assert (status, data["x"], data["evaluations"]) == (0, expected.x.tolist(), 100)


@pytest.mark.parametrize(
    ("typed", "bounds"),
    [
        ("-5:5", (-5, 5)),
        ("-5,5", (-5, 5)),
        ("-5 5", (-5, 5)),
        ("0:", (0, None)),
        ("0:1,:-1e3", [(0, 1), (None, -1000)]),
        ("0,1 -inf,2", [(0, 1), (float("-inf"), 2)]),
        ("[(0, 1), (None, 2)]", [(0, 1), (None, 2)]),
    ],
)
def test_ways_of_typing_bounds(typed, bounds):
    assert read_bounds(typed) == bounds


def test_bounds_give_the_start_and_prints_stay_out_of_the_json(run):
    _, data, err = run("minimize user_model:sphere --bounds -5:2 -5:5 --seed 0 --json")
    assert data["x"] == pytest.approx([2, 3], abs=1e-3)
    assert "chatter" in err


def test_named_spaces(run):
    space = "lr=1e-5:1e-1:log layers=1:8:int act=relu,Tanh"
    _, data, _ = run(f"minimize user_model:tune --space {space} --budget 400 --seed 0 --json")
    assert data["x"] == {"lr": pytest.approx(1e-3, rel=0.3), "layers": 3, "act": "Tanh"}
    _, data, _ = run("minimize user_model:named --space user_model:SPACE --maximize --json")
    assert data["x"] == {"x": pytest.approx(1, abs=1e-3)}


@pytest.mark.parametrize(
    ("word", "x"), [("no", 3), ("Off", 3), ("false", 3), ("0", 3), ("yes", -4)]
)
def test_a_switch_in_words(run, word, x):
    line = f"minimize user_model:sphere --dim 1 --bounds -4:4 -o maximize={word} --seed 0 --json"
    assert run(line)[1]["x"] == pytest.approx([x], abs=1e-3)


def test_a_value_may_begin_like_a_negative_number(run, tmp_path):
    line = "minimize user_model:sphere --x0 -1e1 -.5 --target -1e-3 --budget 9 --checkpoint -1.db"
    assert run(line)[0] == 0 and (tmp_path / "-1.db").is_file()


def test_constraints(run):
    line = "minimize user_model:sphere --dim 2 --constraint user_model:at_most_one --seed 0 --json"
    status, data, _ = run(line)
    assert status == 0 and data["x"] == pytest.approx([1, 3], abs=0.01)
    status, data, _ = run(line + " --bounds 2:4 --budget 50")
    assert status == 1 and not data["feasible"]


def test_ctrl_c_shows_the_best_so_far_and_the_checkpoint_goes_on(run):
    line = "minimize user_model:interrupted --x0 0,0 --budget 60 --checkpoint run.db"
    status, out, _ = run(line)
    assert status == 130 and "value" in out and "Repeat the command" in out
    assert run(line + " --json")[1]["evaluations"] == 60
    assert sys.modules["user_model"].calls == 64  # with the interrupted one, and three checks


def test_the_users_exception_is_shown_with_its_traceback(run):
    status, _, err = run("minimize user_model:broken --dim 1")
    assert status == 1 and "in broken" in err and "candidate" in err
    status, data, _ = run("minimize user_model:broken --dim 1 --on-error fail --budget 9 --json")
    assert (status, data["value"], data["stop_reason"]) == (1, None, "no evaluation succeeded")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("minimise", "did you mean 'minimize'"),
        ("minimize --dim 2", "name the function"),
        ("minimize user_model.py --dim 2", "module:function"),
        ("minimize nowhere:f --dim 2", "no module nowhere"),
        ("minimize nowhere.py:f --dim 2", "no file nowhere.py"),
        ("minimize user_model:rosenbrok --dim 2", "did you mean 'rosenbrock'"),
        ("minimize user_model:calls --dim 2", "must be a function"),
        ("minimize user_model:sphere", "--x0"),
        ("minimize user_model:sphere --x0 a,b", "--x0 takes numbers"),
        ("minimize user_model:sphere --x0 1,5 2,5", "decimal commas"),
        ("minimize user_model:sphere --x0 '[[1, 2], [3,4]]'", "one flat list"),
        ("minimize user_model:sphere --dim 1e9", "at most"),
        ("minimize user_model:sphere --space a=0:1 n=1-5", "--space takes"),
        ("minimize user_model:sphere --dim 2 --popsize 5", "after -o"),
        ("minimize user_model:sphere --x0 1,2 --dim 3", "--dim is 3"),
        ("minimize user_model:sphere --x0 9,9 --bounds 0:1", "outside its bounds"),
        ("minimize user_model:sphere --dim 2 --bounds 0,1,2", "--bounds takes pairs"),
        ("minimize user_model:sphere --bounds '[(0,), (1,)]'", "--bounds takes pairs"),
        ("minimize user_model:sphere --space a=1:2:lgo", "--space takes"),
        ("minimize user_model:sphere --dim 2 --budgte 5", "did you mean '--budget'"),
        ("--jsn minimize", "unknown option '--jsn'"),
        ("minimize user_model:sphere --dim 2 -1,2", "unrecognized arguments: -1,2"),
        ("minimize user_model:sphere --dim -2", "got '-2'"),
        ("minimize user_model:sphere --dim 2 --timeout 5x", "5m or 2h"),
        ("minimize user_model:sphere --dim 2 --maximize -o maximize=no", "given twice"),
        ("minimize user_model:sphere --dim 2 --budget 1.5", "whole number"),
        ("minimize user_model:sphere --dim 2 --checkpoint no/run.db", "no folder"),
    ],
)
def test_mistakes_get_one_line(run, typed, message):
    status, out, err = run(typed)
    assert status and not out
    assert message in err and len(err.splitlines()) == 1


def test_a_script_that_exits_on_import_is_explained(run, tmp_path):
    (tmp_path / "exiting_script.py").write_text("raise SystemExit(0)")
    status, _, err = run("minimize exiting_script:f --dim 1")
    assert status == 1 and "__main__" in err and "importlib" not in err


def test_help_lists_the_commands_and_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "asktell", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in ("train", "play", "minimize", "rps", "compare"))
    assert not any(name in done.stderr for name in ("scipy", "gymnasium", "pebble", "tqdm"))


def test_the_help_names_every_method_for_functions(capsys):
    assert main(["minimize", "--help"]) == 0
    listed = capsys.readouterr().out.rpartition("--method METHOD")[2].partition("(default")[0]
    names = [name for name in METHODS if not method_class(name).learns_from_episodes]
    assert listed.replace(",", "").split() == names
