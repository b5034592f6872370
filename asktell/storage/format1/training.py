"""Agents and the state of `train` in format 1."""

from typing import Any

import numpy as np

from asktell.storage.savable import from_record

from .tree import Saved, convert, converts


def _converted(saved: Saved, *names: str) -> dict[str, Any]:
    return {name: convert(saved[name]) for name in names}


@converts("Leaf")
def _numbers(saved: Saved) -> Any:
    return from_record("NumbersPart", _converted(saved, "path", "width", "continuous"))


@converts("OneHotLeaf")
def _one_hot(saved: Saved) -> Any:
    return from_record("OneHotPart", _converted(saved, "path", "counts", "starts"))


@converts("TextLeaf")
def _text(saved: Saved) -> Any:
    return from_record("TextPart", _converted(saved, "path", "width", "alphabet"))


@converts("OneOfLeaf")
def _one_of(saved: Saved) -> Any:
    return from_record("OneOfPart", _converted(saved, "path", "options"))


@converts("ObservationLayout")
def _observations(saved: Saved) -> Any:
    leaves, states = saved["leaves"], saved["states"]
    first_state = int(leaves[0]["starts"][0]) if states else 0
    record = {"parts": convert(leaves), "states": states, "first_state": first_state}
    return from_record("ObservationLayout", record)


@converts("ActionLayout")
def _actions(saved: Saved) -> Any:
    if saved["choices"] is None:
        return from_record("BoxActions", _converted(saved, "low", "high", "shape", "dtype"))
    record = _converted(saved, "choices", "shape", "dtype") | {"start": saved["offset"]}
    return from_record("DiscreteActions", record)


@converts("Interface")
def _interface(saved: Saved) -> Any:
    names = "observations", "actions", "normalizer", "env_id", "max_steps"
    return from_record("Interface", _converted(saved, *names))


@converts("Agent")
def _agent(saved: Saved) -> Any:
    record = _converted(saved, "policy", "x", "interface") | {"stochastic": False}
    return from_record("Agent", record)


@converts("Score")
def _score(saved: Saved) -> Any:
    return from_record("Score", _converted(saved, "agent", "method", "returns", "steps"))


@converts("Learner", "Scout")
def _learner(saved: Saved) -> Any:
    names = "method", "interface", "policy", "optimizer", "estimate", "levels", "marks"
    record = _converted(saved, *names)
    if saved.name == "Learner":
        return from_record("Learner", record)
    record |= _converted(saved, "restarts", "horizon")
    return from_record("LinearSearch", record | {"seed": saved["_seed"], "wave": saved["_wave"]})


@converts("Contest")
def _portfolio(saved: Saved) -> Any:
    # That release's "confirmed" had no bound on its error, so the target is tested afresh. It
    # kept no returns of single episodes; those of generations show how badly one can go.
    curve = saved["_curve"]
    played = curve[np.isfinite(curve[:, 2])]
    sizes = [saved["learners"][int(number)]["estimate"].size for number in played[:, 1]]
    generations = {"returns": played[:, 2], "lengths": np.diff(played[:, 0], prepend=0)}
    recent = from_record("RecentReturns", generations | {"sizes": sizes})
    checker = {"best": convert(saved["best"]), "held_out": None, "confirmed": None}
    record = {
        "learners": convert(saved["learners"]),
        "rng": saved["_rng"],
        "checker": from_record("Checker", checker | {"tests": 0, "recent": recent}),
        "references": from_record("ReferenceEpisodes", {"kept": {}}),
        "steps": saved["steps"],
        "checking_steps": sum(learner["check_steps"] for learner in saved["learners"]),
        "curve": curve,
    }
    return from_record("Portfolio", record)
