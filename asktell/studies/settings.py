"""The settings of a new study, and whether those of an existing one are the same."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from asktell import methods
from asktell.core.optimizer import Optimizer
from asktell.core.trials import MOST_LOGGED_VARIABLES, constraint_name
from asktell.literals import Limit
from asktell.running.journal import LIMITS, STUDY
from asktell.spaces.named import start_and_bounds
from asktell.storage.checkpoint import OtherSettings, changed_setting
from asktell.storage.fingerprint import defaults_of, describe

_NOT_SAVED = ("budget", "workers")  # as in a checkpoint: the optimizer holds them
_MAY_CHANGE = (*_NOT_SAVED, "max_time")


def create(
    method: str | type[Optimizer], x0: object, options: Mapping[str, Any]
) -> tuple[Optimizer, dict[str, object]]:
    """The optimizer, and its settings as the file holds them."""
    kind = methods.method_class(method)
    if kind.learns_from_episodes:
        raise ValueError(f"a study takes numbers, and {kind.__name__} learns from episodes")
    x0 = start_and_bounds(x0, options.get("bounds"))[0]
    given = {**options, "method": kind, "x0": x0, "pass_seed": False, STUDY: {}}
    settings = {name: describe(item) for name, item in given.items() if name not in _NOT_SAVED}
    own = {name: item for name, item in options.items() if name != LIMITS}
    # A generator stays as it was described, so that the same call opens the study again.
    opt = kind(x0, **{**own, "seed": copy.deepcopy(options.get("seed"))})
    check_size(opt)
    return opt, settings


def limits_as_saved(limits: Sequence[str]) -> str:
    """One a line: a long list would be saved as a digest."""
    texts = [limits] if isinstance(limits, str) else limits
    return "\n".join(str(Limit.read(" ".join(str(text).splitlines()))) for text in texts)


def unnamed_limits(count: int) -> list[Limit]:
    return [Limit(constraint_name(index), 1, 0.0) for index in range(count)]


def check_size(opt: Optimizer) -> None:
    if (size := opt.pending.origin.space.size) > MOST_LOGGED_VARIABLES:
        raise ValueError(f"a study is limited to {MOST_LOGGED_VARIABLES:,} variables; got {size:,}")


def check_same(
    name: str, saved: Mapping[str, object], kind: type[Optimizer], given: Mapping[str, object]
) -> None:
    """Settings that are not given are not compared."""
    differences = [
        difference
        for setting in given
        if setting not in _MAY_CHANGE
        if (difference := changed_setting(setting, saved, given, defaults_of(kind)))
    ]
    if differences:
        raise OtherSettings(
            f"{name} is a study with other settings: {'; '.join(differences)}. To open it, give "
            "its path alone; for a new study, name another file"
        )
