"""Optimizers of format 1: their books."""

import itertools
import math
from typing import Any

import numpy as np

from asktell.storage.savable import from_record, require_class

from .methods import METHODS, Fields, Learned, Method
from .spaces import by_variable, widened
from .tree import Saved, convert, converts

_OF_EVERY_OPTIMIZER = (
    "_arrivals _constraint_count _converged _earlier _empty_tells _generation _guesses _lagrangian "
    "_last_size _ledger _limits _mean _noise _notes _open _record _restarts _rng _sigma0 _space "
    "_stopped _surplus_rng _takes_episodes maximize noisy"
)
_HISTORY_VARIABLES = 20


@converts(*METHODS)
def _optimizer(opt: Saved) -> Any:
    bases = require_class(opt.name).__mro__
    ours = (base.__name__ for base in bases if base.__module__.startswith("asktell."))
    method = METHODS[next(name for name in ours if name in METHODS)]
    space, learned, tally = convert(opt["_space"]), method.learned(opt), opt["_record"]
    now = _recommendation(opt, space, learned)
    known = f"{_OF_EVERY_OPTIMIZER} {method.options} {method.others}".split()
    record = {
        "space": space,
        "options": _options(opt, method),
        "takes_episodes": opt["_takes_episodes"],
        "constraint_count": opt["_constraint_count"],
        **_ledger(opt),
        "evaluations": tally["evaluations"],
        "failures": tally["failures"],
        "best": _verdict(tally["best"]),
        "improved_at": tally["improved_at"],
        "history": _history(tally, now, learned),
        "recommendation": now if opt["noisy"] else None,
        "ending": _ending(opt, now),
        "stopped": None,
        "seconds": opt["_limits"]["elapsed"],
        "notes": opt["_notes"],
        "guesses": _guesses(opt),
        "summary": learned.summary,
        "rng": opt["_rng"],
        "attributes": convert({k: v for k, v in opt.attributes.items() if k not in known}),
    }
    return from_record(opt.name, record)


def _options(opt: Saved, method: Method) -> Fields:
    limits, restarts = opt["_limits"], opt["_restarts"]
    endless = "bipop" if restarts["_bipop"] else "ipop"
    options = {
        "sigma": None if "policy" in method.others else by_variable(opt["_space"], opt["_sigma0"]),
        "budget": None if limits["budget"] == math.inf else limits["budget"],
        "restarts": endless if restarts["left"] == math.inf else restarts["left"],
        "asynchronous": opt["_arrivals"] is not None,
        **{name: limits[name] for name in ("target", "max_time", "patience")},
        **{name: opt[name] for name in ("maximize", "noisy")},
    }
    for attribute in method.options.split():
        options[attribute.removeprefix("_").removeprefix("first_")] = opt[attribute]
    return options | method.more_options(opt)


def _ledger(opt: Saved) -> Fields:
    ledger, pending = opt["_ledger"], []
    for number, entry in enumerate(ledger["entries"].values(), 1):
        draw, spans, start = entry["draw"], [], 0
        for is_told, group in itertools.groupby(entry["told"][: entry["asked"]]):
            stop = start + len(list(group))
            spans += [] if is_told else [[draw["key"] + start, start, stop]]
            start = stop
        seeds = {"seed_stream": draw["_stream"], "seed_group": draw["_group"]}
        points = {"points": widened(convert(entry["points"])), "generation": draw["generation"]}
        pending += [{"number": number, **points, **seeds, "spans": spans}] if spans else []
    return {
        "token": ledger["origin"]["token"],
        "evaluation_seed": ledger["origin"]["seed"],
        "asked": ledger["asked"],
        "generations": opt["_generation"],
        "draws": len(ledger["entries"]),
        "pending": pending,
    }


def _guesses(opt: Saved) -> Any:
    entry = opt["_open"]
    if entry and entry["role"] == "guesses" and entry["asked"] < entry["size"]:
        return widened(entry["points"][entry["asked"] :])
    return widened(opt["_guesses"])


def _verdict(saved: Saved) -> Fields:
    fields = {name: saved[name] for name in ("loss", "violation", "error")}
    return fields | {"row": widened(saved["row"]), "constraints": None}


def _recommendation(opt: Saved, space: Any, learned: Learned) -> Fields:
    noise, best, entry = opt["_noise"], opt["_record"]["best"], opt["_open"]
    unanchored = opt["_constraint_count"] and noise["anchor"] is None
    if not opt["noisy"] or unanchored or best["violation"]:
        return _verdict(best)
    loss, variance, kept = noise["_mean"], noise["_variance"], noise["kept"]
    if math.isnan(loss) and entry and not kept:
        told = entry["losses"][np.frombuffer(entry["told"], dtype=bool)]
        if len(told := told[np.isfinite(told)]):
            loss, variance = float(told.mean()), float(told.var(ddof=min(1, len(told) - 1)))
    point = learned.summary["centre"] if noise["anchor"] is None else widened(noise["anchor"])
    now = {"row": space.rows(point[None])[0], "loss": loss, "error": math.sqrt(variance)}
    now = _verdict(noise["measured"]) if noise["measured"] else now
    return _verdict(kept) if kept and not now["loss"] <= kept["loss"] else now


def _history(tally: Saved, now: Fields, learned: Learned) -> list[list[Any]]:
    evaluations = tally["evaluations"]
    rows = [row for row in tally["history"] if row[0] < evaluations]
    if evaluations:
        rows.append((evaluations, now["loss"], learned.step_size, now["row"][:_HISTORY_VARIABLES]))
    return [[*row[:3], *row[3].tolist()] for row in rows]


def _ending(opt: Saved, now: Fields) -> str | None:
    limits, tally = opt["_limits"], opt["_record"]
    if limits["target"] is not None and not now.get("violation"):
        target_loss = -limits["target"] if opt["maximize"] else limits["target"]
        is_checked = opt["_noise"]["measured"] if opt["noisy"] else opt.get("_probed", True)
        if is_checked and now["loss"] + 2 * (now["error"] or 0) <= target_loss:
            return "target reached"
    patience = limits["patience"]
    idle = tally["evaluations"] - (opt["_noise"] if opt["noisy"] else tally)["improved_at"]
    if opt["_stopped"] is None and patience is not None and idle >= patience:
        return f"stalled: no improvement in {patience} evaluations"
    return opt["_stopped"]
