"""`asktell.compare`."""

import contextlib
import hashlib
import inspect
import os
import platform
from importlib import metadata
from pathlib import Path
from typing import Any

from asktell.errors import require, unknown_name

from .contender import read_contenders
from .results import Comparison
from .runs import run_all
from .suites import BBOB, Environment, Function, Suite

_PACKAGES = ("asktell", "numpy", "scipy", "nevergrad", "cma", "coco-experiment", "gymnasium")


def compare(
    methods: Any,
    problem: Any = None,
    *,
    env: Any = None,
    budget: int | str = 1000,
    seeds: Any = 3,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    timeout: float | None = None,
    progress: bool = False,
    **settings: Any,
) -> Comparison:
    """Run each method on each problem and seed, from the same start, with the same budget.

    `problem` is "bbob" (the default), a function or a Gymnasium id; `env` also takes a function
    that makes an environment. `settings`, such as `dims`, `x0` and `bounds`, describe the problem.
    With `out`, that folder gets the report and keeps finished runs, which a later call reuses.
    """
    contenders = read_contenders(methods)
    folder = None if out is None else Path(out).expanduser()
    if folder:
        require("matplotlib", "compare")
        if folder.is_file():
            raise NotADirectoryError(f"out must name a folder; {out} is a file")
    suite = _suite(problem, env, seeds, budget, settings)
    for case in {case.dim: case for case in suite.cases}.values():
        with suite.open(case) as opened:
            for contender in contenders:
                contender.check(opened, case.budget)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    versions, journal = _versions(), folder and folder / "runs.db"
    runs = run_all(contenders, suite, versions, journal, progress, workers=workers, timeout=timeout)
    comparison = Comparison(runs, suite, versions)
    if folder:
        comparison.write(folder)
    return comparison


def _suite(problem: Any, env: Any, seeds: Any, budget: Any, settings: dict[str, Any]) -> Suite:
    kind: Any
    if env is not None and problem is not None:
        raise ValueError("give either problem or env, not both")
    if callable(problem):
        kind, what, subject = Function, "a function", [problem]
    elif env is None and (problem is None or str(problem).lower() == "bbob"):
        kind, what, subject = BBOB, "BBOB", []
    else:
        kind, what, subject = Environment, "an environment", [problem if env is None else env]
    given = {name: value for name, value in settings.items() if value is not None}
    for name in sorted(given.keys() - _settings(kind)):
        known = _settings(Function) | _settings(BBOB) | _settings(Environment)
        if name not in known:
            raise TypeError(unknown_name("option", name, known | _settings(compare)))
        raise ValueError(f"{name} does not apply to {what}")
    return kind(*subject, seeds, budget, **given)


def _settings(taker: Any) -> set[str]:
    parameters = inspect.signature(taker).parameters.values()
    return {parameter.name for parameter in parameters if parameter.kind is parameter.KEYWORD_ONLY}


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "platform": platform.platform()}
    for package in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    # A clone keeps its version number while its methods change.
    sources = sorted(Path(inspect.getfile(require)).parent.rglob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    return versions | {"asktell": f"{versions.get('asktell')}, source {digest[:8]}"}
