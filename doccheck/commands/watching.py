"""Waits until a file changes that a run depends on. It polls, which works alike on every system and file system."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path

from doccheck.commands.project import Paths, SettingsOf, find_projects
from doccheck.config import SETTINGS_FILE
from doccheck.errors import UsageError

_PAUSE_SECONDS = 0.2
# In a large tree the pauses grow, so that looking takes at most a tenth of the time.
_PAUSE_PER_LOOK = 10


class Watch:
    """Watches the checked files, the project's other source files, the settings, and what examples have read.

    Args:
        written: The files that the run itself writes.
    """

    def __init__(
        self, paths: Paths, settings_of: SettingsOf, config: str | None, written: Iterable[Path]
    ) -> None:
        self.settings_of, self._paths = settings_of, paths
        self._inputs = {os.path.abspath(config)} if config else set()
        self._written = set(map(os.path.abspath, written))
        self._seen = self._look()

    def add(self, paths: Iterable[str]) -> None:
        # A folder changes with each cache or report in it, and new source files are found anyway.
        new = {path for path in paths if not os.path.isdir(path)} - self._inputs - self._written
        self._inputs |= new
        self._seen = {path: _stamp(path) for path in new} | self._seen

    def wait(self) -> list[str]:
        """The files that differ from the last call, once they have stopped changing."""
        last = self._seen
        while True:
            started, now = time.monotonic(), self._look()
            if now == last and (
                paths := [one for one in now | self._seen if now.get(one) != self._seen.get(one)]
            ):
                self._seen = now
                return sorted(paths)
            last = now
            time.sleep(max(_PAUSE_SECONDS, (time.monotonic() - started) * _PAUSE_PER_LOOK))

    def _look(self) -> dict[str, object]:
        paths: set[str] = set()
        # An editor may remove a file for a moment when it saves.
        with contextlib.suppress(UsageError):
            roots = [self.settings_of(Path(path)).root for path in self._paths]
            self._inputs.update(str(root / SETTINGS_FILE) for root in roots)
            for project in find_projects([*self._paths, *roots], self.settings_of):
                self._inputs.add(str(project.settings.root / SETTINGS_FILE))
                paths.update(os.path.abspath(target.path) for target in project.targets)
        paths |= self._inputs
        return {path: _stamp(path) for path in paths - self._written}


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
