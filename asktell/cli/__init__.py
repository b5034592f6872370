"""The command line: `asktell COMMAND`. Each command is one module of this package."""

import argparse
import contextlib
import importlib
import json
import math
import re
import sys
import traceback
from collections.abc import Sequence
from typing import Any, NoReturn

from asktell.errors import unknown_name

from .common import INTERRUPTED, UserCodeError

COMMANDS = ("train", "play", "minimize", "rps", "compare")
_PLUMBING = ("asktell.", "importlib", "_frozen_importlib")
_USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError, RuntimeError)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        # Before Python 3.14, argparse takes "-1,2" and "-1e3" for options.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, left = super().parse_known_args(args, namespace)
        for word in left:
            if word.startswith("--"):
                names = self._option_string_actions
                hint = " A method's options go after -o, as NAME=VALUE" * ("--option" in names)
                self.error(unknown_name("option", word.partition("=")[0], names) + hint)
        return parsed, left

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see {self.prog} --help)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    args.progress = sys.stderr.isatty() and not args.quiet
    try:
        # What the user's code prints must not break the JSON.
        with contextlib.redirect_stdout(sys.stderr if args.json else sys.stdout):
            outcome = args.run(args)
    except KeyboardInterrupt:
        print(f"asktell {args.command}: interrupted", file=sys.stderr)
        return INTERRUPTED
    except (UserCodeError, *_USER_ERRORS) as error:
        if args.traceback:
            raise
        if isinstance(error, UserCodeError):
            _print_users_traceback(error.__cause__ or error)
        print(f"asktell {args.command}: error: {error}", file=sys.stderr)
        return 1
    print(json.dumps(_plain(outcome.data)) if args.json else outcome.summary)
    return int(outcome.status)


def _print_users_traceback(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _Parser(prog="asktell", description="Black-box optimization and policy search.")
    parser.add_argument("--version", action="store_true", help="show the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    chosen = words[0] if words and not words[0].startswith("-") else None
    if chosen and chosen not in COMMANDS:
        parser.error(unknown_name("command", chosen, COMMANDS))
    for name in [chosen] if chosen else COMMANDS:
        module = importlib.import_module(f".{name}", __name__)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.add_argument("--json", action="store_true", help="print the outcome as JSON")
        command.add_argument("--quiet", action="store_true", help="show no progress bar")
        command.add_argument("--traceback", action="store_true", help="show errors in full")
        command.set_defaults(run=module.run)
    args = parser.parse_args(words)
    if args.version:
        from importlib.metadata import version

        print("asktell", version("asktell"))
        parser.exit()
    if not args.command:
        parser.print_help(sys.stderr)
        parser.exit(2)
    return args


def _plain(thing: Any) -> Any:
    """`thing` in strict JSON's terms, which have no arrays, NaN or infinity."""
    if hasattr(thing, "tolist"):
        thing = thing.tolist()
    if isinstance(thing, dict):
        return {str(key): _plain(item) for key, item in thing.items()}
    if isinstance(thing, list | tuple):
        return [_plain(item) for item in thing]
    if isinstance(thing, float):
        return thing if math.isfinite(thing) else None
    return thing if thing is None or isinstance(thing, int | str) else str(thing)
