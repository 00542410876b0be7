"""Which files a search of folders leaves out: those that git ignores, and those that the settings exclude."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from doccheck.git import GitError, git, listed_by

# Given an absolute path and whether it is a folder, says that it is ignored (True), taken back (False) or neither.
_Matcher = Callable[[str, bool], "bool | None"]
# pathspec lets a pattern match everything below a folder too. With this mark at both ends it matches only the entry.
_END = "\x01"


def pattern_rule(folder: Path, patterns: Sequence[str]) -> Callable[[str], bool]:
    """Says whether gitignore patterns that start at `folder` cover an absolute path. A folder's ends in a separator."""
    if not patterns:
        return lambda path: False
    matches, top = _matcher(folder, patterns), os.path.abspath(folder)

    @cache
    def covers(path: str, is_folder: bool) -> bool:
        parent = os.path.dirname(path)
        return path not in (top, parent) and (
            covers(parent, True) or bool(matches(path, is_folder))
        )

    return lambda path: covers(os.path.normpath(path), path.endswith(os.sep))


def _matcher(folder: Path, patterns: Sequence[str]) -> _Matcher:
    from pathspec import GitIgnoreSpec

    compiled = []
    for written in patterns:
        pattern = re.sub(r"^\./", "/", re.sub(r"(?<!\\) +$", "", written))
        entry = re.sub(r"(?:(?<=/)|(?<=^)|(?<=^!))\*\*$", "**/*", pattern.removesuffix("/"))
        with contextlib.suppress(ValueError):  # Git also passes over a pattern that it cannot read.
            if entry.strip("!/") and not entry.startswith("#"):
                compiled += [
                    (one, pattern.endswith("/"))
                    for one in GitIgnoreSpec.from_lines([entry + _END]).patterns
                ]
    prefix = os.path.join(os.path.abspath(folder), "")

    def matches(path: str, is_folder: bool) -> bool | None:
        name = path.removeprefix(prefix).replace(os.sep, "/").lstrip("/") + _END
        fitting = (one for one, only_folders in reversed(compiled) if is_folder or not only_folders)
        return next(
            (one.include for one in fitting if one.include is not None and one.match_file(name)),
            None,
        )

    return matches


class Ignoring:
    """What is ignored in one folder, by the `.gitignore` files in it and above it. For where git cannot be asked."""

    def __init__(self, matchers: Sequence[_Matcher] = ()) -> None:
        self._matchers = matchers

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        verdicts = (matches(path, is_folder) for matches in reversed(self._matchers))
        return next((verdict for verdict in verdicts if verdict is not None), False)

    def within(self, folder: Path) -> Ignoring:
        """The same for a folder in this one."""
        return (
            _asked_of_git(folder) if os.path.exists(folder / ".git") else None
        ) or self._with_gitignore(folder)

    def _with_gitignore(self, folder: Path) -> Ignoring:
        try:
            patterns = (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines()
        except OSError:
            return self
        return Ignoring([*self._matchers, _matcher(folder, patterns)])


class _AskedOfGit(Ignoring):
    """Ignores whatever git does not list as tracked, or as new and not ignored."""

    def __init__(self, folder: Path, listed: set[str]) -> None:
        super().__init__()
        self._entries = {os.path.join(folder, os.path.normpath(name)) for name in listed}
        self._folders: set[str] = set()
        for path in self._entries:
            while (path := os.path.dirname(path)) not in self._folders:
                self._folders.add(path)

    def ignores(self, path: str, *, is_folder: bool) -> bool:
        return path not in self._entries and path not in self._folders

    def within(self, folder: Path) -> Ignoring:
        # A folder that git lists as an entry is a submodule, another repository or a link.
        return Ignoring().within(folder) if str(folder) in self._entries else self


def ignoring_in(folder: Path) -> Ignoring:
    """What is ignored in a folder that was asked for. If the folder itself is ignored, the rules above do not count."""
    above = [folder, *folder.parents]
    top = next((at for at, parent in enumerate(above) if os.path.exists(parent / ".git")), None)
    if top is not None and (asked := _asked_of_git(folder)):
        return asked
    ignoring = Ignoring()
    for parent in reversed(above[: (top or 0) + 1]):
        ignoring = (
            Ignoring() if ignoring.ignores(str(parent), is_folder=True) else ignoring
        )._with_gitignore(parent)
    return ignoring


def _asked_of_git(folder: Path) -> Ignoring | None:
    """None if git cannot tell. In a folder that it ignores as a whole, only the files in that folder count."""
    try:
        listed = listed_by(folder, "ls-files", "--cached", "--others", "--exclude-standard")
    except GitError:
        return None
    if not listed:
        with contextlib.suppress(GitError):
            git(folder, "check-ignore", "--quiet", ".")
            return Ignoring()._with_gitignore(folder)
    return _AskedOfGit(folder, listed)
