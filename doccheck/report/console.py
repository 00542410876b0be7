"""The user's end of `--pdb`."""

from __future__ import annotations

import sys
from contextlib import suppress

from doccheck.model import Outcome
from doccheck.report.display import Display
from doccheck.report.terminal import visible_lines


class DebuggerConsole:
    def __init__(self, display: Display) -> None:
        self._display, self._terminal = display, display.terminal
        self._prompt = ""  # What has been written since the last line end.

    def announce(self, outcome: Outcome) -> None:
        self._display.show_early(outcome)
        self._terminal.line(
            ("Entering pdb: `continue` goes on with the run, and `quit` ends it.", "bold")
        )

    def write(self, text: str) -> None:
        *lines, self._prompt = (self._prompt + text).split("\n")
        for line in lines:
            self._terminal.line(line)
        self._terminal.flush()

    def read_line(self) -> str:
        prompt, self._prompt = visible_lines(self._prompt), ""
        if not (sys.stdin and sys.stdin.isatty() and self._terminal.is_standard_screen):
            self._terminal.raw(prompt)
            self._terminal.flush()
            line = sys.stdin.readline() if sys.stdin else ""
            if not (sys.stdin and sys.stdin.isatty()):
                self._terminal.line(line.rstrip("\n"))  # No terminal has echoed it.
            return line
        if sys.platform != "win32":
            with suppress(ImportError):
                import readline  # noqa: F401  # Importing it gives `input` a history and line editing.
        try:
            return input(prompt) + "\n"
        except EOFError:
            return ""
