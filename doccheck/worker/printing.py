"""Keeps apart what certain lines of an example print, for the output that is written below them."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any


class PrintsByLine:
    """Stands in for `sys.stdout`, and holds back what is written while a watched line runs.

    Args:
        watched: The file lines of each call whose output is held back.
        file_lines: For the name of each compiled step, the file line of each of its lines.
    """

    def __init__(self, watched: list[list[int]], file_lines: dict[str, list[int]]) -> None:
        self._stream, self._file_lines = sys.stdout, file_lines
        self._held: dict[int, list[str]] = {}
        for lines in watched:
            self._held.update(dict.fromkeys(lines, []))  # noqa: RUF024 - its lines share one list

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        frame: FrameType | None = sys._getframe(1)
        while frame:
            lines = self._file_lines.get(frame.f_code.co_filename, ())
            line = lines[frame.f_lineno - 1] if 0 < frame.f_lineno <= len(lines) else 0
            if line in self._held:
                self._held[line].append(text)
                return len(text)
            frame = frame.f_back
        return self._stream.write(text)

    def release(self, lines: list[int]) -> None:
        """Prints what the call in these lines has written."""
        self._stream.write("".join(self._held[lines[0]]))
