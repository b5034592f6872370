"""`train` on environments that are wrapped, changed, or at their best with a random policy."""

import functools
import math
import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from asktell.adapters.gymnasium import GymTask, evaluate, load_agent, train
from gymnasium import make, make_vec, spaces, wrappers
from gymnasium.vector import SyncVectorEnv

from asktell.storage.savable import find_class


class Relabelled(gymnasium.Wrapper):
    """Passes each transition through `change(time, reward, terminated, truncated)`."""

    def __init__(self, env, change=lambda time, *rest: rest):
        super().__init__(env)
        self.change = change

    def reset(self, **options):
        self.time = 0
        return super().reset(**options)

    def step(self, action):
        observation, *outcome, info = self.env.step(action)
        self.time += 1
        return observation, *self.change(self.time, *outcome), info


def cartpole(**options):
    return make("CartPole-v1", **options)


def bonus_at_the_end(time, reward, terminated, truncated):
    return reward + 500 * terminated, terminated, truncated


def synchronous(*wrapped, **options):
    return make_vec("CartPole-v1", 2, "sync", wrappers=wrapped, **options)


AS_REGISTERED = {
    "plain": cartpole,
    "a default spelt out": lambda: cartpole(sutton_barto_reward=False, render_mode="rgb_array"),
    "only watched": lambda: Relabelled(wrappers.RecordEpisodeStatistics(cartpole())),
    "other observations": lambda: wrappers.FrameStackObservation(cartpole(), 2),
    "native vector": lambda: wrappers.vector.DictInfoToList(make_vec("CartPole-v1", 2)),
    "vector": lambda: synchronous(wrappers.FlattenObservation),
}
CHANGED = {
    "normalized": lambda: wrappers.NormalizeReward(cartpole()),
    "scaled": lambda: wrappers.TransformReward(cartpole(), lambda reward: 100 * reward),
    "bonus": lambda: wrappers.FlattenObservation(Relabelled(cartpole(), bonus_at_the_end)),
    "own time limit": lambda: Relabelled(cartpole(), lambda t, r, end, _: (r, end, t == 9)),
    "shorter": lambda: cartpole(max_episode_steps=100),
    "longer": lambda: cartpole(max_episode_steps=2000),
    "other arguments": lambda: cartpole(sutton_barto_reward=True),
    "longer vector": lambda: make_vec("CartPole-v1", 2, max_episode_steps=2000),
    "vector members": lambda: synchronous(wrappers.NormalizeReward),
    "whole vector": lambda: wrappers.vector.ClipReward(make_vec("CartPole-v1", 2), 2, 3),
}


@pytest.mark.parametrize("name", AS_REGISTERED | CHANGED)
def test_a_threshold_counts_only_for_the_registered_task(name):
    result = train((AS_REGISTERED | CHANGED)[name], steps=1500, seed=0)
    assert result.target == (475 if name in AS_REGISTERED else None)
    assert not result.confirmed


def test_max_steps_lifts_the_threshold_but_not_a_given_target():
    assert train("Acrobot-v1", max_steps=100, steps=500, seed=0).target is None
    assert train("Acrobot-v1", max_steps=900, steps=500, seed=0).target == -100
    assert train(CHANGED["scaled"], target=900, steps=500, seed=0).target == 900


@pytest.mark.parametrize(
    "env",
    [
        lambda: wrappers.FlattenObservation(wrappers.NormalizeObservation(cartpole())),
        lambda: wrappers.vector.NormalizeObservation(make_vec("CartPole-v1", 2)),
        lambda: synchronous(wrappers.NormalizeObservation),
    ],
)
@pytest.mark.parametrize("use", [train, GymTask])
def test_running_observation_statistics_are_refused(env, use):
    with pytest.raises(ValueError, match="NormalizeObservation"):
        use(env)


def test_frozen_observation_statistics_are_accepted():
    env = wrappers.NormalizeObservation(cartpole())
    env.update_running_mean = False
    assert train(env, steps=2000, seed=0).history


@pytest.mark.parametrize("mode", ["vector_entry_point", "sync"])
def test_a_vector_environment_keeps_its_own_time_limit(mode):
    task = GymTask(make_vec("CartPole-v1", 2, mode, max_episode_steps=700), normalize=False)
    balancing = [0, 0.1, 0, 0.5, 0, 3, 0, 1, 0, 0]
    assert task.max_steps == len(task(1e6 * np.array(balancing))) == 700


def test_same_step_autoreset_works_with_a_list_of_infos():
    make_short = functools.partial(cartpole, max_episode_steps=5)
    vector = SyncVectorEnv([make_short] * 2, autoreset_mode="SameStep")
    listed, plain = (
        GymTask(wrappers.vector.DictInfoToList(vector), seed=0),
        GymTask(make_short, seed=0),
    )
    np.testing.assert_array_equal(listed(listed.x0).observations, plain(plain.x0).observations)


class ShortCorridor(gymnasium.Env):
    """Sutton and Barto, example 13.1: no fixed action ends it, and the best policy earns -11.7."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        moves_right = (action == 1) != (self.place == 1)
        self.place = max(self.place + (1 if moves_right else -1), 0)
        return 0, -1.0, self.place == 3, False, {}


@pytest.mark.parametrize(("method", "target"), [("auto", None), ("reinforce", -20)])
def test_an_agent_samples_where_that_is_better(method, target, tmp_path):
    result = train(ShortCorridor, method=method, target=target, max_steps=200, steps=30_000, seed=0)
    assert result.value > -20
    assert result.standard_error < 5  # the greedy agent's -200 is no outcome of this one
    assert result.confirmed == (target is not None)
    result.agent.save(tmp_path / "agent")
    agent = load_agent(tmp_path / "agent")
    assert evaluate(agent, ShortCorridor, episodes=200, seed=0).mean > -15
    assert 0.4 < np.mean([agent.act(0) for _ in range(300)]) < 0.75


def test_a_generator_makes_any_agent_sample():
    task, rng = GymTask(ShortCorridor), np.random.default_rng(0)
    agent = task.agent([0, 1])
    assert {agent.act(0) for _ in range(50)} == {1}
    assert np.mean([agent.act(0, rng) for _ in range(1000)]) == pytest.approx(0.731, abs=0.05)


GUARDED = """
import multiprocessing, gymnasium, asktell
if __name__ == "__main__":
    from gymnasium.envs.classic_control import CartPoleEnv
    class Mine(CartPoleEnv):
        pass
    multiprocessing.set_start_method("spawn")
    gymnasium.register("Mine-v0", "__main__:Mine", max_episode_steps=20)
    one, two = (asktell.train("Mine-v0", steps=600, seed=0, workers=n) for n in (1, 2))
    assert one.history == two.history != []
    factory = lambda: gymnasium.make("Mine-v0")
    assert asktell.train(factory, steps=600, seed=0, workers=2).history == one.history
    assert not asktell.compare("random", "Mine-v0", budget=5, seeds=2, workers=2).crashes
"""


def test_spawned_workers_get_an_id_that_was_registered_under_the_guard(tmp_path):
    (tmp_path / "script.py").write_text(GUARDED)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def tuned(gravity=9.8, scale=1.0, shift=0.0, noise=None):
    """A factory that only its closure tells from the others."""

    def factory():
        env = cartpole(max_episode_steps=30)
        env.unwrapped.gravity = gravity
        env = wrappers.TransformObservation(env, lambda seen: seen + shift, env.observation_space)
        return wrappers.TransformReward(env, lambda r: scale * r + (noise() if noise else 0))

    return factory


@pytest.fixture
def resume(tmp_path):
    return functools.partial(train, checkpoint=tmp_path / "run.db", seed=0, steps=3000)


@pytest.mark.parametrize("change", [{"gravity": 9.7}, {"scale": 2}, {"shift": 0.01}], ids=str)
def test_a_checkpoint_refuses_a_changed_environment(change, resume):
    first = resume(tuned())
    with pytest.raises(ValueError, match="another environment"):
        resume(tuned(**change), steps=4000)
    again = resume(tuned())
    assert (again.history, again.steps, again.value) == (first.history, first.steps, first.value)


def test_a_changed_environment_can_be_allowed_and_is_confirmed_afresh(resume):
    first = resume(tuned(), target=20, steps=20_000)
    later = resume(tuned(scale=0.5), target=20, steps=20_000, allow_changed_environment=True)
    assert (first.confirmed, later.confirmed) == (True, False)
    assert later.history[: len(first.history)] == first.history


def test_an_environment_that_ignores_its_seed_still_resumes(resume):
    noisy = tuned(noise=np.random.default_rng(0).normal)
    assert len(resume(noisy).history) < len(resume(noisy, steps=4000).history)


@pytest.mark.parametrize("name", ["Learner", "Agent"])
def test_a_checkpoint_goes_on_from_its_record_after_the_code_changes(name, resume, monkeypatch):
    run = functools.partial(resume, "CartPole-v1", method="ppo", max_steps=50, target=math.inf)
    first = run(steps=9000)
    monkeypatch.setattr(find_class(name), "state_version", 99)
    later = run(steps=12_000)
    assert later.history[: len(first.history)] == first.history != later.history
    assert later.history[len(first.history)].value > 38 > 28 > first.history[0].value


def test_a_checkpoint_of_auto_goes_on_from_its_record(resume, monkeypatch):
    first = resume("CartPole-v1", max_steps=50, steps=1500)
    monkeypatch.setattr(find_class("LinearSearch"), "state_version", 99)
    history = resume("CartPole-v1", max_steps=50, steps=6000).history
    assert history[: len(first.history)] == first.history
    assert [history[len(first.history)].method, history[-1].method] == ["cmaes", "ppo"]


@pytest.mark.parametrize("steps", [1000, 3000])
def test_a_short_run_keeps_room_for_an_agent_that_suddenly_lasts_long(steps):
    assert all(train("CartPole-v1", steps=steps, seed=seed).episodes for seed in range(5))


def test_without_room_for_a_fresh_episode_the_error_is_infinite():
    result = train(gymnasium.make_vec("CartPole-v1", 8), steps=6000, seed=0)
    assert (result.episodes, result.standard_error) == (0, np.inf)
    assert 8 <= result.value <= 500


def test_sizes_that_cannot_fit_are_refused_at_once():
    with pytest.raises(ValueError, match="GB of memory"):
        train("CartPole-v1", hidden=[10**6, 10**6])
    with pytest.raises(ValueError, match="GB of memory"):
        evaluate(train("CartPole-v1", steps=100).agent, episodes=10**12)
