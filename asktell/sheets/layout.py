"""The columns of a study's sheet."""

import csv
import io
import math
import os
from collections.abc import Iterable, Sequence

from asktell.spaces.variables import Choice
from asktell.storage.result_columns import residual_name
from asktell.studies.study import Study

from .cells import Options, as_text

ID, VALUE = "id", "value"

PathName = str | os.PathLike[str]


class Layout:
    """An id, the variables, the *outputs* (value, objectives or residuals) and the constraints.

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
        self.residuals = self.study.residuals
        # The headings of what is told. Until residuals have come, people add the columns they need.
        self.outputs = [
            as_text(f"value_{n}" if n.casefold() == ID else n) for n in self.study.objectives
        ]
        if self.residuals is not None:
            self.outputs = residual_headings(max(self.residuals, 1))
        labels = dict.fromkeys(limit.label for limit in self.limits)
        self.labels = [label for label in labels if as_text(label) not in self.outputs]
        taken = {name.casefold() for name in (ID, VALUE, *self.outputs, *labels)}
        names = map(str, self.variables)
        self.headings = [as_text(f"x_{n}" if n.casefold() in taken else n) for n in names]

    def header(self, outputs: Sequence[str] = ()) -> list[str]:
        """By default with the columns that `tell` reads."""
        return [ID, *self.headings, *(outputs or self.outputs), *map(as_text, self.labels)]

    def row(self, id_: int, settings: Iterable[float], outcome: Sequence[float] = ()) -> list[str]:
        """`outcome` is the outputs and what the constraints measure; empty while pending."""
        cells = [str(id_)]
        for (name, variable), setting in zip(self.variables.items(), settings):
            options = self.options.get(name)
            cells.append(options.written[int(setting)] if options else str(variable.value(setting)))
        if outcome and math.isnan(outcome[0]):
            return cells + ["failed"] * (len(outcome) - len(self.labels))
        return cells + list(map(str, outcome))

    def as_csv(self, rows: Iterable[list[str]], outputs: Sequence[str] = ()) -> str:
        """Without a line end after the last row."""
        text, header = io.StringIO(), self.header(outputs)
        filled = (row + [""] * (len(header) - len(row)) for row in rows)
        csv.writer(text, lineterminator="\n").writerows([header, *filled])
        return text.getvalue().removesuffix("\n")


def residual_headings(count: int) -> list[str]:
    return [residual_name(index) for index in range(count)]
