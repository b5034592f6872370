"""Policies, step rules and trajectories of format 1."""

import math
from typing import Any

from asktell.storage.savable import from_record

from .tree import Saved, convert, converts

_FIELDS = {  # by class: a record's key, and the attribute that held it
    "Table": {"states": "states", "width": "width"},
    "Perceptron": {"widths": "widths"},
    "Trajectory": {name: name for name in ("observations", "actions", "rewards", "terminated")},
    "SGD": {"rate": "rate"},
    "QuasiNewton": {"rate": "rate"},
    "Momentum": {"rate": "rate", "decay": "decay", "velocity": "_velocity"},
    "Normalized": {"rate": "rate", "adapt": "adapt", "previous": "_previous"},
    "Adam": {name: name for name in ("rate", "beta1", "beta2", "epsilon")}
    | {"first_moment": "_first", "second_moment": "_second", "steps": "_steps"},
    "Normalizer": {name: name for name in ("continuous", "shift", "scale")}
    | {"count": "_count", "mean": "_mean", "squares": "_squares", "reach": "_reach"},
    **{
        policy: {name: name for name in ("model", "distribution", "x0")}
        for policy in ("Policy", "SoftmaxTable", "MLPPolicy", "LinearPolicy")
    },
}


@converts(*_FIELDS)
def _by_fields(saved: Saved) -> Any:
    fields = _FIELDS[saved.name]
    return from_record(saved.name, {key: convert(saved[old]) for key, old in fields.items()})


@converts("Categorical")
def _categorical(saved: Saved) -> Any:
    choices = saved["choices"][0] if saved["single"] else saved["choices"]
    return from_record("Categorical", {"choices": choices})


@converts("Gaussian")
def _gaussian(saved: Saved) -> Any:
    std = math.exp(saved["_log_std0"])
    record = {"size": saved["width"], "std": std, "learn_std": saved["learn_std"]}
    return from_record("Gaussian", record)
