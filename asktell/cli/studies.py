"""What the commands on a study share."""

import io
import sys
from pathlib import Path

lazy from asktell.sheets.layout import Layout


def open_study(name: str) -> Layout:
    if not Path(name).expanduser().exists():
        raise FileNotFoundError(f"there is no study {name}; asktell new makes one")
    return Layout(name)


def print_as_utf8() -> None:
    """A sheet is UTF-8 whatever the locale, which is what `tell` expects."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
