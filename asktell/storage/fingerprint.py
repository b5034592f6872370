"""Descriptions of settings and functions that are the same in every process."""

import ast
import functools
import hashlib
import inspect
import json
import math
import numbers
import os
import textwrap
from collections.abc import Mapping
from types import CodeType
from typing import Any

import numpy as np

from asktell.arrays import is_tensor
from asktell.signatures import parameters_of

from .savable import Savable

_LONGEST = 32  # items shown as they are; longer sequences become a digest


def describe(thing: Any) -> Any:
    """`thing` as JSON data. Ways of writing one value, such as (1, 2) and [1.0, 2.0], agree."""
    if thing is None or isinstance(thing, bool | str):
        return thing
    if isinstance(thing, numbers.Integral):
        return int(thing)
    if isinstance(thing, numbers.Real):
        number = float(thing)
        if not math.isfinite(number):
            return str(number)
        return int(number) if number.is_integer() else number
    if isinstance(thing, os.PathLike):
        return os.fspath(thing)
    if isinstance(thing, Mapping):
        return {str(name): describe(item) for name, item in thing.items()}
    if is_tensor(thing):
        return describe(thing.detach().cpu().double().numpy())
    if isinstance(thing, list | tuple | range) or hasattr(thing, "__array__"):
        return _describe_items(thing)
    if isinstance(thing, np.random.Generator):
        return describe(thing.bit_generator.state)
    if callable(thing) and not isinstance(thing, Savable):  # a step rule is known by its fields
        return describe_function(thing)
    return {type(thing).__name__: describe(_public_fields(thing))}


def agrees(saved: Any, thing: object) -> bool:
    """Whether `saved` describes `thing`, whose class may have gained options and fields since."""
    if saved == describe(thing):
        return True
    if isinstance(thing, list | tuple) and isinstance(saved, list):
        return len(saved) == len(thing) and all(map(agrees, saved, thing))
    if not isinstance(saved, dict):
        return False
    if isinstance(thing, Mapping):
        items = {str(name): item for name, item in thing.items()}
        return saved.keys() == items.keys() and all(agrees(saved[n], items[n]) for n in items)
    saved_fields = saved.get(type(thing).__name__)
    if not (isinstance(thing, Savable) and isinstance(saved_fields, dict)):
        return False
    defaults = defaults_of(type(thing))  # either side may leave out an option that has its default
    expected, fields = describe(defaults) | saved_fields, defaults | _public_fields(thing)
    return all(agrees(expected[name], fields[name]) for name in expected.keys() & fields.keys())


def defaults_of(cls: type) -> dict[str, object]:
    """The default of each option that the constructor of a class, or of one of its bases, takes."""
    return {
        name: parameter.default
        for base in reversed(cls.__mro__)
        for name, parameter in parameters_of(base).items()
        if parameter.default is not parameter.empty
    }


def _public_fields(thing: object) -> dict[str, object]:
    fields = getattr(thing, "__dict__", {})
    return {name: item for name, item in fields.items() if not name.startswith("_")}


def _describe_items(items: Any) -> Any:
    if hasattr(items, "__array__"):
        array = np.asarray(items)
        if array.ndim == 0:
            return describe(array.item())
        if len(array) > _LONGEST and array.dtype.kind in "iuf":
            return _digest(array.astype("<f8").tobytes())
        items = array.tolist()
    if len(items) <= _LONGEST:
        return [describe(item) for item in items]
    try:
        return _digest(np.asarray(items).astype("<f8", casting="same_kind").tobytes())
    except TypeError, ValueError:
        return _digest(json.dumps([describe(item) for item in items]).encode())


def describe_function(function: Any) -> str:
    """A function's name and a digest of its source, whatever its comments and layout."""
    if isinstance(function, functools.partial):
        # Lists and other objects are left out, since they often collect logs or counts.
        given = [*enumerate(function.args), *sorted(function.keywords.items())]
        fixed = {name: item for name, item in given if _is_data(item)}
        suffix = f", given {json.dumps(describe(fixed))}" if fixed else ""
        return describe_function(function.func) + suffix
    function = inspect.unwrap(function)
    if inspect.isclass(function):
        return function.__name__
    name = getattr(function, "__name__", type(function).__name__)
    body = function if inspect.isroutine(function) else type(function).__call__
    if not hasattr(body, "__code__"):
        return name
    return f"{name}, {_digest(_source(body).encode(errors='backslashreplace'))}"


def _is_data(item: object) -> bool:
    return isinstance(item, numbers.Number | str | tuple) or hasattr(item, "__array__")


def _source(function: Any) -> str:
    # A lambda's source is the whole line, which may well hold the budget too.
    if function.__code__.co_name != "<lambda>":
        try:
            return ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))
        except OSError, SyntaxError:  # typed at a prompt
            pass
    return _compiled(function.__code__)


def _compiled(code: object) -> str:
    if isinstance(code, frozenset):  # its order changes from one process to the next
        return repr(sorted(map(repr, code)))
    if not isinstance(code, CodeType):
        return repr(code)
    return repr([code.co_code, code.co_names, code.co_freevars, *map(_compiled, code.co_consts)])


def _digest(data: bytes) -> str:
    return f"digest {hashlib.sha256(data).hexdigest()[:16]}"
