"""The few operations that differ between NumPy arrays and PyTorch tensors."""

import itertools
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
lazy from array_api_compat import array_namespace

Array = Any  # a NumPy array or a PyTorch tensor
HUGE = 1e150  # the product of two smaller numbers stays finite
TINY = 1e-300  # keeps a divisor from being zero
CPU_BLOCK = 2**19  # numbers that stay in a processor's cache
_ACCELERATOR_BLOCK = 2**25  # enough to hide the cost of a launch


def is_tensor(thing: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.Tensor)


def namespace(array: Array) -> ModuleType:
    """The array API functions for `array`. NumPy has them itself, without a wrapper's cost."""
    if isinstance(array, np.ndarray):
        return np
    return array_namespace(array)


def library(array: Array) -> ModuleType:
    """NumPy or PyTorch itself: for functions on which they agree, where wrappers cost too much."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def split(array: Array, sizes: Sequence[int]) -> Sequence[Array]:
    """Consecutive views along the last axis."""
    if not isinstance(array, np.ndarray):
        return array.split_with_sizes(sizes, -1)
    ends = itertools.accumulate(sizes, initial=0)
    return [array[..., start:stop] for start, stop in itertools.pairwise(ends)]


def take_rows(array: Array, index: np.ndarray) -> Array:
    if isinstance(array, np.ndarray):
        return array[index]
    return array.index_select(0, library(array).asarray(index, device=array.device))


def to_numpy(thing: Any) -> np.ndarray:
    if not is_tensor(thing):
        return np.asarray(thing)
    thing = thing.detach().cpu()
    return (thing.double() if thing.is_floating_point() else thing).numpy()


def like(values: Any, model: Array) -> Array:
    """`values` with the dtype and device of `model`."""
    values = values.detach() if is_tensor(values) else values
    return library(model).asarray(values, dtype=model.dtype, device=model.device)


def copy(array: Array) -> Array:
    return array.copy() if isinstance(array, np.ndarray) else array.clone()


def empty(shape: tuple[int, ...], model: Array) -> Array:
    return library(model).empty(shape, dtype=model.dtype, device=model.device)


def block_numbers(model: Array) -> int:
    """How many numbers to work on at once, on the device of `model`."""
    return CPU_BLOCK if str(model.device) == "cpu" else _ACCELERATOR_BLOCK


def normal_stream(seed: int, model: Array) -> Callable[[Array], Array]:
    """A function that fills an array like `model` with the next standard normal draws.

    They are made on the device; the array API has no generator.
    """
    if isinstance(model, np.ndarray):
        generator = np.random.Generator(np.random.SFC64(seed))
        return lambda out: generator.standard_normal(dtype=out.dtype, out=out)
    source = sys.modules["torch"].Generator(model.device).manual_seed(seed)
    return lambda out: out.normal_(generator=source)
