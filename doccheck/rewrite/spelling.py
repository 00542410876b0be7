"""Writes directives one way, and turns `# required:` comments into directives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from doccheck.collect.directives import PREFIX
from doccheck.collect.edits import delete_rows, margin_of, replace_text
from doccheck.collect.legacy import RequirementComment, requirement_comments
from doccheck.model import CodeLine, Directive, Docstring, Edit, Example, ParsedDocstring, Span
from doccheck.model.dialect import DEVICES
from doccheck.rewrite.changes import Change
from doccheck.settings import Settings

_READ_TO_THE_END = re.compile(r"([\s,]*?)\s*(?:#|$)")


def spelling_changes(parsed: ParsedDocstring, example: Example, settings: Settings) -> Iterator[Change]:
    docstring = parsed.docstring
    for comment in requirement_comments(example, settings):
        yield _as_directive(parsed, example, comment)
    for step in example.steps:
        for line in step.code if step.directives else ():
            end = line.start + len(line.code)
            directives = [directive for directive in step.directives if line.start <= directive.span.start < end]
            if directives and (change := _normalised(docstring, line, directives)):
                yield change


def _as_directive(parsed: ParsedDocstring, example: Example, comment: RequirementComment) -> Change:
    """The comment held for its whole block, and a directive holds from its own line on: it may have to move up."""
    docstring, (span, directive) = parsed.docstring, comment
    change = _respelt("legacy-requirement", docstring, span, directive)
    row = docstring.row_at(span.start)
    top = max((block.body.start for block in parsed.blocks if row in block.body), default=0)
    above = [step for step in example.steps if top <= step.code[0].row < row]
    said = (directive, docstring.text[span.start : span.end])
    needed = any(step.has_code and not step.source.startswith(("import ", "from ")) for step in above)
    if not needed or not above[0].code[0].prompt or any(step.source.strip() in said for step in above):
        return change
    return change.with_edits(_moved_up(docstring, row, above[0].code[0].row, directive))


def _moved_up(docstring: Docstring, row: int, top: int, directive: str) -> Iterator[Edit]:
    start = docstring.lines[top].content_start
    yield replace_text(docstring, start, start, f">>> {directive}\n{margin_of(docstring, top)}")
    yield delete_rows(docstring, range(row, row + 1))


def _normalised(docstring: Docstring, line: CodeLine, directives: Sequence[Directive]) -> Change | None:
    text = docstring.text
    rest = _READ_TO_THE_END.match(text, directives[-1].span.end, line.start + len(line.code))
    if not rest:
        return None  # Something unreadable follows, which lint reports.
    *_, prefix = PREFIX.finditer(text, line.start, directives[0].span.start + 1)
    # A project that writes "xdoctest" does so to keep the standard library from reading it.
    word = "xdoctest" if "x" in prefix[0].lower() else "doctest"
    wanted = f"# {word}: {', '.join(_spelled(directive, text) for directive in directives)}"
    span = Span(prefix.start(), rest.end(1))
    return None if text[span.start : span.end] == wanted else _respelt("directive-spelling", docstring, span, wanted)


def _spelled(directive: Directive, text: str) -> str:
    if directive.name == "REQUIRES":
        arguments = ", ".join(map(_requirement, directive.arguments))
    else:
        arguments = text[directive.span.start : directive.span.end].partition("(")[2][:-1].strip()
    return f"{'+' if directive.enable else '-'}{directive.name}{f'({arguments})' if arguments else ''}"


def _requirement(argument: str) -> str:
    kind, _, name = argument.partition(":")
    return f"env:{name.upper()}" if kind == "env" and name.upper() in DEVICES else argument


def _respelt(kind: str, docstring: Docstring, span: Span, wanted: str) -> Change:
    return Change(kind, f"write `{wanted}`", docstring, docstring.offset(span.start)).replacing(*span, wanted)
