"""The parameters of a user's function."""

import inspect
from annotationlib import Format
from collections.abc import Callable, Mapping


def signature_of(function: Callable[..., object]) -> inspect.Signature:
    """Annotations are not evaluated: they may name what is imported only for a type checker."""
    return inspect.signature(function, annotation_format=Format.STRING)


def parameters_of(function: Callable[..., object]) -> Mapping[str, inspect.Parameter]:
    """The parameters by name, or none if the function is compiled and does not give them."""
    try:
        return signature_of(function).parameters
    except ValueError:
        return {}
