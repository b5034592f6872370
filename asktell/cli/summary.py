"""A result as `minimize` and `show` print it."""

from collections.abc import Sequence
from typing import Any

from asktell.literals import Limit
lazy from asktell.core.display import errors_of, front_sample, with_error
lazy from asktell.core.result import Result
lazy from asktell.core.trials import constraint_name

from .common import Outcome

_VARIABLES_SHOWN, _NOTES_SHOWN, _FRONT_SHOWN = 50, 4, 10

_OF_A_FIT = ("x_error", "covariance", "undetermined", "residuals")


def outcome_of(result: Result, stop_reason: str | None, limits: Sequence[Limit] = ()) -> Outcome:
    fields = ("x", "value", "standard_error", "feasible", "evaluations", "failures", "notes")
    data = {name: getattr(result, name) for name in fields} | {"stop_reason": stop_reason}
    measured = _measured(result, limits)
    data["constraints"] = measured
    has_error = len(result.objectives) == 1 and result.standard_error
    error = f" +/- {result.standard_error:.2g}" if has_error else ""
    value, x, front = _show(result.value) + error, _show_point(result.x), []
    if len(result.objectives) > 1:
        data["objectives"] = list(result.objectives)
        data["front"] = [point._asdict() for point in result.front]
        value, front = _show_point(dict(zip(result.objectives, result.values))), _front(result)
    elif result.residuals is not None:
        data |= {name: getattr(result, name) for name in _OF_A_FIT}
        x = x if result.x_error is None else _show_fit(result)
    notes = list(result.notes)
    if len(notes) > _NOTES_SHOWN:
        notes[_NOTES_SHOWN - 2 : -1] = ["... (--json gives all)"]
    lines = [
        ("value", value + ("" if result.feasible else " (not feasible)")),
        ("x", x),
        *([("constraints", _show_point(measured))] if measured else []),
        *front,
        ("evaluations", f"{result.evaluations:,}"),
        *([("failures", f"{result.failures:,}")] if result.failures else []),
        *([("stopped", stop_reason)] if stop_reason else []),
        *(("note", note) for note in notes),
    ]
    found = result.feasible and result.failures < result.evaluations
    return Outcome("\n".join(f"{name:<12} {text}" for name, text in lines), data, int(not found))


def _front(result: Result) -> list[tuple[str, str]]:
    points, size = front_sample(result, _FRONT_SHOWN), len(result.front)
    more = f"; {len(points)} follow (--json gives all)" * (len(points) < size)
    lines = [("front", f"{size:,} point{'s' * (size != 1)}{more}")]
    for x, values in points:
        named = ", ".join(f"{name}={value:.6g}" for name, value in zip(result.objectives, values))
        lines.append(("", f"{named} at {_show_point(x, digits=6)}"))
    return lines


def _show_fit(result: Result) -> str:
    errors = errors_of(result)
    texts = {
        name: with_error(x, errors[name], "+/-") if name in errors else _show(x)
        for name, x in result.by_column(result.x).items()
    }
    return _show_point(texts) if isinstance(result.x, dict) else _listed(list(texts.values()))


def _measured(result: Result, limits: Sequence[Limit]) -> dict[str, float]:
    """What each constraint measures at `x`, by its label."""
    excesses = [] if result.constraints is None else result.constraints.tolist()
    if len(limits) != len(excesses):
        return {constraint_name(index): excess for index, excess in enumerate(excesses)}
    return {limit.label: limit.measured(excess) for limit, excess in zip(limits, excesses)}


def _show_point(x: Any, digits: int = 10) -> str:
    if isinstance(x, dict):
        return ", ".join(f"{name}={_show(value, digits)}" for name, value in x.items())
    flat = [x] if isinstance(x, float) else x.reshape(-1)
    return _listed([_show(float(value), digits) for value in flat[: _VARIABLES_SHOWN + 1]])


def _listed(texts: list[str]) -> str:
    shown = ", ".join(texts[:_VARIABLES_SHOWN])
    return f"{shown}, ... (--json gives all)" if len(texts) > _VARIABLES_SHOWN else shown


def _show(value: Any, digits: int = 10) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list):
        return f"[{_listed([_show(item, digits) for item in value[: _VARIABLES_SHOWN + 1]])}]"
    return f"{value:.{digits}g}" if isinstance(value, float) else str(value)
