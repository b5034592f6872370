"""A result as `minimize` and `show` print it."""

from typing import TYPE_CHECKING, Any

from .common import Outcome

if TYPE_CHECKING:
    from asktell.core.result import Result

_VARIABLES_SHOWN, _NOTES_SHOWN = 50, 4


def outcome_of(result: "Result", stop_reason: str | None) -> Outcome:
    fields = ("x", "value", "standard_error", "feasible", "evaluations", "failures", "notes")
    data = {name: getattr(result, name) for name in fields} | {"stop_reason": stop_reason}
    error = f" +/- {result.standard_error:.2g}" if result.standard_error else ""
    notes = list(result.notes)
    if len(notes) > _NOTES_SHOWN:
        notes[_NOTES_SHOWN - 2 : -1] = ["... (--json gives all)"]
    lines = [
        ("value", _show(result.value) + error + ("" if result.feasible else " (not feasible)")),
        ("x", _show_point(result.x)),
        ("evaluations", f"{result.evaluations:,}"),
        *([("failures", f"{result.failures:,}")] if result.failures else []),
        ("stopped", stop_reason),
        *(("note", note) for note in notes),
    ]
    found = result.feasible and result.failures < result.evaluations
    return Outcome("\n".join(f"{name:<12} {text}" for name, text in lines), data, int(not found))


def _show_point(x: Any) -> str:
    if isinstance(x, dict):
        return ", ".join(f"{name}={_show(value)}" for name, value in x.items())
    shown = ", ".join(_show(float(value)) for value in x[:_VARIABLES_SHOWN])
    return f"{shown}, ... (--json gives all)" if len(x) > _VARIABLES_SHOWN else shown


def _show(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)
