"""The command line: chooses the command, and turns faults into a message and an exit code."""

import gc
import importlib
import io
import os
import signal
import sys
from collections.abc import Sequence

from doccheck.cli.flags import COMMANDS, parse
from doccheck.commands import Result
from doccheck.errors import NoSuchPathError, UsageError, nearest
from doccheck.report.terminal import Terminal
from doccheck.version import VERSION


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit code."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a pipe in its old code page, which no reader of a report expects.
            is_legacy = (
                os.name == "nt" and not stream.isatty() and not os.environ.get("PYTHONIOENCODING")
            )
            stream.reconfigure(encoding="utf-8" if is_legacy else None, errors="backslashreplace")
    if argv is None:
        # Syntax trees are many small objects without cycles, on which the collector wastes time.
        gc.set_threshold(200_000, 50)
        # A CI system stops a job with SIGTERM, and that job needs its summary and reports too.
        signal.signal(signal.SIGTERM, _interrupt_once)
    try:
        return _dispatch(list(sys.argv[1:] if argv is None else argv))
    except UsageError as error:
        Terminal(sys.stderr).line(("error: ", "bold red"), str(error))
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        Terminal(sys.stderr).line(("error: ", "bold red"), f"{place}{error.strerror or error}")
    except KeyboardInterrupt:
        return Result.INTERRUPTED
    finally:
        Terminal().flush()
        if argv is None:
            gc.freeze()  # The process is about to end, so a last collection would only cost time.
    return Result.BAD_USAGE


def _interrupt_once(number: int, frame: object) -> None:
    # `timeout` sends the signal twice, and the second must not cut the reports short.
    signal.signal(number, lambda number, frame: None)
    raise KeyboardInterrupt


def _dispatch(words: list[str]) -> int:
    first = words[0] if words else "--help"
    if first in ("-h", "--help", "-V", "--version"):
        Terminal().raw(_overview() if "h" in first else f"doccheck {VERSION}\n")
        return 0 if words else Result.BAD_USAGE
    name = words.pop(0) if first in COMMANDS else "check"
    module, function = COMMANDS[name].function.split(".")
    command = getattr(importlib.import_module(f"doccheck.cli.{module}"), function)
    try:
        return int(command(parse(name, words)))
    except NoSuchPathError as error:
        if error.path == first != name and (meant := nearest(first, COMMANDS)):
            raise UsageError(f"{first}: no such command or path; did you mean '{meant}'?") from None
        raise


def _overview() -> str:
    commands = "".join(f"  {name:<9}{entry.summary}\n" for name, entry in COMMANDS.items())
    return (
        "usage: doccheck [COMMAND] [FLAGS] PATH...\n\n"
        "Lint, format and run docstring examples under CPU and GPU requirements.\n"
        "A PATH is a file, a folder, a module name or an example id.\n\n"
        f"commands:\n{commands}\n"
        "`doccheck COMMAND --help` lists a command's flags.\n"
        "Exit codes: 0 clean, 1 findings, 2 bad usage, 5 no example found, 130 interrupted.\n"
    )
