import base64
import math
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import asktell
from asktell import Choice, Float, Study
from asktell.cli import main
from asktell.report.columns import Column
from asktell.report.importance import importance


def shares(points, values):
    found = importance([Column("", column) for column in points.T], values)
    return found and found.shares.mean(axis=0)


def test_the_total_indices_of_ishigamis_function():
    a, b, c, _ = points = np.random.default_rng(0).uniform(-np.pi, np.pi, (4, 100_000))
    values = np.sin(a) + 7 * np.sin(b) ** 2 + 0.1 * c**4 * np.sin(a)
    assert shares(points.T, values) == pytest.approx([0.558, 0.442, 0.244, 0], abs=0.06)


def test_shares_follow_the_function_and_not_where_the_search_went():
    weights = np.array([3, 0, 10])
    result = asktell.minimize(
        lambda x: weights @ (x - 1) ** 2,
        [0, 0, 0],
        bounds=(-5, 5),
        method="cmaes",
        budget=300,
        seed=0,
    )
    points = np.array([result.trials[f"x{i}"] for i in range(3)]).T
    variances = np.var(weights * (np.linspace(points.min(0), points.max(0), 999) - 1) ** 2, axis=0)
    found = shares(points, result.trials["value"])
    assert found == pytest.approx(variances / variances.sum(), abs=0.05)


def test_a_choice_a_logarithm_noise_and_a_penalty_among_many_variables():
    rng = np.random.default_rng(0)
    option, decades, *idle = rng.integers(3, size=300), *rng.uniform(-1, 1, (999, 300))
    values = np.array([0, 2, 1])[option] + decades + rng.normal(0, 0.1, 300)  # variances 2/3, 1/3
    values[::30] = 1e30
    columns = [Column("", option, list("abc")), Column("", 1000**decades, log=True)]
    found = importance(columns + [Column("", column) for column in idle], values)
    assert found.shares.mean(axis=0) == pytest.approx([2 / 3, 1 / 3] + [0] * 998, abs=0.05)


def test_no_shares_from_pure_noise_a_constant_or_a_path():
    rng = np.random.default_rng(0)
    assert all(shares(rng.random((24, 5)), rng.normal(size=24)) is None for _ in range(10))
    assert shares(rng.random((24, 2)), np.ones(24)) is None
    path = np.linspace(0, 1, 50)
    assert shares(np.array([path, path**2]).T, path) is None


class Page(HTMLParser):
    def __init__(self, study):
        pytest.importorskip("matplotlib")
        super().__init__()
        self.tags, self.text, self.figures = set(), "", []
        assert main(["show", study, "--report"]) == 0
        self.feed(Path(study).with_suffix(".html").read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags |= {tag, *dict(attributes)}
        if tag == "img":
            data = dict(attributes)["src"].removeprefix("data:image/svg+xml;base64,")
            self.figures.append(ElementTree.fromstring(base64.b64decode(data, validate=True)))

    def handle_data(self, data):
        self.text += data.strip() + "|" if data.strip() else ""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_page_ranks_feasible_points_and_lists_failures():
    main(["new", "lab.db", "--space", "a=0:9", "--maximize", "--constraint", "pH>=6"])
    Path("done.csv").write_text("a,value,pH\n1,5,7\n2,9,5.5\n3,failed,\n4,8,6.1\n4,8,6.1\n")
    main(["tell", "lab.db", "done.csv"])
    text = Page("lab.db").text
    assert "with pH >= 6" in text and "best value|8|results|5|failed|1|break a constraint|1" in text
    assert "id|value|pH|a|3|8|6.1|4|0|5|7|1|1|9|5.5|2|Rows in red" in text
    assert re.search(r"1 of 5 failed.*\|id\|a\|2\|3\|", text)


@pytest.mark.filterwarnings("error::UserWarning")
def test_users_text_stays_text():
    name, options = '"><script>a</script>', ["<b>$\\x$", "杭\0州 & co"]
    study = Study("<i>.db", {name: Choice(options), "n": Float(0, 1)}, method="random", seed=0)
    batch = study.ask(16)
    study.tell(batch, [x["n"] + (x[name] == options[0]) for x in batch])
    page = Page("<i>.db")
    assert not page.tags & {"script", "b", "i", "href", "link"}
    assert f"share|range|{name}|" in page.text and "<i>.db" in page.text
    assert options[0] in "".join(page.figures[1].itertext())


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(
    ("values", "said"),
    [
        ([], "No result has been told yet"),
        ([0], "best value|0|"),
        ([math.nan], "No evaluation has succeeded"),
        ([math.inf, 1e308, -1e308, 5e-324, *range(12)], "best value|-1e+308|"),
    ],
)
def test_few_and_extreme_results(values, said):
    study = Study("lab.db", 1.0, method="random", seed=0)
    study.tell([None] * len(values), values, x=list(range(len(values))))
    assert said in Page("lab.db").text


def test_a_noisy_checkpoint_and_a_file_that_is_not_ours(capsys):
    rng = np.random.default_rng(0)
    asktell.minimize(
        lambda x: x * x + rng.normal(), 3.0, noisy=True, budget=60, seed=0, checkpoint="run.db"
    )
    assert re.search(r"estimated value\|\S+ ± .*partly luck", Page("run.db").text)
    assert main(["show", "run.db", "--report", "run.html"]) == 0
    assert main(["show", "run.db", "--report", "run.db"]) == 1
    assert "is not a study's report" in capsys.readouterr().err


def test_the_page_shows_a_front_and_keeps_its_names_text():
    main(["new", "lab.db", "--space", "a=0:9", "--objectives", "<b>$c$", "gain:max"])
    Path("done.csv").write_text("a,<b>$c$,gain\n1,1,1\n2,2,0\n3,failed,\n4,3,5\n5,9,6\n")
    main(["tell", "lab.db", "done.csv"])
    page = Page("lab.db")
    assert "the smallest <b>$c$ and the largest gain" in page.text and "b" not in page.tags
    assert "on the front|3|" in page.text and "<b>$c$|gain|a|1|1|1|3|5|4|9|6|5|" in page.text
    assert "<b>$c$ (min)" in "".join(page.figures[0].itertext())


def test_the_page_of_a_fit_gives_each_variables_error():
    space = {"mean": Float(-9, 9)}
    asktell.least_squares(
        lambda x: x["mean"] - np.array([1, 2, 6]), space, checkpoint="fit.db", seed=0
    )
    assert "best sum of squares|14|" in (text := Page("fit.db").text) and "|3 \u00b1 1.5|" in text
