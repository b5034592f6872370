"""Values as people type them on a command line, or in the brackets after a method's name."""

import ast
import math
import re

_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


def read_literal(text: str) -> object:
    """A Python literal if `text` is one, and otherwise the text itself."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text


def read_option_value(text: str) -> object:
    """`read_literal`, with yes, no, on and off as truth values."""
    word = text.strip().lower()
    return _SWITCHES[word] if word in _SWITCHES else read_literal(text)


def read_label(text: str) -> object:
    """A choice that goes on to a program or a person as it was typed: `none`, `007` and `3.10`
    stay text. Only a plain number becomes one.
    """
    text = text.strip()
    value = read_literal(text)
    if isinstance(value, str) and text[:1] in "'\"":
        return value
    is_plain = str(value) == text or re.fullmatch(r"-?\d(\.\d+)?e[-+]?\d+", text)
    return value if is_plain and isinstance(value, int | float) else text
