"""The columns of a study's sheet."""

import csv
import io
import math
import os
from collections.abc import Iterable, Sequence

from asktell.spaces.variables import Choice
from asktell.studies.study import Study

from .cells import Options, as_text

ID, VALUE = "id", "value"

PathName = str | os.PathLike[str]


class Layout:
    """An id, the variables, the value and the constraints.

    A *setting* is a variable's number, which for a choice is the position of its option.
    """

    def __init__(self, path: PathName) -> None:
        self.study = Study(path)
        self.variables, self.limits = self.study.variables, self.study.limits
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
