"""The SQLite file by itself: what it holds after a kill or a power cut, and who can read it."""

import contextlib
import dataclasses
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from asktell import SavedFileError, read_history
from asktell.storage import Savable, database
from asktell.storage.checkpoint import Checkpoint, OtherSettings

COLUMNS = ["candidate", "value", "x"]
SECTOR = 512
FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a run?#%.db"


@pytest.fixture
def commits(monkeypatch):
    """The durable transactions so far, with the clock stopped."""
    made, durable = [], database.durable_transaction
    monkeypatch.setattr(database, "durable_transaction", lambda db: made.append(1) or durable(db))
    monkeypatch.setattr("asktell.storage.checkpoint.time.monotonic", lambda: 0.0)
    return made


def append(checkpoint, numbers, seconds=0.0, width=3):
    for number in numbers:
        checkpoint.append((number, number / 7, np.full(width, 0.5).tobytes()), seconds=seconds)


def test_a_copy_of_the_one_file_holds_every_row(path, tmp_path):
    with Checkpoint(path, {}, COLUMNS) as checkpoint:
        for count in range(1, 60):
            append(checkpoint, [count - 1])
            copy = shutil.copy(path, tmp_path / "copy.db")
            assert read_history(copy)["value"] == [number / 7 for number in range(count)]
    with Checkpoint(copy, {}, COLUMNS) as checkpoint:
        append(checkpoint, [59, 60, 61])
        assert checkpoint.column("candidate") == list(range(62))
    with contextlib.closing(sqlite3.connect(path)) as db:
        assert db.execute("SELECT count(*) FROM history").fetchone() == (59,)
        assert db.execute("PRAGMA journal_mode").fetchone() == ("delete",)


@pytest.mark.parametrize(("seconds", "fewest", "most"), [(0, 1, 8), (0.1, 18, 24), (1, 200, 200)])
def test_the_disk_is_waited_for_once_in_a_second_of_work(path, commits, seconds, fewest, most):
    with Checkpoint(path, {}, COLUMNS) as checkpoint:
        commits.clear()
        append(checkpoint, range(200), seconds)
        assert fewest <= len(commits) <= most


@pytest.mark.parametrize("width", [3, 2000])
def test_a_power_cut_may_write_any_sectors_and_the_file_is_sound(path, tmp_path, commits, width):
    with Checkpoint(path, {}, COLUMNS) as checkpoint:
        append(checkpoint, range(19), width=width)
        on_disk, durable = np.fromfile(path, np.uint8).reshape(-1, SECTOR), len(commits)
        append(checkpoint, range(19, 45), width=width)
        in_memory = np.fromfile(path, np.uint8).reshape(-1, SECTOR)
        assert len(commits) == durable
    rng, lengths = np.random.default_rng(0), set()
    for share in 1 - np.geomspace(1, 1e-3, 20):
        written = rng.random((len(on_disk), 1)) < share
        np.where(written, in_memory, on_disk).tofile(tmp_path / "cut.db")
        history = read_history(tmp_path / "cut.db")
        lengths.add(count := len(history["candidate"]))
        assert history["value"] == [number / 7 for number in range(count)]
        assert (history[f"x{width - 1}"] == 0.5).all()
    assert min(lengths) == 19 and len(lengths) > 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_a_read_only_folder_can_be_read(tmp_path):
    with Checkpoint(tmp_path / "new.db", {}, COLUMNS) as checkpoint:
        append(checkpoint, range(5))
    for file in FORMAT_1.glob("killed.db*"):
        shutil.copy(file, tmp_path)
    code = "import asktell; print([len(asktell.read_history(f)['value']) for f in {}])"
    command = [sys.executable, "-c", code.format(["new.db", "killed.db"])]
    if os.geteuid() == 0:  # root must give up its right to ignore permissions
        if not shutil.which("setpriv"):
            pytest.skip("needs setpriv")
        command = ["setpriv", "--bounding-set=-dac_override", *command]
    for file in [*tmp_path.iterdir(), tmp_path]:
        file.chmod(0o555)
    try:
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    finally:
        tmp_path.chmod(0o755)
    assert (done.stdout, done.stderr) == ("[5, 57]\n", "")
    assert len(list(tmp_path.iterdir())) == 3


def test_a_path_that_begins_like_a_windows_share(path):
    share = f"/{path}" if sys.platform != "win32" else rf"\\?\{path}"
    with Checkpoint(share, {}, COLUMNS) as checkpoint:
        append(checkpoint, [0])
    assert read_history(share)["candidate"] == [0]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE settings SET json = 'seed: 1'",
        "UPDATE settings SET json = '[1]'",
        "UPDATE settings SET json = NULL",
        "DELETE FROM settings",
        "DROP TABLE settings",
        "DROP TABLE history",
        "ALTER TABLE history DROP COLUMN x",
        "DELETE FROM history WHERE candidate = 2",
    ],
)
def test_an_edited_table_is_refused_and_untouched(path, edit):
    with Checkpoint(path, {"seed": 0}, COLUMNS) as checkpoint:
        append(checkpoint, range(5))
    with contextlib.closing(sqlite3.connect(path)) as db, db:
        db.execute(edit)
    before = path.read_bytes()
    with pytest.raises(SavedFileError, match="edited"):
        Checkpoint(path, {"seed": 0}, COLUMNS)
    assert path.read_bytes() == before


def test_settings_are_compared_by_their_defaults(path):
    def variable(**fields):
        items = [(name, object, default) for name, default in fields.items()]
        here = {"__module__": __name__}
        return dataclasses.make_dataclass("Knob", items, bases=(Savable,), namespace=here)

    old, new = variable(low=0), variable(low=0, step=1)
    with Checkpoint(path, {"space": {"a": old(3)}, "size": 8}, COLUMNS) as checkpoint:
        append(checkpoint, [0])
    defaults = {"size": 8, "mirrored": True}
    Checkpoint(path, {"space": {"a": new(3)}, "mirrored": True}, COLUMNS, (), defaults).close()
    for change in {"space": {"a": new(3, step=2)}}, {"space": {"a": new()}}, {"mirrored": False}:
        with pytest.raises(OtherSettings, match=next(iter(change))):
            Checkpoint(path, {"space": {"a": new(3)}} | change, COLUMNS, (), defaults)
