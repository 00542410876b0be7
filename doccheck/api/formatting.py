"""Formats files, and saves what any rewrite has made of them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from doccheck.api.collecting import Paths, as_list, collect, find_targets
from doccheck.collect.files import MARKUP
from doccheck.model import Diagnostic, ParsedFile
from doccheck.rewrite.changes import Change, Rewrite
from doccheck.rewrite.format import format_changes, format_parsed
from doccheck.rewrite.write import CannotWriteError, write_source
from doccheck.settings import Settings, load_settings

__all__ = ["Change", "Rewrite", "format_changes", "format_file", "format_files", "save"]


def format_files(paths: Paths, settings: Settings | None = None, *, write: bool = True) -> Iterator[Rewrite]:
    """Formats the examples in files, folders or modules, and yields what became of each file that has any.

    Nothing is imported or run. With `write=False` the files stay as they are.

    Raises:
        UsageError: A path names nothing.

    Example:
        >>> [rewrite.changed for rewrite in format_files(["doccheck.errors"], write=False)]
        [False]
    """
    paths = as_list(paths)
    settings = settings or load_settings(paths)
    for target in find_targets(paths, settings):
        for parsed in collect([target], settings, MARKUP, keep_tree=True):
            rewrite, _ = format_file(parsed, settings, target.only)
            yield save(rewrite) if write else rewrite


def format_file(parsed: ParsedFile, settings: Settings, only: Sequence[str] = ()) -> tuple[Rewrite, ParsedFile]:
    """Formats, in memory, a file that was collected with `MARKUP`. Also gives the result, collected.

    `Rewrite.made` holds a checked "would reformat" diagnostic for each change.
    """
    source = parsed.source
    if problem := parsed.problem:
        error = Diagnostic(problem.kind, source.path, *source.position(problem.offset), problem.message)
        return Rewrite(source, source.text, error=error), parsed
    result, made, left = format_parsed(parsed, settings, only)
    return Rewrite(source, result.source.text, diagnostics(made), diagnostics(left)), result


def diagnostics(changes: Sequence[Change]) -> tuple[Diagnostic, ...]:
    return tuple(change.diagnostic() for change in changes)


def save(rewrite: Rewrite) -> Rewrite:
    """Writes the new text, if there is one. A failure comes back as `Rewrite.error`."""
    try:
        if rewrite.changed:
            write_source(rewrite.source, rewrite.text)
    except CannotWriteError as error:
        line = rewrite.made[0].line if rewrite.made else 1
        return replace(rewrite, error=Diagnostic("not-written", rewrite.source.path, line, 1, str(error)))
    return replace(rewrite, written=rewrite.changed)
