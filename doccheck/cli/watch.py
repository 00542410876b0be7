"""`--watch`: a command again and again, whenever a file is saved."""

from __future__ import annotations

import argparse
import contextlib
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from doccheck.cli.call import INTERRUPTED, Call, settings_from
from doccheck.commands.project import find_projects
from doccheck.commands.request import Command
from doccheck.config import SETTINGS_FILE
from doccheck.errors import UsageError
from doccheck.plugins import forget_plugins
from doccheck.report.terminal import plural


def watch(arguments: argparse.Namespace, command: Command) -> int:
    """Returns only when it is interrupted."""
    from doccheck.changed.inputs import Input
    from doccheck.changed.watching import Watch
    from doccheck.run.folders import data_files

    arguments.changed = True
    call = Call(arguments)
    terminal = call.terminal
    # With the plug-ins. They stay known while a fault in them stops the search for sources.
    settings_files = {os.path.abspath(arguments.config or SETTINGS_FILE)}

    def sources() -> Iterator[str]:
        # An editor may remove a file for a moment when it saves.
        with contextlib.suppress(UsageError):
            settings_of = settings_from(arguments)  # A folder may have gained settings.
            roots = [settings_of(Path(path)).root for path in call.paths]
            for project in find_projects([*call.paths, *roots], settings_of):
                root = project.settings.root
                settings_files.add(str(root / SETTINGS_FILE))
                settings_files.update(map(str, project.registry.files))
                yield from (os.path.abspath(target.path) for target in project.targets)
                yield from (str(root / name) for name in data_files(project.settings))
        yield from settings_files

    reports = filter(None, (arguments.json, arguments.html, arguments.summary))
    files = Watch(sources, set(map(os.path.abspath, reports)))
    inputs: Collection[Input] | None = None
    while True:
        try:
            call = Call(arguments)
            finished = call.carry_out(command)
            if call.finish_run(finished) == INTERRUPTED:
                return INTERRUPTED
            inputs = finished.inputs
        except UsageError as error:
            if inputs is None:
                raise
            terminal.line(("error: ", "bold red"), str(error))
            inputs = ()
        terminal.line(("Watching for changes; Ctrl-C ends it", "dim"))
        terminal.flush()
        first, *others = files.wait(inputs)
        forget_plugins(settings_files)
        more = f" and {plural(len(others), 'other file')}" if others else ""
        terminal.line()
        terminal.line((f"Changed: {first.removeprefix(os.getcwd() + os.sep)}", "bold"), more)
