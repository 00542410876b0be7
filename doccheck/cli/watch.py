"""`--watch`: a command again and again, whenever a file is saved."""

from __future__ import annotations

import argparse
import os

from doccheck.cli.call import INTERRUPTED, Call
from doccheck.commands.request import Command
from doccheck.commands.watching import Watch
from doccheck.errors import UsageError
from doccheck.report.terminal import plural


def watch(arguments: argparse.Namespace, command: Command) -> int:
    """Returns only when it is interrupted."""
    arguments.changed = True
    call = Call(arguments)
    terminal = call.terminal
    written = filter(None, (arguments.json, arguments.html, arguments.summary))
    files = Watch(call.paths, call.settings_of, arguments.config, written)
    is_first = True
    while True:
        try:
            call = Call(arguments)
            files.settings_of = call.settings_of
            finished = call.carry_out(command)
            if call.finish_run(finished) == INTERRUPTED:
                return INTERRUPTED
            files.add(finished.inputs)
        except UsageError as error:
            if is_first:
                raise
            terminal.line(("error: ", "bold red"), str(error))
        is_first = False
        terminal.line(("Watching for changes; Ctrl-C ends it", "dim"))
        terminal.flush()
        first, *others = files.wait()
        terminal.line()
        name = first.removeprefix(os.path.join(os.getcwd(), ""))
        terminal.line(
            (f"Changed: {name}", "bold"),
            f" and {plural(len(others), 'other file')}" if others else "",
        )
