"""Values as people type them on a command line, or in the brackets after a method's name."""

import ast
import math
import re
from typing import NamedTuple

_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_LIMIT = re.compile(r"([^<>]*[^<>\s])\s*([<>])=?\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")


def read_literal(text: str) -> object:
    """A Python literal if `text` is one, and otherwise the text itself."""
    text = text.strip().replace("\N{MINUS SIGN}", "-")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    try:
        return ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError:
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


class Limit(NamedTuple):
    """A constraint such as `stress<=250`. `sign` is 1 for an upper limit, and -1 for a lower."""

    label: str
    sign: int
    bound: float

    @staticmethod
    def is_in(text: str) -> bool:
        return "<" in text or ">" in text

    @classmethod
    def read(cls, text: str) -> Limit:
        if not (match := _LIMIT.fullmatch(text.strip())):
            raise ValueError(f"expected a label and one limit, as in stress<=250; got {text!r}")
        label, comparison, bound = match.groups()
        return cls(label, 1 if comparison == "<" else -1, float(bound))

    def __str__(self) -> str:
        return f"{self.label} {'<=' if self.sign > 0 else '>='} {self.bound}".removesuffix(".0")

    def excess(self, measured: float) -> float:
        """At most 0 where the limit is kept."""
        return self.sign * (measured - self.bound)

    def measured(self, excess: float) -> float:
        """The inverse of `excess`, without the digits that only its rounding made."""
        exact = self.bound + self.sign * excess
        short = float(f"{exact:.10g}")
        return short if self.excess(short) == excess else exact
