"""Comparisons on several objectives."""

import moocore
import numpy as np
import pytest

import asktell

for module in ("pymoo", "nevergrad", "cocoex", "matplotlib"):
    pytest.importorskip(module)

SMALL = {"objectives": 2, "dims": 2, "bounds": (-2, 2), "budget": 60, "seeds": 2}


def distances(x):
    return x @ x, (x - 1) @ (x - 1)


def test_a_run_is_worth_the_hypervolume_of_its_points_in_the_box_of_all_runs():
    seen = []

    def f(x):
        seen.append(distances(x))
        return {"near": seen[-1][0], "far": -seen[-1][1]}

    options = SMALL | {"objectives": ["near", "far"], "maximize": [False, True], "seeds": 1}
    comparison = asktell.compare("auto,pymoo:NSGA-II(pop_size=10)", f, noisy=False, **options)
    runs = np.split(np.array(seen[-120:]), 2)
    front = moocore.filter_dominated(np.vstack(runs))
    ideal, sides = front.min(axis=0), 1.1 * np.ptp(front, axis=0)
    expected = [moocore.hypervolume((run - ideal) / sides, ref=[1, 1]) for run in runs]
    np.testing.assert_allclose([row.value for row in comparison.rows], expected)
    assert comparison.rows[0].share == 1 and comparison.rows[1].ratio.value > 1.5


def test_peers_share_the_start_survive_failures_and_are_kept(tmp_path):
    def f(x):
        return np.nan if x[0] < -1 else distances(x)

    methods = "pymoo:SMSEMOA(pop_size=10),pymoo,nevergrad:DE"
    first, again = (asktell.compare(methods, f, x0=[2, 2], out=tmp_path, **SMALL) for _ in "ab")
    assert not first.crashes and all(run.evaluations == 60 for run in first.runs)
    assert all(run.arrivals[0] == [1, 8, 2] for run in first.runs if "pymoo" in run.method)
    assert all(run.reused for run in again.runs)
    assert [run.trace for run in again.runs] == [run.trace for run in first.runs]
    assert "hypervolume" in (tmp_path / "report.html").read_text()


def test_bbob_combines_its_functions():
    comparison = asktell.compare("auto", objectives=3, dims=2, functions=1, budget=40, seeds=2)
    assert comparison.hits("auto", 2).shape == (2, 13) and 0 < comparison.rows[0].value < 1


@pytest.mark.parametrize(
    ("methods", "changes", "message"),
    [
        ("scipy:SLSQP", {}, "takes one objective"),
        ("cmaes", {}, "one best point"),
        ("pymoo", {"bounds": None}, "needs a low and a high"),
        ("pymoo(popsize=5)", {}, "pop_size"),
        ("auto", {"noisy": True}, "lucky values"),
        ("auto", {"objectives": 5}, "at most 4"),
        ("auto", {"optimum": 0}, "does not apply"),
    ],
)
def test_what_cannot_be_compared_is_refused(methods, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        asktell.compare(methods, distances, **SMALL | changes)
