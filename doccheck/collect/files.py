"""Collects one file: bytes in, examples out."""

from __future__ import annotations

import ast
import re
import sys
from collections import Counter
from pathlib import Path

from doccheck.collect.docstrings import find_docstrings
from doccheck.collect.examples import parse_docstring
from doccheck.collect.literals import StringBuilder
from doccheck.collect.modules import module_of
from doccheck.collect.outline import outline_of
from doccheck.collect.source import UnreadableError, decode, read_bytes
from doccheck.model import Module, ParsedFile, Problem, SourceFile, Span
from doccheck.settings import Settings
from doccheck.syntax.parsing import parse_python

# What a file or string must hold to be looked at: a prompt for running, any sign of an example for lint and format.
# Each is a choice of plain words, because looking for those one by one is ten times faster than for a pattern.
PROMPTS = re.compile(">>>")
MARKUP = re.compile(r">>>|Exampl|exampl|EXAMPL|code-block|code::|```")
EVERYTHING = re.compile("")


def collect_file(
    path: Path, settings: Settings, marker: re.Pattern[str] = PROMPTS, *, keep_tree: bool = False
) -> ParsedFile | None:
    """The examples in the file at `path`; None when it holds nothing that matches `marker`."""
    try:
        data = read_bytes(path)
    except UnreadableError as error:
        return _unreadable(error, settings)
    wanted = may_hold(path, data, settings, marker)
    return collect_bytes(path, data, settings, marker, keep_tree=keep_tree) if wanted else None


def may_hold(path: Path, data: bytes, settings: Settings, marker: re.Pattern[str]) -> bool:
    """Whether a file with this content is worth decoding."""
    words = marker.pattern.encode().split(b"|")
    return any(word in data for word in (*words, b"\0")) or (settings.run_fences and path.suffix != ".py")


def collect_bytes(
    path: Path,
    data: bytes,
    settings: Settings,
    marker: re.Pattern[str],
    *,
    keep_tree: bool = False,
    outline: bool = False,
) -> ParsedFile:
    try:
        source = decode(path, data)
    except UnreadableError as error:
        return _unreadable(error, settings)
    return parse_source(source, module_of(path, settings), settings, marker, keep_tree=keep_tree, outline=outline)


def _unreadable(error: UnreadableError, settings: Settings) -> ParsedFile:
    return ParsedFile(error.source, module_of(error.source.path, settings), problem=error.problem)


def parse_source(
    source: SourceFile,
    module: Module,
    settings: Settings,
    marker: re.Pattern[str] = PROMPTS,
    *,
    keep_tree: bool = False,
    outline: bool = False,
) -> ParsedFile:
    """The examples in a file's text. Pure, so that a rewrite can check its result before writing it.

    With `outline`, function bodies that hold no example may go unparsed, and are then missing from the tree.
    """
    tree = None
    if source.is_document:
        builder = StringBuilder(source)
        builder.add_plain(Span(0, len(source.text)))
        docstrings = [builder.build("")]
    else:
        marker = MARKUP if marker is EVERYTHING else marker
        marks = sorted(found.start() for word in marker.pattern.split("|") for found in re.finditer(word, source.text))
        shortened = _outline_tree(source.text, marks) if outline else None
        try:
            tree = shortened or parse_python(source.text)
            whole = (lambda: parse_python(source.text)) if shortened else None
            docstrings = find_docstrings(source, tree, marker, marks, whole)
        except SyntaxError as error:
            return ParsedFile(source, module, problem=_syntax_problem(source, error))
    seen: Counter[str] = Counter()
    parsed = tuple(parse_docstring(docstring, module, settings, seen) for docstring in docstrings)
    return ParsedFile(source, module, parsed, tree=tree if keep_tree else None)


def _outline_tree(text: str, marks: list[int]) -> ast.Module | None:
    outline = outline_of(text, marks)
    try:
        return parse_python(outline) if len(outline) < len(text) else None
    except SyntaxError:
        return None


def _syntax_problem(source: SourceFile, error: SyntaxError) -> Problem:
    line = min(max(error.lineno or 1, 1), len(source.line_starts))
    column = min(max((error.offset or 1) - 1, 0), len(source.line_text(line)))
    message = f"the file is not valid Python {sys.version_info.major}.{sys.version_info.minor}: {error.msg}"
    return Problem("invalid-syntax", message, source.line_starts[line - 1] + column)
