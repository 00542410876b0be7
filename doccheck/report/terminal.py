"""Writes to the terminal. Checked code's text passes through here, and must stay text."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TextIO

if TYPE_CHECKING:
    from rich.console import Console

# A piece of a line: plain text, or text and a rich style.
Piece = str | tuple[str, str]
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    r"""One line of `text` with control characters spelt out, so that they cannot move the cursor or break a format.

    Example:
        >>> print(visible("\x1b[31mred"))
        \x1b[31mred
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def visible_lines(text: str) -> str:
    """The same for text that keeps its line ends."""
    return "\n".join(map(visible, text.split("\n")))


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


class Terminal:
    """Styled lines through rich on a terminal. In a pipe they are plain, and rich is never imported."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        wanted = bool(os.environ.get("FORCE_COLOR")) or self._stream.isatty()
        self.has_colour = wanted and not os.environ.get("NO_COLOR")

    @property
    def is_standard_screen(self) -> bool:
        """Whether this is standard output, and that is a terminal."""
        return self._stream is sys.stdout and self._stream.isatty()

    @cached_property
    def _console(self) -> Console:
        from rich.console import Console

        colours: Literal["auto"] | None = "auto" if self.has_colour else None
        return Console(file=self._stream, force_terminal=True, color_system=colours, soft_wrap=True)

    def line(self, *pieces: Piece) -> None:
        parts = [
            (visible(piece), "") if isinstance(piece, str) else (visible(piece[0]), piece[1])
            for piece in pieces
        ]
        plain, is_screen = "".join(text for text, _ in parts), self._stream.isatty()
        logged = plain if is_screen else _without_commands(plain)
        # A line that could give orders to a CI system goes without colour, so that it can be defused as a whole.
        if (is_screen or self.has_colour) and logged == plain:
            from rich.text import Text

            self._console.print(Text.assemble(*parts))
        else:
            self.raw(f"{logged}\n")

    def raw(self, text: str) -> None:
        """Writes text that is already in its final form."""
        try:
            self._stream.write(text)
        except BrokenPipeError:
            self._stop_writing()

    def raw_bytes(self, data: bytes) -> None:
        """Writes past the stream's encoding and line-end translation."""
        try:
            self._stream.flush()
            self._stream.buffer.write(data)
        except BrokenPipeError:
            self._stop_writing()

    def flush(self) -> None:
        try:
            self._stream.flush()
        except BrokenPipeError:
            self._stop_writing()

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[str], None]]:
        """A bar on a terminal and nothing in a pipe. Gives a function to call with a note after each item."""
        if not self._stream.isatty():
            yield lambda note: None
            return
        from rich import progress

        columns = (
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            "{task.description}",
        )
        with progress.Progress(
            *columns, console=self._console, transient=True, refresh_per_second=4
        ) as bar:
            task = bar.add_task("", total=total)
            yield lambda note: bar.update(task, advance=1, description=note)

    def _stop_writing(self) -> None:
        """The reader has gone, but the exit code and the report files are still owed."""
        nothing = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nothing, self._stream.fileno())
        os.close(nothing)


def _without_commands(line: str) -> str:
    """CI systems take orders from log lines that start with `::` or hold `##[`."""
    return (
        re.sub(r"^(\s*):(?=:)", r"\1\\:", line).replace("##[", "##\\[")
        if "::" in line or "##[" in line
        else line
    )
