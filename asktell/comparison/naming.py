"""Methods as people name them, such as `cmaes(restarts=ipop)` or `nevergrad:NGOpt`."""

import ast
import re
from collections.abc import Iterable, Mapping

from asktell import methods
from asktell.core.optimizer import Optimizer
from asktell.errors import unknown_name
from asktell.literals import read_option_value

from . import peers
from .contender import Contender

Method = str | type[Optimizer] | tuple[str | type[Optimizer], Mapping[str, object]]
Methods = str | Iterable[Method] | Mapping[str, Method]

_SAME_FOR_ALL = ("x0", "bounds", "budget", "seed", "maximize", "objectives")
_WELL_KNOWN_PEERS = (  # offered for a misspelt name, without importing their libraries
    *("pycma", "pycma:ipop", "pycma:lq", "scipy:SLSQP", "scipy:Nelder-Mead"),
    *("nevergrad:NGOpt", "nevergrad:NgIohTuned", "nevergrad:TwoPointsDE"),
    *("pymoo:NSGA2", "pymoo:SMSEMOA"),
)


def read_contenders(given: Methods) -> list[Contender]:
    """From comma-separated text, a list of methods, or a dict from labels to methods."""
    if isinstance(given, Mapping):
        contenders = [_read(method, str(label)) for label, method in given.items()]
    else:
        listed = _split(given) if isinstance(given, str) else given
        contenders = [_read(method, None) for method in listed]
    labels = [contender.label for contender in contenders]
    if not labels:
        raise ValueError("name at least one method")
    for label in labels:
        if labels.count(label) > 1:
            raise ValueError(f"the method {label} is named twice")
    return contenders


def _split(text: str) -> list[str]:
    """At the commas outside brackets."""
    parts, depth = [""], 0
    for character in text:
        depth += (character == "(") - (character == ")")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def _read(given: Method, label: str | None) -> Contender:
    method, paired = given if isinstance(given, tuple) else (given, {})
    options = dict(paired)
    if isinstance(method, str):
        typed, bracket, rest = method.partition("(")
        if bracket:
            options = _read_options(bracket + rest) | options
        library, method, name = _resolve(typed.strip())
    elif isinstance(method, type) and issubclass(method, Optimizer):
        library, name = None, method.__name__
    else:
        raise TypeError(
            f"a method is a name, an Optimizer class or a (method, options) pair; got {given!r}"
        )
    for option in _SAME_FOR_ALL:
        if option in options:
            raise ValueError(f"{name} cannot have its own {option}: every method gets the same")
    if not label:
        listed = ", ".join(f"{option}={value}" for option, value in options.items())
        label = f"{name}({listed})" if options else name
    return Contender(label, library, method, options)


def _read_options(text: str) -> dict[str, object]:
    """`(name=value, ...)`. Values are literals, and a bare word is a string."""
    mistake = ValueError(
        f"cannot read the options {text}; write them as in cmaes(popsize=20, restarts=ipop)"
    )
    try:
        call = ast.parse(f"method{text.strip()}", mode="eval").body
    except SyntaxError, ValueError:
        raise mistake from None
    if not isinstance(call, ast.Call) or not isinstance(call.func, ast.Name) or call.args:
        raise mistake
    options = {}
    for keyword in call.keywords:
        value = read_option_value(ast.unparse(keyword.value))
        is_code = isinstance(value, str) and not isinstance(keyword.value, ast.Name | ast.Constant)
        if is_code or not keyword.arg:
            raise mistake
        options[keyword.arg] = value
    return options


def _resolve(name: str) -> tuple[str | None, str, str]:
    """The library, the method's name within it, and the whole name as it is spelt properly."""
    prefix, colon, method = (part.strip() for part in name.partition(":"))
    library = prefix.lower()
    if library not in peers.PACKAGES:
        try:
            ours = methods.method_name(name)
        except ValueError:
            known = [*methods.METHODS, *_WELL_KNOWN_PEERS]
            raise ValueError(unknown_name("method", name, known)) from None
        return None, ours, ours
    if library == "pycma" and not colon:
        return library, "plain", library
    if library == "pymoo" and not colon:
        method = "NSGA2"
    names = peers.load(library).NAMES
    found = [method] if method in names else [n for n in names if _plain(n) == _plain(method)]
    if len(found) != 1:
        raise ValueError(unknown_name(f"{library} method", method, names))
    return library, found[0], f"{library}:{found[0]}"


def _plain(name: str) -> str:
    return re.sub("[-_ ]", "", name.lower()).replace("nsgaii", "nsga2")
