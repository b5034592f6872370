"""Objects as JSON and back. What JSON lacks is an object with a key that starts with `$`."""

import base64
from typing import Any, Literal

import numpy as np

from asktell.arrays import is_tensor

from .members import ArrayReader, ArrayWriter
from .savable import (
    Recordable,
    Savable,
    from_record,
    generator_in_state,
    is_ours,
    require_class,
    saved_name,
)

_LARGEST_INLINE = 2048  # bytes; a member of the zip takes longer to open than these to decode


class Encoder:
    """Encodes one layer of a file: objects by their records, or else by their attributes.

    `versions` collects the state version of each class that was written by its attributes.
    """

    def __init__(self, arrays: ArrayWriter, as_record: bool) -> None:
        self._arrays, self._as_record = arrays, as_record
        self._seen: dict[int, tuple[int, object]] = {}
        self.versions: dict[str, int] = {}

    def encode(self, thing: Any) -> Any:
        if thing is None or type(thing) in (bool, int, float, str):
            return thing
        if isinstance(thing, np.generic):
            return {"$scalar": thing.item(), "dtype": thing.dtype.str}
        if type(thing) is list:
            return [self.encode(item) for item in thing]
        if type(thing) is tuple:
            return {"$tuple": self.encode(list(thing))}
        if type(thing) is dict:
            if all(type(key) is str and not key.startswith("$") for key in thing):
                return {key: self.encode(item) for key, item in thing.items()}
            return {"$pairs": [self.encode([key, item]) for key, item in thing.items()]}
        if type(thing) is bytearray:
            return {"$bytes": thing.hex()}
        if id(thing) in self._seen:
            return {"$same": self._seen[id(thing)][0]}
        number = len(self._seen)
        self._seen[id(thing)] = number, thing  # held, so that its id is not used again
        return {"$id": number, **self._encode_shareable(thing)}

    def _encode_shareable(self, thing: Any) -> dict[str, Any]:
        if isinstance(thing, np.ndarray) and _is_small(thing):
            order: Literal["C", "F"] = "F" if thing.flags.fnc else "C"  # BLAS rounds by it
            layout = {"dtype": thing.dtype.str, "shape": list(thing.shape), "order": order}
            return {"$numbers": base64.b64encode(thing.tobytes(order)).decode(), **layout}
        if isinstance(thing, np.ndarray):
            return {"$array": self._arrays.add(thing)}
        if is_tensor(thing):
            dtype = str(thing.dtype).removeprefix("torch.")
            layout = {"dtype": dtype, "shape": list(thing.shape), "device": str(thing.device)}
            return {"$tensor": self._arrays.add(thing), **layout}
        if isinstance(thing, np.random.Generator):
            return {"$generator": self.encode(thing.bit_generator.state)}
        if isinstance(thing, Savable) and (stand_in := thing.stand_in()):
            return {"$type": saved_name(type(stand_in)), **self.encode(stand_in.to_record())}
        cls = type(thing)
        if self._as_record and isinstance(thing, Recordable):
            return {"$type": saved_name(cls), **self.encode(thing.to_record())}
        if isinstance(thing, Savable) and not (self._as_record and is_ours(cls)):
            for base in cls.__mro__:
                if issubclass(base, Savable) and base is not Savable:
                    self.versions[saved_name(base)] = base.state_version
            return {"$object": saved_name(cls), **self.encode(thing.__getstate__())}
        raise TypeError(
            f"cannot save {thing!r}: files hold only numbers, strings, arrays and asktell's own "
            "objects, so that loading one never runs code"
        )


def _is_small(array: np.ndarray) -> bool:
    return array.nbytes <= _LARGEST_INLINE and array.dtype.kind in "fiub"


class Decoder:
    def __init__(self, arrays: ArrayReader) -> None:
        self._arrays = arrays
        self._seen: dict[int, object] = {}

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        thing = self._build(node)
        if "$id" in node:
            self._seen[node["$id"]] = thing
        return thing

    def _build(self, node: dict[str, Any]) -> Any:
        match node:
            case {"$same": number}:
                return self._seen[number]
            case {"$scalar": value, "dtype": dtype}:
                return np.dtype(dtype).type(value)
            case {"$tuple": items}:
                return tuple(self.decode(items))
            case {"$pairs": pairs}:
                return dict(self.decode(pairs))
            case {"$bytes": text}:
                return bytearray.fromhex(text)
            case {"$numbers": text, "dtype": dtype, "shape": shape, "order": order}:
                flat = np.frombuffer(base64.b64decode(text), dtype).copy()
                return flat.reshape(shape, order=order)
            case {"$array": number}:
                return self._arrays.array(number)
            case {"$tensor": number, "dtype": dtype, "shape": shape, "device": device}:
                return self._arrays.tensor(self._arrays.array(number), dtype, shape, device)
            case {"$generator": state}:
                return generator_in_state(self.decode(state))
            case {"$type": name}:
                return from_record(name, self._fields(node))
            case {"$object": name}:
                thing = object.__new__(require_class(name))
                self._seen[node["$id"]] = thing  # first, since its attributes may refer to it
                vars(thing).update(self._fields(node))
                return thing
        return self._fields(node)

    def _fields(self, node: dict[str, Any]) -> dict[str, Any]:
        return {key: self.decode(item) for key, item in node.items() if not key.startswith("$")}
