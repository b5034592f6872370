"""What `train` reports is true: its confirmations, its values and their errors.

The source here is a lottery with a known mean, and is no Gymnasium environment.
"""

import itertools
import subprocess
import sys

import numpy as np
import pytest

from asktell.core.trajectory import Trajectory
from asktell.training.agent import Interface
from asktell.training.episodes import JobResult
from asktell.training.layout import DiscreteActions, ObservationLayout, OneHotPart
from asktell.training.loop import TrainingPlan, train_on

# How a return is drawn, its mean, and a target that it just misses.
LOTTERIES = {
    "normal": (lambda rng, n: rng.normal(size=n), 0.0, 0.01),
    "mostly one": (lambda rng, n: 1.0 * (rng.random(n) < 0.93), 0.93, 0.935),
    "mostly zero": (lambda rng, n: 1.0 * (rng.random(n) < 0.05), 0.05, 0.055),
    "rare penalty": (lambda rng, n: 1 - 100.0 * (rng.random(n) < 0.02), -1.0, 0.5),
    "heavy tail": (lambda rng, n: -rng.lognormal(0, 1.5, n), -np.exp(1.125), -3.0),
}


class Lottery:
    """Episodes of one step, whose return does not depend on the agent."""

    max_steps, wave, threshold = 1, 1, None

    def __init__(self, draw):
        self.draw, self.steps = draw, 0

    def interface(self, as_index):
        observations = ObservationLayout([OneHotPart((), 1, 0)], states=1)
        return Interface(observations, DiscreteActions(2, 0, (), "int64"), None, None, 1)

    def __call__(self, job):
        returns = self.draw(np.random.default_rng(job.seeds[0]), len(job.seeds))
        self.steps += len(returns)
        return JobResult([Trajectory([0], [0], [each]) for each in returns], len(returns))


def run(source, seed, target, steps=1500, callback=None):
    plan = TrainingPlan("cem", steps, target, seed, method_options={"popsize": 20})
    try:
        return train_on(source, plan, callback=callback)
    except KeyboardInterrupt as interrupt:
        return interrupt.result


@pytest.mark.parametrize("name", LOTTERIES)
def test_a_target_that_is_just_missed_is_seldom_confirmed(name):
    draw, _, target = LOTTERIES[name]
    assert sum(run(Lottery(draw), seed, target).confirmed for seed in range(20)) <= 1


def stop_on_luck(mean, interrupt):
    def callback(latest):
        if latest.steps > 100 and latest.value > mean and interrupt:
            raise KeyboardInterrupt
        return latest.steps > 100 and latest.value > mean

    return callback


@pytest.mark.parametrize("name", ["normal", "mostly one", "rare penalty"])
@pytest.mark.parametrize(
    "ending", ["target confirmed", "out of steps", "stopped by the callback", "interrupted"]
)
def test_the_value_is_unbiased_and_its_error_covers_the_truth(name, ending):
    draw, mean, _ = LOTTERIES[name]
    spread = draw(np.random.default_rng(0), 10_000).std()
    options = {"target": None, "steps": 250}
    if ending == "target confirmed":
        options = {"target": mean - spread, "steps": 1500}
    elif ending != "out of steps":
        options |= {"steps": 2000, "callback": stop_on_luck(mean, ending == "interrupted")}
    results = [run(Lottery(draw), seed, **options) for seed in range(50)]
    assert np.mean([result.stop_reason == ending for result in results]) > 0.8
    errors = np.array([result.value - mean for result in results])
    bars = np.array([result.standard_error for result in results])
    exact_bars = spread / np.sqrt([result.episodes for result in results])
    assert np.mean(abs(errors) <= 2 * bars) >= 0.9
    assert abs(errors.sum()) < 3.5 * np.linalg.norm(exact_bars)  # for twelve cases together
    assert np.median(bars / exact_bars) < 3


@pytest.mark.parametrize("target", [0.5, 1.0])
def test_a_sure_return_confirms_any_target_up_to_itself(target):
    source = Lottery(lambda rng, n: np.ones(n))
    result = run(source, 0, target, steps=100_000)
    assert (result.confirmed, result.value, result.standard_error) == (True, 1, 0)
    assert result.learning_steps == 20
    assert result.learning_steps + result.checking_steps == result.steps == source.steps < 1300


def test_a_long_test_does_not_wait_for_training_where_returns_hardly_differ():
    draws = itertools.count()

    def draw(rng, n):
        return np.array([0.0 if next(draws) == 0 else rng.uniform(1, 1.00001) for _ in range(n)])

    result = run(Lottery(draw), 0, 0.999)
    assert (result.confirmed, result.learning_steps) == (True, 20)


def test_an_interrupt_before_any_check_keeps_an_agent_and_claims_no_value():
    def draw(rng, n):
        raise KeyboardInterrupt

    result = run(Lottery(draw), 0, None)
    assert (result.stop_reason, result.episodes) == ("interrupted", 0)
    assert np.isnan(result.value)
    assert result.agent.act(0) in (0, 1)


def test_training_needs_no_gymnasium():
    code = "import sys, asktell.training.loop; sys.exit('gymnasium' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
