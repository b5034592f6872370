"""argparse, with negative values and one-line errors."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn

from asktell.errors import unknown_name

MISTAKE = 2  # the status for wrong arguments
_NEGATIVE = re.compile(r"-(\.?\d|inf|nan$)", re.IGNORECASE)


class Parser(argparse.ArgumentParser):
    """Takes words such as `-1.2,1` and `-2:2` for values, where argparse sees unknown options."""

    def __init__(self, prog: str, description: str | None) -> None:
        super().__init__(prog, description=description, allow_abbrev=False)

    def read(self, words: Sequence[str]) -> argparse.Namespace:
        # A word that begins with a space is no option. Every reader of numbers ignores the space.
        spaced = [f" {word}" if _NEGATIVE.match(word) else word for word in words]
        args, left_over = self.parse_known_args(spaced)
        if left_over:
            self.error(self._explain(left_over, args))
        for name, value in vars(args).items():
            if isinstance(value, str) and value in spaced and value not in words:
                setattr(args, name, value[1:])  # a file's name, say
        return args

    def error(self, message: str) -> NoReturn:
        message = message.replace("' -", "'-")  # quote a negative value as it was typed
        self.exit(MISTAKE, f"{self.prog}: error: {message} (see {self.prog} --help)\n")

    def _explain(self, left_over: list[str], args: argparse.Namespace) -> str:
        unknown = [word.partition("=")[0] for word in left_over if word.startswith("--")]
        if not unknown:
            return f"unrecognized arguments: {' '.join(word.strip() for word in left_over)}"
        spellings = ["--" + name.replace("_", "-") for name in ("help", *vars(args))]
        help_text = self.format_help()
        options = [option for option in spellings if option in help_text]  # not the positionals
        hint = " A method's options go after -o, as NAME=VALUE" if "--option" in options else ""
        return unknown_name("option", unknown[0], options) + hint
