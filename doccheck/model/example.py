"""Examples and their parts. A *row* counts in `Docstring.lines`, and a *line* in the file."""

import ast
import heapq
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from doccheck.model.causes import Skip, SkipCause, cause_of
from doccheck.model.dialect import Directive, means_ranks
from doccheck.model.findings import Finding
from doccheck.model.markup import NO_BLOCK, Block, Markup, Role
from doccheck.model.text import Docstring, Module, SourceFile


class CodeLine(NamedTuple):
    """A line of code.

    Attributes:
        prompt: ">>>", "..." or empty.
        start: The index at which `code` begins.
        comment: The column of `code` at which its comment begins.
        is_continued: Whether a bracket, a string or a backslash above carries on into it.
    """

    row: int
    line: int
    prompt: str
    code: str
    start: int
    comment: int | None = None
    is_continued: bool = False


class OutputPlace(NamedTuple):
    """Where expected output stands that is not below a prompt, and what starts its lines."""

    rows: range
    lead: str


@dataclass(frozen=True, slots=True)
class Step:
    """A statement or a comment, with its expected output and the directives in force.

    Attributes:
        want: The expected output without its indentation; empty when there is none.
        want_rows: Where it stands. Without one, the empty range just below the code.
        directives: Those written in this step.
        flags: The comparison flags that are on.
        skip: The reason for a SKIP in force, which may be empty; None without one.
        requires: The REQUIRES arguments in force.
        problem: What is wrong with its prompts. That matters only if the step is to run.
        role: Any other than PROMPTS makes it a whole block that runs as a script, and so shows only
            what it prints. Its expected output then stands elsewhere, and `want_rows` is empty.
        skip_if: A Python expression. The step does not run where it is true.
        other_wants: Expected outputs, each behind an expression that rules it out. The first one
            that is left replaces `want`.
        is_interwoven: Whether its code must not be rewritten, because its example shares blocks or
            runs them out of order, or because output or IPython's magics stand within the code.
        skipped_by: All SKIPs in force, also those that come from markup or the settings.
        place: Where `want` stands if it is a `testoutput` or follows a `print` without prompts.
        printed_at: For the output of a nested `print`, the file lines of that call. Such a step has
            no code. It comes after the rest of its block, and shows all that the call has printed.
        may_raise: Whether an exception only ends this step, and is no failure.
        block: The code block that it stands in.
    """

    code: tuple[CodeLine, ...]
    want: str
    want_rows: range
    directives: tuple[Directive, ...] = ()
    flags: frozenset[str] = frozenset()
    skip: str | None = None
    requires: tuple[str, ...] = ()
    problem: Finding | None = None
    role: Role = Role.PROMPTS
    skip_if: str = ""
    other_wants: tuple[tuple[str, str], ...] = ()
    is_interwoven: bool = False
    skipped_by: tuple[Directive, ...] = ()
    place: OutputPlace | None = None
    printed_at: range = range(0)
    may_raise: bool = False
    block: Block = field(default=NO_BLOCK, repr=False, compare=False)

    @property
    def row(self) -> int:
        return self.code[0].row

    @property
    def output_rows(self) -> range:
        """The rows that hold `want`, in whichever form it is written."""
        return self.place.rows if self.place else self.want_rows

    @property
    def line(self) -> int:
        return self.code[0].line

    @property
    def source(self) -> str:
        return "\n".join([line.code for line in self.code])

    @property
    def has_code(self) -> bool:
        # The first test is only there because it is quick, and settles nearly every step.
        return self.code[0].code[:1].isalpha() or any(
            line.code.lstrip()[:1] not in ("", "#") for line in self.code
        )

    @property
    def is_test(self) -> bool:
        """Whether it has code that is not only there to set up or clean up."""
        return self.has_code and self.role not in (Role.SETUP, Role.CLEANUP)


@dataclass(frozen=True, eq=False)
class Example:
    """Steps that share a namespace and a process.

    Attributes:
        line: The file line of the first prompt, or of the first code that is not setup.
        end_line: The last file line that belongs to it.
        docstring: None for the stand-in that reports a file which cannot be read or parsed.
        skip: Why none of it can or should run.
        problems: What makes all of it an error.
        steps: In the order in which they run, which for interwoven ones is not that of the file.
        asks_module: Whether its module may opt it out in a way that only an import reveals.
        public_name: For the docstring of an imported object, the name that users know it by.
        ranks: The number of processes that a RANKS directive asks for.
    """

    id: str
    source: SourceFile
    module: Module
    line: int
    end_line: int
    docstring: Docstring | None = field(default=None, repr=False)
    steps: tuple[Step, ...] = field(default=(), repr=False)
    skip: Skip | None = None
    problems: tuple[Finding, ...] = ()
    timeout: float | None = None
    solo: bool = False
    asks_module: bool = False
    public_name: str = ""
    ranks: int | None = None

    @property
    def path(self) -> Path:
        return self.source.path

    @property
    def short_name(self) -> str:
        """Its id without the module, such as `Class.method:0`. Baselines store this."""
        return self.id.rpartition("::")[2].removeprefix(self.module.name).lstrip(".")

    @property
    def requires(self) -> tuple[str, ...]:
        """Every requirement of a statement that no SKIP covers."""
        steps = (step for step in self.steps if step.skip is None and (step.has_code or step.want))
        return tuple(dict.fromkeys(name for step in steps for name in step.requires))

    @property
    def is_meant_as_example(self) -> bool:
        """False for a part that is only shown, such as a block of another language."""
        return cause_of(self.skip) in (None, SkipCause.TEMPLATE, SkipCause.OPTED_OUT)

    @property
    def is_distributed(self) -> bool:
        """Whether it is written for several ranks."""
        return bool(self.ranks) or any(map(means_ranks, self.requires))

    @cached_property
    def comments(self) -> list[tuple[Step, int, str]]:
        """Each comment in its code, with its step and its index."""
        return [
            (step, line.start + line.comment, line.code[line.comment :])
            for step in self.steps
            for line in step.code
            if line.comment is not None
        ]

    def step_at(self, line: int) -> Step | None:
        """The step that starts on this file line, or else the script that holds the line."""
        return self._steps_by_line.get(line)

    @cached_property
    def _steps_by_line(self) -> dict[int, Step]:
        scripts = {
            line.line: step
            for step in self.steps
            if step.role is not Role.PROMPTS
            for line in step.code
        }
        return scripts | {step.line: step for step in reversed(self.steps)}


@dataclass(frozen=True, eq=False)
class ParsedDocstring:
    """`unrun` has a skipped example for each block of Python without prompts that does not run."""

    docstring: Docstring
    markup: Markup
    blocks: tuple[Block, ...]
    examples: tuple[Example, ...]
    unrun: tuple[Example, ...] = ()

    @property
    def all_examples(self) -> Iterable[Example]:
        return heapq.merge(self.examples, self.unrun, key=lambda example: example.line)

    def code_block_at(self, row: int) -> Block | None:
        """The outermost code block that holds a row."""
        return self._code_blocks.get(row)

    @cached_property
    def _code_blocks(self) -> dict[int, Block]:
        return {
            row: block for block in reversed(self.blocks) if block.is_code for row in block.body
        }


@dataclass(frozen=True, eq=False)
class ParsedFile:
    """What collection found in one file. `tree` is that of its own code, if it has any."""

    source: SourceFile
    module: Module
    docstrings: tuple[ParsedDocstring, ...] = ()
    problem: Finding | None = None
    tree: ast.Module | None = field(default=None, repr=False)

    @property
    def examples(self) -> list[Example]:
        if self.problem is None:
            return [example for parsed in self.docstrings for example in parsed.all_examples]
        source = self.source
        first, last = source.line_at(max(source.text.find(">>>"), 0)), len(source.line_starts)
        return [
            Example(
                f"{self.module.name}:0", source, self.module, first, last, problems=(self.problem,)
            )
        ]
