"""Chooses the command, reads the settings, and turns what goes wrong into a message and an exit code."""

from __future__ import annotations

import argparse
import gc
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from doccheck.cli.call import settings_for
from doccheck.cli.exit_codes import BAD_USAGE, INTERRUPTED
from doccheck.errors import NoSuchPathError, UsageError, did_you_mean, nearest
from doccheck.report.terminal import Terminal
from doccheck.version import VERSION

COMMANDS = {
    "check": "lint, check the format and run, in one pass (the default)",
    "run": "run examples",
    "lint": "find mistakes without running anything",
    "format": "rewrite examples in the canonical style",
    "migrate": "format, run, and turn output comments into verified output",
    "codemod": "apply a libcst transformer to the code of examples",
    "init": "write settings that take over from the present doctest runner",
    "list": "show the examples that there are",
    "devices": "show the devices and capabilities that were found",
    "rule": "explain a lint rule, or list all of them",
    "merge": "join the JSON reports of several jobs",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see `{self.prog} --help`)")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        arguments, unknown = self.parse_known_intermixed_args(words)
        flag = next((word.partition("=")[0] for word in unknown if word.startswith("-")), None)
        if flag:
            raise UsageError(
                f"unknown flag {flag}{did_you_mean(flag, self._option_string_actions)}"
            )
        if unknown:
            self.error(f"unexpected argument {unknown[0]}")
        return arguments


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a pipe in its old code page, which whoever reads a report does not expect.
            is_legacy = (
                os.name == "nt" and not stream.isatty() and not os.environ.get("PYTHONIOENCODING")
            )
            stream.reconfigure(encoding="utf-8" if is_legacy else None, errors="backslashreplace")
    if argv is None:
        # Syntax trees and examples are many small objects without cycles, which the collector would keep going through.
        gc.set_threshold(200_000, 50)
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except UsageError as error:
        Terminal(sys.stderr).line(("error: ", "bold red"), str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        Terminal(sys.stderr).line(("error: ", "bold red"), f"{place}{error.strerror or error}")
    except KeyboardInterrupt:
        return INTERRUPTED
    finally:
        Terminal().flush()
        if argv is None:
            gc.freeze()  # The process is about to end, so a last collection would only cost time.
    return BAD_USAGE


def _dispatch(words: list[str]) -> int:
    first = words[0] if words else "--help"
    if first in ("-h", "--help", "-V", "--version"):
        Terminal().raw(_overview() if "h" in first else f"doccheck {VERSION}\n")
        return 0 if words else BAD_USAGE
    name = words.pop(0) if first in COMMANDS else "check"
    command = importlib.import_module(f"doccheck.cli.{name}")
    parser = _Parser(
        prog=f"doccheck {name}", description=f"{COMMANDS[name].capitalize()}.", allow_abbrev=False
    )
    command.add_arguments(parser)
    if take_own_words := getattr(
        command, "take_own_words", None
    ):  # Some flags depend on the other arguments.
        words = take_own_words(parser, words)
    arguments = parser.parse(words)
    settings = settings_for(arguments)
    try:
        return int(command.main(arguments, settings))
    except UsageError as error:
        meant = (
            nearest(first, COMMANDS)
            if first not in COMMANDS and not os.path.exists(first)
            else None
        )
        if meant and isinstance(error, NoSuchPathError) and error.path == first:
            raise UsageError(f"{first}: no such command or path; did you mean '{meant}'?") from None
        raise


def _overview() -> str:
    commands = "".join(f"  {name:<9}{summary}\n" for name, summary in COMMANDS.items())
    return (
        "usage: doccheck [COMMAND] [FLAGS] PATH...\n\n"
        "Lint, format and run docstring examples under CPU and GPU requirements.\n"
        "A PATH is a file, a folder, a module name or an example id.\n\n"
        f"commands:\n{commands}\n"
        "`doccheck COMMAND --help` lists a command's flags.\n"
        "Exit codes: 0 clean, 1 findings, 2 bad usage, 5 no example found, 130 interrupted.\n"
    )
