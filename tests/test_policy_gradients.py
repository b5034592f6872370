"""Advantages, the updates of the three policy-gradient methods, and what they accept."""

import numpy as np
import pytest
from asktell.adapters.rps import RockPaperScissors
from hypothesis import given, settings
from hypothesis import strategies as st

import asktell
from asktell import PPO, NaturalPolicyGradient, Reinforce, Trajectory
from asktell.methods.policy.advantages import Steps
from asktell.methods.policy.ppo import clipped_slopes
from asktell.policies import Categorical, Policy, SoftmaxTable
from asktell.policies.models import Table

TABLE = SoftmaxTable(3, 3)
every_method = pytest.mark.parametrize("method", [Reinforce, NaturalPolicyGradient, PPO])


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    shapes=st.lists(st.tuples(st.integers(1, 40), st.booleans()), min_size=1, max_size=4),
    gamma=st.floats(0, 1),
)
def test_gae_spans_monte_carlo_to_one_step_and_only_truncation_bootstraps(shapes, gamma):
    rng = np.random.default_rng(len(shapes))
    value = rng.normal(size=3)
    episodes = [
        Trajectory(rng.integers(3, size=n + 1), np.zeros(n), rng.normal(size=n), terminated)
        for n, terminated in shapes
    ]
    monte_carlo, one_step = [], []
    for episode in episodes:
        values = value[episode.observations]
        values[-1] *= not episode.terminated
        terms = np.append(episode.rewards, values[-1])
        for time in range(len(episode)):
            monte_carlo.append(terms[time:] @ gamma ** np.arange(len(terms) - time) - values[time])
            one_step.append(terms[time] + gamma * values[time + 1] - values[time])
    steps = Steps(TABLE, episodes)
    for gae_lambda, expected in [(1, monte_carlo), (0, one_step)]:
        found = steps.advantages(value[steps.inputs], value[steps.last_inputs], gamma, gae_lambda)
        np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize(("terminated", "expected"), [(True, 1.0), (False, 2.0)])
def test_critic_learns_the_value_beyond_a_truncation(terminated, expected):
    opt = Reinforce(TABLE, episodes=1, gamma=0.5, baseline="value", step=None, seed=0)
    for _ in range(12):
        opt.tell(opt.ask(), [Trajectory([0, 0], [1], [1.0], terminated)])
    assert opt._algorithm._critic.values(np.array([0]))[0] == pytest.approx(expected, abs=0.05)


def test_online_form_steps_at_each_time_with_the_latest_parameters():
    opt = Reinforce(TABLE, episodes=1, gamma=0.5, online=True, step=0.3)
    opt.tell(opt.ask(), [Trajectory([0, 0], [1, 2], [1.0, 4.0])])
    x = 0.3 * (1 + 0.5 * 4) * TABLE.score(TABLE.x0, [0], [1])
    x += 0.3 * (0.5 * 4) * TABLE.score(x, [0], [2])
    np.testing.assert_allclose(opt.x, x)


def test_natural_step_follows_the_exact_direction_to_the_edge_of_the_trust_region():
    game, x0 = RockPaperScissors("cycle"), np.linspace(-1, 1, 9)
    opt = NaturalPolicyGradient(TABLE, x0=x0, episodes=8, max_kl=0.01, damping=1e-3, seed=0)
    batch = opt.ask()
    episodes = game(batch)
    opt.tell(batch, episodes)
    visits = np.bincount(np.concatenate([e.observations for e in episodes])) / 400
    old, new = game.probabilities(x0), game.probabilities(opt.x)
    assert 0.005 < visits @ (old * np.log(old / new)).sum(1) <= 0.01001
    fisher = 1e-3 * np.eye(9)
    for state, action in np.ndindex(3, 3):
        score = TABLE.score(x0, [state], [action])
        fisher += visits[state] * old[state, action] * np.outer(score, score)
    natural, move = np.linalg.solve(fisher, opt.gradient), opt.x - x0
    assert natural @ move > 0.9999 * np.linalg.norm(natural) * np.linalg.norm(move)


def test_clipped_slopes_differentiate_the_clipped_objective():
    log_weights, advantages = np.linspace(-0.5, 0.5, 24), np.tile([1.5, -2.0], 12)

    def objective(logs):
        weights = np.exp(logs)
        return np.minimum(weights * advantages, weights.clip(0.8, 1.2) * advantages)

    slopes = (objective(log_weights + 1e-7) - objective(log_weights - 1e-7)) / 2e-7
    found = clipped_slopes(np.exp(log_weights), advantages, 0.2)
    np.testing.assert_allclose(found, slopes, atol=1e-6)


@pytest.mark.parametrize("method", [NaturalPolicyGradient, PPO])
def test_the_unit_of_reward_does_not_matter(method):
    def run(unit):
        game, opt = RockPaperScissors("counter"), method(TABLE, seed=0)
        for _ in range(3):
            batch = opt.ask()
            games = [Trajectory(e.observations, e.actions, unit * e.rewards) for e in game(batch)]
            opt.tell(batch, games)
        return opt.x

    np.testing.assert_allclose(run(2.0**-30), run(2.0**30), atol=1e-4)


@every_method
def test_a_bare_number_is_explained(method):
    opt = method(TABLE, episodes=2)
    with pytest.raises((TypeError, ValueError), match="Trajectory"):
        opt.tell(opt.ask(), [1.0, 2.0])


@every_method
def test_a_malformed_trajectory_is_rejected_and_can_be_told_again(method):
    opt, good = method(TABLE, episodes=2, seed=0), Trajectory([0], [1], [1.0])
    batch = opt.ask()
    with pytest.raises(ValueError, match="action at step 1 is 3"):
        opt.tell(batch, [good, Trajectory([0, 1], [0, 3], [0.0, 0.0])])
    assert len(opt.pending) == 2
    opt.tell(batch, [good, Trajectory([0], [2], [-1.0])])
    assert TABLE.act(opt.x, 0) == 1


@every_method
def test_failed_and_empty_episodes_move_nothing(method):
    opt = method(TABLE, episodes=4, seed=0)
    failures = [Trajectory([0], [1], [bad]) for bad in (np.nan, np.inf)]
    opt.tell(opt.ask(), [*failures, Trajectory([np.nan], [1], [1.0]), Trajectory([], [], [])])
    assert (opt.x == 0).all()


@every_method
def test_saving_in_mid_generation_resumes_exactly(method, tmp_path):
    game = RockPaperScissors("counter")
    opt = method(TABLE, seed=0, **({"baseline": "value"} if method is Reinforce else {}))
    opt.tell(batch := opt.ask(), game(batch))
    opt.tell(first := opt.ask()[:1], game(first))
    opt.save(tmp_path / "opt")
    twin = asktell.load(tmp_path / "opt")
    for each in opt, twin:
        each.tell(rest := each.pending, game(rest))
        each.tell(batch := each.ask(), game(batch))
    assert (opt.x == twin.x).all()


def test_parameters_in_place_of_a_policy_are_explained():
    with pytest.raises(TypeError, match="takes a policy first"):
        Reinforce(np.zeros(9))


@pytest.mark.parametrize(
    "parts", [([0, 1], [0], [1, 2]), ([0, 1, 2], [0], [1]), ([[0], [0, 1]], [0, 0], [1, 1])]
)
def test_ragged_trajectory_is_refused(parts):
    with pytest.raises(ValueError, match="trajectory"):
        Trajectory(*parts)


class WithoutLastAction(Table):
    def forward(self, x, inputs):
        outputs, tape = super().forward(x, inputs)
        return outputs + np.array([0, 0, -np.inf], outputs.dtype), tape

    def tangent(self, tape, direction):
        return super().forward(direction, tape)[0]


@every_method
def test_an_action_with_a_logit_of_minus_infinity_does_not_stop_learning(method):
    policy = Policy(WithoutLastAction(1, 3), Categorical(3))
    opt, rng = method(policy, episodes=16, seed=0), np.random.default_rng(0)
    for _ in range(12):
        batch = opt.ask()
        actions = rng.choice(3, (len(batch), 1), p=policy.probabilities(opt.x, [0])[0])
        opt.tell(batch, [Trajectory([0], action, action) for action in actions])
    assert policy.probabilities(opt.x, [0])[0, 1] > 0.85


def test_text_does_not_end_an_episode():
    with pytest.raises(TypeError, match="terminated must be True or False; got 'no'"):
        Trajectory([0], [0], [1.0], terminated="no")
