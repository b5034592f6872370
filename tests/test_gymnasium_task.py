"""Episodes from real Gymnasium environments, plain and vectorized."""

import pickle

import gymnasium
import numpy as np
import pytest
from asktell.adapters.gymnasium import GymTask, load_agent
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from asktell import CMAES, Reinforce
from asktell.policies import LinearPolicy

BOX = spaces.Box(-1, 1, (1,))


class Strict(gymnasium.Env):
    """Random observations; refuses an action outside its space, and pays the action's sum."""

    def __init__(self, observation_space=BOX, action_space=BOX, length=3):
        self.observation_space, self.action_space = observation_space, action_space
        self.length = length

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.time += 1
        reward = float(np.sum(action))
        return self.observation_space.sample(), reward, self.time == self.length, False, {}


def short_cartpole():
    return gymnasium.make("CartPole-v1", max_episode_steps=20)


def same(episodes, others):
    return len(episodes) == len(others) and all(
        np.array_equal(item, vars(other)[name])
        for episode, other in zip(episodes, others)
        for name, item in vars(episode).items()
    )


def first_batch(task, episodes=11):
    return Reinforce(task.policy, episodes=episodes, seed=0).ask()


def test_episodes_replay_in_a_plain_environment():
    task, env = GymTask(short_cartpole), short_cartpole()
    episodes = task(batch := first_batch(task, 40))
    assert {episode.terminated for episode in episodes} == {True, False}
    assert task.steps == sum(map(len, episodes))
    for seed, episode in zip(batch.seeds, episodes):
        seen = [env.reset(seed=seed)[0]]
        for action in episode.actions:
            observation, _, terminated, truncated, _ = env.step(action)
            seen.append(observation)
        assert terminated or truncated
        assert terminated == episode.terminated
        np.testing.assert_array_equal(episode.observations, seen[:-1] if terminated else seen)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(3, start=-5),
        spaces.MultiDiscrete([[2, 3], [4, 1]], start=[[-1, 7], [0, 2]]),
        spaces.MultiBinary([2, 2]),
        spaces.Box(0.1, 0.7, (2, 2)),
        spaces.Box(-3, 9, (2,), dtype=np.int32),
        spaces.Box(np.array([-np.inf, 5.0]), np.inf, dtype=np.float64),
        spaces.Box(-1, 1, ()),
    ],
    ids=str,
)
def test_every_action_is_one_that_the_environment_accepts(space):
    task = GymTask(lambda: Strict(action_space=space))
    batch = CMAES(task.x0, sigma=3.0, seed=0).ask()
    assert len({episode.total_reward for episode in task(batch)}) > 1
    assert len({episode.total_reward for episode in task(first_batch(task))}) > 1
    assert all(space.contains(task.agent(x).act(BOX.sample())) for x in batch)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=2),
        spaces.MultiDiscrete([2, 3], start=[-1, 4]),
        spaces.MultiBinary(3),
        spaces.Box(0, 255, (2, 2, 3), dtype=np.uint8),
        spaces.Tuple([spaces.Discrete(3), spaces.Dict(b=BOX, a=spaces.Discrete(2, start=1))]),
        spaces.Text(4),
        spaces.OneOf([spaces.Discrete(2), BOX]),
    ],
    ids=lambda space: type(space).__name__,
)
@pytest.mark.parametrize("hidden", [(), (4,)])
def test_flattenable_observations_train_and_survive_saving(space, hidden, tmp_path):
    task = GymTask(lambda: Strict(space), hidden)
    opt = Reinforce(task.policy, episodes=4, seed=0)
    for _ in range(2):
        opt.tell(batch := opt.ask(), task(batch))
    agent = task.agent(opt.x)
    agent.save(tmp_path / "agent")
    observation = space.sample()
    assert load_agent(tmp_path / "agent").act(observation) == agent.act(observation) != 0
    if hidden and not isinstance(space, spaces.OneOf | spaces.Text):
        (row,) = agent.interface.observations.encode([observation])
        np.testing.assert_array_equal(row, spaces.flatten(space, observation))


def test_an_agent_reads_a_dict_by_key_not_by_order():
    task = GymTask(lambda: Strict(spaces.Dict([("z", BOX), ("a", BOX)])))
    agent = task.agent([1, 0, 0, 0])
    assert agent.act({"a": [0.25], "z": [0.5]}) == 0.5
    with pytest.raises(ValueError, match="like those it was trained on"):
        agent.act({"a": [0.25]})


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (lambda: Strict(spaces.Dict(log=spaces.Sequence(BOX))), r"\['log'\] is a Sequence"),
        (lambda: Strict(action_space=spaces.Tuple([BOX])), "actions in a Tuple"),
        ("CartPol-v1", "did you mean 'CartPole-v1'"),
        ("CartPole-v9", "v9"),
    ],
)
def test_unusable_environment_is_explained(env, message):
    with pytest.raises(ValueError, match=message):
        GymTask(env)


def test_a_policy_that_does_not_fit_is_refused():
    with pytest.raises(ValueError, match="actions=2"):
        GymTask("CartPole-v1", policy=LinearPolicy(4, 3))
    with pytest.raises(ValueError, match="observation"):
        GymTask("CartPole-v1", policy=LinearPolicy(3, 2))


def test_one_instance_plays_in_turn_and_a_factory_must_not_share_it():
    env, reference = short_cartpole(), GymTask(short_cartpole)
    batch = first_batch(reference)
    assert same(GymTask(env)(batch), reference(batch))
    with pytest.raises(ValueError, match="same environment twice"):
        GymTask(lambda: env)(batch)


def test_an_endless_episode_is_cut_as_a_truncation():
    task = GymTask(lambda: Strict(length=None), max_steps=70)
    episode = task(task.x0)
    assert (len(episode), len(episode.observations), episode.terminated) == (70, 71, False)
    assert GymTask("CliffWalking-v1").max_steps == 10_000


def test_the_sampled_action_is_scored_not_the_clipped_one():
    """The reward is the clipped action: the slope by the mean is the chance of no clipping."""
    task = GymTask(lambda: Strict(length=1))
    opt = Reinforce(task.policy, x0=[0, 0, 0], episodes=4000, step=None, seed=0)
    opt.tell(batch := opt.ask(), task(batch))
    assert opt.gradient[1] == pytest.approx(0.6827, abs=0.05)  # 4.5 errors; clipped gives 0.52


def test_statistics_are_frozen_within_a_generation_and_saved_with_the_agent():
    task = GymTask("Pendulum-v1", max_steps=30)
    opt = CMAES(task.x0, sigma=0.5, seed=0)
    opt.tell(batch := opt.ask(), task(batch))
    batch = opt.ask()
    episodes = task(batch[:3]) + task(batch[3:])
    assert same(episodes, task(batch))
    assert len({episode.observations[0].tobytes() for episode in episodes}) == 1
    observation, _ = gymnasium.make("Pendulum-v1").reset(seed=batch.seeds[0])
    assert not np.allclose(episodes[0].observations[0], observation)
    expected = 2 * episodes[0].actions[0].clip(-1, 1)
    np.testing.assert_allclose(task.agent(batch[0]).act(observation), expected, rtol=1e-6)


def test_a_task_pickles_without_its_environments():
    task = GymTask(" cartpole-v1 ")
    batch = first_batch(task)
    assert same(task(batch), pickle.loads(pickle.dumps(task))(batch))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("kind", [SyncVectorEnv, AsyncVectorEnv])
def test_vector_environments_give_the_same_episodes(kind, mode):
    plain = GymTask(short_cartpole)
    vector = GymTask(lambda: kind([short_cartpole] * 3, copy=False, autoreset_mode=mode))
    batch = first_batch(plain)
    assert same(vector(batch), plain(batch))
    assert (vector.max_steps, vector.threshold) == (20, None)
    vector.close()


@pytest.mark.parametrize("mode", AutoresetMode)
def test_steps_of_idle_lanes_are_counted(mode):
    calls = []

    def counted():
        return gymnasium.wrappers.TransformReward(short_cartpole(), lambda r: calls.append(r) or r)

    task = GymTask(SyncVectorEnv([counted] * 4, autoreset_mode=mode))
    episodes = task(first_batch(task))
    assert task.steps == len(calls) > sum(map(len, episodes))


def native_cartpole():
    return gymnasium.make_vec("CartPole-v1", 4, vectorization_mode="vector_entry_point")


def envpool_cartpole():
    return pytest.importorskip("envpool").make_gymnasium("CartPole-v1", num_envs=4, num_threads=1)


@pytest.mark.filterwarnings("error:EnvPool seeds")
@pytest.mark.parametrize("make", [native_cartpole, envpool_cartpole])
def test_compiled_vector_environments_give_whole_episodes(make):
    task = GymTask(make())
    assert (task.max_steps, task.threshold) == (500, 475)
    for episode in task(first_batch(task)):
        assert episode.terminated
        assert (episode.rewards == 1).all()
        assert abs(episode.observations[0]).max() <= 0.05
        assert 0.1 < abs(episode.observations[-1, 2]) < 0.21
