"""Each method of format 1: its options, what it had learned, and the attributes that were ours."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .spaces import by_variable, widened
from .tree import Saved, convert

Fields = dict[str, Any]


class Learned(NamedTuple):
    summary: Fields
    step_size: float | None = None  # for the last row of the history


def _mean_only(opt: Saved) -> Learned:
    return Learned({"centre": widened(opt["_mean"])})


def _cmaes(opt: Saved) -> Learned:
    state, averaging, model = opt["_state"], opt["_pace"], opt["_model"]
    mean = averaging["average"] if averaging["averaging"] else state["mean"]
    spread, shape = state["sigma"] * state["scales"], state["form"].get("matrix")
    if shape is not None:
        shape = shape * np.outer(spread / spread.max(), spread / spread.max())
        spread = spread * np.sqrt(state["form"]["matrix"].diagonal())
    summary = {
        "centre": mean if opt["_walls"] is None else _inside(opt["_walls"], mean),
        "spread": spread,
        "shape": shape,
        "popsize": state["popsize"],
        "known": model and (model["points"], model["losses"], None),
    }
    return Learned(summary, float(spread.max()))


def _inside(walls: Saved, mean: np.ndarray) -> np.ndarray:
    """CMA-ES's mean was mapped into the box by a parabola near each bound."""
    point, margin = mean.copy(), walls["_margin"]
    for wall, inward in (walls["_low"], 1), (walls["_high"], -1):
        depth = inward * (mean - wall) + margin
        near = depth < 2 * margin
        point[near] = wall[near] + inward * depth[near] ** 2 / (4 * margin[near])
    return point


def _diagonal(opt: Saved) -> Learned:
    summary = {"centre": widened(opt["_mean"]), "spread": widened(opt["_sigma"])}
    summary |= {"popsize": opt["popsize"], "step": convert(opt.get("_step"))}
    return Learned(summary, float(opt["_sigma"].max()))


def _differences(opt: Saved) -> Learned:
    summary = {"centre": opt["_mean"], "spread": opt["_scales"], "step": convert(opt["_step"])}
    moved = np.abs(opt["_mean"] - opt.get("_measured_at", opt["_mean"])).max()
    return Learned(summary, float(moved) or None)


def _model(opt: Saved) -> Learned:
    spread = opt["_radius"] * opt["_sigma0"]
    known = opt["_points"], opt["_losses"], opt["_excess"][:, None]
    return Learned({"centre": opt["_mean"], "spread": spread, "known": known}, float(spread.max()))


def _grid(opt: Saved) -> Learned:
    return Learned({"centre": opt["_mean"], "visited": opt["_visited"]})


def _policy(opt: Saved) -> Learned:
    step = convert(opt.get("_step"))
    return Learned({"centre": opt["_mean"], "popsize": opt["episodes"], "step": step})


def _auto(opt: Saved) -> Learned:
    stage = opt["_stage"]
    if stage is None or stage["part"] is None:
        return _mean_only(opt)
    summary, step_size = METHODS[stage["part"].name].learned(stage["part"])
    if stage.name not in ("GlobalStage", "ModelStage"):
        return Learned({"centre": opt["_mean"]}, step_size)
    return Learned(summary if opt["noisy"] else summary | {"centre": opt["_mean"]}, step_size)


def _es_options(opt: Saved) -> Fields:
    return {"step": "natural" if opt["_natural"] else convert(opt["_first_step"])}


def _difference_options(opt: Saved) -> Fields:
    epsilon = opt["_epsilon"]
    return {
        "epsilon": None if epsilon is None else by_variable(opt["_space"], epsilon),
        "step": "auto" if opt["_default_step"] else convert(opt["_first_step"]),
    }


def _grid_options(opt: Saved) -> Fields:
    numbers = [len(axis) for axis in opt["_axes"] if axis.shape[1] == 1]
    return {"levels": max([2, *numbers])}


def _policy_options(opt: Saved) -> Fields:
    options = {"policy": convert(opt["policy"]), "step": convert(opt.get("_step"))}
    options["episodes"] = opt["episodes"] if opt["_fixed_episodes"] else None
    if "online" in opt.attributes:
        options["online"] = bool(opt["online"])
    return options | ({"step": "natural"} if opt.get("_moves") else {})


class Method(NamedTuple):
    learned: Callable[[Saved], Learned]
    options: str = ""  # attributes that hold an option, after `first_` and `_` are taken off
    others: str = ""  # the rest of its attributes
    more_options: Callable[[Saved], Fields] = lambda opt: {}


_OF_POLICIES = "_ascent _critic _fixed_episodes _step _steps_seen _moves episodes policy online"
METHODS = {
    "Optimizer": Method(_mean_only),
    "Auto": Method(
        _auto,
        "workers _without",
        "_fruitless _global_runs _global_spent _known _learns_from_any _local_spent _local_wins "
        "_probed _seed_group _shape _stage _stage_size _standing _told_episodes",
    ),
    "CMAES": Method(
        _cmaes,
        "_first_popsize covariance surrogate accelerate workers",
        "_drawn _last_losses _learns_from_any _model _pace _reads_constraints _reads_failures "
        "_repeated _screening _state _walls _watch",
    ),
    "CEM": Method(
        _diagonal,
        "_first_popsize elite_fraction extra_noise noise_decay",
        "_drift _extra _sigma _watch popsize",
    ),
    "GaussianES": Method(
        _diagonal,
        "_first_popsize shaping antithetic orthogonal baseline top adapt_sigma",
        "_ascent _first_step _last_average _natural _path _seed_group _sigma _sigma_ascent _step "
        "_watch popsize",
        _es_options,
    ),
    "FiniteDifference": Method(
        _differences,
        "_scheme workers",
        "_ascent _default_step _descent _epsilon _failures _first_step _idle _iterations _jumped "
        "_known _level _measured_at _precision _reach _scales _stencil _step _unseen",
        _difference_options,
    ),
    "CoordinateSearch": Method(
        _mean_only,
        "",
        "_axes _ends _excess _expected _idle_rounds _is_new _loss _next _rounds _slack _tried",
    ),
    "ModelSearch": Method(_model, "workers", "_excess _exhausted _losses _points _process _radius"),
    "RandomSearch": Method(_mean_only, "popsize", "_best_rank"),
    "GridSearch": Method(_grid, "", "_axes _best_rank _stride _total _visited", _grid_options),
    "Reinforce": Method(_policy, "gamma gae_lambda baseline", _OF_POLICIES, _policy_options),
    "NaturalPolicyGradient": Method(
        _policy, "gamma gae_lambda entropy max_kl damping iterations", _OF_POLICIES, _policy_options
    ),
    "PPO": Method(
        _policy, "gamma gae_lambda entropy clip epochs minibatches", _OF_POLICIES, _policy_options
    ),
}
