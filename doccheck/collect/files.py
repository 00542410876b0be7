"""Collects one file: bytes in, examples out. Its text keeps all that a rewrite must put back."""

import codecs
import os
import stat
from collections import Counter
from dataclasses import replace
from pathlib import Path

from doccheck.collect.examples import parse_docstring
from doccheck.collect.modules import module_of
from doccheck.collect.opt_outs import with_module_opt_outs
from doccheck.config import Settings
from doccheck.formats import Search, format_of
from doccheck.model import Example, Finding, Module, ParsedFile, SkipCause, SourceFile, limits


class UnreadableError(Exception):
    """A file that gives no text. `source` holds as much of it as makes sense, for a code frame."""

    def __init__(self, path: Path, message: str, text: str = "", offset: int = 0) -> None:
        super().__init__(message)
        self.source = SourceFile(path, text)
        self.problem = Finding.at(offset, "invalid-syntax", message)


def collect_file(
    path: Path, settings: Settings, search: Search = Search.PROMPTS, data: bytes | str | None = None
) -> ParsedFile | None:
    """The examples in a file, or None if it does not hold what is searched for.

    Args:
        data: What stands in for the file on disk. Offsets count the characters of a text as it is.
    """
    file_format = format_of(path)
    if not file_format.has_text:
        return None
    try:
        data = read_bytes(path) if data is None else data
        encoded = data.encode(errors="replace") if isinstance(data, str) else data
        _check_size(path, len(encoded))
        if not file_format.may_hold(encoded, search, settings):
            return None
        is_text = isinstance(data, str) and "\0" not in data
        source = SourceFile(path, str(data)) if is_text else decode(path, encoded)
    except UnreadableError as error:
        return ParsedFile(error.source, module_of(path, settings), problem=error.problem)
    return parse_source(source, module_of(path, settings), settings, search)


def parse_source(
    source: SourceFile, module: Module, settings: Settings, search: Search = Search.PROMPTS
) -> ParsedFile:
    """The examples in a file's text. It touches no disk, so a rewrite can check its result."""
    try:
        texts, tree = format_of(source.path).read(source, search, settings)
    except SyntaxError as error:
        return ParsedFile(source, module, problem=_syntax_problem(source, error))
    counts: Counter[str] = Counter()
    parsed = tuple(parse_docstring(*text, module, settings, counts) for text in texts)
    if tree and "__doctest_" in source.text:
        parsed = tuple(with_module_opt_outs(parsed, tree))
    return ParsedFile(source, module, parsed, tree=tree)


def with_text(parsed: ParsedFile, text: str, settings: Settings) -> ParsedFile:
    """A file as it would be collected after a rewrite."""
    return parse_source(replace(parsed.source, text=text), parsed.module, settings, Search.MARKUP)


def listed_examples(path: Path, settings: Settings) -> list[Example]:
    """The examples of a file that runs only when it is named, each as skipped for that reason."""
    parsed, reason = collect_file(path, settings), format_of(path).why_listed
    # Text files are of all sorts, so one that cannot be read counts only if it shows a prompt.
    is_text = reason.cause is SkipCause.NOT_NAMED
    if not parsed or (parsed.problem and is_text and ">>>" not in parsed.source.text):
        return []
    return [replace(example, skip=reason, problems=()) for example in parsed.examples]


def _syntax_problem(source: SourceFile, error: SyntaxError) -> Finding:
    line = min(max(error.lineno or 1, 1), len(source.line_starts))
    column = min(max((error.offset or 1) - 1, 0), len(source.line_text(line)))
    message = f"the file is not valid {format_of(source.path).language}: {error.msg}"
    return Finding.at(source.line_starts[line - 1] + column, "invalid-syntax", message)


def read_bytes(path: Path) -> bytes:
    try:
        status = os.stat(path)
        if stat.S_ISDIR(status.st_mode):
            # A search passes on a folder that it cannot list. Trying again gives the cause.
            os.listdir(path)
        if not stat.S_ISREG(status.st_mode):
            raise UnreadableError(path, "cannot be read: not a regular file")
        _check_size(path, status.st_size)
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(path, f"cannot be read: {error.strerror}") from None


def _check_size(path: Path, size: int) -> None:
    if size > limits.FILE_BYTES:
        limit = limits.FILE_BYTES // limits.MIB
        raise UnreadableError(path, f"the file is larger than {limit} MiB; exclude it")


def decode(path: Path, data: bytes) -> SourceFile:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UnreadableError(path, "the file is saved as UTF-16; save it as UTF-8")
    if b"\0" in data:
        raise UnreadableError(path, "the file holds null bytes: it is binary, or UTF-16")
    try:
        encoding = format_of(path).encoding_of(data)
        return SourceFile(path, data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        raw = error.object
        message = (
            f"byte 0x{raw[error.start]:02x} is not valid {error.encoding}; save the file as UTF-8"
        )
        offset = len(raw[: error.start].decode(errors="replace"))
        raise UnreadableError(path, message, raw.decode(errors="replace"), offset) from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        text = data.decode(errors="replace")
        raise UnreadableError(path, f"cannot be decoded: {error}", text) from None


def source_of(path: Path, data: bytes | None = None) -> SourceFile:
    """As much of a file's text as can be read, for code frames."""
    try:
        return decode(path, read_bytes(path) if data is None else data)
    except UnreadableError as error:
        return error.source
