"""One file as the rules see it. What only some rules need is worked out on first use."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from doccheck.collect.legacy import PlainBlock, plain_blocks
from doccheck.config import Settings
from doccheck.fix.codemods.script import is_meant_as_example
from doccheck.fix.scope import given_imports, sees_module
from doccheck.frameworks import CUSTOMARY_IMPORTS
from doccheck.lint.code import ExampleCode
from doccheck.lint.namespace import ALWAYS_DEFINED, NameFinder
from doccheck.lint.prompting import prompt_faults
from doccheck.lint.suppression import Suppressions
from doccheck.model import Finding, ParsedDocstring, ParsedFile
from doccheck.syntax.parsing import parse_snippet, undefined_names


@dataclass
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
        self.suppressions = Suppressions(parsed, self.examples, self.rule_names, self.is_formatting)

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
    def prompt_faults(self) -> list[Finding]:
        """Two rules share these."""
        return [fault for code in self.examples for fault in prompt_faults(code, self.is_fixing)]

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

    @cached_property
    def conftest_seeds(self) -> dict[str, int | None]:
        """The libraries that pytest would seed for these examples, with the seed if it is known."""
        from doccheck.lint.conftests import conftest_seeds  # Only random output calls for it.

        return conftest_seeds(self.path, self.parsed.module, self.settings.root, self.finder)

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
    examples = filter(is_meant_as_example, parsed.examples)
    return [ExampleCode(example, parsed.docstring) for example in examples]
