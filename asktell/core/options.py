"""The options that methods share, made visible to editors, `help` and error messages."""

import inspect
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, TypedDict

import numpy as np

from asktell.errors import unknown_name
from asktell.signatures import parameters_of, signature_of


class ArrayOrTensor(Protocol):
    def __array__(self) -> np.ndarray: ...


class ScipyBounds(Protocol):
    lb: np.ndarray
    ub: np.ndarray


Numbers = float | Sequence[object] | ArrayOrTensor
Start = Numbers | Mapping[str, object] | None  # by name, variables such as `Float`, and constants
Sigma = Numbers | Mapping[str, float] | None
Pair = Sequence[float | None]  # low and high
Bounds = Pair | Iterable[Pair | ArrayOrTensor] | ArrayOrTensor | ScipyBounds | None
Objectives = int | Sequence[str] | None  # how many, or their names
Directions = bool | Sequence[bool]  # whether to maximize: all objectives, or each

SPACE_OPTIONS = ("bounds", "constraints", "sigma", "guesses", "warm_start")  # not for a policy
VECTOR_OPTIONS = ("residuals", "loss", "f_scale", "objectives")  # nor are these
_ARGUMENTS = re.compile(r"^Args:\n((?:    .*\n?)+)", re.MULTILINE)
_ARGUMENT = re.compile(r"^    (\w+): .*\n?(?:        .*\n?)*", re.MULTILINE)


class RunOptions(TypedDict, total=False):
    """The options of every method. `Optimizer` describes them."""

    seed: int | np.random.Generator | None
    budget: int | None
    target: float | None
    maximize: Directions
    noisy: bool
    restarts: int | str | None
    max_time: float | None
    patience: int | None
    asynchronous: bool


class SharedOptions(RunOptions, total=False):
    """Those of every method that takes `x0`, apart from `sigma`."""

    bounds: Bounds
    constraints: Any
    guesses: Any
    warm_start: Any
    residuals: bool
    loss: str
    f_scale: float
    objectives: Objectives


class SharedOptionsAndSigma(SharedOptions, total=False):
    sigma: Sigma


def inherit_options(cls: type, refused: tuple[str, ...]) -> None:
    """Spell out in the signature and docstring of `cls` what its `**options` pass on."""
    init = vars(cls).get("__init__")
    if init is not None:
        signature = signature_of(init)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        passed_on = [
            parameter
            for name, parameter in parameters_of(cls.__mro__[1]).items()
            if parameter.kind is parameter.KEYWORD_ONLY
            and name not in (*signature.parameters, *refused)
        ]
        init.__signature__ = signature.replace(parameters=own + passed_on)
    if cls.__doc__:
        described = ChainMap(*map(_described_arguments, cls.__mro__))
        names = dict.fromkeys([*parameters_of(cls), *_described_arguments(cls)])
        entries = [described[name].rstrip() for name in names if name in described]
        section = "\n".join(["Args:", *entries, ""])
        text, found = _ARGUMENTS.subn(lambda _: section, inspect.cleandoc(cls.__doc__))
        cls.__doc__ = text if found else f"{text}\n\n{section}"


def _described_arguments(cls: type) -> dict[str, str]:
    section = _ARGUMENTS.search(inspect.cleandoc(cls.__doc__ or ""))
    return {entry[1]: entry[0] for entry in _ARGUMENT.finditer(section[1])} if section else {}


def unknown_option(cls: type, name: str) -> TypeError:
    bases = [base for base in cls.__mro__ if "__init__" in vars(base)]
    parameters = [p for base in bases for p in parameters_of(base).values()]
    valid = {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}
    return TypeError(f"{cls.__name__}: {unknown_name('option', name, valid)}")
