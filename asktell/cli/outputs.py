"""The files that commands write. They replace none but their own of the same kind."""

import mmap
import tempfile
from collections.abc import Callable
from pathlib import Path

from asktell.errors import SavedFileError
lazy from asktell import storage
lazy from asktell.adapters.gymnasium import load_agent
lazy from asktell.policies.modules import ModuleNeeded

# Kept in a picture's or a film's metadata, where a later run finds them.
PLOT_MARK = "a learning curve drawn by asktell"
VIDEO_MARK = "episodes filmed by asktell"


def output_path(name: str) -> Path:
    return Path(name).expanduser().resolve()


def check_distinct(*names: str | None) -> None:
    paths = [output_path(name) for name in names if name]
    for path in paths:
        if paths.count(path) > 1:
            raise ValueError(f"{path} is named twice; give each file a name of its own")


def check_output(name: str, kind: str, is_ours: Callable[[Path], bool]) -> None:
    """Refuse now what would otherwise fail, or destroy something, after the work is done."""
    path = output_path(name)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {path.parent}")
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a folder; name a file")
    if path.exists() and not (path.is_file() and (not path.stat().st_size or is_ours(path))):
        raise FileExistsError(
            f"{name} exists and is not {kind} that asktell wrote; name another file, or remove it"
        )
    with tempfile.TemporaryFile(dir=path.parent):  # fails in a folder that cannot be written
        pass


def is_agent(path: Path) -> bool:
    try:
        load_agent(path)
    except ModuleNeeded:
        return storage.saved_type(path) == "Agent"
    except SavedFileError, ImportError:
        return False
    return True


def is_plot(path: Path) -> bool:
    return has_mark(path, PLOT_MARK)


def is_video(path: Path) -> bool:
    return has_mark(path, VIDEO_MARK)


def has_mark(path: Path, mark: str) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(mark.encode()) >= 0
