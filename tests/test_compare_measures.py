import math

import numpy as np
import pytest

from asktell.comparison.measures import evaluation_ratio, share_hit
from asktell.comparison.problem import Counter, Problem, RunOver, first_hits

INF = math.inf


def line(**settings):
    return Problem(lambda x: float(x[0]), np.ones(1), -np.ones(1), np.full(1, 9.0), 0, **settings)


def test_first_hits_counts_a_value_equal_to_the_target():
    hits = first_hits([(1, 50.0), (4, 1.0), (9, 0.5)], np.array([100, 10, 1, 0.1]))
    assert hits.tolist() == [1, 4, 4, INF]


def test_a_target_that_is_lost_again_was_not_hit():
    trace = [(1, 5.0), (2, 0.0), (4, math.nan), (8, 2.0)]
    assert first_hits(trace, np.array([3.0, 1.0])).tolist() == [8, INF]
    assert first_hits([], np.array([3.0])).tolist() == [INF]


def test_ratio_charges_a_miss_twice_the_budget_and_skips_targets_that_both_miss():
    theirs, ours = np.array([[40, INF, 10, INF]]), np.array([[10, 50, INF, INF]])
    ratio = evaluation_ratio(theirs, ours, np.array([100]))
    assert ratio.value == pytest.approx((4 * 4 / 20) ** (1 / 3))
    assert math.isnan(ratio.low)
    assert str(evaluation_ratio(ours[:, 3:], ours[:, 3:], np.array([100]))) == "-"


def test_interval_reflects_runs_and_not_the_number_of_targets():
    logs = np.random.default_rng(0).normal(1, 0.5, (100, 1))
    ratio = evaluation_ratio(np.tile(np.exp(logs), 51), np.ones((100, 51)), np.full(100, 1000))
    assert ratio.low < ratio.value < ratio.high
    assert math.log(ratio.high / ratio.low) == pytest.approx(2 * 1.96 * logs.std() / 10, rel=0.15)


def test_share_hit():
    assert share_hit(np.array([[1, 5], [5, INF]]), np.array([1, 4, 5])).tolist() == [0.25] * 2 + [
        0.75
    ]


def test_counter_enforces_the_budget_and_the_bounds():
    counter = Counter(line(), budget=3)
    assert [counter([3.0]), counter([4.0]), counter([-7.0])] == [3, 4, -1]
    with pytest.raises(RunOver):
        counter([0.0])
    assert (counter.evaluations, counter.trace) == (3, [(1, 3), (3, -1)])


def test_counter_ends_the_run_at_the_last_target():
    counter = Counter(line(optimum=0.0), budget=10)
    counter([2e-8])
    with pytest.raises(RunOver):
        counter([1e-8])
    assert counter.trace[-1] == (2, 1e-8)
