"""The few operations that differ between NumPy arrays and PyTorch tensors."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

Array = Any  # a NumPy array or a PyTorch tensor
HUGE = 1e150  # the product of two smaller numbers stays finite
TINY = 1e-300  # keeps a divisor from being zero


def is_tensor(thing: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(thing, torch.Tensor)


def namespace(array: Array) -> ModuleType:
    """The array API functions for `array`. NumPy has them itself, without a wrapper's cost."""
    if isinstance(array, np.ndarray):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def to_numpy(thing: Any) -> np.ndarray:
    if not is_tensor(thing):
        return np.asarray(thing)
    thing = thing.detach().cpu()
    return (thing.double() if thing.is_floating_point() else thing).numpy()


def like(values: Any, model: Array) -> Array:
    """`values` with the dtype and device of `model`."""
    values = values.detach() if is_tensor(values) else values
    return namespace(model).asarray(values, dtype=model.dtype, device=model.device)


def copy(array: Array) -> Array:
    return array.copy() if isinstance(array, np.ndarray) else array.clone()


def normal(seed: int, shape: tuple[int, ...], model: Array) -> Array:
    """Standard normal draws made on the device of `model`; the array API has no generator."""
    if isinstance(model, np.ndarray):
        generator = np.random.Generator(np.random.SFC64(seed))
        return generator.standard_normal(shape, dtype=model.dtype)
    torch = sys.modules["torch"]
    source = torch.Generator(model.device).manual_seed(seed)
    return torch.randn(shape, generator=source, dtype=model.dtype, device=model.device)
