"""The parameters of a user's function."""

import inspect
import sys
from collections.abc import Callable, Mapping


def parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """The parameters by name, or none if the function is compiled and does not give them.

    Annotations are not evaluated: they may name what is imported only for a type checker.
    """
    try:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return inspect.signature(function, annotation_format=Format.STRING).parameters
        return inspect.signature(function).parameters
    except ValueError:
        return {}
