"""Turns the PATH arguments into files, without those that git ignores or the settings exclude."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.collect.modules import INSTALL_FOLDERS, forget_folders
from doccheck.config import Settings
from doccheck.errors import NoSuchPathError, UsageError, did_you_mean
from doccheck.formats import FORMATS, format_of, is_supported, suffix_of
from doccheck.git import GitError, git, listed_by

_DOTTED_NAME = re.compile(r"[\w.-]+(?::\d+)?")
_SOURCE_SUFFIXES = tuple(suffix for kind in FORMATS if kind.has_text for suffix in kind.suffixes)
_SearchPath = Callable[[], Sequence[str]]
_NEVER_ENTERED = ("__pycache__", "node_modules", "site-packages")
# pathspec lets a pattern match all below a folder too. With this mark it matches only the entry.
_END = "\x01"
# The paths that git does not ignore. Each is True if git lists it, and False if it is a folder
# above those. None means that git has no say.
_Kept = dict[str, bool] | None


class Target(NamedTuple):
    """A file to check.

    Attributes:
        only: The ids or dotted names asked for in it; empty means all of it.
        content: What stands in for the file on disk: standard input, or an editor's unsaved text.
        is_listed: Whether it is of a kind that runs only when named, and was found in a folder.
            Its examples are reported as skipped, and nothing lints or rewrites it.
    """

    path: Path
    only: tuple[str, ...] = ()
    content: bytes | str | None = None
    is_listed: bool = False


def discover(
    paths: Sequence[str | os.PathLike[str]],
    settings: Settings,
    search_path: _SearchPath | None = None,
    *,
    to_write: bool = False,
    also: tuple[str, ...] = (),
) -> list[Target]:
    """The files that `paths` stand for, each once.

    Args:
        search_path: Gives the folders that hold installed modules.
        to_write: Refuses an installed package, to which a mistyped folder could otherwise lead.
        also: The names of further files to find in folders.
    """
    forget_folders()
    excluded = pattern_rule(settings.root, settings.exclude)
    targets: dict[str, Target] = {}
    here, real_folder = os.path.join(os.getcwd(), ""), cache(os.path.realpath)
    for given in paths:
        path, only = _locate(os.fspath(given), settings, search_path or (lambda: sys.path))
        is_module = not os.path.lexists(os.fspath(given).partition("::")[0])
        if to_write and is_module and any(part in INSTALL_FOLDERS for part in path.parts):
            folder = str(path if os.path.isdir(path) else path.parent)
            raise UsageError(
                f"{given} is installed at {folder}; give that path to rewrite it there"
            )
        if os.path.isdir(path):
            found = _search(path, settings, also)
        else:
            found = iter([] if excluded(os.path.abspath(path)) else [(path, False)])
        for file, is_listed in found:
            # A file is known by its real path. Most share their folder, which is resolved once.
            folder, name = os.path.split(file)
            key = os.path.join(real_folder(folder), name)
            key = os.path.realpath(file) if os.path.islink(file) else key
            known = targets.get(key)
            if not known or known.is_listed:
                targets[key] = Target(_shown(file, here), only, is_listed=is_listed)
            elif not is_listed:
                both = tuple({*known.only, *only}) if known.only and only else ()
                targets[key] = known._replace(only=both)
    return list(targets.values())


def is_checked(path: Path, settings: Settings) -> bool:
    """Whether a file of this name is taken when it is named. It need not exist."""
    is_excluded = pattern_rule(settings.root, settings.exclude)(os.path.abspath(path))
    return _is_taken(str(path), settings) and not is_excluded


def _shown(path: Path, here: str) -> Path:
    """Relative to the working folder if it lies below that. Strings are faster here than paths."""
    shown = os.path.abspath(path).removeprefix(here)
    return path if shown == str(path) else Path(shown)


def _locate(
    given: str, settings: Settings, search_path: _SearchPath
) -> tuple[Path, tuple[str, ...]]:
    file, _, name = given.partition("::")
    if os.path.lexists(given):
        file, name = given, ""
    elif holder := _file_in_id(given, settings):
        file, name = holder, given
    if os.path.lexists(file):
        if not os.path.isdir(file) and not _is_taken(file, settings):
            raise UsageError(
                f"{file}: not a kind of file that doccheck reads, and `include` does not match it"
            )
        return Path(file), (name,) if name else ()
    if _DOTTED_NAME.fullmatch(given) and not given.endswith(_SOURCE_SUFFIXES):
        root = settings.root
        own = [*settings.import_roots, Path.cwd(), Path("src"), root, root / "src"]
        found = _find_module(given, own)
        found = found or _find_module(given, [Path(entry) for entry in search_path() if entry])
        if found:
            return found
    raise NoSuchPathError(given, _nearest_path(Path(file)))


def _file_in_id(given: str, settings: Settings) -> str | None:
    """The ids of a file without a module start with its path, as in `bind.cc.Stream.wait:0`."""
    name = given.rpartition(":")[0] if re.fullmatch(r"(?:(?!::).)+:\d+", given) else ""
    file = name
    while file:
        is_file = _is_taken(file, settings) and (file == name or os.path.isfile(file))
        if is_file and not format_of(file).module_file(Path(os.path.abspath(file))):
            return file
        file = file.rpartition(".")[0]
    return None


def _is_taken(file: str, settings: Settings) -> bool:
    is_included = pattern_rule(settings.root, settings.include)
    return is_supported(file) or is_included(os.path.abspath(file))


def _nearest_path(path: Path) -> str:
    missing = next(
        part for part in (*reversed(path.parents), path) if not os.path.exists(part) or part == path
    )
    try:
        names = os.listdir(missing.parent)
    except OSError:
        return ""
    rest = path.relative_to(missing)
    return did_you_mean(str(path), (str(missing.parent / name / rest) for name in names))


def _find_module(name: str, roots: Sequence[Path]) -> tuple[Path, tuple[str, ...]] | None:
    """The file or package of the longest leading part of `name` that is a module."""
    parts = name.partition(":")[0].split(".")
    for length in range(len(parts) if all(parts) else 0, 0, -1):
        whole = length == len(parts) and ":" not in name
        for root in roots:
            base = root.joinpath(*parts[:length])
            extensions = [
                file for file in base.parent.glob(f"{base.name}.*") if not format_of(file).has_text
            ]
            package = base if whole else base / "__init__.py"
            for candidate in (package, base.with_name(f"{base.name}.py"), *extensions):
                if os.path.isdir(candidate) if candidate == base else os.path.isfile(candidate):
                    return candidate, () if whole else (name,)
    return None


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
    return (file for file, is_listed in _search(start, settings) if not is_listed)


def _search(
    start: Path, settings: Settings, also: tuple[str, ...] = ()
) -> Iterator[tuple[Path, bool]]:
    """The files below a folder, each with whether it is only to be listed.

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
    in_repository = any(os.path.exists(above / ".git") for above in (folder, *parents))
    names = _files_of_repository(folder) if in_repository else None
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
    names = None
    # `check-ignore` fails for a folder that git keeps.
    with contextlib.suppress(GitError):
        names = listed_by(folder, "ls-files", "--cached", "--others", "--exclude-standard")
        if not names and git(folder, "check-ignore", "."):
            return None
    return names


def _files_by_gitignore(folder: Path) -> set[str] | None:
    """Outside a repository git is lent an empty one, so that it alone reads `.gitignore` files."""
    import tempfile

    with contextlib.suppress(GitError, OSError), tempfile.TemporaryDirectory() as empty:
        git(Path(empty), "init", "--quiet", "--bare", "--template=")
        listing = ("ls-files", "-z", "--others", "--exclude-per-directory=.gitignore")
        return set(git(folder, f"--git-dir={empty}", "--work-tree=.", *listing).split("\0")) - {""}
    return None
