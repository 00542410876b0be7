"""Collects one file: bytes in, examples out."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import Path

from doccheck.collect.examples import parse_docstring, with_unrun
from doccheck.collect.modules import module_of
from doccheck.collect.opt_outs import with_module_opt_outs
from doccheck.collect.source import UnreadableError, check_content, decode, read_bytes
from doccheck.config import Settings
from doccheck.formats import Search, format_of
from doccheck.model import Example, Finding, Module, ParsedFile, SkipCause, SourceFile


def collect_file(
    path: Path, settings: Settings, search: Search = Search.PROMPTS, data: bytes | str | None = None
) -> ParsedFile | None:
    """The examples in a file, or None if it does not hold what is searched for. `data` is its content, if known."""
    file_format = format_of(path)
    if not file_format.has_text:
        return None
    try:
        data = read_bytes(path) if data is None else data
        encoded = data.encode(errors="replace") if isinstance(data, str) else data
        if not file_format.may_hold(encoded, search, settings):
            return None
        if isinstance(data, str):
            return collect_text(path, data, settings, search)
        source = decode(path, data)
    except UnreadableError as error:
        return ParsedFile(error.source, module_of(path, settings), problem=error.problem)
    return parse_source(source, module_of(path, settings), settings, search)


def listed_examples(path: Path, settings: Settings) -> list[Example]:
    """The examples of a file that runs only when it is named, each as skipped for that reason."""
    parsed, reason = collect_file(path, settings), format_of(path).why_listed
    # Text files are of all sorts, so one that cannot be read counts only if it shows a prompt.
    if not parsed or (
        parsed.problem and reason.cause is SkipCause.NOT_NAMED and ">>>" not in parsed.source.text
    ):
        return []
    return [replace(example, skip=reason, problems=()) for example in parsed.examples]


def collect_text(
    path: Path, text: str, settings: Settings, search: Search = Search.MARKUP
) -> ParsedFile:
    """The examples in text that is not saved yet. Offsets count the characters of `text`."""
    try:
        check_content(path, text.encode(errors="replace"))
    except UnreadableError as error:
        return ParsedFile(error.source, module_of(path, settings), problem=error.problem)
    return parse_source(SourceFile(path, text), module_of(path, settings), settings, search)


def parse_source(
    source: SourceFile, module: Module, settings: Settings, search: Search = Search.PROMPTS
) -> ParsedFile:
    """The examples in a file's text. It touches no disk, so that a rewrite can check its result before writing it."""
    try:
        texts, tree = format_of(source.path).read(source, search, settings)
    except SyntaxError as error:
        return ParsedFile(source, module, problem=_syntax_problem(source, error))
    seen: Counter[str] = Counter()
    parsed = tuple(
        parse_docstring(docstring, markup, module, settings, seen) for docstring, markup in texts
    )
    # These are numbered last, so that adding a block without prompts moves no example's id.
    parsed = tuple(with_unrun(docstring, module, settings, seen) for docstring in parsed)
    if tree and "__doctest_" in source.text:
        parsed = with_module_opt_outs(parsed, tree)
    return ParsedFile(source, module, parsed, tree=tree)


def with_text(parsed: ParsedFile, text: str, settings: Settings) -> ParsedFile:
    """A file as it would be collected after a rewrite."""
    return parse_source(replace(parsed.source, text=text), parsed.module, settings, Search.MARKUP)


def _syntax_problem(source: SourceFile, error: SyntaxError) -> Finding:
    line = min(max(error.lineno or 1, 1), len(source.line_starts))
    column = min(max((error.offset or 1) - 1, 0), len(source.line_text(line)))
    message = f"the file is not valid {format_of(source.path).language}: {error.msg}"
    return Finding.at(source.line_starts[line - 1] + column, "invalid-syntax", message)
