"""`train`, the commands and `compare` with the off-policy learners."""

import itertools
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from asktell.adapters.gymnasium import GymTask, evaluate, load_agent, train
from gymnasium import spaces

import asktell
from asktell.cli import main
from asktell.methods.replay.off_policy import OffPolicyLearner

QUICK = {"batch_size": 16, "updates_per_step": 0.25, "warm_up": 100, "hidden": 8, "seed": 0}


class Homing(gymnasium.Env):
    """A point that should go to `home`. It is seen in units of `unit`, far from the origin."""

    observation_space, action_space = spaces.Box(-np.inf, np.inf, (1,), float), spaces.Box(-3, 3)

    def __init__(self, unit=1000.0):
        self.unit = unit

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-2, 2)
        return self.seen(), {}

    def seen(self):
        return np.array([self.unit * (50 + self.place)])

    def step(self, action):
        self.place = float(np.clip(self.place + action[0] / 6, -3, 3))
        return self.seen(), -abs(self.place), False, False, {}


@pytest.mark.parametrize("method", ["sac", "ddpg"])
def test_one_long_episode_is_enough_to_learn_from(method):
    options = {"batch_size": 32, "critic_hidden": 16, "hidden": 16, "gamma": 0.9, "seed": 0}
    stop = {"callback": lambda _: True, "steps": 30_000, "max_steps": 1200}
    result = train(Homing, method=method, **options, **stop)
    assert result.learning_steps == 1200
    assert evaluate(result.agent, Homing, max_steps=20, seed=0).mean > -6  # it is -20 at rest
    assert result.history[0].value_loss > 0


@pytest.mark.parametrize("can_end", [True, False])
def test_exploring_pushes_persist_where_episodes_end_and_keep_the_policys_deviation(can_end):
    pushes = []

    class Watched(Homing):
        def step(self, action):
            pushes.append(action[0] / 3)
            return *super().step(action)[:2], can_end and len(pushes) == 1, False, {}

    stop = {"callback": lambda _: True, "steps": 100_000, "max_steps": 4000}
    result = train(Watched, method="sac", warm_up=10**6, seed=0, **stop)
    explored, agent = np.array(pushes[1:4000]), result.agent
    own = np.exp(agent.x[-1]) * np.random.default_rng(0).standard_normal(100_000)
    assert explored.std() == pytest.approx(own.clip(-1, 1).std(), rel=0.1)
    persistence = np.corrcoef(explored[1:], explored[:-1])[0, 1]
    assert persistence > 0.4 if can_end else abs(persistence) < 0.05


@pytest.mark.parametrize(
    ("given", "later"),
    [({}, (0.995, 5)), ({"gamma": 0.9}, (0.9, 5)), ({"n_steps": 2}, (0.995, 2))],
)
def test_a_termination_lengthens_the_foresight_that_was_not_given(given, later, monkeypatch):
    steps, seen, tell = itertools.count(), [], OffPolicyLearner.tell

    class Falling(Homing):
        def step(self, action):
            return *super().step(action)[:2], next(steps) == 120, False, {}

    def note_and_tell(opt, *told):
        seen.append((opt.gamma, opt.n_steps))
        return tell(opt, *told)

    monkeypatch.setattr(OffPolicyLearner, "tell", note_and_tell, raising=False)
    train(Falling, method="sac", max_steps=400, steps=3000, callback=lambda _: True, **given)
    assert seen[0] == (given.get("gamma", 0.99), given.get("n_steps", 3))
    assert seen[-1] == later


def test_your_own_loop_learns_while_the_tasks_statistics_change():
    task = GymTask(Homing, hidden=16, max_steps=20)
    opt = asktell.SAC(task.policy, gamma=0.9, batch_size=32, critic_hidden=16, seed=0)
    while task.steps < 1200:
        opt.tell(batch := opt.ask(), task(batch))
    assert evaluate(task.agent(opt.x), Homing, max_steps=20, seed=0).mean > -6


@pytest.mark.parametrize("vectorized", [False, True])
def test_the_parts_that_are_told_are_the_steps_that_were_taken(vectorized, monkeypatch):
    def make():
        return gymnasium.make("CartPole-v1", max_episode_steps=120)

    told, tell = [], OffPolicyLearner.tell
    monkeypatch.setattr(
        OffPolicyLearner, "tell", lambda *args: told.extend(args[2]) or tell(*args), raising=False
    )
    env = gymnasium.vector.SyncVectorEnv([make] * 3) if vectorized else make
    stop = {"callback": lambda latest: latest.episode_length > 60, "normalize": False}
    result = train(env, method="q", batch_size=32, hidden=16, seed=0, steps=40_000, **stop)
    assert max(map(len, told)) == 50 < result.history[-1].episode_length
    assert vectorized or sum(map(len, told)) == result.learning_steps
    ends = {part.observations[-1].tobytes() for part in told if len(part) == 50}
    assert ends & {part.observations[0].tobytes() for part in told}
    assert all(len(part.observations) == len(part) + (not part.terminated) for part in told)


class Fickle(Homing):
    """Its episodes are long, then very short for a while, and then long again."""

    def __init__(self, resets):
        super().__init__()
        self.resets = resets

    def reset(self, **options):
        self.is_short = 2 < next(self.resets) < 500
        return super().reset(**options)

    def step(self, action):
        return *super().step(action)[:2], self.is_short, False, {}


def test_episodes_that_grow_long_again_do_not_hold_up_the_next_generation():
    resets, lengths = itertools.count(), []

    def is_long_again(latest):
        lengths.append(latest.episode_length)
        return min(lengths) == 1 < lengths[-1]

    options = {"method": "sac", "max_steps": 100, "steps": 90_000, "callback": is_long_again}
    result = train(lambda: Fickle(resets), **options, **QUICK)
    assert result.stop_reason == "stopped by the callback"
    assert result.learning_steps < 1500


def test_auto_finds_the_best_path_along_the_cliff():
    result = train("CliffWalking-v1", target=-13, max_steps=500, steps=20_000, seed=0)
    assert (result.method, result.value) == ("q", -13)


def test_auto_leaves_sparse_rewards_to_quicker_learners():
    sparse = train("MountainCar-v0", max_steps=50, steps=5000, seed=0)
    assert {point.method for point in sparse.history} == {"cmaes", "ppo"}


def facts(result):
    return result.steps, result.value, result.history, result.agent.x.tolist()


RUN = {"env": "Pendulum-v1", "method": "sac", "max_steps": 70, "steps": 2000, **QUICK}


def test_neither_workers_nor_a_new_process_change_a_run(tmp_path):
    stop = "lambda _, count=iter(range(9)): next(count) == 2"
    script = f"import asktell; asktell.train(**{RUN}, checkpoint='run.db', callback={stop})"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    resumed = train(**RUN, checkpoint=tmp_path / "run.db", workers=2)
    assert len(resumed.history) > 3
    assert facts(resumed) == facts(train(**RUN))


@pytest.mark.parametrize(
    ("first", "then"), [*itertools.permutations(["sac", "npg"]), ("sac", "auto")]
)
def test_one_method_goes_on_from_anothers_agent(first, then):
    run = {"env": "Pendulum-v1", "max_steps": 20, "steps": 900, "seed": 0}
    agent = train(**run, method=first, **({"warm_up": 100} if first == "sac" else {})).agent
    result = train(**run, method=then, agent=agent)
    assert result.history[0].method == then.replace("auto", "sac")
    assert type(result.agent.policy.model) is type(agent.policy.model)


@pytest.mark.parametrize(
    ("env", "method", "message"),
    [("CartPole-v1", "ddpg", "continuous actions"), ("Pendulum-v1", "q", "discrete actions")],
)
def test_the_wrong_kind_of_action_is_named(env, method, message):
    with pytest.raises(ValueError, match=message):
        train(env, method=method)


def test_the_commands(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    options = ["--steps", "600", "--seed", "0", "-o", "warm_up=50", "--save", "a.agent"]
    assert main(["train", "Pendulum-v1", "--max-steps", "20", "--method", "DDPG", *options]) == 0
    assert load_agent("a.agent").policy.model.widths == [3, 64, 64, 1]
    assert main(["play", "a.agent", "--episodes", "1"]) == 0
    assert (
        main(["rps", "--method", "q", "--opponent", "cycle", "--games", "30", "--seed", "0"]) == 0
    )
    assert "expected score +1.000" in capsys.readouterr().out


def test_compare_takes_them():
    comparison = asktell.compare("q,sac", "CartPole-v1", budget=30, seeds=1, repeats=2)
    assert not comparison.crashes
    assert len(comparison.rows) == 2
