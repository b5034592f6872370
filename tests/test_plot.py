import numpy as np
import pytest

import asktell

pytest.importorskip("matplotlib")


def test_draws_the_value_the_step_size_and_each_variable(tmp_path):
    result = asktell.minimize(lambda x: x @ x, [1, 2, 3], method="cmaes", budget=400, seed=0)
    progress, step, *variables = asktell.plot(result, tmp_path / "run.png").axes
    assert progress.lines[0].get_xydata()[-1].tolist() == [400, result.value]
    assert progress.get_yscale() == "log"
    assert step.lines[0].get_ydata()[-1] == result.history[-1].sigma
    assert [axes.lines[0].get_ydata()[-1] for axes in variables] == result.x.tolist()
    assert (tmp_path / "run.png").read_bytes().startswith(b"\x89PNG")


def test_named_variables_negative_values_and_no_step_size(tmp_path):
    space = {r"$\oops$": asktell.Float(-1, 1), "_kind": asktell.Choice(list("abc"))}
    result = asktell.minimize(lambda x: x[r"$\oops$"], space, method="random", budget=99, seed=0)
    figure = asktell.plot(result, tmp_path / "run.svg")
    assert figure.axes[3].get_title() == "_kind" and figure.axes[0].get_yscale() == "linear"
    assert np.isnan(figure.axes[1].lines[0].get_ydata()).all()


def test_nothing_told_yet():
    with pytest.raises(ValueError, match="nothing to plot"):
        asktell.plot(asktell.CMAES([0.0]))


def test_a_study_and_its_path(tmp_path):
    study = asktell.Study(tmp_path / "lab.db", [1.0], method="random", seed=0)
    study.tell(study.ask(3), [4, 2, 3])
    for given in study, tmp_path / "lab.db":
        assert asktell.plot(given).axes[0].lines[0].get_xydata()[-1].tolist() == [3, 2]


@pytest.mark.parametrize(("count", "panels"), [(2, 1), (3, 3), (5, 1)])
def test_several_objectives_show_their_front_and_the_variables_along_it(count, panels):
    centres = np.linspace(-1, 1, count)
    result = asktell.minimize(
        lambda x: (x - centres) ** 2, 2.0, objectives=count, budget=20, seed=0
    )
    *tops, variable = asktell.plot(result).axes
    assert len(tops) == panels
    assert variable.lines[0].get_ydata().tolist() == [point.x for point in result.front]
    drawn = {line.get_label(): line.get_xydata().tolist() for line in tops[0].lines}
    if count < 5:
        assert drawn["front"] == [point.values[:2].tolist() for point in result.front]
        assert drawn["compromise"] == [result.value[:2].tolist()]
    else:
        assert len(drawn) == len(result.front) + 1


def test_a_fit_shows_each_variables_error():
    result = asktell.least_squares(lambda x: x[0] - np.array([1, 2, 6]), [0.0, 1.0], seed=0)
    titles = [axes.get_title() for axes in asktell.plot(result).axes]
    assert titles[2].startswith("x[0] = 3 \u00b1 ") and titles[3].endswith("(undetermined)")
