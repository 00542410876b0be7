"""Compares a file before and after a rewrite."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from enum import Flag, auto

from doccheck.collect.legacy import plain_blocks
from doccheck.config import Settings
from doccheck.formats import format_of
from doccheck.model import ParsedDocstring, ParsedFile, Span, Step
from doccheck.syntax.scanner import Scanner
from doccheck.syntax.snippets import is_same_code, parse_snippet


class Keep(Flag):
    """What a rewrite promises to leave as it is. The program around the docstrings always stays."""

    NOTHING = 0
    PROSE = auto()  # All text around the examples, and how it divides them.
    CODE = auto()  # The code of every example, apart from its comments and layout.
    OUTPUT = auto()


def harms(before: ParsedFile, after: ParsedFile, keep: Keep, settings: Settings) -> dict[Span, str]:
    """How `after` breaks the promise, by the docstring of `before` or else for the whole file."""
    whole = Span(0, len(before.source.text))
    if after.problem:
        return {whole: f"it would break the file: {after.problem.message}"}
    if harm := format_of(before.source.path).harm(before, after, may_change_prose=not keep):
        return {whole: harm}
    if not keep:
        return {}
    if len(before.docstrings) != len(after.docstrings):
        return {whole: "it would change which strings hold examples"}
    found = {}
    for old, new in zip(before.docstrings, after.docstrings, strict=True):
        if old.docstring.text != new.docstring.text and (harm := _harm(old, new, keep, settings)):
            found[Span(old.docstring.runs[0][1], old.docstring.runs[-1][2])] = harm
    return found


def _harm(old: ParsedDocstring, new: ParsedDocstring, keep: Keep, settings: Settings) -> str:
    if Keep.CODE in keep and not _is_same_code(_code(old, settings), _code(new, settings)):
        return "it would change the code of an example"
    if Keep.PROSE in keep and _prose(old, settings) != _prose(new, settings):
        return "it would empty a block, or change what is code, what is output and what is prose"
    if Keep.OUTPUT in keep and _outputs(old) != _outputs(new):
        return "it would change the expected output of an example"
    return ""


def _steps(parsed: ParsedDocstring) -> list[Step]:
    return [step for example in parsed.examples for step in example.steps]


def _outputs(parsed: ParsedDocstring) -> list[str]:
    """They are sorted, because a codemod may move a statement together with its output."""
    return sorted(step.want for step in _steps(parsed) if step.want)


def _prose(parsed: ParsedDocstring, settings: Settings) -> object:
    """The number of examples, which blocks hold something, and the lines outside the examples."""
    taken = {row for plain in plain_blocks(parsed, settings) for row in plain.rows}
    for step in _steps(parsed):
        taken.update(range(step.code[0].row, step.want_rows.stop), step.output_rows)
    lines = [line.text for row, line in enumerate(parsed.docstring.lines) if row not in taken]
    is_filled = [bool(block.body) for block in parsed.blocks]
    return len(parsed.examples), is_filled, [text for text in lines if text.strip()]


def _code(parsed: ParsedDocstring, settings: Settings) -> list[str]:
    """The code of each step and of each block without prompts, in the order of the text."""
    parts = [(plain.rows.start, "\n".join(plain.code)) for plain in plain_blocks(parsed, settings)]
    parts += [(step.code[0].row, step.source) for step in _steps(parsed)]
    return [code for _, code in sorted(parts)]


def _is_same_code(old: list[str], new: list[str]) -> bool:
    """Compares the text first, which is quick and needs no valid code, and then the trees."""
    if list(_without_comments(old)) == list(_without_comments(new)):
        return True
    if len(old) == len(new):
        return all(map(is_same_code, old, new))
    return _trees(old) == _trees(new)


def _trees(parts: Iterable[str]) -> list[str]:
    return [tree for code in parts for tree in parse_snippet(code).trees]


def _without_comments(parts: Iterable[str]) -> Iterator[str]:
    for code in parts:
        scanner = Scanner()
        for line in code.split("\n"):
            kept = line[: scanner.feed(line)]
            if scanner.quote:
                yield kept
            elif kept.strip():
                yield kept.rstrip()
