"""Compares a file before and after a rewrite."""

from __future__ import annotations

import ast
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from enum import IntEnum

from doccheck.collect.docstrings import node_offset
from doccheck.collect.legacy import plain_blocks
from doccheck.model import ParsedDocstring, ParsedFile, Span
from doccheck.settings import Settings
from doccheck.syntax.scanner import Scanner


class Keep(IntEnum):
    """How much a rewrite must leave as it is. Each level includes those before it."""

    PROGRAM = 1  # The syntax tree outside docstrings.
    CODE = 2  # The code of every example, with or without prompts. Comments are free.
    OUTPUT = 3  # Their expected output.


def harm(before: ParsedFile, after: ParsedFile, keep: Keep, settings: Settings) -> str | None:
    """What `after` breaks, if anything. Both must have been collected with their trees."""
    if after.problem:
        return f"it would break the file: {after.problem.message}"
    if not before.source.is_document and not _same_program(before, after):
        return "it would change the program outside its docstrings"
    if keep < Keep.CODE:
        return None
    if len(before.docstrings) != len(after.docstrings):
        return "it would change which strings hold examples"
    for old, new in zip(before.docstrings, after.docstrings, strict=True):
        if old.docstring.text == new.docstring.text:
            continue
        if _code(old, settings) != _code(new, settings):
            return "it would change the code of an example"
        if keep >= Keep.OUTPUT and _wants(old) != _wants(new):
            return "it would change the expected output of an example"
    return None


def _same_program(before: ParsedFile, after: ParsedFile) -> bool:
    documentation = (parsed.docstring for parsed in before.docstrings if parsed.docstring.is_documentation)
    bodies = sorted(literal.body for docstring in documentation for literal in docstring.literals)

    def documents(node: ast.Constant) -> bool:
        start = node_offset(before.source, node.lineno, node.col_offset)
        end = node_offset(before.source, node.end_lineno or node.lineno, node.end_col_offset or 0)
        at = bisect_right(bodies, Span(end, end))
        return at > 0 and start <= bodies[at - 1].end

    # A stack, not recursion: generated code nests deeper than Python's call stack.
    pairs: list[tuple[object, object]] = [(before.tree, after.tree)]
    while pairs:
        old, new = pairs.pop()
        if type(old) is not type(new):
            return False
        if isinstance(old, ast.Constant) and isinstance(new, ast.Constant) and isinstance(old.value, str):
            if old.value != new.value and not (isinstance(new.value, str) and documents(old)):
                return False
        elif isinstance(old, ast.AST):
            pairs += [(getattr(old, name, None), getattr(new, name, None)) for name in old._fields]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pairs += zip(old, new, strict=True)
        elif old != new:
            return False
    return before.tree is not None


def _code(parsed: ParsedDocstring, settings: Settings) -> list[str]:
    """Every line of code in a docstring. Comparing text is stricter than comparing trees, and needs no valid code."""
    parts = [(plain.rows.start, plain.code) for plain in plain_blocks(parsed, settings)]
    for example in parsed.examples:
        parts += [(step.code[0].row, tuple(line.code for line in step.code)) for step in example.steps]
    return [line for _, code in sorted(parts) for line in _without_comments(code)]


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
