"""The command line: `asktell COMMAND`. Each command is one module of this package."""

import argparse
import contextlib
import importlib
import io
import json
import math
import os
import sys
import traceback
from collections.abc import Sequence
from types import ModuleType
from typing import NoReturn
lazy from importlib.metadata import version

from asktell.errors import unknown_name

from .common import INTERRUPTED, UserCodeError
from .parser import MISTAKE, Parser

COMMANDS = ("train", "play", "minimize", "new", "ask", "tell", "show", "rps", "compare")
_PLUMBING = ("asktell.", "importlib", "_frozen_importlib")
_USER_ERRORS = (ValueError, TypeError, OSError, ImportError, MemoryError, RuntimeError)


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
            outcome = _module(args.command).run(args)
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
    _print_outcome(json.dumps(_plain(outcome.data)) if args.json else outcome.summary)
    return int(outcome.status)


def _print_outcome(text: str) -> None:
    """The work is done, whatever the locale can show and however much a pipe wants."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes at exit


def _print_users_traceback(error: BaseException) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_PLUMBING):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def _module(command: str) -> ModuleType:
    return importlib.import_module(f".{command}", __name__)


def _parse(words: list[str]) -> argparse.Namespace:
    if not words or words[0] not in COMMANDS:
        _answer_without_command(words)
    command, module = words[0], _module(words[0])
    parser = Parser(f"asktell {command}", module.__doc__)
    module.add_arguments(parser)
    parser.add_argument("--json", action="store_true", help="print the outcome as JSON")
    parser.add_argument("--quiet", action="store_true", help="show no progress bar")
    parser.add_argument("--traceback", action="store_true", help="show errors in full")
    args = parser.read(words[1:])
    args.command = command
    return args


def _answer_without_command(words: list[str]) -> NoReturn:
    """The version, the list of commands, or an error."""
    parser = Parser("asktell", "Black-box optimization and policy search.")
    parser.add_argument("--version", action="store_true", help="show the version")
    listed = parser.add_subparsers(metavar="COMMAND", parser_class=argparse.ArgumentParser)
    for command in COMMANDS:
        listed.add_parser(command, help=_module(command).__doc__)
    if words and not words[0].startswith("-"):
        parser.error(unknown_name("command", words[0], COMMANDS))
    if words and parser.read(words[:1]).version:
        print("asktell", version("asktell"))
        parser.exit()
    parser.print_help(sys.stderr)
    parser.exit(MISTAKE)


def _plain(thing: object) -> object:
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
