"""Turns flags into a request for a command, and its events into output and an exit code."""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
from collections.abc import Iterator
from typing import Any

from doccheck.commands.events import Events, Finished, Result
from doccheck.commands.project import find_projects
from doccheck.commands.request import Command, Request, in_each
from doccheck.config import Settings
from doccheck.model import Example
from doccheck.plugins import NearestSettings
from doccheck.report.destinations import Destinations
from doccheck.report.display import Display
from doccheck.report.rewrites import Verbs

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


def settings_from(arguments: argparse.Namespace) -> NearestSettings:
    """The settings for any path, with these flags on top."""
    return NearestSettings(getattr(arguments, "config", None), _fields_of(Settings, arguments))


def _fields_of(kind: Any, arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that are named like a field of a dataclass."""
    flags = vars(arguments)
    return {name: flags[name] for name in kind.__dataclass_fields__ if name in flags}


class Call:
    """One call of a command. `verbs` say what it does to a file, if it rewrites any.

    Attributes:
        settings: Those of the folder that holds all paths. They decide on the call's output.
    """

    def __init__(self, arguments: argparse.Namespace, verbs: Verbs | None = None) -> None:
        self._flags = flags = vars(arguments)
        self.paths = flags.get("paths", ())
        self.settings_of = settings_from(arguments)
        self.settings = self.settings_of.of_all(self.paths)
        write = not (flags.get("diff") or flags.get("check"))
        self.request = Request(**_fields_of(Request, arguments), write=write)

        files = {kind: flags[kind] for kind in ("json", "html", "summary") if flags.get(kind)}
        output_format = self.settings.output_format if "output_format" in flags else "full"
        self._destinations = Destinations(output_format, files, self.settings)
        self.reads_stdin = "stdin_filename" in flags and bool(
            flags["stdin_filename"] or "-" in self.paths
        )
        if flags.get("diff"):
            self._destinations.make_room_for("--diff")
        elif self.reads_stdin and write and (verbs or self.request.fix):
            self._destinations.make_room_for("the new text")
        self.terminal = self._destinations.terminal
        self.display = Display(
            self.terminal,
            frames=self._destinations.format in ("full", "github"),
            verbose=flags.get("verbose", False),
            statistics=flags.get("statistics", False),
            unsafe_fixes=self.request.unsafe_fixes,
            diff=flags.get("diff", False),
            rerun=self._rerun,
            verbs=verbs,
        )

    def carry_out(self, command: Command) -> Finished:
        """Carries a command out on the call's paths, and shows its events."""
        to_write = self.request.write and bool(self.display.verbs or self.request.fix)
        projects = find_projects(self.paths, self.settings_of, to_write=to_write)
        for project in projects:
            self._destinations.spare(project.settings, (file.path for file in project.targets))
        return self.show(in_each(projects, command, self.request))

    def show(self, events: Events) -> Finished:
        return self.display.follow(events)

    def finish(self, finished: Finished) -> int:
        """Writes the reports, and returns the exit code."""
        self._destinations.publish(finished.report, finished.job_results)
        return _EXIT_CODES[finished.result]

    def finish_run(self, finished: Finished) -> int:
        """The same for a command that ran examples, with their summary."""
        self.display.show_end_of_run(finished, self._flags["durations"])
        return self.finish(finished)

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
