"""Requirements and directives that are not written in the canonical way."""

from __future__ import annotations

import ast
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from doccheck.collect.directives import PREFIX
from doccheck.collect.legacy import RequirementComment, requirement_comments, requirement_directive
from doccheck.config import Settings
from doccheck.formats.edits import delete_rows, insert_text, replace_text
from doccheck.lint.code import ExampleCode
from doccheck.lint.file import CheckedFile
from doccheck.lint.prompting import conversion
from doccheck.lint.rule import rule
from doccheck.model import (
    CodeLine,
    Directive,
    Docstring,
    Edit,
    Example,
    Finding,
    ParsedDocstring,
    Span,
    Step,
)
from doccheck.model.dialect import DEVICES
from doccheck.syntax.snippets import parse_snippet

_NO_EFFECT = "a `# required:` comment has no effect"
_READ_TO_THE_END = re.compile(r"([\s,]*?)\s*(?:#|$)")


@rule(
    bad="""
    | >>> # required: gpu
    | >>> import cupy
    """,
    good="""
    | >>> # doctest: +REQUIRES(env:GPU)
    | >>> import cupy
    """,
    fix="safe",
    formats=True,
)
def legacy_requirement(file: CheckedFile) -> Iterator[Finding]:
    """A requirement is written as a `# required:` comment.

    To a runner that is an ordinary comment, so the example runs, and fails, where the device is missing. The fix writes
    the directive that says the same. A block without prompts first gets those.
    """
    for parsed in file.docstrings:
        docstring = parsed.docstring
        if "#" not in docstring.text or not re.search(r"(?i)#\s*require", docstring.text):
            continue
        for code in file.examples_in(parsed):
            for comment in requirement_comments(code.example, file.settings):
                finding = Finding(
                    docstring.span(*comment.span), _NO_EFFECT, f"write `{comment.directive}`"
                )
                yield (
                    finding
                    if code.example.skip
                    else finding.fixed_by(_as_directive(parsed, code.example, comment))
                )
            yield from _above_first_prompt(code, file.settings)
        for plain in file.plain_blocks_in(parsed):
            for row, line in zip(plain.rows, plain.code, strict=True):
                if directive := requirement_directive(line.strip(), file.settings):
                    finding = Finding(
                        docstring.row_span(row), _NO_EFFECT, f"write `>>> {directive}`"
                    )
                    may_convert = not plain.problem and "legacy-example" not in file.ignored_rules
                    yield finding.fixed_by(conversion(docstring, plain)) if may_convert else finding


def _as_directive(
    parsed: ParsedDocstring, example: Example, comment: RequirementComment
) -> Iterator[Edit]:
    """The comment held for its whole block, but a directive holds from its own line on, so it may have to move up."""
    docstring, (span, directive) = parsed.docstring, comment
    row = docstring.row_at(span.start)
    if parsed.markup.has_sections:
        top = max((block.body.start for block in parsed.blocks if row in block.body), default=0)
    elif block := parsed.code_block_at(row):
        top = block.body.start
    else:
        top = next(
            (above for above in range(row, 0, -1) if not docstring.lines[above - 1].text.strip()), 0
        )
    first, last = (
        bisect_left(example.steps, edge, key=lambda step: step.code[0].row) for edge in (top, row)
    )
    above = example.steps[first:last]
    said = (directive, docstring.text[span.start : span.end])
    needed = not all(_only_imports(step) for step in above if step.has_code)
    if (
        not needed
        or not above[0].code[0].prompt
        or any(step.source.strip() in said for step in above)
    ):
        yield from replace_text(docstring, *span, directive)
        return
    top = above[0].code[0].row
    yield from insert_text(
        docstring,
        docstring.lines[top].content_start,
        f">>> {directive}\n{docstring.margin_of(top)}",
    )
    yield from delete_rows(docstring, range(row, row + 1))


def _only_imports(step: Step) -> bool:
    body = parse_snippet(step.source).body
    return bool(body) and all(isinstance(node, ast.Import | ast.ImportFrom) for node in body)


def _above_first_prompt(code: ExampleCode, settings: Settings) -> Iterator[Finding]:
    """The comment that a conversion by hand left behind."""
    lines = code.docstring.lines
    row = next(
        (
            row
            for row in reversed(range(code.example.steps[0].code[0].row))
            if lines[row].text.strip()
        ),
        None,
    )
    if row is not None and (directive := requirement_directive(lines[row].text.strip(), settings)):
        finding = Finding(code.docstring.row_span(row), _NO_EFFECT, f"write `>>> {directive}`")
        yield finding.fixed_by(
            replace_text(
                code.docstring, lines[row].content_start, lines[row].end, f">>> {directive}"
            )
        )


@rule(
    bad="""
    | >>> print("a  b")  #doctest:+ellipsis
    | a ...
    """,
    good="""
    | >>> print("a  b")  # doctest: +ELLIPSIS
    | a ...
    """,
    fix="safe",
    formats=True,
)
def directive_spelling(file: CheckedFile) -> Iterator[Finding]:
    """A directive is not spelt in the canonical way.

    Names and devices are in upper case, each name has its sign, and commas stand between them. The prefix `xdoctest`
    stays. This is a matter of style: `check` and `format` mind it, and `lint` only if the rule is selected.
    """
    for code in (code for code in file.examples if not code.example.skip):
        for step in (step for step in code.example.steps if step.directives):
            for line in step.code:
                end = line.start + len(line.code)
                if directives := [
                    one for one in step.directives if line.start <= one.span.start < end
                ]:
                    yield from _respelt(code.docstring, line, directives)


def _respelt(
    docstring: Docstring, line: CodeLine, directives: Sequence[Directive]
) -> Iterator[Finding]:
    text = docstring.text
    rest = _READ_TO_THE_END.match(text, directives[-1].span.end, line.start + len(line.code))
    if not rest:
        return  # Something unreadable follows, which `unknown-directive` reports.
    *_, prefix = PREFIX.finditer(text, line.start, directives[0].span.start + 1)
    # A project that writes "xdoctest" does so to keep the standard library from reading it.
    word = "xdoctest" if "x" in prefix[0].lower() else "doctest"
    wanted = f"# {word}: {', '.join(_spelled(directive, text) for directive in directives)}"
    span = Span(prefix.start(), rest.end(1))
    if text[span.start : span.end] != wanted:
        message = "the directive is not spelt in the canonical way"
        finding = Finding(docstring.span(*span), message, f"write `{wanted}`", is_cosmetic=True)
        yield finding.fixed_by(replace_text(docstring, *span, wanted))


def _spelled(directive: Directive, text: str) -> str:
    if directive.name == "REQUIRES":
        arguments = ", ".join(map(_requirement, directive.arguments))
    else:
        arguments = text[directive.span.start : directive.span.end].partition("(")[2][:-1].strip()
    return (
        f"{'+' if directive.enable else '-'}{directive.name}{f'({arguments})' if arguments else ''}"
    )


def _requirement(argument: str) -> str:
    kind, _, name = argument.partition(":")
    return f"env:{name.upper()}" if kind == "env" and name.upper() in DEVICES else argument
