"""The lines of a file around a finding."""

from __future__ import annotations

from doccheck.model import Docstring, SourceFile, Step
from doccheck.report.terminal import Terminal, visible

_WIDEST = 200


def show_frame(
    terminal: Terminal,
    source: SourceFile,
    line: int,
    *,
    column: int = 0,
    width: int = 1,
    above: int = 2,
    below: int = 1,
) -> None:
    """Marks `line` with an arrow or, given a column, `width` characters of it with carets."""
    if not source.text:
        return
    numbers = range(max(line - above, 1), min(line + below, len(source.line_starts)) + 1)
    digits = len(str(numbers.stop - 1))
    for number in numbers:
        text = source.line_text(number)
        arrow = ">" if number == line and not column else " "
        shown = text[:_WIDEST].expandtabs(4).rstrip() + ("..." if len(text) > _WIDEST else "")
        gutter = f" {number:>{digits}} |"
        terminal.line(
            (arrow, "bold red"),
            (gutter, "blue"),
            (f" {shown}".rstrip(), "" if number == line else "dim"),
        )
        if number == line and 0 < column <= _WIDEST:
            lead = len(visible(text[: column - 1].expandtabs(4)))
            carets = "^" * max(min(width, len(shown) - lead), 1)
            terminal.line((f"  {'':>{digits}} |", "blue"), (f" {'':>{lead}}{carets}", "bold red"))


def show_imported_frame(terminal: Terminal, docstring: Docstring, step: Step, top: int) -> None:
    """A statement of a docstring that no file spells out, with the rows above it down from `top`. None has a number."""
    first = step.code[0].row
    rows = range(max(first - 3, top), min(step.code[-1].row, first + 8) + 1)
    margin = min(docstring.lines[row].indent for row in rows if docstring.lines[row].text.strip())
    for row in rows:
        line = docstring.lines[row]
        text = f" {' ' * (line.indent - margin)}{line.text.strip()[:_WIDEST]}".rstrip()
        terminal.line(
            (">" if row == first else " ", "bold red"),
            (" |", "blue"),
            (text, "" if row == first else "dim"),
        )
