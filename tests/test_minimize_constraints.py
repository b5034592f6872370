import math

import numpy as np
import pytest
from asktell.adapters.function import FunctionSource
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint

from asktell import CEM, minimize


def distance(x):
    return np.sum((x - 2) ** 2, axis=-1)


@pytest.mark.parametrize(
    "constraints",
    [
        lambda x: x[0] + x[1] - 2,
        [lambda x: [x[0] + x[1] - 2, -x[0]], lambda x: -x[1]],
        {"type": "ineq", "fun": lambda x, most: most - x.sum(), "args": (2,)},
        {"type": "eq", "fun": lambda x: x.sum() - 2},
        LinearConstraint([[1, 1], [1, 0]], [-np.inf, -4], [2, np.inf]),
        NonlinearConstraint(lambda x: x @ x, 2, 2),
        Bounds(-5, 1),
    ],
)
def test_every_form_reaches_the_constrained_optimum(constraints):
    result = minimize(distance, [0, -1], constraints=constraints, budget=4000, seed=0)
    assert result.feasible
    assert result.x == pytest.approx([1, 1], abs=0.02)


def test_limits_become_values_that_are_at_most_zero_when_met():
    batch = CEM([0, 0]).ask()[:1]
    limits = NonlinearConstraint(lambda x: [1, 2, 3], [0, 2, -np.inf], [np.inf, 2, 2.5])
    source = FunctionSource(distance, constraints=limits, equality_tolerance=0.25)
    assert sorted(source.evaluate(batch).constraints[0]) == [-1, -0.25, -0.25, 0.5]


def test_nothing_feasible_is_said():
    result = minimize(distance, [0, 0], constraints=lambda x: x @ x + 1, budget=100, seed=0)
    assert not result.feasible
    assert "nothing feasible" in result.stop_reason


def test_vectorized_and_pooled_runs_agree_with_the_plain_one():
    options = {"method": "cmaes", "budget": 120, "seed": 0}
    options["constraints"] = [lambda x: x[..., 0] - 1, {"type": "ineq", "fun": lambda x: 1 - x[1]}]
    expected = minimize(distance, [0, 0], **options).history
    assert minimize(distance, [0, 0], vectorized=True, **options).history == expected
    assert minimize(distance, [0, 0], workers=2, **options).history == expected


def test_constraints_follow_the_objective_at_the_same_unspoiled_point():
    seen = []

    def f(x):
        seen.append(x.copy())
        x[:] = 99
        return math.nan if len(seen) <= 8 else 1.0

    def g(x):
        assert len(seen) > 8, "a failed candidate has no constraint values"
        assert np.array_equal(x, seen[-1])
        return -1

    result = minimize(f, [0, 0], method="cmaes", constraints=g, budget=30)
    assert (result.failures, result.feasible) == (8, True)


@pytest.mark.parametrize(
    ("constraints", "message"),
    [
        (lambda x: x[0] < 1, "how far"),
        (lambda x: None, "how far"),
        ("x[0] < 1", "must be functions"),
        ({"type": "inequality", "fun": sum}, "did you mean 'ineq'"),
        ({"type": "eq", "func": sum}, "did you mean 'fun'"),
        (NonlinearConstraint(sum, 2, 1), "above its upper limit"),
        (NonlinearConstraint(lambda x: x, [0, 0, 0], 1), "2 values but has 3 limits"),
        (lambda x: x[x > 0], "different numbers|earlier results"),
    ],
)
def test_bad_constraints_are_explained(constraints, message):
    with pytest.raises((TypeError, ValueError), match=message):
        minimize(distance, [0, 0], method="cmaes", constraints=constraints, seed=0)


@pytest.mark.parametrize("kind", [NonlinearConstraint, LinearConstraint])
def test_keep_feasible_is_refused_where_scipy_would_honour_it(kind):
    function = [[1, 1]] if kind is LinearConstraint else sum
    with pytest.raises(ValueError, match="keep_feasible"):
        FunctionSource(distance, constraints=kind(function, -1, 1, keep_feasible=True))
    FunctionSource(distance, constraints=kind(function, 1, 1, keep_feasible=True))


@pytest.mark.parametrize("vectorized", [False, True])
def test_constraints_in_bfloat16(vectorized):
    torch = pytest.importorskip("torch")
    half = torch.tensor([0.5], dtype=torch.bfloat16, requires_grad=True)
    constraints = [
        lambda x: half.expand(len(x)) if vectorized else half,
        {"type": "ineq", "fun": lambda x: [half[0], 2 * half[0]]},
    ]
    source = FunctionSource(distance, constraints=constraints, vectorized=vectorized)
    assert source.evaluate(CEM([0, 0]).ask()[:3]).constraints[2].tolist() == [0.5, -0.5, -1]
