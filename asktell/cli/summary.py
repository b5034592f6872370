"""A result as `minimize` and `show` print it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from asktell.literals import Limit

from .common import Outcome

if TYPE_CHECKING:
    from asktell.core.result import Result

_VARIABLES_SHOWN, _NOTES_SHOWN = 50, 4


def outcome_of(result: "Result", stop_reason: str | None, limits: Sequence[Limit] = ()) -> Outcome:
    fields = ("x", "value", "standard_error", "feasible", "evaluations", "failures", "notes")
    data = {name: getattr(result, name) for name in fields} | {"stop_reason": stop_reason}
    measured = _measured(result, limits)
    data["constraints"] = measured
    error = f" +/- {result.standard_error:.2g}" if result.standard_error else ""
    notes = list(result.notes)
    if len(notes) > _NOTES_SHOWN:
        notes[_NOTES_SHOWN - 2 : -1] = ["... (--json gives all)"]
    lines = [
        ("value", _show(result.value) + error + ("" if result.feasible else " (not feasible)")),
        ("x", _show_point(result.x)),
        *([("constraints", _show_point(measured))] if measured else []),
        ("evaluations", f"{result.evaluations:,}"),
        *([("failures", f"{result.failures:,}")] if result.failures else []),
        *([("stopped", stop_reason)] if stop_reason else []),
        *(("note", note) for note in notes),
    ]
    found = result.feasible and result.failures < result.evaluations
    return Outcome("\n".join(f"{name:<12} {text}" for name, text in lines), data, int(not found))


def _measured(result: "Result", limits: Sequence[Limit]) -> dict[str, float]:
    """What each constraint measures at `x`, by its label."""
    from asktell.core.trials import constraint_name

    excesses = [] if result.constraints is None else result.constraints.tolist()
    if len(limits) != len(excesses):
        return {constraint_name(index): excess for index, excess in enumerate(excesses)}
    return {limit.label: limit.measured(excess) for limit, excess in zip(limits, excesses)}


def _show_point(x: Any) -> str:
    if isinstance(x, dict):
        return ", ".join(f"{name}={_show(value)}" for name, value in x.items())
    flat = [x] if isinstance(x, float) else x.reshape(-1)
    shown = ", ".join(_show(float(value)) for value in flat[:_VARIABLES_SHOWN])
    return f"{shown}, ... (--json gives all)" if len(flat) > _VARIABLES_SHOWN else shown


def _show(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
