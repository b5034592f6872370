import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from loops import VARIANTS, evaluate, make, run

import asktell

FIXTURES = Path(__file__).parent / "fixtures" / "optimizers-1"


@pytest.mark.parametrize("variant", sorted(path.stem for path in FIXTURES.iterdir()))
def test_files_of_format_1_open_whole_and_go_on(variant):
    """Each was saved after `run(make(variant), generations=12)` and one more `ask(1)`."""
    opt = asktell.load(FIXTURES / f"{variant}.zip")
    before, pending = opt.result, opt.pending
    assert type(opt) is asktell.methods.method_class(VARIANTS[variant][0])
    assert (len(pending), before.evaluations >= 12) == (1, True)
    opt.tell(pending, evaluate(pending))
    after = run(opt, generations=60)
    assert after.evaluations > before.evaluations + 60
    assert after.history[0] == before.history[0]
    assert np.isfinite(after.value)


@pytest.fixture
def saved(tmp_path):
    opt = make("cmaes")
    run(opt, generations=30)  # so that some arrays are large enough for members of their own
    opt.save(tmp_path / "state")
    return tmp_path / "state"


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | change).items():
            archive.writestr(name, content)


def pickled_array():
    np.save(file := io.BytesIO(), np.array([print], dtype=object))
    return file.getvalue()


FOREIGN_CLASS = {"version": 1, "root": {"id": 0, "object": ["Popen", {}]}}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-200]), "truncated"),
        (lambda path: path.write_bytes(b""), "truncated"),
        (lambda path: path.write_text("x,value\n1,2\n"), "not a file saved by asktell"),
        (lambda path: rewrite(path, {"asktell.json": '{"version": 3}'}), "upgrade asktell"),
        (lambda path: rewrite(path, {"asktell.json": json.dumps(FOREIGN_CLASS)}), "class Popen"),
        (
            lambda path: rewrite(path, {f"{i}.npy": pickled_array() for i in range(40)}),
            "allow_pickle",
        ),
    ],
)
def test_a_bad_file_is_refused_and_left_alone(saved, damage, message):
    damage(saved)
    before = saved.read_bytes()
    with pytest.raises(asktell.SavedFileError, match=message):
        asktell.load(saved)
    assert saved.read_bytes() == before


def test_a_failed_save_keeps_the_old_file(saved):
    before = saved.read_bytes()
    with pytest.raises(TypeError, match="cannot save"):
        asktell.CMAES({"f": asktell.Choice([min, max])}).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
