"""`--watch`: a command again and again, whenever a file is saved."""

from __future__ import annotations

import argparse
import os
from collections.abc import Callable
from dataclasses import replace

from doccheck.cli import exit_codes
from doccheck.cli.call import Call, settings_for
from doccheck.commands import Checker, Request
from doccheck.commands.events import Events, Result
from doccheck.commands.watching import Watch
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.report.terminal import plural


def watch(
    arguments: argparse.Namespace,
    settings: Settings,
    use_case: Callable[[Checker, Request], Events],
) -> int:
    """Returns only when it is interrupted."""
    call = Call(arguments, settings)
    terminal, written = (
        call.terminal,
        filter(None, (arguments.json, arguments.html, arguments.summary)),
    )
    files = Watch(call.request, settings, arguments.config, written)
    is_first = True
    while True:
        try:
            files.settings = settings_for(arguments)
            call = Call(arguments, files.settings)
            finished = call.follow(use_case(call.checker, replace(call.request, changed=True)))
            call.end_run(finished)
            if finished.result is Result.INTERRUPTED:
                return exit_codes.INTERRUPTED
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
