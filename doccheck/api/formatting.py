"""Formats files."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from doccheck.api.collecting import Paths, as_list, collect, find_targets
from doccheck.collect.discover import Target
from doccheck.collect.files import MARKUP
from doccheck.model import ParsedFile
from doccheck.rewrite.changes import Change, Rewrite
from doccheck.rewrite.draft import Draft
from doccheck.rewrite.format import format_changes, format_draft
from doccheck.rewrite.write import save
from doccheck.settings import Settings, load_settings

__all__ = ["Change", "Rewrite", "check_format", "format_changes", "format_files", "formatted_drafts", "save"]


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
    for draft in formatted_drafts(find_targets(paths, settings), settings):
        yield draft.finish(write=write)


def check_format(parsed: ParsedFile, settings: Settings, only: Sequence[str] = ()) -> Rewrite:
    """What formatting would do to a file that was collected with `MARKUP`. `Rewrite.made` has a diagnostic a change."""
    return format_draft(parsed, settings, only).finish(write=False)


def formatted_drafts(targets: Sequence[Target], settings: Settings) -> Iterator[Draft]:
    for target in targets:
        for parsed in collect([target], settings, MARKUP, keep_tree=True):
            yield format_draft(parsed, settings, target.only)
