"""One file as the rules see it. What only some rules need is worked out on first use."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cached_property

from doccheck.collect.edits import CannotEditError, replace_text
from doccheck.lint.code import Code, imported_names
from doccheck.lint.namespace import NameFinder, module_level
from doccheck.lint.snippets import parse_snippet
from doccheck.model import Block, Docstring, Example, Fix, ParsedDocstring, ParsedFile, SkipCause, Span, cause_of
from doccheck.settings import Settings
from doccheck.syntax.parsing import parse_python

BY_FORMAT = Fix(edits=())
"""Stands for the edits that the formatter makes there. Working those out is slow, so it waits for `--fix`."""

_CUSTOMARY_IMPORTS = {"np": "numpy", "nn": "torch.nn", "F": "torch.nn.functional"}


class Subject:
    def __init__(self, parsed: ParsedFile, settings: Settings) -> None:
        self.parsed, self.source, self.settings = parsed, parsed.source, settings
        self.finder = NameFinder(parsed.source.path, parsed.module)
        self.docstrings: list[ParsedDocstring] = [p for p in parsed.docstrings if p.docstring.is_documentation]
        self._codes = {
            parsed: [Code(example, parsed.docstring) for example in parsed.examples if _is_meant_as_example(example)]
            for parsed in self.docstrings
        }
        self._code_blocks: dict[ParsedDocstring, dict[int, Block]] = {}
        self.examples = [code for codes in self._codes.values() for code in codes]

    def examples_in(self, parsed: ParsedDocstring) -> list[Code]:
        return self._codes[parsed]

    def code_block_at(self, parsed: ParsedDocstring, row: int) -> Block | None:
        """The outermost directive or fence that holds a row."""
        if parsed not in self._code_blocks:
            blocks = (block for block in reversed(parsed.blocks) if block.kind in ("directive", "fence"))
            self._code_blocks[parsed] = {row: block for block in blocks for row in block.body}
        return self._code_blocks[parsed].get(row)

    @cached_property
    def tree(self) -> ast.Module:
        if self.source.is_document or self.parsed.problem:
            return ast.Module([], [])
        return self.parsed.tree or parse_python(self.source.text)

    @property
    def sees_module(self) -> bool:
        """Whether examples run among the globals of their module."""
        return self.settings.namespace == "module" and not self.source.is_document

    @cached_property
    def given_names(self) -> set[str]:
        """The names that an example starts with, builtins aside."""
        setup = self.finder.own_names(self.settings.setup, ast.Module(list(self._setup), []))
        return setup | self.finder.own_globals(self.source.text, self.tree) if self.sees_module else setup

    def mentions(self, words: Iterable[str]) -> bool:
        """Whether the file or the setup holds one of these words."""
        return any(word in text for word in words for text in (self.source.text, self.settings.setup))

    def imports(self, code: Code) -> Mapping[str, str]:
        """What the imported names that an example can see stand for."""
        return ChainMap(code.imports, self._given_imports)

    @cached_property
    def _setup(self) -> tuple[ast.stmt, ...]:
        return parse_snippet(self.settings.setup).body

    @cached_property
    def _given_imports(self) -> dict[str, str]:
        of_module = imported_names(module_level(self.tree)) if self.sees_module else {}
        return _CUSTOMARY_IMPORTS | of_module | imported_names(self._setup)


def _is_meant_as_example(example: Example) -> bool:
    """Not so a part that is only shown, such as a block of another language or a section headed `Ignore:`."""
    return cause_of(example.skip) in (None, SkipCause.TEMPLATE, SkipCause.OPTED_OUT)


def row_span(docstring: Docstring, row: int) -> Span:
    """The text of a row, without the white space around it."""
    line = docstring.lines[row]
    return docstring.span(line.content_start, line.content_start + len(line.text.strip()))


def replacement(docstring: Docstring, start: int, end: int, value: str, *, safe: bool) -> Fix | None:
    """The fix that makes a stretch of a docstring read `value`, if that can be written there."""
    try:
        return Fix((replace_text(docstring, start, end, value),), safe)
    except CannotEditError:
        return None


def by_format(docstring: Docstring, rows: range) -> Fix | None:
    """`BY_FORMAT`, if these rows can be rewritten."""
    start, end = docstring.lines[rows.start].start, docstring.lines[rows.stop - 1].end
    return replacement(docstring, start, end, "", safe=True) and BY_FORMAT
