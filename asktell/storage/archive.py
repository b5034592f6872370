"""A saved file: a zip of NumPy arrays and one JSON document. docs/file-format.md describes it."""

import json
import os
import uuid
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from asktell.errors import SavedFileError

from .encoding import Decoder, Encoder
from .members import ArrayReader, ArrayWriter
from .savable import Recordable, find_class
lazy from . import format1

FORMAT_VERSION = 2
_DOCUMENT = "asktell.json"
_DATABASE_HEADER = b"SQLite format 3"
# Gets the names of the classes in a file's state, if it has one, in time to import them.
Prepare = Callable[[list[str]], None]


def save(thing: Recordable, path: str | os.PathLike[str]) -> None:
    """Write `thing` to `path`, which holds either its old content or all of the new."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save to {path}: the folder {target.parent} does not exist")
    if target.is_file() and _is_database(target):
        raise FileExistsError(f"cannot save to {path}: it is a checkpoint or another database")
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            write(thing, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load[T: Recordable](
    path: str | os.PathLike[str], expected: type[T], prepare: Prepare | None = None
) -> T:
    source = Path(path).expanduser()
    if _is_database(source):
        raise SavedFileError(
            f"{path} is a database; open it with asktell.Study, or repeat the call that made it"
        )
    with source.open("rb") as file:
        return read(file, expected, str(path), prepare)


def saved_type(path: str | os.PathLike[str]) -> str:
    """The name of the class that a sound file of this format holds."""
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(_DOCUMENT))["record"]["$type"]


def _is_database(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_DATABASE_HEADER)) == _DATABASE_HEADER


def can_save(thing: object) -> bool:
    try:
        Encoder(ArrayWriter(), as_record=True).encode(thing)
    except TypeError:
        return False
    return True


def write(thing: Recordable, file: IO[bytes]) -> None:
    arrays = ArrayWriter()
    record = Encoder(arrays, as_record=True).encode(thing)
    encoder = Encoder(arrays, as_record=False)
    state = {"root": encoder.encode(thing), "versions": encoder.versions}
    document = {"version": FORMAT_VERSION, "record": record, "state": state}
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_DOCUMENT, json.dumps(document))
        arrays.write(archive)


def read[T: Recordable](
    file: IO[bytes], expected: type[T], name: str, prepare: Prepare | None = None
) -> T:
    try:
        with zipfile.ZipFile(file) as archive:
            # We never compress, and refusing it bounds memory by the file's size.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                raise ValueError("it holds compressed members")
            document = json.loads(archive.read(_DOCUMENT))
            if prepare:
                prepare(list((document.get("state") or {}).get("versions", ())))
            thing = _decode(document, ArrayReader(archive))
    except SavedFileError as error:
        raise type(error)(f"cannot load {name}: {error}") from None
    except ImportError, MemoryError:
        raise
    except Exception as error:  # damage surfaces as many types from zipfile, json and NumPy
        raise SavedFileError(
            f"{name} is truncated, damaged or not a file saved by asktell ({error})"
        ) from error
    if not isinstance(thing, expected):
        raise SavedFileError(f"{name} holds {type(thing).__name__}, not {expected.__name__}")
    return thing


def _decode(document: dict[str, Any], arrays: ArrayReader) -> object:
    version = document["version"]
    if version > FORMAT_VERSION:
        raise SavedFileError(
            f"it has format version {version}, newer than version {FORMAT_VERSION} that this "
            "asktell reads; upgrade asktell"
        )
    if version == 1:
        return format1.read(document["root"], arrays)
    state = document.get("state")
    if state and _is_current(state["versions"]):
        thing = Decoder(arrays).decode(state["root"])
        if not arrays.moved_tensors:  # another device would regenerate other noise from the seeds
            return thing
    return Decoder(arrays).decode(document["record"])


def _is_current(versions: dict[str, int]) -> bool:
    classes = map(find_class, versions)
    return [cls and cls.state_version for cls in classes] == list(versions.values())
