"""What the formats share whose examples stand in the string literals of a program."""

from __future__ import annotations

from bisect import bisect_left

from doccheck.model import ParsedDocstring, ParsedFile

CHANGES_PROGRAM = "it would change the program outside its docstrings"


def reach_from(parsed: ParsedFile, line: int) -> range:
    """A comment in code is about the docstring that its line belongs to or stands just above."""
    docstrings = [one for one in parsed.docstrings if one.docstring.is_documentation]
    at = bisect_left(docstrings, line, key=lambda one: _lines_of(one)[-1])
    lines = _lines_of(docstrings[at]) if at < len(docstrings) else range(line, line + 1)
    return (
        range(min(lines.start, line), lines.stop)
        if lines.start - 1 <= line
        else range(line, line + 1)
    )


def _lines_of(parsed: ParsedDocstring) -> range:
    literals, source = parsed.docstring.literals, parsed.docstring.source
    return range(source.line_at(literals[0].body.start), source.line_at(literals[-1].body.end) + 1)


def text_around_docstrings(parsed: ParsedFile) -> list[str]:
    """The stretches of a file between its docstrings. An edit that ends a string early moves text into them."""
    documentation = (one.docstring for one in parsed.docstrings if one.docstring.is_documentation)
    text, stretches, at = parsed.source.text, [], 0
    for literal in sorted(literal for docstring in documentation for literal in docstring.literals):
        # The prefix is left out, because a fix may make the string raw.
        stretches.append(text[at : literal.body.start - len(literal.quote) - len(literal.prefix)])
        at = literal.body.end
    return [*stretches, text[at:]]
