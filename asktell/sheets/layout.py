"""The columns of a study's sheet."""

import csv
import io
import math
import os
from collections.abc import Iterable, Sequence
from typing import Any

from asktell.core.trials import constraint_name
from asktell.literals import Limit
from asktell.running.journal import STUDY
from asktell.running.rows import HistoryRow
from asktell.spaces.variables import Choice
from asktell.storage.study_file import StudyFile
from asktell.studies.study import Study

from .cells import Options, as_text

ID, VALUE = "id", "value"
_LIMITS = "limits"  # among a study's settings

PathName = str | os.PathLike[str]


def save_limits(path: PathName, limits: Sequence[Limit]) -> None:
    """A study takes constraints as numbers that are at most 0. These say what people measure."""
    with StudyFile(path, HistoryRow._fields).writing() as file:
        settings: dict[str, Any] = file.settings()
        settings[STUDY][_LIMITS] = [str(limit) for limit in limits]
        file.set_settings(settings)


def _read_limits(path: PathName) -> list[Limit]:
    """Those that were saved, or else one for each constraint that results came with."""
    with StudyFile(path, HistoryRow._fields).reading() as file:
        settings: dict[str, Any] = file.settings()
        latest = file.latest_success()
    if saved := settings.get(STUDY, {}).get(_LIMITS):
        return [Limit.read(str(text)) for text in saved]
    told = HistoryRow._make(latest).constraint_values() if latest else None
    return unnamed_limits(0 if told is None else len(told))


def unnamed_limits(count: int) -> list[Limit]:
    return [Limit(constraint_name(index), 1, 0.0) for index in range(count)]


class Layout:
    """An id, the variables, the value and the constraints.

    A *setting* is a variable's number, which for a choice is the position of its option.
    """

    def __init__(self, path: PathName) -> None:
        self.study = Study(path)
        self.variables, self.limits = self.study.variables, _read_limits(path)
        self.options = {
            name: Options(variable.options)
            for name, variable in self.variables.items()
            if isinstance(variable, Choice)
        }
        self._labels = list(dict.fromkeys(limit.label for limit in self.limits))
        taken = {ID, VALUE, *(label.casefold() for label in self._labels)}
        names = map(str, self.variables)
        self.headings = [as_text(f"x_{n}" if n.casefold() in taken else n) for n in names]

    @property
    def header(self) -> list[str]:
        return [ID, *self.headings, VALUE, *map(as_text, self._labels)]

    def row(self, id_: int, settings: Iterable[float], outcome: Sequence[float] = ()) -> list[str]:
        """`outcome` is the value and what the constraints measure; empty while pending."""
        cells = [str(id_)]
        for (name, variable), setting in zip(self.variables.items(), settings):
            options = self.options.get(name)
            cells.append(options.written[int(setting)] if options else str(variable.value(setting)))
        if outcome:
            cells += ["failed"] if math.isnan(outcome[0]) else map(str, outcome)
        return cells + [""] * (len(self.headings) + len(self._labels) + 2 - len(cells))

    def as_csv(self, rows: Iterable[list[str]]) -> str:
        """Without a line end after the last row."""
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows([self.header, *rows])
        return text.getvalue().removesuffix("\n")
