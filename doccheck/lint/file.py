"""A file and its examples as the rules see them. Most of it is worked out on first use."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from doccheck.collect.legacy import PlainBlock, plain_blocks
from doccheck.config import Settings
from doccheck.fix.scope import given_imports, sees_module
from doccheck.formats.edits import replace_text
from doccheck.frameworks import CUSTOMARY_IMPORTS
from doccheck.lint.namespace import ALWAYS_DEFINED, NameFinder
from doccheck.lint.suppression import Suppressions
from doccheck.model import (
    CannotEditError,
    CodeLine,
    Directive,
    Docstring,
    Edit,
    Example,
    ParsedDocstring,
    ParsedFile,
    Span,
    Step,
)
from doccheck.syntax.parsing import Snippet, imported_names, parse_snippet, undefined_names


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


@dataclass(eq=False)
class CheckedFile:
    """What a rule is given.

    Attributes:
        rule_names: All that a suppression may name.
        ignored_rules: Those that the settings turn off for this file.
        is_formatting: Whether only the formatting rules are applied.
        is_fixing: Whether fixes are to be applied. If not, a slow one may come without its edits.
        takes_fragments: Whether a promptless block is an example even if it uses undefined names.
        laid_out: Code that ruff has laid out in an earlier round of fixes to this file.
        docstrings: Those that are documentation.
        examples: Those that are meant as examples, also if they are skipped.
    """

    parsed: ParsedFile
    settings: Settings
    rule_names: Collection[str]
    ignored_rules: set[str]
    is_formatting: bool
    is_fixing: bool
    takes_fragments: bool
    laid_out: set[object]

    def __post_init__(self) -> None:
        parsed = self.parsed
        self.source, self.path = parsed.source, parsed.source.path
        self.tree = parsed.tree or ast.Module([], [])
        self.finder = NameFinder(self.path, parsed.module)
        self.docstrings = [found for found in parsed.docstrings if found.docstring.is_documentation]
        self._examples = {found: _codes_in(found) for found in self.docstrings}
        self.examples = [code for codes in self._examples.values() for code in codes]
        examples = [code.example for code in self.examples]
        self.suppressions = Suppressions(parsed, examples, self.rule_names, self.is_formatting)

    def examples_in(self, parsed: ParsedDocstring) -> list[ExampleCode]:
        return self._examples[parsed]

    @cached_property
    def promptless(self) -> dict[ParsedDocstring, list[PlainBlock]]:
        """Each docstring's blocks of code without prompts."""
        return {parsed: plain_blocks(parsed, self.settings) for parsed in self.docstrings}

    @cached_property
    def legacy_examples(self) -> dict[ParsedDocstring, list[PlainBlock]]:
        """Those of the promptless blocks that should have prompts."""
        if self.takes_fragments:
            return self.promptless
        return {
            parsed: blocks and self._without_fragments(parsed, blocks)
            for parsed, blocks in self.promptless.items()
        }

    @cached_property
    def given_names(self) -> set[str]:
        """The names that an example starts with, builtins aside."""
        setup = self.settings.setup
        names = self.finder.own_names(setup, ast.Module(list(parse_snippet(setup).body), []))
        if sees_module(self.parsed, self.settings):
            names |= self.finder.own_globals(self.source.text, self.tree)
        return names

    @cached_property
    def given_imports(self) -> dict[str, str]:
        return given_imports(self.parsed, self.settings)

    def mentions(self, words: Iterable[str]) -> bool:
        """Whether the file or the setup holds one of these words."""
        return any(word in self.source.text or word in self.settings.setup for word in words)

    def imports(self, code: ExampleCode) -> Mapping[str, str]:
        """What the imported names that an example can see stand for."""
        return ChainMap(code.imports, self.given_imports, CUSTOMARY_IMPORTS)

    def _without_fragments(
        self, parsed: ParsedDocstring, blocks: list[PlainBlock]
    ) -> list[PlainBlock]:
        """Leaves out the blocks that only show how something is used, and would hit a NameError.

        A name counts as defined only if the source shows it, so a block in doubt is a fragment.
        """
        code_at = {block.rows.start: "\n".join(block.code) for block in blocks if not block.problem}
        block_rows = set(code_at)
        for example in parsed.examples:
            steps = () if example.skip else example.steps
            code_at |= {step.code[0].row: step.source for step in steps if step.skip is None}
        headers = sorted(block.header for block in parsed.blocks if block.starts_example)
        # The parts of one example share their names, but a fragment does not run and defines none.
        defined: dict[int, set[str]] = defaultdict(lambda: {*ALWAYS_DEFINED, *self.given_names})
        fragment_rows = set()
        for row, code in sorted(code_at.items()):
            names, snippet = defined[bisect_right(headers, row)], parse_snippet(code)
            starred = self.finder.star_imported(snippet.body)
            suspects = snippet.reads - names - starred if row in block_rows else ()
            if suspects and any(use.id in suspects for use in undefined_names(code)):
                fragment_rows.add(row)
            else:
                names |= snippet.binds | starred
        return [block for block in blocks if block.rows.start not in fragment_rows]


def _codes_in(parsed: ParsedDocstring) -> list[ExampleCode]:
    examples = (example for example in parsed.examples if example.is_meant_as_example)
    return [ExampleCode(example, parsed.docstring) for example in examples]
