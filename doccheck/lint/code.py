"""The code of an example as syntax trees, with the way back to the file."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from doccheck.formats.edits import replace_text
from doccheck.model import (
    CannotEditError,
    CodeLine,
    Directive,
    Docstring,
    Edit,
    Example,
    Span,
    Step,
)
from doccheck.syntax.parsing import Snippet, imported_names, parse_snippet


class Statement(NamedTuple):
    """A step that has code."""

    step: Step
    text: str
    snippet: Snippet

    def nodes(self) -> Iterator[ast.AST]:
        for node in self.snippet.body:
            yield from ast.walk(node)

    def expects(self, *errors: str) -> bool:
        """Whether its expected output is one of these exceptions, or its cell may raise any."""
        return self.step.may_raise or any(f"\n{error}" in f"\n{self.step.want}" for error in errors)


class ExampleCode:
    """An example that is to be linted."""

    def __init__(self, example: Example, docstring: Docstring) -> None:
        self.example, self.docstring = example, docstring
        self._sources = [step.source for step in example.steps]
        self.text = "\n".join(self._sources)

    @cached_property
    def statements(self) -> list[Statement]:
        """The steps that have code, except those with a placeholder, whose code is not known."""
        pairs = zip(self.example.steps, self._sources, strict=True)
        return [
            Statement(step, text, parse_snippet(text))
            for step, text in pairs
            if step.has_code and not self.has_hole(step)
        ]

    @cached_property
    def imports(self) -> dict[str, str]:
        importing = (statement for statement in self.statements if "import" in statement.text)
        return imported_names(node for statement in importing for node in statement.nodes())

    @property
    def directives(self) -> list[tuple[Step, Directive]]:
        return [(step, directive) for step in self.example.steps for directive in step.directives]

    @cached_property
    def bound_names(self) -> set[str]:
        return {name for statement in self.statements for name in statement.snippet.binds}

    @cached_property
    def comments(self) -> list[tuple[Step, int, str]]:
        """Each comment, with its step and its index."""
        found = []
        for step in self.example.steps if "#" in self.text else ():
            for line in step.code:
                if line.comment is not None:
                    found.append((step, line.start + line.comment, line.code[line.comment :]))
        return found

    def has_hole(self, step: Step) -> bool:
        """Whether a step holds a placeholder that is filled in at run time."""
        start, end = step.code[0].start, step.code[-1].start + len(step.code[-1].code)
        return bool(self.docstring.holes) and self.docstring.has_hole(start, end)

    def mentions(self, words: Iterable[str]) -> bool:
        """A quick test that spares most examples a rule's real work."""
        return any(map(self.text.__contains__, words))

    def matching(self, pattern: re.Pattern[str]) -> list[Statement]:
        """The statements whose text matches. Most rules need to look at no other tree."""
        statements = self.statements if pattern.search(self.text) else []
        return [statement for statement in statements if pattern.search(statement.text)]

    def span(self, statement: Statement, node: ast.expr | ast.stmt | ast.alias) -> Span:
        """Where the first line of `node` stands in the file."""
        return self.docstring.span(*self._indexes(statement, node))

    def replace(
        self, statement: Statement, node: ast.expr | ast.stmt | ast.alias, text: str
    ) -> Iterator[Edit]:
        """The edit that replaces a node of one line, for `Finding.fixed_by`."""
        if node.end_lineno != node.lineno or "\n" in text:
            raise CannotEditError("the code to replace spans several lines")
        yield from replace_text(self.docstring, *self._indexes(statement, node), text)

    def _indexes(self, statement: Statement, node: ast.expr | ast.stmt | ast.alias) -> Span:
        line = line_at(statement.step, node.lineno)
        written = line.code.encode(errors="replace")
        end = node.end_col_offset if node.end_lineno == node.lineno else None
        start, stop = (
            len(written[:column].decode(errors="ignore")) for column in (node.col_offset, end)
        )
        return Span(line.start + start, line.start + stop)


def line_at(step: Step, number: int) -> CodeLine:
    """The line that Python counts as `number`. After a carriage return it counts too many."""
    return step.code[min(max(number, 1), len(step.code)) - 1]


def strings_in(node: ast.AST) -> list[str]:
    """The string constants in an expression, in the order in which they are written."""
    constants = [part for part in ast.walk(node) if isinstance(part, ast.Constant)]
    constants.sort(key=lambda part: (part.lineno, part.col_offset))
    return [part.value for part in constants if isinstance(part.value, str)]
