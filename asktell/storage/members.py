"""The arrays of a saved file, each a member of its zip."""

import zipfile

import numpy as np

from asktell.arrays import Array
from asktell.errors import require


class ArrayWriter:
    """Collects arrays. One that both layers of a file hold is written once."""

    def __init__(self) -> None:
        self._members: dict[int, tuple[int, Array]] = {}

    def add(self, array: Array) -> int:
        return self._members.setdefault(id(array), (len(self._members), array))[0]

    def write(self, archive: zipfile.ZipFile) -> None:
        for number, array in self._members.values():
            if not isinstance(array, np.ndarray):  # as bytes: NumPy lacks some of PyTorch's dtypes
                flat = array.detach().contiguous().reshape(-1)
                array = flat.view(require("torch", "torch").uint8).cpu().numpy()
            with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


class ArrayReader:
    """Reads arrays. A tensor whose device is absent stays on the CPU, and sets `moved_tensors`."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self.moved_tensors = False

    def array(self, number: int) -> np.ndarray:
        with self._archive.open(f"{number}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)

    def tensor(self, raw: np.ndarray, dtype: str, shape: list[int], device: str) -> Array:
        torch = require("torch", "torch")
        tensor = torch.from_numpy(raw).view(getattr(torch, dtype)).reshape(shape)
        try:
            return tensor.to(device)
        except AssertionError, RuntimeError, ImportError:  # as each backend says "not here"
            self.moved_tensors = True
            return tensor
