"""The commands train, play and rps."""

import json
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from asktell.adapters.gymnasium import load_agent

from asktell import CMAES
from asktell.cli import main

AGENT = str(Path(__file__).parent / "fixtures" / "cartpole.agent")
PLOTS = ("png", "svg", "pdf")


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    monkeypatch.setenv("SDL_AUDIODRIVER", "dummy")


@pytest.fixture
def run(capsys):
    def run(*words):
        assert main([*words, "--json"]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run


def test_train_then_play(run):
    trained = run("train", "cartpole", "--method", "CMA-ES", "--seed", "0", "--save", "a.agent")
    assert trained["confirmed"]
    assert trained["value"] >= 475
    played = run("play", "a.agent", "--episodes", "3", "--seed", "0")
    assert played["value"] == np.mean(played["returns"]) > 450


def test_summary_says_when_the_target_was_missed(capsys):
    assert main(["train", "Acrobot-v1", "--steps", "2k", "--hidden", "8,8"]) == 0
    summary = capsys.readouterr().out
    assert "-100, not confirmed" in summary
    assert re.search(r"[\d,]+ \([\d,]+ learning, [\d,]+ checking\)", summary)
    assert not list(Path().iterdir())


def test_a_users_factory_needs_naming_again_to_play(run, capsys):
    Path("my_cart.py").write_text(
        "import gymnasium\ndef make():\n    return gymnasium.make('CartPole-v1', 30)\n"
    )
    run("train", "my_cart:make", "--target", "25", "--seed", "0", "--save", "a.agent")
    assert run("play", "a.agent", "--env", "my_cart.py:make", "--seed", "0")["value"] >= 25
    assert main(["play", "a.agent"]) == 1
    assert "--env" in capsys.readouterr().err


def test_an_agent_file_cannot_cause_an_import(monkeypatch):
    Path("planted.py").write_text("open('imported', 'w').close()")
    monkeypatch.syspath_prepend(Path.cwd())
    agent = load_agent(AGENT)
    agent.interface.env_id = "planted:CartPole-v1"
    agent.save("a.agent")
    assert main(["play", "a.agent"]) == 1
    assert not Path("imported").exists()


def test_plot_is_drawn(run):
    image = pytest.importorskip("matplotlib.image")
    run("train", "CartPole-v1", "--steps", "3000", "--plot")
    assert image.imread("learning_curve.png").std() > 0


def test_video_has_a_frame_for_each_observation(run):
    ffmpeg = pytest.importorskip("imageio_ffmpeg")
    pytest.importorskip("pygame")
    run("play", AGENT, "--video", "run.mp4", "--max-steps", "9")
    assert ffmpeg.count_frames_and_secs("run.mp4")[0] == 10


@pytest.mark.parametrize(
    "words",
    [
        ["train", "CartPole-v1", "--steps", "300", "--save", "mine.py"],
        *(["train", "CartPole-v1", "--steps", "300", "--plot", f"mine.{end}"] for end in PLOTS),
        ["play", AGENT, "--max-steps", "2", "--video", "mine.mp4"],
    ],
    ids=lambda words: words[-1],
)
def test_only_our_own_file_is_replaced(words, run, capsys):
    for module in {"--plot": ["matplotlib"], "--video": ["imageio_ffmpeg", "pygame"]}.get(
        words[-2], []
    ):
        pytest.importorskip(module)
    file = Path(words[-1])
    file.write_text("years of work")
    assert main(words) == 1
    assert "exists and is not" in capsys.readouterr().err
    assert file.read_text() == "years of work"
    file.unlink()
    run(*words)
    run(*words)


def test_an_agent_is_not_saved_onto_a_checkpoint_or_an_optimizer(run):
    run("train", "CartPole-v1", "--steps", "600", "--checkpoint", "run.db")
    CMAES([1.0, 2.0]).save("search.zip")
    for name in ("run.db", "search.zip"):
        content = Path(name).read_bytes()
        assert main(["train", "CartPole-v1", "--save", name]) == 1
        assert Path(name).read_bytes() == content


def test_render_plays_one_episode(run):
    pytest.importorskip("pygame")
    assert run("play", AGENT, "--render", "--max-steps", "3")["returns"] == [3]


@pytest.mark.parametrize("method", ["fd", "cem", "cmaes", "es", "reinforce"])
def test_rps_learns_the_best_reply_to_its_markov_opponent(run, method):
    chances = np.array(run("rps", "--method", method, "--seed", "0")["probabilities"])
    assert (chances[[0, 1, 2], [0, 2, 1]] > 0.9).all()


@pytest.mark.parametrize(
    "opponent", ["Cycle", "0,1,0;0,0,1;1,0,0", "[[0, 1, 0], [0,0,2/2], [1,0,0]]"]
)
def test_rps_prints_nine_probabilities(opponent, capsys):
    assert main(["rps", "--opponent", opponent, "--budget", "600", "--seed", "0"]) == 0
    rows = [line.split()[1:] for line in capsys.readouterr().out.splitlines()[2:5]]
    np.testing.assert_allclose(np.array(rows, dtype=float), np.eye(3), atol=0.05)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train CartPol-v1", "CartPole-v1"),
        ("train CartPole-v1 --save nowhere/a.agent", "no folder"),
        ("train CartPole-v1 --save run.db --checkpoint run.db", "named twice"),
        ("play missing.agent", "missing.agent"),
        (f"play {__file__}", "not a file saved by asktell"),
        ("rps --opponent 1,0,0", "nine probabilities"),
    ],
)
def test_mistakes_get_one_line(words, message, capsys):
    assert main(words.split(" ", 1) if words.startswith("play") else words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
