"""A file of format 1 as plain data, and the means to convert it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from asktell.storage.members import ArrayReader
from asktell.storage.savable import from_attributes, generator_in_state


class Saved:
    """An object as release 0.1.0 saved it: the name of its class, and its attributes."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.attributes: dict[str, Any] = {}

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        """For attributes that had a default in their class, and so may be absent."""
        return self.attributes.get(attribute, default)


Converter = Callable[[Saved], Any]
_CONVERTERS: dict[str, Converter] = {}


def converts(*names: str) -> Callable[[Converter], Converter]:
    """Register a function that makes today's object, through its record, from a saved one."""

    def register(converter: Converter) -> Converter:
        _CONVERTERS.update(dict.fromkeys(names, converter))
        return converter

    return register


def convert(thing: Any) -> Any:
    """`thing`, with each `Saved` in it converted."""
    if isinstance(thing, list | tuple):
        return type(thing)(map(convert, thing))
    if isinstance(thing, dict):
        return {key: convert(item) for key, item in thing.items()}
    if not isinstance(thing, Saved):
        return thing
    if thing.name in _CONVERTERS:
        return _CONVERTERS[thing.name](thing)
    if not thing.name.startswith("user:"):
        raise ValueError(f"it needs the class {thing.name}")
    if "_ledger" in thing.attributes:  # a user's subclass of an optimizer
        return _CONVERTERS["Optimizer"](thing)
    return from_attributes(thing.name, convert(thing.attributes))


class TreeDecoder:
    def __init__(self, arrays: ArrayReader) -> None:
        self._arrays = arrays
        self._seen: dict[int, Any] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        thing = self._build(node)
        if "id" in node:
            self._seen[node["id"]] = thing
        return thing

    def _build(self, node: dict[str, Any]) -> Any:
        match node:
            case {"same": number}:
                return self._seen[number]
            case {"scalar": [dtype, value]}:
                return np.dtype(dtype).type(value)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"bytes": text}:
                return bytearray.fromhex(text)
            case {"array": number}:
                return self._arrays.array(number)
            case {"tensor": [raw, dtype, shape, device]}:
                return self._arrays.tensor(self.decode(raw), dtype, shape, device)
            case {"generator": state}:
                return generator_in_state(self.decode(state))
            case {"object": [name, attributes]}:
                saved = self._seen[node["id"]] = Saved(name)
                saved.attributes = {key: self.decode(item) for key, item in attributes.items()}
                return saved
        raise ValueError(f"unknown entry {sorted(node)}")
