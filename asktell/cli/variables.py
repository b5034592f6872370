"""Named variables as people type them after --space."""

import argparse
import re
from collections.abc import Callable
from typing import Any

from asktell.literals import read_literal
lazy from asktell.spaces.variables import Choice, Float, Int, Permutation, Variable

from .common import count, load_object

ReadChoice = Callable[[str], object]

SPACE_HELP = (
    "named variables, such as lr=1e-5:1e-1:log layers=1:8:int act=relu,tanh dose=0:1:step=0.1 "
    "w=-1:1:shape=3 size=S,M,L:ordered tour=a,b,c:permutation slope=0:1:when=act=relu folds=5; "
    "or module:name of a dict"
)

_LOOKS_LIKE_RANGE = re.compile(r"-?[\d.]+(e-?\d+)?\s*(-|\.\.|to|\s)\s*-?[\d.]+(e-?\d+)?")
_LOOKS_LIKE_CALL = re.compile(r"[\w.]+\([^()]*\)")
_BEFORE_A_NAME = re.compile(r"[\s,;]+(?=[\w.-]+\s*=)")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))")
_QUOTED = re.compile(r"""(?<!\w)('[^']*'|"[^"]*")""")
_FORMS = (
    "--space takes NAME=LOW:HIGH, with :int, :log, :step=S or :shape=N if wanted, or NAME=A,B,C, "
    "with :ordered or :permutation if wanted; either may end in :when=NAME=A,B"
)


def read_named_space(words: list[str], read_choice: ReadChoice = read_literal) -> object:
    if len(words) == 1 and "=" not in words[0]:
        return load_object(words[0])
    space = {}
    for entry in _entries(words):
        name, _, text = (part.strip() for part in entry.partition("="))
        if name in space:
            raise ValueError(f"--space names {name} twice")
        try:
            variable = _read_variable(text, read_choice) if name else None
        except (ValueError, TypeError, argparse.ArgumentTypeError) as error:
            raise ValueError(f"in --space {entry}: {error}") from None
        if variable is None:
            raise ValueError(f"{_FORMS}; got {entry!r}")
        space[name] = variable
    return space


def _entries(words: list[str]) -> list[str]:
    """A quoted word may hold several entries, or one whose name has spaces."""
    if not all(re.fullmatch(r"[^=]+=.+", word, re.DOTALL) for word in words):
        words = [" ".join(words)]
    entries = []
    for word in words:
        name, equals, rest = word.strip().rstrip(",;").partition("=")
        first, *others = _BEFORE_A_NAME.split(rest)
        entries += [name + equals + first, *others]
    return entries


def _read_variable(text: str, read_choice: ReadChoice) -> Variable | None:
    parts: list[str] = []
    when: dict[str, object] = {}
    for part in _between_colons(text):
        mark, equals, condition = part.partition("=")
        if not (parts and equals and mark.strip().lower() == "when"):
            parts.append(part)
            continue
        parent, _, values = (side.strip() for side in condition.partition("="))
        if not (options := _read_options(values, read_choice)) or parent in when:
            return None
        when[parent] = options[0] if len(options) == 1 else options
    match [read_literal(part.lower()) for part in parts[:2]]:
        case [int() | float() as low, int() | float() as high]:
            return _read_range(low, high, parts[2:], when or None)
    return _read_list(parts[0], parts[1:], when or None, read_choice)


def _between_colons(text: str) -> list[str]:
    """Those in quotes belong to an option."""
    parts = [""]
    for position, piece in enumerate(_QUOTED.split(text)):
        first, *others = [piece] if position % 2 else piece.split(":")
        parts[-1] += first
        parts += others
    return [part.strip() for part in parts]


def _read_range(low: float, high: float, marks: list[str], when: Any) -> Variable | None:
    kind, options = Float, dict[str, Any]()
    for mark in marks:
        match [side.strip() for side in mark.lower().split("=")]:
            case ["int"]:
                kind = Int
            case ["float"]:
                pass
            case ["log"]:
                options["log"] = True
            case ["step", step]:
                options["step"] = read_literal(step)
            case ["shape", shape]:
                options["shape"] = list(map(count, re.split("[x,]", shape.strip("()[],"))))
            case _:
                return None
    return kind(low, high, when=when, **options)


def _read_list(text: str, marks: list[str], when: Any, read_choice: ReadChoice) -> Variable | None:
    options = _read_options(text, read_choice)
    match options, [mark.lower() for mark in marks]:
        case None, _:
            return None
        case list(), [] | ["ordered"]:
            return Choice(options, ordered=bool(marks), when=when)
        case [int(size)], ["permutation"]:
            return Permutation(size, when=when)
        case [_, _, *_], ["permutation"]:
            return Permutation(options or (), when=when)
    return None


def _read_options(text: str, read_choice: ReadChoice) -> list[object] | None:
    """None for what was hardly meant as a list."""
    if re.search("['\"]", text) and isinstance(quoted := read_literal(text), list | tuple):
        return list(quoted)
    if not text or _LOOKS_LIKE_RANGE.fullmatch(text) or _LOOKS_LIKE_CALL.fullmatch(text):
        return None
    listed = text[1:-1] if re.fullmatch(r"\[[^][]*\]|\([^()]*\)", text) else text
    options = _COMMA_OUTSIDE_BRACKETS.split(listed)
    return [read_choice(option) for option in options if option.strip()]
