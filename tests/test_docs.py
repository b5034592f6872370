"""Every snippet and example runs, each page in a process and an empty folder of its own."""

import doctest
import importlib
import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import asktell

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXTRAS = "nevergrad|cma|cocoex|matplotlib|dask|distributed|optuna|sklearn|torch|imageio|pygame"
NEVER_CONSTRUCTED = ("Batch", "BudgetExhausted", "Comparison", "Agent", "Score")
COMMAND = "import subprocess; subprocess.run(['bash', '-ec', {!r}], check=True)"
ACTIVATED = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run_script(script, folder):
    done = subprocess.run(
        [sys.executable, script],
        cwd=folder,
        env=os.environ | ACTIVATED,
        capture_output=True,
        text=True,
    )
    missing = re.search(f"(?:No module named '|this needs )({EXTRAS})", done.stderr)
    if done.returncode and missing:
        pytest.skip(f"needs {missing[1]}")
    assert done.returncode == 0, done.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_snippets_run_and_links_lead_somewhere(page, tmp_path):
    text, steps = page.read_text(encoding="utf-8"), []
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if named := re.match(r"(?:#!.*\n)?# file: (\S+)", block):
            (tmp_path / named[1]).write_text(block, encoding="utf-8")
        elif language == "python":
            steps.append(block)
        elif language == "console":
            commands = re.findall(
                r"^\$ ((?:asktell|bash) .*)", block.replace("\\\n", " "), re.MULTILINE
            )
            steps += [COMMAND.format(command) for command in commands]
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
    (tmp_path / "page.py").write_text("\n".join(steps), encoding="utf-8")
    run_script("page.py", tmp_path)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_example_runs(example, tmp_path):
    run_script(example, tmp_path)


def public_names():
    table = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `(asktell\.[\w.]+)` \| ([^|]*)\|", table, re.MULTILINE)
    methods = {path.rpartition(".")[2] for path in asktell.methods.METHODS.values()}
    exported = sorted({*asktell.__all__, *methods})
    names = [("asktell", name) for name in exported if callable(getattr(asktell, name))]
    return names + [(module, name) for module, row in rows for name in re.findall(r"\w+", row)]


@pytest.mark.parametrize(("module", "name"), public_names())
def test_a_docstring_has_every_parameter_and_an_example_that_runs(
    module, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    try:
        thing = getattr(importlib.import_module(module), name)
        examples = doctest.DocTestFinder().find(thing, globs=vars(inspect.getmodule(thing)).copy())
        runner = doctest.DebugRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
        for example in examples:
            runner.run(example)
    except (ModuleNotFoundError, doctest.UnexpectedException) as error:
        cause = error.exc_info[1] if isinstance(error, doctest.UnexpectedException) else error
        if isinstance(cause, ModuleNotFoundError) and re.match(EXTRAS, cause.name):
            pytest.skip(f"needs {cause.name}")
        raise
    assert ">>>" in thing.__doc__
    if name not in NEVER_CONSTRUCTED and not name.endswith("Error"):
        parameters = inspect.signature(thing, follow_wrapped=False).parameters.values()
        named = [p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
        assert [p for p in named if not re.search(rf"^ +{p}: ", thing.__doc__, re.MULTILINE)] == []
