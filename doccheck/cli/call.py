"""Turns flags into a request for a command, and its events into output and an exit code."""

from __future__ import annotations

import os
import shlex
import subprocess
import sys
from argparse import Namespace
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from doccheck.collect.discover import is_checked
from doccheck.commands import Command, Finished, Request, Result, reading
from doccheck.commands.project import Project, find_projects, unsaved_project
from doccheck.config import SETTINGS_FILE, Settings
from doccheck.errors import UsageError
from doccheck.model import Example, Rewrite, limits
from doccheck.plugins import NearestSettings, forget_plugins
from doccheck.report.destinations import Destinations
from doccheck.report.display import Display
from doccheck.report.rewrites import Verbs
from doccheck.report.terminal import Terminal, plural
from doccheck.state.report import Report

FINDINGS, BAD_USAGE, NO_EXAMPLE, INTERRUPTED = 1, 2, 5, 130
_EXIT_CODES = {
    Result.CLEAN: 0,
    Result.FINDINGS: FINDINGS,
    Result.NO_EXAMPLE: NO_EXAMPLE,
    Result.INTERRUPTED: INTERRUPTED,
}
# These flags can change a verdict, so they belong in the command that reruns a failure.
_RERUN_FLAGS = (
    *("config", "preset", "python", "use_venv", "device", "capability", "setup", "namespace"),
    *("timeout", "isolation", "memory_limit", "strict", "emulate_gpu", "import_docs", "ranks"),
)


def settings_from(arguments: Namespace) -> NearestSettings:
    """The settings for any path, with these flags on top."""
    return NearestSettings(getattr(arguments, "config", None), _given_for(Settings, arguments))


def _given_for(kind: Any, arguments: Namespace) -> dict[str, Any]:
    """The flags that were given, and that are named like a field of a dataclass."""
    flags = vars(arguments)
    return {name: flags[name] for name in kind.__dataclass_fields__ if flags.get(name) is not None}


class Call:
    """One call of a command. `verbs` say what it does to a file, if it rewrites any.

    Attributes:
        settings: Those of the folder that holds all paths. They decide on the call's output.
        stdin: The file that standard input stands for, if that is read.
    """

    def __init__(self, arguments: Namespace, verbs: Verbs | None = None) -> None:
        self._flags = flags = vars(arguments)
        self._paths = flags.get("paths", ())
        self._settings_of = settings_from(arguments)
        self.settings = self._settings_of.of_all(self._paths)
        write = not (flags.get("diff") or flags.get("check"))
        self.request = Request(**_given_for(Request, arguments), write=write)
        self._writes = write and bool(verbs or self.request.fix)
        self.stdin: Path | None = None
        if "stdin_filename" in flags and (arguments.stdin_filename or "-" in self._paths):
            self.stdin = Path(arguments.stdin_filename or "-")

        files = {kind: flags[kind] for kind in ("json", "html", "summary") if flags.get(kind)}
        output_format = self.settings.output_format if "output_format" in flags else "full"
        self._destinations = Destinations(output_format, files, self.settings)
        if flags.get("diff") or (self.stdin and self._writes):
            self._destinations.make_room_for("the new text" if write else "--diff")
        self.terminal = self._destinations.terminal
        self.display = Display(
            self.terminal,
            self._rerun,
            verbs,
            frames=self._destinations.format in ("full", "github"),
            **_given_for(Display, arguments),
        )
        if self.stdin:
            self.display.unsaved[self.stdin] = self._read_stdin()

    def carry_out(self, command: Command) -> Finished:
        """Carries a command out in one project after another, and shows its events."""
        projects = self._projects()
        for project in projects:
            self._destinations.spare(project.settings, (file.path for file in project.targets))
        done: list[Finished] = []
        for project, request in self.request.for_each(projects):
            if done and done[-1].stops(request):
                done.append(Finished(Result.NO_EXAMPLE, Report(complete=False)))
                break
            try:
                done.append(self.display.follow(command(project, request)))
            except KeyboardInterrupt:
                # An earlier call's clean report must not stay in place as if it were this one's.
                done.append(Finished(Result.INTERRUPTED, Report(complete=False)))
        finished = reduce(Finished.followed_by, done)
        self.display.show_end(finished)
        return finished

    def finish(self, finished: Finished) -> int:
        """Writes the reports, and returns the exit code."""
        self._destinations.publish(finished.report)
        return _EXIT_CODES[finished.result]

    def finish_run(self, finished: Finished) -> int:
        """The same for a command that ran examples, with their summary."""
        self.display.show_end_of_run(finished, self._flags["durations"])
        return self.finish(finished)

    def rewrite_stdin(self, *, formatting: bool) -> Rewrite | None:
        """Formats or fixes standard input, and prints it. Unchanged text keeps its bytes."""
        assert self.stdin
        [project], contents = self._projects(), self.display.unsaved
        unsafe = self.request.unsafe_fixes
        rewrite = reading.fixed_text(project, formatting=formatting, unsafe=unsafe)
        if rewrite and rewrite.changed:
            contents[self.stdin] = rewrite.text.encode(rewrite.source.encoding)
        Terminal().raw_bytes(contents[self.stdin])
        return rewrite

    def _read_stdin(self) -> bytes:
        if self._paths not in (["-"], ["."]):
            raise UsageError("standard input does not go with other paths")
        content = sys.stdin.buffer.read(limits.FILE_BYTES + 1) if sys.stdin else b""
        if len(content) > limits.FILE_BYTES:
            raise UsageError(f"standard input is larger than {limits.FILE_BYTES // limits.MIB} MiB")
        return content

    def _projects(self) -> list[Project]:
        if not self.stdin:
            return find_projects(self._paths, self._settings_of, to_write=self._writes)
        project = unsaved_project(self.stdin, self.display.unsaved[self.stdin], self._settings_of)
        if not is_checked(self.stdin, replace(project.settings, exclude=())):
            cause = "not a kind of file that doccheck reads"
            raise UsageError(f"--stdin-filename {self.stdin}: {cause}")
        return [project]

    def _rerun(self, example: Example) -> str:
        """The command that runs one example again."""
        name = str(example.path)
        if example.docstring and example.docstring.name:
            name += f"::{example.short_name}"
        elif example.docstring and example.module.is_importable:
            name += f"::{example.id.rpartition('::')[2]}"
        words = ["doccheck", "run", name]
        for key in _RERUN_FLAGS:
            words += _spelled(f"--{key.replace('_', '-')}", self._flags.get(key))
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _spelled(flag: str, value: object) -> Iterator[str]:
    """The words that give a flag this value."""
    if isinstance(value, list):
        for item in value:
            yield from _spelled(flag, item)
    elif value is True:
        yield flag
    elif value:
        text = f"{value:g}" if isinstance(value, float) else str(value).replace("\n", "\\n")
        yield from [f"{flag}={text}"] if text.startswith("-") else [flag, text]


def watch(arguments: Namespace, command: Command) -> int:
    """`--watch`: calls a command whenever a file is saved, until it is interrupted."""
    from doccheck.changed.inputs import Input
    from doccheck.changed.watching import Watch
    from doccheck.run.folders import data_files

    arguments.changed = True
    terminal = Call(arguments).terminal
    # With the plug-ins. They stay known while a fault in them stops the search for sources.
    settings_files = {os.path.abspath(arguments.config or SETTINGS_FILE)}

    def sources() -> Iterator[str]:
        # An editor may remove a file for a moment when it saves.
        with suppress(UsageError):
            settings_of = settings_from(arguments)  # A folder may have gained settings.
            roots = [settings_of(Path(path)).root for path in arguments.paths]
            for project in find_projects([*arguments.paths, *roots], settings_of):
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
