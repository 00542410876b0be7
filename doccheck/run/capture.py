"""Collects what a worker writes to standard output and standard error."""

from __future__ import annotations

import contextlib
import os
import sys

from doccheck.model import limits

# On Linux, `> /dev/stdout` opens the output again, which would empty a file. Other systems cannot do that to a file.
_USES_PIPE = sys.platform == "linux"


class Capture:
    """The worker puts marks into its output: one after the setup and after each step, and two around each value."""

    def __init__(self, stem: str, *, is_pipe: bool = _USES_PIPE) -> None:
        self.stdout, self.stderr = f"{stem}.out", f"{stem}.err"
        self.mark = os.urandom(6).hex()
        self.is_pipe = is_pipe
        self._output = bytearray()
        self._cleared = 0
        if self.is_pipe:
            os.mkfifo(self.stdout)
        # A pipe that is open at both ends neither waits for the worker nor ever ends.
        flags = (
            os.O_RDWR | (os.O_NONBLOCK if self.is_pipe else os.O_CREAT) | getattr(os, "O_BINARY", 0)
        )
        self.file = os.fdopen(os.open(self.stdout, flags, 0o600), "rb", buffering=0)

    def read(self) -> int:
        """Takes in what has been written so far, up to the limit, and returns the size of all of it."""
        with contextlib.suppress(
            OSError, ValueError
        ):  # The run was stopped, and the file is closed.
            if not self.is_pipe:
                # Once it has met the end, a C runtime may read on only after a seek.
                self.file.seek(self._cleared + len(self._output))
            while len(self._output) <= limits.OUTPUT_BYTES and (data := self.file.read(1 << 16)):
                self._output += data
        return len(self._output)

    def clear(self) -> None:
        """Forgets what has been written, before the worker's next example."""
        self._cleared += len(self._output)
        self._output.clear()
        if self.stderr_size():
            with contextlib.suppress(OSError):
                os.truncate(self.stderr, 0)

    def steps(self) -> list[list[str]]:
        """The output of each finished step, in pieces: what it printed and the values that it showed, by turns."""
        # A child process on Windows ends its lines with CRLF.
        text = self._output.decode(errors="replace").replace("\r\n", "\n")
        return [step.split(f"\0{self.mark}|") for step in text.split(f"\0{self.mark}.")[1:-1]]

    def stderr_size(self) -> int:
        with contextlib.suppress(OSError):
            return os.path.getsize(self.stderr)
        return 0

    def stderr_tail(self) -> str:
        if size := self.stderr_size():
            with contextlib.suppress(OSError), open(self.stderr, "rb") as file:
                file.seek(max(size - limits.REPORT_CHARACTERS, 0))
                return file.read(limits.REPORT_CHARACTERS).decode(errors="replace")
        return ""

    def close(self) -> None:
        self.file.close()
        for path in (self.stdout, self.stderr):
            with contextlib.suppress(OSError):
                os.unlink(path)
