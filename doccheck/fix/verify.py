"""Compares a file before and after a rewrite."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Enum, auto

from doccheck.collect.legacy import plain_blocks
from doccheck.config import Settings
from doccheck.formats import format_of
from doccheck.model import ParsedDocstring, ParsedFile, Span
from doccheck.syntax.scanner import Scanner
from doccheck.syntax.snippets import is_same_code, parse_snippet


class Guarantee(Enum):
    """What a rewrite promises to leave as it is. All but the first also keep how a page is rendered around examples."""

    SAME_PROGRAM = auto()  # The syntax tree outside docstrings, which every guarantee includes.
    SAME_PROSE = auto()  # All text around the examples, and how it divides them.
    SAME_BUT_FOR_CODE = auto()  # That, and the expected output.
    SAME_CODE = auto()  # The code of every example, comments aside.
    SAME_OUTPUT = auto()  # That code, and the examples' expected output.

    @property
    def lets_code_change(self) -> bool:
        return self not in (Guarantee.SAME_CODE, Guarantee.SAME_OUTPUT)


def harms(
    before: ParsedFile, after: ParsedFile, guarantee: Guarantee, settings: Settings
) -> dict[Span, str]:
    """How `after` breaks the guarantee, by the part of `before` that is affected: a docstring, or the whole file."""
    whole = Span(0, len(before.source.text))
    if after.problem:
        return {whole: f"it would break the file: {after.problem.message}"}
    only_program = guarantee is Guarantee.SAME_PROGRAM
    outside = format_of(before.source.path).harm(before, after, may_change_prose=only_program)
    if outside or only_program:
        return {whole: outside} if outside else {}
    if len(before.docstrings) != len(after.docstrings):
        return {whole: "it would change which strings hold examples"}
    found = {}
    for old, new in zip(before.docstrings, after.docstrings, strict=True):
        if old.docstring.text == new.docstring.text:
            continue
        span = Span(old.docstring.runs[0][1], old.docstring.runs[-1][2])
        if guarantee.lets_code_change:
            keeps_output = guarantee is Guarantee.SAME_PROSE or sorted(_wants(old)) == sorted(
                _wants(new)
            )
            if _frame(old, settings) != _frame(new, settings) or not keeps_output:
                found[span] = (
                    "it would empty a block, or change what is code, what is output and what is prose"
                )
        elif _code(old, settings) != _code(new, settings) and not _same_trees(old, new, settings):
            found[span] = "it would change the code of an example"
        elif guarantee is Guarantee.SAME_OUTPUT and _wants(old) != _wants(new):
            found[span] = "it would change the expected output of an example"
    return found


def _frame(parsed: ParsedDocstring, settings: Settings) -> object:
    """The number of examples, which blocks hold something, and each line of text that belongs to no example."""
    steps = (step for example in parsed.examples for step in example.steps)
    taken = {row for step in steps for row in range(step.code[0].row, step.want_rows.stop)}
    taken.update(row for plain in plain_blocks(parsed, settings) for row in plain.rows)
    prose = [
        line.text
        for row, line in enumerate(parsed.docstring.lines)
        if row not in taken and line.text.strip()
    ]
    return len(parsed.examples), [bool(block.body) for block in parsed.blocks], prose


def _same_trees(old: ParsedDocstring, new: ParsedDocstring, settings: Settings) -> bool:
    """Whether the code of two docstrings differs only in its layout."""
    before, after = _parts(old, settings), _parts(new, settings)
    if len(before) == len(after):
        return all(map(is_same_code, before, after))
    trees = [
        [tree for code in parts for tree in parse_snippet(code).trees] for parts in (before, after)
    ]
    return trees[0] == trees[1]


def _code(parsed: ParsedDocstring, settings: Settings) -> list[str]:
    """Every line of code in a docstring. Comparing text is stricter than comparing trees, and needs no valid code."""
    parts = _parts(parsed, settings)
    return [line for code in parts for line in _without_comments(code.split("\n"))]


def _parts(parsed: ParsedDocstring, settings: Settings) -> list[str]:
    """The code of each step and promptless block, in order."""
    parts = [(plain.rows.start, plain.code) for plain in plain_blocks(parsed, settings)]
    for example in parsed.examples:
        parts += [
            (step.code[0].row, tuple(line.code for line in step.code)) for step in example.steps
        ]
    return ["\n".join(code) for _, code in sorted(parts)]


def _without_comments(code: Iterable[str]) -> Iterator[str]:
    scanner = Scanner()
    for line in code:
        kept = line[: scanner.feed(line)]
        if scanner.quote:
            yield kept
        elif kept.strip():
            yield kept.rstrip()


def _wants(parsed: ParsedDocstring) -> list[str]:
    steps = [step for example in parsed.examples for step in example.steps if step.want]
    return [step.want for step in sorted(steps, key=lambda step: step.want_rows.start)]
