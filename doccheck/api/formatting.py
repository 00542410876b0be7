"""Formats files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence

from doccheck.api.collecting import Paths, as_list, collect, find_targets
from doccheck.api.parallel import parallel_map
from doccheck.collect.discover import Target
from doccheck.collect.files import MARKUP
from doccheck.errors import UsageError
from doccheck.model import ParsedFile
from doccheck.rewrite.changes import Change, Rewrite
from doccheck.rewrite.draft import Draft, Ready
from doccheck.rewrite.format import format_changes, format_draft
from doccheck.rewrite.write import save
from doccheck.settings import Settings, load_settings

__all__ = [
    "Change",
    "Rewrite",
    "check_format",
    "format_changes",
    "format_files",
    "formatted_drafts",
    "save",
    "targets_to_rewrite",
]

_FILES_PER_PROCESS = 8
_INSTALLED = frozenset({"site-packages", "dist-packages"})


def format_files(paths: Paths, settings: Settings | None = None, *, write: bool = True) -> Iterator[Rewrite]:
    """Formats the examples in files, folders or modules, and yields what became of each file that has any.

    Nothing is imported or run. With `write=False` the files stay as they are.

    Raises:
        UsageError: A path names nothing, or a module name leads to an installed package.

    Example:
        >>> [rewrite.changed for rewrite in format_files(["doccheck.errors"], write=False)]
        [False]
    """
    paths = as_list(paths)
    settings = settings or load_settings(paths)
    targets = targets_to_rewrite(paths, settings) if write else find_targets(paths, settings)

    def prepare(target: Target) -> list[Ready]:
        return [draft.ready() for draft in formatted_drafts([target], settings)]

    # Only this process writes, so that no other can be ended halfway through a file.
    for prepared in parallel_map(prepare, targets, min(settings.processes, len(targets) // _FILES_PER_PROCESS)):
        yield from (ready.finish(write=write) for ready in prepared)


def targets_to_rewrite(paths: Paths, settings: Settings) -> list[Target]:
    """The files that `paths` stand for. A mistyped folder name must not lead to the installed package of that name."""
    paths = as_list(paths)
    given = [os.fspath(path) for path in paths]
    for name in (name for name in given if not os.path.lexists(name.partition("::")[0])):
        for target in find_targets([name], settings):
            if _INSTALLED.intersection(target.path.parts):
                raise UsageError(f"{name} is installed at {target.path.parent}; give that path to rewrite it there")
    return find_targets(paths, settings)


def check_format(parsed: ParsedFile, settings: Settings, only: Sequence[str] = ()) -> Rewrite:
    """What formatting would do to a file that was collected with `MARKUP`. `Rewrite.made` has a diagnostic a change."""
    return format_draft(parsed, settings, only).ready().unwritten


def formatted_drafts(targets: Sequence[Target], settings: Settings) -> Iterator[Draft]:
    for target in targets:
        for parsed in collect([target], settings, MARKUP, keep_tree=True):
            yield format_draft(parsed, settings, target.only)
