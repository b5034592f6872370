"""A file whose private state is out of date goes on from its record; users' classes are safe."""

import inspect
import json
import subprocess
import sys
import zipfile

import numpy as np
import pytest
import saved_runs
from loops import VARIANTS, evaluate, make, run, sphere

import asktell
from asktell.core.algorithm import Algorithm
from asktell.core.options import SharedOptionsAndSigma
from asktell.methods import METHODS, method_class
from asktell.storage import Savable


def python(code, folder):
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def edit_document(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["asktell.json"] = change(members["asktell.json"].decode())
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.mark.parametrize("name", [name for name in saved_runs.OPTIMIZERS if name != "tensor"])
def test_a_raised_state_version_leaves_the_file_whole(name, tmp_path, monkeypatch):
    case = saved_runs.OPTIMIZERS[name]
    opt = saved_runs.run(case)
    opt.save(tmp_path / "state")
    monkeypatch.setattr(Algorithm, "state_version", Algorithm.state_version + 1)
    loaded = asktell.load(tmp_path / "state")
    before, after = saved_runs.shown(opt), saved_runs.shown(loaded)
    assert "goes on from the file's record" in after["result"]["notes"].pop()
    assert saved_runs.same(after, before)
    saved_runs.tell(loaded, opt.pending, case)  # batches that were out are still ours
    assert loaded.evaluations == opt.evaluations + len(opt.pending)


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_method_goes_on_from_its_record(variant):
    opt = make(variant)
    run(opt, sphere, generations=9)
    opt.ask(2)
    resumed = type(opt).from_record(opt.to_record())
    np.testing.assert_allclose(resumed.x, opt.x)
    resumed.tell(resumed.pending, evaluate(resumed.pending, sphere))
    assert np.isfinite(run(resumed, sphere, generations=20).value)


@pytest.mark.parametrize("path", ["bounds-cmaes", "restarts", "auto-global"])
def test_format_1_keeps_the_covariance(path):
    file = saved_runs.FIXTURES / "format-1" / f"{path}.zip"
    shape = asktell.load(file).to_record()["summary"]["shape"]
    with zipfile.ZipFile(file) as archive:
        text = archive.read("asktell.json").decode()
        node = json.JSONDecoder().raw_decode(text, text.index('"matrix": ') + 10)[0]
        matrix = np.load(archive.open(f"{node['array']}.npy"))

    def correlations(covariance):
        return covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))

    assert np.abs(np.triu(correlations(matrix), 1)).max() > 0.02
    np.testing.assert_allclose(correlations(shape), correlations(matrix), atol=1e-12)


IMPORTS = ["import asktell.policies", "import asktell.methods.cma.cmaes"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_new_process_goes_on_bit_for_bit_whatever_it_imported_first(order, tmp_path):
    opts = {variant: make(variant) for variant in VARIANTS}
    for variant, opt in opts.items():
        run(opt, generations=30 if variant.startswith("auto") else 3)
        opt.save(tmp_path / variant)
    code = f"for v in {list(opts)}: print(np.asarray(asktell.load(v).ask()).tobytes().hex())"
    printed = python("\n".join([*IMPORTS[::order], "import numpy as np", code]), tmp_path)
    assert printed.split() == [np.asarray(opt.ask()).tobytes().hex() for opt in opts.values()]


def test_two_of_our_classes_cannot_share_a_saved_name():
    with pytest.raises(TypeError, match="cannot be saved as Distribution"):
        type("Distribution", (Savable,), {"__module__": "asktell.elsewhere"})


def test_users_classes_of_one_name_are_kept_apart(tmp_path):
    for module in "first", "second":
        (tmp_path / f"{module}.py").write_text("import asktell\nclass Mine(asktell.CEM): pass")
    python("import first; first.Mine([0.0]).save('state')", tmp_path)
    code = "import asktell, first, second; print(type(asktell.load('state')).__module__)"
    assert python(code, tmp_path).strip() == "first"
    with pytest.raises(asktell.SavedFileError, match=r"first\.Mine; import that first"):
        asktell.load(tmp_path / "state")


def test_a_subclass_may_use_any_other_name(tmp_path):
    class Greedy(saved_runs.BestOfEight):
        def __init__(self, x0, **options):
            super().__init__(x0, **options)
            for name in [
                "noise",
                "books",
                "ledger",
                "algorithm",
                "record",
                "limits",
                "open",
                "goal",
                "learn",
                "note",
            ]:
                setattr(self, f"_{name}", name)

    opt = Greedy([3.0, 4.0], budget=400, seed=0)
    assert run(opt, sphere).value < 0.05
    opt.save(tmp_path / "state")
    assert asktell.load(tmp_path / "state")._noise == "noise"


@pytest.mark.parametrize("source", ["format 1", "today"])
def test_tensors_of_an_absent_device_load_on_the_cpu(source, tmp_path):
    torch = pytest.importorskip("torch")
    case, path = saved_runs.OPTIMIZERS["tensor"], tmp_path / "state"
    saved_runs.run(case).save(path)
    if source == "format 1":
        path.write_bytes((saved_runs.FIXTURES / "format-1" / "tensor.zip").read_bytes())
    expected = asktell.load(path).result
    edit_document(path, lambda text: text.replace('"cpu"', '"cuda:63"'))
    opt = asktell.load(path)
    assert torch.equal(opt.result.x, expected.x)
    saved_runs.tell(opt, opt.pending, case)
    assert run(opt, case.f, generations=20).value < expected.value


def test_saving_onto_a_checkpoint_is_refused(tmp_path):
    asktell.minimize(sphere, [0.0], budget=5, checkpoint=tmp_path / "run.db")
    with pytest.raises(FileExistsError, match="checkpoint"):
        make("cmaes").save(tmp_path / "run.db")
    assert len(asktell.read_history(tmp_path / "run.db")["value"]) == 5


@pytest.mark.parametrize("name", METHODS)
def test_help_and_editors_show_every_option(name):
    cls = method_class(name)
    options = inspect.signature(cls).parameters
    assert {"seed", "budget", "patience"} <= options.keys()
    assert ("bounds" in options) != cls.learns_from_episodes
    assert [option for option in options if f"\n    {option}: " not in cls.__doc__] == []
    shared = inspect.signature(asktell.Optimizer).parameters.keys() - {"x0", "unknown"}
    assert shared == SharedOptionsAndSigma.__annotations__.keys()


def test_reprs_are_short_and_say_where_the_run_stands():
    opt = make("cem", np.zeros(5000), budget=20)
    result = run(opt, lambda x: 2.5)
    assert repr(opt) == "<CEM: 5,000 variables, 20 of 20 evaluations, value 2.5, budget spent>"
    assert repr(result).startswith("Result(value=2.5, x=[")
    assert len(repr(result)) < 200
