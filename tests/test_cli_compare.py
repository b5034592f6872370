import json
import subprocess
import sys

import pytest

from asktell.cli import main

for module in ("nevergrad", "cocoex", "matplotlib"):
    pytest.importorskip(module)


def asktell(folder, *words, prelude=""):
    code = f"import sys\n{prelude}\nfrom asktell.cli import main\nsys.exit(main())"
    command = [sys.executable, "-c", code, "compare", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize("workers", ["1", "2"])
def test_exits_although_nevergrad_leaves_threads_waiting(tmp_path, workers):
    methods = "cmaes,nevergrad:NGOpt,nevergrad:Cobyla"
    small = f"--dims 2 --functions 1,8 --seeds 6-7 --budget 20d --workers {workers}"
    done = asktell(tmp_path, "--methods", methods, *small.split(), "--out", "out")
    assert done.returncode == 0, done.stderr
    assert "nevergrad:Cobyla" in done.stdout and "evaluation ratio" in done.stdout
    assert (tmp_path / "out" / "report.html").is_file()


def test_a_crashed_peer_gives_a_report_and_a_failing_status(tmp_path):
    (tmp_path / "model.py").write_text(
        "import nevergrad as ng\n"
        "@ng.optimizers.registry.register\n"
        "class Broken(ng.optimization.base.Optimizer):\n"
        "    def _internal_ask(self): raise TypeError('no luck')\n"
        "def loss(x): return float(x @ x)\n"
    )
    words = "model:loss --methods cmaes, nevergrad:Broken --x0 -1,2 --bounds -5:5 --budget 30"
    done = asktell(tmp_path, *words.split(), "--workers", "1", "--json")
    data = json.loads(done.stdout)
    assert done.returncode == 1
    assert data["summary"][1]["crashes"] == 3 and data["summary"][1]["ratio"] is None
    assert "TypeError: no luck" in (tmp_path / data["report"]).read_text(encoding="utf-8")


def test_a_missing_extra_gives_its_install_command(tmp_path):
    done = asktell(
        tmp_path, "--methods", "nevergrad:NGOpt", prelude="sys.modules['nevergrad']=None"
    )
    assert done.returncode == 1 and 'pip install "asktell[compare]"' in done.stderr
    assert "Traceback" not in done.stderr


def test_an_environment_by_its_id(tmp_path, capsys):
    words = "compare --methods cem random CartPole-v1 --budget 10 --seeds 1 --repeats 2 --workers 1"
    assert main([*words.split(), "--json", "--out", str(tmp_path)]) == 0
    assert all(row["value"] > 0 for row in json.loads(capsys.readouterr().out)["summary"])
