"""Which of a sheet's columns is which."""

import difflib
from collections.abc import Callable
from typing import NamedTuple

from asktell.core.trials import constraint_name
from asktell.literals import Limit
from asktell.storage.result_columns import residual_name
from asktell.studies.settings import unnamed_limits

from .cells import Lookup, as_text
from .layout import ID, Layout, residual_headings

_UNDECODED = "\N{REPLACEMENT CHARACTER}"


def is_header(cells: list[str], layout: Layout) -> bool:
    """Whether a line with the first output's heading has another, too."""
    lookup = Lookup([ID, *layout.headings])
    return any(map(lookup.find, cells))


class Places(NamedTuple):
    """Positions in a row. `others` are the headings that mean nothing to the study."""

    id: int | None
    variables: dict[str, int]
    outputs: dict[str, int]
    limits: dict[Limit, int]
    others: list[str]

    @classmethod
    def find(cls, header: list[str], layout: Layout) -> Places:
        limits = layout.limits or unnamed_limits(_count_added(constraint_name, header, layout))
        outputs = layout.outputs
        if layout.residuals is not None:
            count = max(_count_added(residual_name, header, layout), len(outputs))
            outputs = residual_headings(count)
        labels = [as_text(limit.label) for limit in limits]
        places, others = _places_of(
            [*dict.fromkeys([ID, *outputs, *layout.headings, *labels])], header
        )
        if missing := [heading for heading in outputs if heading not in places]:
            raise ValueError(f"there is no column {missing[0]}")
        if layout.residuals == 0 and len(outputs) == 1 and others:  # or they would be passed over
            raise ValueError(
                f"if the column {others[0]!r:.80} holds residuals, call it {residual_name(1)}, and "
                "so on; if not, leave it out of the first results"
            )
        _check_none_renamed([h for h in [ID, *layout.headings] if h not in places], others)
        variables = zip(layout.variables, layout.headings)
        return cls(
            places.get(ID),
            {name: places[heading] for name, heading in variables if heading in places},
            {heading: places[heading] for heading in outputs},
            # Without its column, a constraint's cells are empty, which only a failure's may be.
            {limit: places.get(label, len(header)) for limit, label in zip(limits, labels)},
            others,
        )


def _count_added(name_of: Callable[[int], str], header: list[str], layout: Layout) -> int:
    """A study learns of residuals, and of unnamed constraints, from its first results."""
    added = {cell.casefold() for cell in header} - {cell.casefold() for cell in layout.headings}
    return max((n + 1 for n in range(len(header)) if name_of(n) in added), default=0)


def _places_of(headings: list[str], header: list[str]) -> tuple[dict[str, int], list[str]]:
    lookup, places, others = Lookup(headings), {}, []
    for place, cell in enumerate(header):
        match [headings[position] for position in lookup.find(cell)]:
            case []:
                others += [cell] if cell else []
            case [heading] if heading not in places:
                places[heading] = place
            case [heading]:
                raise ValueError(f"two columns are called {heading}")
            case several:
                raise ValueError(f"the column {cell} may be {' or '.join(several)}")
    return places, others


def _check_none_renamed(missing: list[str], others: list[str]) -> None:
    """A column may be left out. But if it is only renamed, its changes would go unseen."""
    for other in others:
        text = other.casefold()
        for heading in missing:
            name = heading.casefold()
            is_alike = name in text.replace("_", " ").split() or text.startswith(f"{name}(")
            if is_alike or _UNDECODED in text or difflib.get_close_matches(text, [name]):
                raise ValueError(
                    f"there is no column {heading}, but one called {other!r:.80}; rename it"
                    + ", or name the file's --encoding" * (_UNDECODED in text)
                )
