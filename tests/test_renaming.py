"""Saved files do not depend on the private names of algorithms."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import saved_runs
import test_saved_files as checks

import asktell
from asktell.core.algorithm import Algorithm

ROOT = Path(__file__).parent.parent


def private_names(files):
    text = "\n".join(file.read_text("utf-8") for file in files)
    return set(re.findall(r"\b_([a-z]\w*)", text))


def copy_with_other_names(package):
    """Copy the source, and rename every private name that belongs to the methods alone."""
    shutil.copytree(ROOT / "asktell", package, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copytree(ROOT / "adapters", package / "adapters", dirs_exist_ok=True)
    methods = list(package.glob("methods/*/*.py"))
    inherited = [*package.glob("core/**/*.py"), *package.glob("storage/*.py")]
    names = private_names(methods) - private_names([*inherited, package / "methods/gradient.py"])
    assert len(names) > 100
    pattern = re.compile(rf"\b_({'|'.join(names)})\b")
    for file in methods:
        file.write_text(pattern.sub(r"_renamed_\1", file.read_text("utf-8")), "utf-8")


def test_files_open_after_a_renaming_that_raises_the_state_version(tmp_path, monkeypatch):
    copy_with_other_names(tmp_path / "asktell")
    folders = [shutil.copytree(folder, tmp_path / folder.name) for folder in checks.FOLDERS]
    folders.append(tmp_path / "today")
    folders[-1].mkdir()
    monkeypatch.delitem(saved_runs.OPTIMIZERS, "tensor")
    monkeypatch.setattr(saved_runs, "TRAINING", {"cartpole": saved_runs.TRAINING["cartpole"]})
    saved_runs.write(folders[-1])
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    done = subprocess.run([sys.executable, __file__, *folders], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def check_folder(folder):
    for name, expected in json.loads((folder / "expected.json").read_text("utf-8")).items():
        print(folder.name, name, file=sys.stderr)
        path = folder / name
        if path.suffix == ".agent":
            checks.check_agent(path, expected)
        elif path.stem in saved_runs.TRAINING:
            checks.check_training(path, expected)
        elif path.suffix == ".db":
            checks.check_checkpoint(path, expected)
        elif path.stem != "tensor":  # which needs an extra
            checks.check_optimizer(path, expected)


if __name__ == "__main__":
    assert not Path(asktell.__file__).is_relative_to(ROOT / "asktell")
    Algorithm.state_version += 1
    for folder in sys.argv[1:]:
        check_folder(Path(folder))
