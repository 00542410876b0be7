"""Searches a folder for files, without those that git ignores or the settings exclude."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path

from doccheck.config import Settings
from doccheck.formats import FORMATS, suffix_of
from doccheck.git import GitError, git, listed_by

_NEVER_ENTERED = ("__pycache__", "node_modules", "site-packages")
# pathspec lets a pattern match all below a folder too. With this mark it matches only the entry.
_END = "\x01"
# The paths that git does not ignore. Each is True if git lists it, and False if it is a folder
# above those. None means that git has no say.
_Kept = dict[str, bool] | None


def pattern_rule(folder: Path, patterns: Sequence[str]) -> Callable[[str], bool]:
    """Says whether patterns in gitignore's syntax, which start at `folder`, cover an absolute path.

    The path of a folder ends in a separator.
    """
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    top, compiled = os.path.abspath(folder), []
    for written in patterns:
        pattern = re.sub(r"^\./", "/", re.sub(r"(?<!\\) +$", "", written))
        entry = re.sub(r"(?:(?<=/)|(?<=^)|(?<=^!))\*\*$", "**/*", pattern.removesuffix("/"))
        with contextlib.suppress(ValueError):  # Git also passes over a pattern that it cannot read.
            if entry.strip("!/") and not entry.startswith("#"):
                [matcher] = GitIgnoreSpec.from_lines([entry + _END]).patterns
                compiled.append((matcher, pattern.endswith("/")))

    @cache
    def covers(path: str, is_folder: bool) -> bool:
        parent = os.path.dirname(path)
        if path in (top, parent):
            return False
        if covers(parent, True):
            return True
        name = path.removeprefix(os.path.join(top, "")).replace(os.sep, "/").lstrip("/") + _END
        for matcher, is_for_folders in reversed(compiled):
            if (is_folder or not is_for_folders) and matcher.match_file(name):
                return bool(matcher.include)
        return False

    return lambda path: covers(os.path.normpath(path), path.endswith(os.sep))


def walk(start: Path, settings: Settings) -> Iterator[Path]:
    """The files to check below a folder, as absolute paths in a fixed order."""
    return (file for file, is_listed in search(start, settings) if not is_listed)


def search(
    start: Path, settings: Settings, also: tuple[str, ...] = ()
) -> Iterator[tuple[Path, bool]]:
    """The same and the files that are only to be listed, each with whether it is one of those.

    Args:
        also: The names of further files to find.
    """
    searched = tuple(suffix for kind in FORMATS for suffix in kind.searched_suffixes(settings))
    # A folder that cannot be read is passed on too, so that collection reports it.
    searched += (os.sep, *(os.sep + name for name in also))
    listed = tuple(suffix for kind in FORMATS for suffix in kind.listed_suffixes)
    included = pattern_rule(settings.root, settings.include)
    for path in _files(Path(os.path.abspath(start)), pattern_rule(settings.root, settings.exclude)):
        if path.lower().endswith(searched) or included(path):
            yield Path(path), False
        elif suffix_of(path) in listed:
            yield Path(path), True


def _files(start: Path, excluded: Callable[[str], bool]) -> Iterator[str]:
    """The files that are not hidden, ignored or excluded, and the folders that cannot be read."""
    stack, entered = [(str(start), _kept_in(start, start.parents))], set()
    while stack:
        folder, kept = stack.pop()
        if (real := os.path.realpath(folder)) in entered:
            continue
        entered.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield folder + os.sep
            continue
        folders = []
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            is_ignored = kept is not None and entry.path not in kept
            if (
                entry.name.startswith(".")
                or is_ignored
                or excluded(entry.path + os.sep * is_folder)
            ):
                continue
            if not is_folder:
                yield entry.path
            elif _is_entered(entry, start):
                # A folder that git lists itself is a submodule, another repository or a link.
                is_apart = kept is None or kept[entry.path]
                folders.append((entry.path, _kept_in(Path(entry.path)) if is_apart else kept))
        stack += reversed(folders)


def _is_entered(entry: os.DirEntry[str], start: Path) -> bool:
    if entry.is_symlink():
        # A link within the tree adds only a second name, and one to a folder above it is a loop.
        target, top = Path(os.path.realpath(entry)), Path(os.path.realpath(start))
        if target.is_relative_to(top) or top.is_relative_to(target):
            return False
    is_environment = os.path.exists(os.path.join(entry, "pyvenv.cfg"))
    return entry.name not in _NEVER_ENTERED and not is_environment


def _kept_in(folder: Path, parents: Sequence[Path] = ()) -> _Kept:
    """Asks git about a folder, which may belong to a repository in one of `parents`."""
    names = None
    if any(os.path.exists(above / ".git") for above in (folder, *parents)):
        names = _files_of_repository(folder)
    if names is None and os.path.exists(folder / ".gitignore"):
        names = _files_by_gitignore(folder)
    if names is None:
        return None
    kept = {os.path.join(folder, os.path.normpath(name)): True for name in names}
    for path in list(kept):
        while (path := os.path.dirname(path)) not in kept:
            kept[path] = False
    return kept


def _files_of_repository(folder: Path) -> set[str] | None:
    """The tracked and the new files. None if git refuses, or ignores the folder as a whole."""
    with contextlib.suppress(GitError):
        names = listed_by(folder, "ls-files", "--cached", "--others", "--exclude-standard")
        with contextlib.suppress(GitError):  # git reports a folder that it keeps as a failure.
            if not names and git(folder, "check-ignore", "."):
                return None
        return names
    return None


def _files_by_gitignore(folder: Path) -> set[str] | None:
    """Outside a repository git is lent an empty one, so that it alone reads `.gitignore` files."""
    import tempfile

    with contextlib.suppress(GitError, OSError), tempfile.TemporaryDirectory() as empty:
        git(Path(empty), "init", "--quiet", "--bare", "--template=")
        listing = ("ls-files", "-z", "--others", "--exclude-per-directory=.gitignore")
        return set(git(folder, f"--git-dir={empty}", "--work-tree=.", *listing).split("\0")) - {""}
    return None
