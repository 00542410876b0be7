"""A file and its examples as the rules see them. Most of it is worked out on first use."""

import ast
from bisect import bisect_right
from collections import ChainMap, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

from doccheck.collect.legacy import PlainBlock, plain_blocks
from doccheck.config import Settings
from doccheck.fix.scope import Addition, Scope, given_imports, sees_module
from doccheck.formats.edits import replace_text
from doccheck.frameworks import CUSTOMARY_IMPORTS
from doccheck.lint.namespace import ALWAYS_DEFINED, NameFinder
from doccheck.lint.seeds import conftest_seeds
from doccheck.lint.suppression import Suppressions
from doccheck.model import (
    CannotEditError,
    CodeLine,
    Directive,
    Docstring,
    Edit,
    Example,
    Finding,
    Fix,
    ParsedDocstring,
    ParsedFile,
    Span,
    Step,
)
from doccheck.syntax.parsing import (
    Snippet,
    imported_names,
    parse_snippet,
    undefined_names,
)

_Need = TypeVar("_Need")


class Statement(NamedTuple):
    """A step that has code."""

    step: Step
    text: str
    snippet: Snippet

    def nodes(self) -> Iterator[ast.AST]:
        return self.snippet.nodes()

    def expects(self, *errors: str) -> bool:
        """Whether its expected output is one of these exceptions, or its cell may raise any."""
        return self.step.may_raise or any(f"\n{error}" in f"\n{self.step.want}" for error in errors)


class ExampleCode:
    """An example that is to be linted."""

    def __init__(self, example: Example, docstring: Docstring) -> None:
        self.example, self.docstring = example, docstring
        self.text = "\n".join([step.source for step in example.steps])

    @cached_property
    def statements(self) -> list[Statement]:
        """The steps that have code, except those with a placeholder, whose code is not known."""
        steps = [step for step in self.example.steps if step.has_code and not self.has_hole(step)]
        return [Statement(step, step.source, parse_snippet(step.source)) for step in steps]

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
    def variables(self) -> set[str]:
        """The names that it binds in other ways than by an import."""
        return self.bound_names - self.imports.keys()

    def has_hole(self, step: Step) -> bool:
        """Whether a step holds a placeholder that is filled in at run time."""
        start, end = step.code[0].start, step.code[-1].start + len(step.code[-1].code)
        return bool(self.docstring.holes) and self.docstring.has_hole(start, end)

    def mentions(self, words: Iterable[str]) -> bool:
        """A quick test that spares most examples a rule's real work."""
        return any(map(self.text.__contains__, words))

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

    def add(self, additions: Sequence[Addition], seed_in: Scope | None = None) -> Iterator[Edit]:
        """The edits that add statements. With `seed_in`, its own generators get seeds too."""
        from doccheck.fix.codemods.transformers import add_statements  # It imports libcst.

        return add_statements(self.docstring, self.example.steps, additions, seed_in)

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
        docstrings: Those that are documentation, each with its part of `examples`.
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
        self.docstrings: dict[ParsedDocstring, list[ExampleCode]] = {}
        for found in parsed.docstrings:
            if found.docstring.is_documentation:
                meant = (example for example in found.examples if example.is_meant_as_example)
                self.docstrings[found] = [
                    ExampleCode(example, found.docstring) for example in meant
                ]
        self.examples = [code for codes in self.docstrings.values() for code in codes]
        examples = (code.example for code in self.examples)
        self.suppressions = Suppressions(parsed, examples, self.rule_names, self.is_formatting)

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
        tree = ast.Module([*parse_snippet(setup).body], [])
        names = self.finder.names_left_by(setup, tree)
        if sees_module(self.parsed, self.settings):
            names |= self.finder.own_globals(self.source.text, self.tree)
        return names

    @cached_property
    def given_imports(self) -> dict[str, str]:
        return given_imports(self.parsed, self.settings)

    @cached_property
    def conftest_seeds(self) -> dict[str, int | None]:
        return conftest_seeds(self.finder, self.settings.root)

    def mentions(self, words: Iterable[str]) -> bool:
        """Whether the file or the setup holds one of these words."""
        return any(word in self.source.text or word in self.settings.setup for word in words)

    def imports(self, code: ExampleCode) -> Mapping[str, str]:
        """What the imported names that an example can see stand for."""
        return ChainMap(code.imports, self.given_imports, CUSTOMARY_IMPORTS)

    def scope(self, code: ExampleCode) -> Scope:
        return Scope(code.example.steps, self.given_imports)

    def is_suppressed(self, rule: str, finding: Finding) -> bool:
        return self.suppressions.cover(rule, self.source.line_at(finding.offset))

    def fixed_together(
        self,
        rule: str,
        needs: Mapping[Finding, _Need | None],
        edits_for: Callable[[list[_Need]], Iterator[Edit]],
    ) -> Iterator[Finding]:
        """Gives one unsafe fix to an example's findings, since they add lines at the same place.

        Args:
            needs: Each finding with what `edits_for` needs to fix it. None if nothing can.
            edits_for: It is called only if fixes are to be applied, as it may import libcst.
        """
        yield from (finding for finding, need in needs.items() if need is None)
        fixable = {
            finding: need
            for finding, need in needs.items()
            if need is not None and not self.is_suppressed(rule, finding)
        }
        try:
            edits = tuple(edits_for([*fixable.values()])) if fixable and self.is_fixing else ()
        except CannotEditError as error:
            yield from (finding.refused(str(error)) for finding in fixable)
        else:
            fix = Fix(edits, safe=False) if edits or not self.is_fixing else None
            yield from (replace(finding, fix=fix) for finding in fixable)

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
            code_at |= {step.row: step.source for step in steps if step.skip is None}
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
