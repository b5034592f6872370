"""`{name}` in a command or an input file. All other braces stay as they are."""

import re
from collections.abc import Collection, Mapping

import numpy as np

from asktell.arrays import to_numpy

Values = Mapping[str, object]

# `${name}` is a shell's, and `{{name}}` stands for the text `{name}`.
_BRACES = re.compile(
    r"\{(?P<escaped>\{\w+\})\}|(?<!\$)\{(?P<name>[^{}:\n]+)(?::(?P<format>[-+ #<>^\w.,%]+))?\}"
)
_WITHOUT_EXPONENT = (1e-10, 1e16)  # within these, a number needs at most 30 characters


def values_of(x: object) -> dict[str, object]:
    """What each placeholder stands for. An array is `x`, and its elements are `x0`, `x1`, ..."""
    if isinstance(x, Mapping):
        return {str(name): value for name, value in x.items()}
    elements = to_numpy(x).ravel().tolist()
    return {"x": elements} | {f"x{index}": value for index, value in enumerate(elements)}


def names_in(text: str) -> set[str]:
    """Whatever stands in single braces, whether or not it is a variable."""
    return {match["name"] for match in _BRACES.finditer(text) if match["name"]}


def check_all_used(x: object, used: Collection[str]) -> None:
    """A variable that the program never gets would be searched in vain."""
    unused = [name for name in values_of(x) if name not in used]
    if not isinstance(x, Mapping):
        unused = [] if "x" in used else unused[1:]  # the first is `x`, which stands for all
    if unused:
        raise ValueError(
            f"the program never gets the variable {unused[0]!r}; "
            f"write {{{unused[0]}}} in the command or in a template"
        )


def fill(text: str, values: Values) -> str:
    def replacement(match: re.Match[str]) -> str:
        if match["name"] not in values:
            return match["escaped"] or match[0]
        return " ".join(_texts(match, values))

    return _BRACES.sub(replacement, text)


def fill_word(word: str, values: Values) -> list[str]:
    """One argument, unless the whole word stands for a list."""
    match = _BRACES.fullmatch(word)
    return _texts(match, values) if match and match["name"] in values else [fill(word, values)]


def _texts(placeholder: re.Match[str], values: Values) -> list[str]:
    value = values[placeholder["name"]]
    items = value if isinstance(value, list | tuple) else [value]
    try:
        return [_as_text(item, placeholder["format"]) for item in items]
    except (ValueError, TypeError) as error:
        raise ValueError(f"{placeholder[0]} cannot show {value!r}: {error}") from None


def _as_text(value: object, form: str | None) -> str:
    if form or not isinstance(value, float):
        return format(value, form or "")
    # Python's own 1e-05 is text to YAML, and -1e-05 is an option to argparse.
    smallest, largest = _WITHOUT_EXPONENT
    if value == 0 or smallest <= abs(value) < largest:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="0")
