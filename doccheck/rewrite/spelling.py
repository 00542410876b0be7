"""Writes directives one way, and turns `# required:` comments into directives."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from doccheck.collect.directives import PREFIX
from doccheck.collect.legacy import requirement_comments
from doccheck.model import CodeLine, Directive, Docstring, Example, Span
from doccheck.model.dialect import DEVICES
from doccheck.rewrite.changes import Change
from doccheck.settings import Settings

_READ_TO_THE_END = re.compile(r"([\s,]*?)\s*(?:#|$)")


def spelling_changes(docstring: Docstring, example: Example, settings: Settings) -> Iterator[Change]:
    for span, directive in requirement_comments(example, settings):
        yield _respelt("legacy-requirement", docstring, span, directive)
    for step in example.steps:
        for line in step.code if step.directives else ():
            end = line.start + len(line.code)
            directives = [directive for directive in step.directives if line.start <= directive.span.start < end]
            if directives and (change := _normalised(docstring, line, directives)):
                yield change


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
