"""One file as the rules see it. What only some rules need is worked out on first use."""

from __future__ import annotations

import ast
from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from doccheck.codemods.scope import given_imports, sees_module
from doccheck.codemods.script import is_meant_as_example
from doccheck.collect.legacy import PlainBlock, plain_blocks
from doccheck.config import Settings
from doccheck.frameworks import CUSTOMARY_IMPORTS
from doccheck.lint.choice import RuleChoice
from doccheck.lint.code import ExampleCode
from doccheck.lint.fragments import without_fragments
from doccheck.lint.namespace import NameFinder
from doccheck.lint.prompting import prompt_faults
from doccheck.lint.suppression import Suppressions
from doccheck.model import Finding, ParsedDocstring, ParsedFile
from doccheck.syntax.snippets import parse_snippet


class CheckedFile:
    """What a rule is given.

    Attributes:
        docstrings: Those that are documentation.
        examples: Those that are meant as examples, also if they are skipped.
        is_fixing: Whether fixes are to be applied. If not, one that is slow to work out may come without its edits.
    """

    def __init__(
        self,
        parsed: ParsedFile,
        settings: Settings,
        choice: RuleChoice,
        *,
        is_fixing: bool,
        takes_fragments: bool,
    ) -> None:
        self.is_fixing, self._takes_fragments = is_fixing, takes_fragments
        self.path: Path = parsed.source.path
        self.parsed, self.source, self.settings = parsed, parsed.source, settings
        self.finder = NameFinder(parsed.source.path, parsed.module)
        self.docstrings: list[ParsedDocstring] = [
            p for p in parsed.docstrings if p.docstring.is_documentation
        ]
        self._codes = {
            parsed: [
                ExampleCode(example, parsed.docstring)
                for example in parsed.examples
                if is_meant_as_example(example)
            ]
            for parsed in self.docstrings
        }
        self._plain_code: dict[ParsedDocstring, list[PlainBlock]] = {}
        self._plains: dict[ParsedDocstring, list[PlainBlock]] = {}
        self.examples = [code for codes in self._codes.values() for code in codes]
        self.ignored_rules = choice.ignored_in(self.path)
        self.tree = parsed.tree or ast.Module([], [])
        self.suppressions = Suppressions(parsed, self.examples, choice)

    def examples_in(self, parsed: ParsedDocstring) -> list[ExampleCode]:
        return self._codes[parsed]

    def plain_code_in(self, parsed: ParsedDocstring) -> list[PlainBlock]:
        """The promptless blocks, fragments included."""
        if parsed not in self._plain_code:
            self._plain_code[parsed] = plain_blocks(parsed, self.settings)
        return self._plain_code[parsed]

    def plain_blocks_in(self, parsed: ParsedDocstring) -> list[PlainBlock]:
        """The promptless blocks that should have prompts."""
        plains = self.plain_code_in(parsed)
        if not plains or self._takes_fragments:
            return plains
        if parsed not in self._plains:
            self._plains[parsed] = without_fragments(plains, parsed, self.given_names, self.finder)
        return self._plains[parsed]

    @cached_property
    def prompt_faults(self) -> list[Finding]:
        """Two rules share these."""
        return [fault for code in self.examples for fault in prompt_faults(code)]

    @property
    def sees_module(self) -> bool:
        """Whether examples run among the globals of their module."""
        return sees_module(self.parsed, self.settings)

    @cached_property
    def given_names(self) -> set[str]:
        """The names that an example starts with, builtins aside."""
        setup = self.finder.own_names(
            self.settings.setup, ast.Module(list(parse_snippet(self.settings.setup).body), [])
        )
        return (
            setup | self.finder.own_globals(self.source.text, self.tree)
            if self.sees_module
            else setup
        )

    @cached_property
    def conftest_seeds(self) -> dict[str, int | None]:
        """The libraries that pytest would seed for these examples, each with its seed if that is known."""
        from doccheck.lint.conftests import conftest_seeds  # Only random output calls for it.

        return conftest_seeds(self.path, self.parsed.module, self.settings.root, self.finder)

    def mentions(self, words: Iterable[str]) -> bool:
        """Whether the file or the setup holds one of these words."""
        return any(
            word in text for word in words for text in (self.source.text, self.settings.setup)
        )

    def imports(self, code: ExampleCode) -> Mapping[str, str]:
        """What the imported names that an example can see stand for."""
        return ChainMap(code.imports, self.given_imports, CUSTOMARY_IMPORTS)

    @cached_property
    def given_imports(self) -> dict[str, str]:
        return given_imports(self.parsed, self.settings)
