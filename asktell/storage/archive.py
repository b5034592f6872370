"""Saved files: a zip of NumPy arrays and one JSON document. Loading one never runs code."""

import json
import os
import uuid
import zipfile
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from asktell.arrays import is_tensor
from asktell.errors import SavedFileError, require

FORMAT_VERSION = 1
_DOCUMENT = "asktell.json"
_CLASSES: dict[str, type] = {}
T = TypeVar("T")


class Savable:
    """Base of every class whose attributes may be saved. A file can name no other class.

    Attributes are numbers, strings, arrays, tensors, generators, containers of these, or other
    `Savable`s. Class and attribute names are part of the file format. Attributes listed in
    `_transient` are caches: they are not saved and fall back to their class-level default.
    """

    _transient: tuple[str, ...] = ()

    def __init_subclass__(cls) -> None:
        _CLASSES[_saved_name(cls)] = cls

    def __getstate__(self) -> dict[str, Any]:
        return {name: item for name, item in vars(self).items() if name not in self._transient}


def _saved_name(cls: type) -> str:
    ours = cls.__module__.partition(".")[0] == "asktell"
    return cls.__name__ if ours else f"user:{cls.__qualname__}"


def save(thing: Any, path: str | os.PathLike[str]) -> None:
    """Write `thing` to `path`, which holds either its old content or all of the new."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: the folder {target.parent} does not exist")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            write(thing, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str], expected: type[T]) -> T:
    with open(path, "rb") as file:
        if file.read(6) == b"SQLite":
            raise SavedFileError(
                f"{path} is a database; to go on from a checkpoint, repeat the call that made it"
            )
        return read(file, expected, name=str(path))


def write(thing: Any, file: IO[bytes]) -> None:
    encoder = _Encoder()
    document = {"version": FORMAT_VERSION, "root": encoder.encode(thing)}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        for number, array in enumerate(encoder.arrays):
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def read(file: IO[bytes], expected: type[T], name: str) -> T:
    try:
        with zipfile.ZipFile(file) as archive:
            # We never compress, and refusing it bounds memory by the file's size.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it holds compressed members")
            document = json.loads(archive.read(_DOCUMENT))
            if document["version"] > FORMAT_VERSION:
                raise SavedFileError(
                    f"{name} has format version {document['version']}, newer than version "
                    f"{FORMAT_VERSION} that this asktell reads; upgrade asktell"
                )
            thing = _Decoder(archive).decode(document["root"])
    except (SavedFileError, ImportError):
        raise
    except Exception as error:  # damage surfaces as many types from zipfile, json and NumPy
        raise SavedFileError(
            f"{name} is truncated, damaged or not a file saved by asktell ({error})"
        ) from error
    if not isinstance(thing, expected):
        raise SavedFileError(f"{name} holds {type(thing).__name__}, not {expected.__name__}")
    return thing


class _Encoder:
    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._seen: dict[int, tuple[int, Any]] = {}

    def encode(self, thing: Any) -> Any:
        if isinstance(thing, np.generic):
            return {"scalar": [thing.dtype.name, thing.item()]}
        if thing is None or type(thing) in (bool, int, float, str):
            return thing
        if type(thing) is list:
            return [self.encode(item) for item in thing]
        if type(thing) is tuple:
            return {"tuple": self.encode(list(thing))}
        if type(thing) is dict:
            return {"dict": [self.encode([key, item]) for key, item in thing.items()]}
        if type(thing) is bytearray:
            return {"bytes": thing.hex()}
        if id(thing) in self._seen:
            return {"same": self._seen[id(thing)][0]}
        self._seen[id(thing)] = (number := len(self._seen), thing)
        return {"id": number, **self._encode_shareable(thing)}

    def _encode_shareable(self, thing: Any) -> dict[str, Any]:
        if isinstance(thing, np.ndarray):
            self.arrays.append(thing)
            return {"array": len(self.arrays) - 1}
        if is_tensor(thing):
            # As bytes, because NumPy lacks some of PyTorch's dtypes.
            raw = thing.detach().contiguous().reshape(-1).view(require("torch", "torch").uint8)
            dtype = str(thing.dtype).removeprefix("torch.")
            layout = [dtype, list(thing.shape), str(thing.device)]
            return {"tensor": [self.encode(raw.cpu().numpy()), *layout]}
        if isinstance(thing, np.random.Generator):
            return {"generator": self.encode(thing.bit_generator.state)}
        if isinstance(thing, Savable):
            state = {name: self.encode(item) for name, item in thing.__getstate__().items()}
            return {"object": [_saved_name(type(thing)), state]}
        raise TypeError(
            f"cannot save {thing!r}: files hold only numbers, strings, arrays and asktell's own "
            "objects, so that loading one never runs code"
        )


class _Decoder:
    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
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
                with self._archive.open(f"{number}.npy") as member:
                    return np.lib.format.read_array(member, allow_pickle=False)
            case {"tensor": [raw, dtype, shape, device]}:
                torch = require("torch", "torch")
                flat = torch.from_numpy(self.decode(raw)).view(getattr(torch, dtype))
                return flat.reshape(shape).to(device)
            case {"generator": state}:
                generator = make_generator(0)
                generator.bit_generator.state = self.decode(state)
                return generator
            case {"object": [name, state]}:
                if name not in _CLASSES:
                    raise ValueError(f"it needs the class {name}; import that first")
                thing: Any = object.__new__(_CLASSES[name])
                self._seen[node["id"]] = thing
                vars(thing).update({key: self.decode(item) for key, item in state.items()})
                return thing
        raise ValueError(f"unknown entry {sorted(node)}")


def make_generator(seed: Any) -> np.random.Generator:
    """The one kind of generator that is saved: SFC64, NumPy's quickest."""
    return np.random.Generator(np.random.SFC64(seed))
