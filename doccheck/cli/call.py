"""Turns a command's flags into a request to the checker, and the checker's events into output and an exit code."""

from __future__ import annotations

import argparse
import dataclasses
import os
import shlex
from collections.abc import Callable

from doccheck.cli import exit_codes
from doccheck.commands import Checker, Request
from doccheck.commands.events import Events, Finished, Result
from doccheck.config import Settings
from doccheck.model import Example
from doccheck.plugins import load_settings
from doccheck.report.destinations import Destinations
from doccheck.report.display import Display
from doccheck.report.rewrites import Verbs

_EXIT_CODES = {
    Result.CLEAN: 0,
    Result.FINDINGS: exit_codes.FINDINGS,
    Result.NO_EXAMPLE: exit_codes.NO_EXAMPLE,
    Result.INTERRUPTED: exit_codes.INTERRUPTED,
}
# These flags can change a verdict, so they belong in the command that reruns a failure.
_RERUN_FLAGS = (
    *(
        "config",
        "preset",
        "python",
        "use_venv",
        "device",
        "capability",
        "setup",
        "namespace",
        "timeout",
    ),
    *("isolation", "memory_limit", "strict", "emulate_gpu", "import_docs", "ranks"),
)


def settings_for(arguments: argparse.Namespace) -> Settings:
    names = {field.name for field in dataclasses.fields(Settings)}
    options = {key: value for key, value in vars(arguments).items() if key in names}
    return load_settings(
        getattr(arguments, "paths", ()), config=getattr(arguments, "config", None), **options
    )


class Call:
    """One call of a command. `verbs` say what it does to a file, if it rewrites any."""

    def __init__(
        self, arguments: argparse.Namespace, settings: Settings, verbs: Verbs | None = None
    ) -> None:
        self._flags, self._settings = vars(arguments), settings
        flags = self._flags
        files = {kind: path for kind in ("json", "html", "summary") if (path := flags.get(kind))}
        output_format = settings.output_format if "output_format" in flags else "full"
        self._destinations = Destinations(output_format, files, settings.root)
        if flags.get("diff"):
            self._destinations.make_room_for_diff()
        self.terminal, self.checker = self._destinations.terminal, Checker(settings)
        asked = {name: flags[name] for name in Request.__dataclass_fields__ if name in flags}
        self.request = Request(
            **{"paths": (), **asked}, write=not (flags.get("diff") or flags.get("check"))
        )
        shown = {
            name: bool(flags.get(name))
            for name in ("verbose", "statistics", "unsafe_fixes", "diff")
        }
        frames = self._destinations.format in ("full", "github")
        self.display = Display(self.terminal, frames, rerun=self._rerun, verbs=verbs, **shown)

    def follow(self, events: Events) -> Finished:
        finished = self.display.follow(events)
        self.display.show_baseline(finished, self._settings.baseline)
        return finished

    def finish(self, finished: Finished) -> int:
        """Writes the reports, and returns the exit code."""
        self._destinations.publish(finished.report, finished.job_results)
        return _EXIT_CODES[finished.result]

    def run(self, use_case: Callable[[Checker, Request], Events]) -> int:
        """All of a command that runs examples."""
        return self.end_run(self.follow(use_case(self.checker, self.request)))

    def end_run(self, finished: Finished) -> int:
        self.display.show_end_of_run(finished, self._flags["durations"])
        return self.finish(finished)

    def _rerun(self, example: Example) -> str:
        has_parts = example.docstring and (example.module.is_importable or example.docstring.name)
        name = (
            example.short_name
            if example.docstring and example.docstring.name
            else example.id.rpartition("::")[2]
        )
        words = ["doccheck", "run", f"{example.path}::{name}" if has_parts else str(example.path)]
        for key in _RERUN_FLAGS:
            value, flag = self._flags.get(key), f"--{key.replace('_', '-')}"
            for item in value if isinstance(value, list) else [value] if value else []:
                text = f"{item:g}" if isinstance(item, float) else str(item).replace("\n", "\\n")
                words += (
                    [flag]
                    if item is True
                    else [f"{flag}={text}"]
                    if text.startswith("-")
                    else [flag, text]
                )
        if os.name == "nt":
            from subprocess import list2cmdline

            return list2cmdline(words)
        return shlex.join(words)
