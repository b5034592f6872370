"""A method as people name it, such as `cmaes(restarts=ipop)` or `nevergrad:NGOpt`, and its loop."""

import ast
import contextlib
import importlib
import inspect
import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from asktell import methods
from asktell.core.optimizer import Optimizer
from asktell.errors import unknown_name
from asktell.storage.fingerprint import describe

from .isolation import Isolation
from .problem import Counter, Problem, RunOver

_ADAPTERS = {"pycma": "cma", "nevergrad": "nevergrad", "scipy": "scipy"}


@dataclass(frozen=True)
class Contender:
    label: str
    library: str | None  # None for asktell's own methods
    method: Any
    options: dict[str, Any]

    def identity(self, versions: dict[str, str]) -> Any:
        """What must be the same for a kept run to stand for this method."""
        package = _ADAPTERS[self.library] if self.library else "asktell"
        code = list(vars(self.method).values()) if isinstance(self.method, type) else []
        routines = [item for item in code if inspect.isfunction(item)]
        return describe([package, versions.get(package), self.method, routines, self.options])

    def load(self) -> ModuleType | None:
        """The adapter of a peer."""
        return _adapter(self.library) if self.library else None

    def check(self, problem: Problem, budget: int) -> None:
        """Raise for wrong options, which would otherwise be reported as crashes."""
        if not self.library:
            self._optimizer(problem, budget)
        elif self.options:
            spent = Counter(problem, budget)
            spent.evaluations = budget
            with Isolation(problem.seed)(), contextlib.suppress(RunOver):
                self._loop(spent, problem)

    def create(self, x0: Any, **settings: Any) -> Any:
        """The optimizer, for one of asktell's own methods."""
        return methods.create(self.method, x0, **(settings | self.options))

    def run(self, counter: Counter, problem: Problem) -> None:
        """Optimize until the method stops or the counter stops it."""
        with Isolation(problem.seed)(), contextlib.suppress(RunOver):
            with contextlib.suppress(RunOver):
                self._loop(counter, problem)
            if problem.noisy and not counter.error:
                counter.measure()

    def _loop(self, counter: Counter, problem: Problem) -> None:
        if adapter := self.load():
            adapter.run(self.method, counter, problem, **self.options)
            return
        optimizer, space = self._optimizer(problem, counter.budget), problem.space
        evaluate = counter.play if self._plays else counter

        def point(x: Any) -> Any:
            return space.point(x, "x") if space else x

        counter.recommend = lambda: point(optimizer.result.x)
        while not optimizer.stop_reason:
            batch = optimizer.ask()
            optimizer.tell(batch, [evaluate(point(x)) for x in batch])

    @property
    def _plays(self) -> bool:
        return methods.method_class(self.method)._needs_trajectories

    def _optimizer(self, problem: Problem, budget: int) -> Any:
        settings: dict[str, Any] = {"budget": budget, "seed": problem.seed}
        if self._plays:
            if problem.policy is None:
                raise ValueError(f"{self.label} learns from episodes, so it needs an environment")
            return self.create(problem.policy, **settings)
        settings |= {"noisy": True} if problem.noisy else {}
        settings |= {} if problem.sigma is None else {"sigma": problem.sigma}
        if problem.space:
            return self.create(problem.space, **settings)
        return self.create(problem.start, bounds=problem.bounds, **settings)


def read_contenders(given: Any) -> list[Contender]:
    """From comma-separated text, a list of methods, or a dict from labels to methods."""
    if isinstance(given, str):
        given = _split(given)
    if isinstance(given, Mapping):
        contenders = [_read(method, str(label)) for label, method in given.items()]
    else:
        contenders = [_read(method, None) for method in given]
    labels = [contender.label for contender in contenders]
    if not labels:
        raise ValueError("name at least one method")
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"the method {label} is named twice")
    return contenders


def _split(text: str) -> list[str]:
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _read(given: Any, label: str | None) -> Contender:
    method, options = given if isinstance(given, tuple) else (given, {})
    if isinstance(method, str):
        name, bracket, rest = method.partition("(")
        options = (_read_options(bracket + rest) if bracket else {}) | dict(options)
        library, method, name = _resolve(name.strip())
    elif isinstance(method, type) and issubclass(method, Optimizer):
        library, name = None, method.__name__
    else:
        raise TypeError(
            f"a method is a name, an Optimizer class or a (method, options) pair; got {given!r}"
        )
    for shared in options.keys() & {"x0", "bounds", "budget", "seed", "maximize"}:
        raise ValueError(f"{name} cannot have its own {shared}: every method gets the same")
    listed = ", ".join(f"{option}={value}" for option, value in options.items())
    return Contender(label or (f"{name}({listed})" if options else name), library, method, options)


def _read_options(text: str) -> dict[str, Any]:
    """`(name=value, ...)`. Values are Python literals, and a bare word is a string."""
    words = {"true": True, "false": False, "none": None}
    try:
        call = ast.parse(f"f{text.strip()}", mode="eval").body
        if not isinstance(call, ast.Call) or call.args or not all(k.arg for k in call.keywords):
            raise ValueError
        return {
            str(keyword.arg): words.get(keyword.value.id.lower(), keyword.value.id)
            if isinstance(keyword.value, ast.Name)
            else ast.literal_eval(keyword.value)
            for keyword in call.keywords
        }
    except (SyntaxError, ValueError):
        raise ValueError(
            f"cannot read the options {text}; write them as in cmaes(popsize=20, restarts=ipop)"
        ) from None


def _resolve(name: str) -> tuple[str | None, str, str]:
    """The library, the method's name within it, and the whole name as it is spelt properly."""
    prefix, _, method = (part.strip() for part in name.partition(":"))
    library = prefix.lower()
    for key, path in methods.METHODS.items():
        if _plain(name) in (key, _plain(path.rpartition(".")[2])):
            return None, key, key
    if library not in _ADAPTERS:
        examples = ["pycma", "pycma:ipop", "pycma:lq", "scipy:SLSQP", "scipy:Nelder-Mead"]
        examples += ["nevergrad:NGOpt", "nevergrad:NgIohTuned", "nevergrad:TwoPointsDE"]
        raise ValueError(unknown_name("method", name, [*methods.METHODS, *examples]))
    if name.lower() == "pycma":
        return library, "plain", library
    names = _adapter(library).NAMES
    found = [method] if method in names else [n for n in names if _plain(n) == _plain(method)]
    if len(found) != 1:
        raise ValueError(unknown_name(f"{library} method", method, names))
    return library, found[0], f"{library}:{found[0]}"


def _plain(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower())


def _adapter(library: str) -> ModuleType:
    return importlib.import_module(f"asktell.adapters.{_ADAPTERS[library]}")
