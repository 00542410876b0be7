"""Writes to the terminal. Checked code's text passes through here, and must stay text."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Literal, TextIO

from doccheck.model import Status

if TYPE_CHECKING:
    from rich.console import Console

# A piece of a line: plain text, or text and a rich style.
Piece = str | tuple[str, str]
FIXABLE = ("[*] ", "cyan")
_COLOURS = {Status.PASSED: "green", Status.EMULATED: "cyan", Status.SKIPPED: "yellow"}
# GitHub, Azure and TeamCity take orders from a log line that starts with `::`, or that holds `##[`,
# `##vso[` or `##teamcity[`. This matches the place where a backslash makes such a line harmless.
_CI_COMMAND = re.compile(
    r"(^[^\S\n]*:(?=:)|##(?:vso|teamcity)?(?=\[))", re.IGNORECASE | re.MULTILINE
)
_CI_VARIABLES = ("GITHUB_ACTIONS", "TEAMCITY_VERSION", "TF_BUILD")
_CONTROL = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    r"""`text` with control characters spelt out, so that none moves the cursor or breaks a format.

    Example:
        >>> print(visible("\x1b[31mred"))
        \x1b[31mred
    """
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def visible_lines(text: str) -> str:
    """The same for text that keeps its line ends."""
    return "\n".join(map(visible, text.split("\n")))


def without_commands(text: str) -> str:
    r"""The same text, but so that no CI system takes it for a command.

    Example:
        >>> print(without_commands("##vso[task.complete]"))
        ##vso\[task.complete]
    """
    return _CI_COMMAND.sub(r"\1\\", text)


def colour_of(status: Status) -> str:
    return _COLOURS.get(status, "red")


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int) -> str:
    """Such as "a, b and 3 more"."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")


class Terminal:
    """Styled lines through rich on a terminal. In a pipe they are plain, and rich is not loaded."""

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
        styled = ((piece, "") if isinstance(piece, str) else piece for piece in pieces)
        parts = [(visible(text), style) for text, style in styled]
        plain = "".join(text for text, _ in parts)
        harmless = without_commands(plain)
        # A command may span several pieces, so a line that holds one goes without colour.
        if (self._stream.isatty() or self.has_colour) and harmless == plain:
            from rich.text import Text

            self._console.print(Text.assemble(*parts))
        else:
            self.raw(f"{harmless}\n")

    def raw(self, text: str) -> None:
        """Writes text that is already in its final form."""
        with self._unless_reader_left():
            self._stream.write(text)

    def patch(self, data: bytes) -> None:
        """Writes a patch exactly, unless it may be going to the log of a CI system."""
        if any(map(os.environ.get, _CI_VARIABLES)) and not self._stream.seekable():
            data = without_commands(data.decode("latin-1")).encode("latin-1")
        self.raw_bytes(data)

    def raw_bytes(self, data: bytes) -> None:
        """Writes past the stream's encoding and its translation of line ends."""
        with self._unless_reader_left():
            self._stream.flush()
            self._stream.buffer.write(data)

    def flush(self) -> None:
        with self._unless_reader_left():
            self._stream.flush()

    @contextmanager
    def progress(self, total: int) -> Iterator[Callable[[str], None]]:
        """A bar on a terminal and nothing in a pipe. Gives a function to call after each item."""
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

    @contextmanager
    def _unless_reader_left(self) -> Iterator[None]:
        """The exit code and the report files are still owed when the reader of a pipe has gone."""
        try:
            yield
        except BrokenPipeError:
            with open(os.devnull, "wb") as nothing:
                os.dup2(nothing.fileno(), self._stream.fileno())
