"""The off-policy learners, through ask and tell."""

import copy
import itertools
import math
import subprocess
import sys

import numpy as np
import pytest

import asktell
from asktell import DDPG, SAC, MLPPolicy, QLearning, RateSchedule, SoftmaxTable, Trajectory
from asktell.methods.replay import memory
from asktell.methods.replay.action_values import ActionValues, one_hot, readout_of
from asktell.methods.replay.error_sizes import ErrorSizes
from asktell.policies import Categorical, Gaussian, Policy
from asktell.policies.network import NormalizedNetwork

SMALL = {"critic_hidden": (16, 16), "batch_size": 32, "seed": 0}


def differences(f, x, h=1e-6):
    steps = h * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([(f(x + step) - f(x - step)) / (2 * h) for step in steps], x.shape)


def close(got, wanted):
    assert abs(wanted).max() > 1e-3
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-6)


def network_policy(inputs, distribution, hidden=(16, 16)):
    return Policy(NormalizedNetwork([inputs, *hidden, distribution.width]), distribution)


# Tables, against value iteration.


def random_mdp(seed, states=6, actions=3):
    """Each action has four equally likely outcomes. The state `states` is the end."""
    rng = np.random.default_rng(seed)
    shape = states, actions, 4
    allowed = rng.random(shape[:2]) < 0.7
    allowed[np.arange(states), rng.integers(actions, size=states)] = True
    return rng.integers(states + 1, size=shape), rng.normal(size=shape), allowed


def value_iteration(following, rewards, allowed, gamma):
    q = np.zeros(allowed.shape)
    for _ in range(500):
        best = np.append(np.where(allowed, q, -np.inf).max(1), 0)
        q = (rewards + gamma * best[following]).mean(2)
    return q


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("with_masks", [False, True])
def test_a_table_of_logged_steps_is_that_of_value_iteration(seed, with_masks):
    """Even a forbidden action is logged, as if it had been allowed once, and is no way on."""
    following, rewards, allowed = random_mdp(seed)
    allowed |= not with_masks
    opt, logged = QLearning(SoftmaxTable(6, 3), gamma=0.9, learning_rate=0.7), []
    for (state, action, outcome), after in np.ndenumerate(following):
        seen = [state] if after == 6 else [state, after]
        masks = [[True] * 3, *allowed[seen[1:]]]
        reward = rewards[state, action, outcome]
        logged.append(Trajectory(seen, [action], [reward], after == 6, masks))
    opt.add(logged)
    opt.replay(1000)
    exact = value_iteration(following, rewards, allowed, 0.9)
    np.testing.assert_allclose(opt.action_values(range(6)), exact, atol=1e-6)
    assert [opt.policy.act(opt.x, state) for state in range(6)] == exact.argmax(1).tolist()
    assert opt.evaluations == 0


@pytest.mark.parametrize("seed", range(3))
def test_a_table_that_explores_by_itself_nears_value_iteration(seed):
    following, rewards, allowed = random_mdp(seed)
    opt = QLearning(SoftmaxTable(6, 3), gamma=0.8, exploration=0.5, episodes=10, seed=seed)
    rng = np.random.default_rng(seed)

    def play(x):
        chances = opt.policy.probabilities(x, range(6), allowed).cumsum(1)
        seen, actions, paid = [rng.integers(6)], [], []
        while len(actions) < 10 and seen[-1] < 6:
            actions.append(chances[seen[-1]].searchsorted(rng.random()))
            outcome = seen[-1], actions[-1], rng.integers(4)
            paid.append(rewards[outcome])
            seen.append(following[outcome])
        ended = seen[-1] == 6
        seen = seen[: len(seen) - ended]
        return Trajectory(seen, actions, paid, ended, allowed[seen])

    while opt.remembered < 8000:
        opt.tell(batch := opt.ask(), [play(x) for x in batch])
    learned, exact = opt.action_values(range(6)), value_iteration(following, rewards, allowed, 0.8)
    assert (np.isnan(learned) == ~allowed).all()
    assert np.nanmax(abs(learned - exact)) < 0.35


def test_a_table_finds_a_reward_that_random_actions_never_would():
    """Only 25 right actions in a row pay, and a wrong one ends the episode."""
    key = np.random.default_rng(0).integers(2, size=25)
    opt, rng = QLearning(SoftmaxTable(25, 2), seed=0), np.random.default_rng(0)
    for _ in range(250):
        batch = opt.ask()
        actions = rng.random(25) < opt.policy.probabilities(batch[0], range(25))[:, 1]
        length = min([*np.flatnonzero(actions != key) + 1, 25])
        rewards = np.append(np.zeros(length - 1), (actions == key).all())
        opt.tell(batch, [Trajectory(range(length), actions[:length].astype(int), rewards)])
    assert opt.action_values([0])[0, key[0]] == pytest.approx(0.99**24)


# Gradients, against differences.


@pytest.mark.parametrize("members", [(), (2,)])
@pytest.mark.parametrize("widths", [[3, 5, 4, 2], [3, 4, 1], [3, 2]])
def test_the_networks_derivatives(widths, members):
    rng, network = np.random.default_rng(0), NormalizedNetwork(widths)
    x, inputs = rng.normal(size=(*members, network.size)), rng.normal(size=(7, 3))
    outputs, tape = network.forward(x, inputs)
    weights, direction = rng.normal(size=outputs.shape), rng.normal(size=x.shape)

    def weighted(x, inputs):
        return (weights * network.forward(x, inputs)[0]).sum()

    by_x = differences(lambda x: weighted(x, inputs), x)
    close(network.backward(tape, weights), by_x)
    close((weights * network.tangent(tape, direction)).sum(), (by_x * direction).sum())
    by_inputs = network.input_gradient(tape, weights, slice(1, None)).reshape(-1, 7, 2).sum(0)
    close(by_inputs, differences(lambda inputs: weighted(x, inputs), inputs)[:, 1:])
    first = x.reshape(-1, network.size)[0]
    close(network.population(np.tile(first, (7, 1)))(inputs), network.forward(first, inputs)[0])


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_critics_gradient(is_weighted):
    rng, network, choices = np.random.default_rng(0), NormalizedNetwork([3, 5, 5]), [2, 3]
    values = ActionValues(network, np.zeros((2, network.size)))
    inputs, targets = rng.normal(size=(9, 3)), rng.normal(size=9)
    readout = readout_of(one_hot(Categorical(choices), rng.integers(choices, size=(9, 2))))

    def loss(x):
        errors = targets - (network.forward(x, inputs)[0] * readout).sum(-1)
        return np.sum(weights * (errors - np.average(errors, 1, weights, keepdims=True)) ** 2) / 2

    values.x, weights = rng.normal(size=(2, network.size)), np.ones(9)
    if is_weighted:
        values.error_sizes = sizes = ErrorSizes(3, seed=0)
        sizes.x = sizes.network.start(0, gain=1.0)
        weights = copy.deepcopy(sizes).weigh(inputs, rng.normal(size=(2, 9)))
        assert weights.max() > 1.5 * weights.min()
    close(values.ascent(inputs, readout, targets)[2], -differences(loss, values.x))


def test_the_gradient_of_the_errors_sizes():
    rng, sizes = np.random.default_rng(0), ErrorSizes(3, seed=0)
    inputs, errors = rng.normal(size=(9, 3)), rng.normal(size=(1, 9))
    sizes.x = sizes.network.start(0, gain=0.5)

    def log_likelihood(x):
        logs = sizes.network.forward(x, inputs)[0][:, 0]
        return -np.sum(logs + abs(errors[0]) / abs(errors).mean() / np.exp(logs))

    close(sizes.ascent(inputs, errors)[1], differences(log_likelihood, sizes.x))


@pytest.mark.parametrize("sign", [1, -1], ids=["prize", "disaster"])
@pytest.mark.parametrize("method", [SAC, QLearning])
def test_a_rare_outcome_counts_in_full(method, sign):
    """Action 0 gives 1, and action 1 gives 100 three times in a hundred."""
    rng = np.random.default_rng(0)
    policy = Policy(NormalizedNetwork([2, 32, 2]), Categorical(2), seed=0)
    actions = rng.integers(2, size=8000)
    rewards = sign * np.where(actions, 100.0 * (rng.random(8000) < 0.03), 1.0)
    opt = method(policy, gamma=0.0, seed=0)
    opt.remember(Trajectory(rng.uniform(-1, 1, (8000, 2)), actions, rewards))
    opt.replay(1000)
    chosen = [policy.act(opt.x, seen) for seen in rng.uniform(-1, 1, (50, 2))]
    assert np.mean(np.equal(chosen, sign > 0)) > 0.8


@pytest.mark.parametrize("sign", [1, -1], ids=["prize", "disaster"])
def test_a_rare_outcome_of_a_continuous_action_counts_in_full(sign):
    """The same, with a negative action in place of 0. Such a spike has errors weighed."""
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, 8000)
    rewards = sign * np.where(actions > 0, 100.0 * (rng.random(8000) < 0.03), 1.0)
    opt = SAC(network_policy(2, Gaussian(1)), gamma=0.0, critic_hidden=32, seed=0)
    opt.remember(Trajectory(rng.uniform(-1, 1, (8000, 2)), actions, rewards))
    opt.replay(1000)
    assert opt.internals()[1].values.error_sizes
    chosen = [opt.policy.act(opt.x, seen) for seen in rng.uniform(-1, 1, (50, 2))]
    assert np.mean(sign * np.array(chosen) > 0) > 0.8


def in_double_precision(cls, distribution, masks=None, **options):
    """An algorithm with random actor and critics, and some steps."""
    rng = np.random.default_rng(1)
    shape = (12, len(distribution.choices)) if masks is not None else (12, distribution.width)
    episode = Trajectory(rng.normal(size=(12, 3)), np.zeros(shape), np.ones(12), masks=masks)
    opt = cls(MLPPolicy(3, distribution, hidden=4), warm_up=0, **SMALL, **options)
    opt.add(episode)
    algorithm = opt.internals()[1]
    algorithm.actor = 0.5 * rng.normal(size=algorithm.actor.size)
    algorithm.values.x = rng.normal(size=algorithm.values.x.shape)
    return algorithm, memory.transitions(episode, opt.policy, 0.9, 1)


@pytest.mark.parametrize("cls", [DDPG, SAC])
@pytest.mark.parametrize(("critics", "pessimism"), [(1, 1.0), (2, 1.0), (3, 0.3)])
def test_a_continuous_actors_gradient(cls, critics, pessimism):
    options = {"critics": critics, "pessimism": pessimism, "action_bound": math.inf}
    algorithm, steps = in_double_precision(cls, Gaussian(2), **options)
    algorithm.rng, is_soft = np.random.default_rng(5), cls is SAC
    noise = is_soft * np.random.default_rng(5).standard_normal((12, 2))

    def objective(x):
        actions = algorithm.policy.model.forward(x[:-2], steps.inputs)[0] + np.exp(x[-2:]) * noise
        outputs, _ = algorithm.values.outputs(algorithm.pairs(steps.inputs, actions))
        q = outputs[..., 0] + algorithm.values.offset
        entropy = 12 * algorithm.temperature * x[-2:].sum() if is_soft else 0
        return ((1 - pessimism) * q.mean(0) + pessimism * q.min(0)).sum() + entropy

    close(algorithm.ascent(steps), differences(objective, algorithm.actor))
    assert algorithm.values.error_sizes is None  # its rewards are even


def test_a_discrete_actors_gradient():
    masks = np.random.default_rng(0).random((12, 5)) < 0.6
    masks[:, [0, 2]] = True
    algorithm, steps = in_double_precision(SAC, Categorical([2, 3]), masks)
    q = algorithm.values.outputs(steps.inputs)[0].mean(0)

    def objective(x):
        chances = algorithm.policy.probabilities(x, steps.inputs, masks)
        return (chances * (q - algorithm.temperature * np.log(chances + ~masks))).sum()

    close(algorithm.ascent(steps), differences(objective, algorithm.actor))


# The memory.


@pytest.mark.parametrize("ending", ["terminated", "cut", "cut without a last observation"])
def test_targets_sum_n_rewards_and_bootstrap_only_where_the_episode_goes_on(ending):
    seen = range(5 if ending == "cut" else 4)
    episode = Trajectory(seen, [0, 1, 0, 1], [1, 2, 4, 8], ending == "terminated")
    steps = memory.transitions(episode, SoftmaxTable(5, 2), gamma=0.5, n_steps=2)
    wanted = {
        "terminated": [(2, 0.25, 2), (4, 0.25, 3), (8, 0, 2), (8, 0, 3)],
        "cut": [(2, 0.25, 2), (4, 0.25, 3), (8, 0.25, 4), (8, 0.5, 4)],
    }.get(ending, [(2, 0.25, 2), (4, 0.25, 3), (4, 0.5, 3)])
    assert list(zip(steps.returns, steps.discounts, steps.next_inputs)) == wanted


def test_the_memory_forgets_its_oldest_steps_and_keeps_to_its_size(monkeypatch):
    opt = QLearning(SoftmaxTable(1, 1), memory=10, gamma=0)
    for rewards in [100.0] * 7, [50.0] * 25, range(4), range(4, 10):
        opt.add(Trajectory([0] * len(rewards), [0] * len(rewards), rewards))
    assert (opt.remembered, opt.action_values([0])) == (10, pytest.approx(4.5))

    monkeypatch.setattr(memory, "MOST_BYTES", 100_000)
    opt = SAC(MLPPolicy(1000, 2, hidden=()), updates_per_step=0)
    assert opt.add(Trajectory(np.ones((40, 1000)), [0] * 40, [1] * 40)) == 12
    with pytest.raises(ValueError, match="a replay memory of 1,000,000,000,000 steps"):
        SAC(SoftmaxTable(2, 2), memory=10**12)


def test_the_memory_undoes_statistics_that_have_since_changed():
    policy, held = MLPPolicy(1, 2), memory.ReplayMemory()
    for shift, scale in (0.0, 1.0), (1e9, 0.01):
        raw, scaling = np.array([[1e9 + 3]]), (np.array([shift]), np.array([scale]))
        episode = Trajectory((raw - shift) * scale, [0], [1.0], scaling=scaling)
        held.add(memory.transitions(episode, policy, 0.9, 1), are_indices=False)
    drawn = held.draw(np.random.default_rng(0), 20, (np.array([1e9]), np.array([2.0])), False)
    assert drawn.inputs == pytest.approx(6.0)


# Learning.


def steer(policy, x, position, rng, steps, unit=1.0):
    """A part of an episode that never ends: an action moves a point, which should stay at 0."""
    act, seen, actions = policy.actor(x), [position], []
    for _ in range(steps):
        actions.append(act([seen[-1]], rng))
        push = actions[-1] - 1 if np.ndim(actions[-1]) == 0 else actions[-1].clip(-1, 1)[0]
        seen.append(rng.uniform(-2, 2) if rng.random() < 0.1 else seen[-1] + 0.5 * push)
    return Trajectory(seen, actions, -unit * np.abs(seen[:-1]), terminated=False)


def learner(name, **options):
    distribution = Categorical(3) if name in ("q", "discrete sac") else Gaussian(1)
    options = ({"batch_size": 32, "seed": 0} if name == "q" else SMALL) | options
    policy = network_policy(1, distribution)
    return asktell.methods.create(name.split()[-1], policy, gamma=0.8, n_steps=2, **options)


def run(opt, parts, unit=1.0):
    position = 0.0
    for _ in range(parts):
        batch = opt.ask()
        part = steer(opt.policy, batch[0], position, np.random.default_rng(batch.seeds), 50, unit)
        opt.tell(batch, [part])
        position = part.observations[-1]
    return opt.x


def steers_home(opt):
    left, right = (np.squeeze(opt.policy.act(opt.x, [side])) for side in (-1.0, 1.0))
    return (left, right) == (2, 0) if left.dtype.kind == "i" else left > 0.5 > -0.5 > right


LEARNERS = ["q", "ddpg", "sac", "discrete sac"]


@pytest.mark.parametrize(("name", "unit"), [*zip(LEARNERS, [1e-30, 1.0, 1e30, 1e6])])
def test_it_learns_from_parts_of_one_endless_episode_in_any_unit_of_reward(name, unit):
    opt = learner(name)
    run(opt, 24, unit)
    assert steers_home(opt)
    assert opt.diagnostics.keys() == {"entropy", "kl", "value_loss", "learning_rate"}
    assert 0 < opt.diagnostics["value_loss"] < 10 * unit**2


@pytest.mark.parametrize("name", LEARNERS)
def test_it_learns_from_what_a_random_policy_played(name):
    opt, rng = learner(name), np.random.default_rng(0)
    opt.add(opt.policy.x0, steer(opt.policy, opt.policy.x0, 0.0, rng, 1200))
    assert steers_home(opt)
    assert (opt.updates, opt.evaluations) == (1200, 0)


@pytest.mark.parametrize("name", ["q", "sac"])
def test_a_trained_start_is_kept_until_its_values_have_been_learned(name):
    trained = run(learner(name), 20)
    opt = learner(name, x0=trained)
    assert np.array_equal(run(opt, 14), trained)
    opt.policy.x0 = trained  # as a PyTorch module's random weights would be
    assert not np.array_equal(run(type(opt)(opt.policy, batch_size=8, warm_up=0), 1), trained)


@pytest.mark.parametrize("name", ["q", "discrete sac"])
def test_a_forbidden_action_is_no_way_on(name):
    """From -1, action 0 pays 1. Action 1 leads to +1, where action 2 would pay 5."""
    for is_allowed in False, True:
        opt, masks = learner(name, warm_up=0), [[1, 1, 0], [1, 1, is_allowed]]
        logged = [Trajectory([-1.0], [0], [1.0]), Trajectory([-1.0, 1.0], [1], [0], False, masks)]
        logged += [Trajectory([1.0], [action], [5.0 * (action == 2)]) for action in range(3)]
        opt.add(logged)
        opt.replay(600)
        assert opt.policy.act(opt.x, [-1.0], mask=masks[0]) == is_allowed


@pytest.mark.parametrize("policy", [SoftmaxTable(1, [2, 3]), MLPPolicy(1, [2, 3], hidden=8)])
def test_q_learning_takes_several_actions_at_once(policy):
    opt, pairs = QLearning(policy, warm_up=0, seed=0), itertools.product(range(2), range(3))
    opt.add([Trajectory([0], [pair], [pair[0] - abs(pair[1] - 1)]) for pair in pairs])
    opt.replay(200)
    assert policy.act(opt.x, [0]).tolist() == [1, 1]


def test_the_learning_rate_follows_its_schedule_and_can_be_set():
    opt = learner("sac", warm_up=0, schedule=RateSchedule("linear", steps=200))
    opt.learning_rate = 0.01
    run(opt, 2)
    assert opt.diagnostics["learning_rate"] == pytest.approx(0.005, rel=0.01)
    run(opt, 2)
    last = opt.ask()[0]
    opt.replay(16)
    assert np.array_equal(opt.ask(1)[0], last)


RESUME = """
import sys, numpy as np, asktell
sys.path.insert(0, {tests!r})
from test_off_policy import run
for name in sys.argv[1:]:
    np.save(name, run(asktell.load(name), 3))
"""


def test_another_process_goes_on_exactly_with_the_memory(tmp_path, request):
    opts = {name: learner(name, warm_up=0, memory=120) for name in LEARNERS}
    for name, opt in opts.items():
        run(opt, 3)
        opt.save(tmp_path / name)
    script = RESUME.format(tests=str(request.path.parent))
    subprocess.run([sys.executable, "-c", script, *opts], cwd=tmp_path, check=True)
    for name, opt in opts.items():
        assert np.array_equal(np.load(tmp_path / f"{name}.npy"), run(opt, 3))


def test_another_version_goes_on_with_the_policy_and_the_memory(tmp_path, monkeypatch):
    opt = QLearning(SoftmaxTable(2, 2), gamma=0.5)
    opt.tell(opt.ask(), [Trajectory([0, 1], [1, 0], [0.0, 8.0])])
    opt.save(tmp_path / "q")
    monkeypatch.setattr(type(opt.internals()[1]), "state_version", 99)
    loaded = asktell.load(tmp_path / "q")
    assert "another version" in loaded.result.notes[0]
    assert np.array_equal(loaded.x, opt.x)
    loaded.replay(50)
    assert loaded.action_values([0])[0, 1] == pytest.approx(4)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (3.0, "Trajectory.*got float"),
        (Trajectory([0], [0], [np.nan]), "trajectory 1 holds NaN"),
        (Trajectory([7], [0], [1.0]), "observation at step 0 is 7"),
        (Trajectory([0], [0], [1.0], masks=[[0, 1]]), "forbids its action"),
        (Trajectory([0, 1], [0], [1.0], False, [[1, 1], [0, 0]]), "allows no action"),
    ],
)
def test_a_refused_add_changes_nothing(wrong, message):
    opt = QLearning(SoftmaxTable(2, 2))
    with pytest.raises((TypeError, ValueError), match=message):
        opt.add([Trajectory([0], [0], [1.0]), wrong])
    assert opt.remembered == 0
