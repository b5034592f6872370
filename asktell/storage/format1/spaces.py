"""Spaces, and recipes for points in them, of format 1."""

from typing import Any

import numpy as np

from asktell import arrays
from asktell.storage.savable import from_record

from .tree import Saved, convert, converts


@converts("Float", "Int")
def _number(saved: Saved) -> Any:
    limits = {name: saved[name] for name in ("low", "high", "start")}
    return from_record(saved.name, limits | {"log": bool(saved["log"])})


@converts("Choice")
def _choice(saved: Saved) -> Any:
    return from_record("Choice", {"options": saved["options"], "start_index": saved["start"]})


@converts("NamedSpace")
def _named_space(saved: Saved) -> Any:
    return from_record("NamedSpace", {"variables": convert(saved["_variables"])})


@converts("Space")
def _space(saved: Saved) -> Any:
    bounds = np.repeat(arrays.to_numpy(saved["_whole"]).astype(float)[:, None], 2, axis=1)
    for side, name in enumerate(("low", "high")):
        bounds[_free(saved), side] = arrays.to_numpy(saved[name])
    x0 = saved["_whole"].reshape(saved["shape"])
    return from_record("Space", {"x0": x0, "bounds": None if np.isinf(bounds).all() else bounds})


def _free(space: Saved) -> Any:
    return slice(None) if space["_free"] is None else space["_free"]


def by_variable(space: Saved, by_coordinate: Any) -> np.ndarray:
    """Lengths as the user would give them, with 1 for a fixed variable."""
    lengths, result = arrays.to_numpy(by_coordinate), np.ones(space["size"])
    if space.name == "Space":
        result[_free(space)] = lengths
        return result
    result[space["_numbers"]] = lengths[: len(space["_numbers"])]
    for variable, first, _ in space["_choices"]:
        result[variable] = lengths[first]
    return result


def widened(array: Any) -> Any:
    """Tensors of half precision become single."""
    return array.float() if arrays.is_tensor(array) and array.element_size() < 4 else array


@converts("Population")
def _population(saved: Saved) -> Any:
    record = {name: widened(saved[name]) for name in ("mean", "sigma")}
    record |= {"size": saved["_size"], "seed": saved["_seed"], "antithetic": saved["signs"] == 2}
    return from_record("Population", record | {"orthogonal": saved["set_size"] > 1})


def _along_axes(centre: np.ndarray, axes: Any, values: Any, others: np.ndarray) -> Any:
    record = {"centre": centre, "axes": axes, "values": values, "others": others}
    return from_record("AlongAxes", record)


@converts("AlongAxes")
def _one_a_coordinate(saved: Saved) -> Any:
    centre = saved["_centre"]
    return _along_axes(centre, saved["_axes"], saved["_values"], centre[None][:0])


@converts("Stencil")
def _stencil(saved: Saved) -> Any:
    centre, moved, first = saved["centre"], saved["_moved"], int(saved.get("skips_centre", False))
    axes = np.append(0, np.tile(saved["_axes"], len(moved)))[first:]
    return _along_axes(centre, axes, np.append(centre[0], moved)[first:], saved["neighbours"])


@converts("Frame", "RandomDirection")
def _listed_stencil(saved: Saved) -> np.ndarray:
    points = saved.get("_points")
    if points is None:
        points = np.concatenate([saved["centre"][None], saved["_ends"], saved["neighbours"]])
    return points[int(saved.get("skips_centre", False)) :]
