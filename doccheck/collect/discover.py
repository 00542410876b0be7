"""Turns the PATH arguments into files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.collect.folders import pattern_rule, search
from doccheck.collect.modules import forget_folders
from doccheck.config import Settings
from doccheck.errors import NoSuchPathError, UsageError, did_you_mean
from doccheck.formats import FORMATS, format_of, is_supported

_INSTALLED = frozenset({"site-packages", "dist-packages"})
_DOTTED_NAME = re.compile(r"[\w.-]+(?::\d+)?")
_SOURCE_SUFFIXES = tuple(suffix for kind in FORMATS if kind.has_text for suffix in kind.suffixes)
_Paths = Sequence["str | os.PathLike[str]"]
_SearchPath = Callable[[], Sequence[str]]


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
    paths: _Paths,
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
        if to_write and is_module and _INSTALLED.intersection(path.parts):
            folder = str(path if os.path.isdir(path) else path.parent)
            raise UsageError(
                f"{given} is installed at {folder}; give that path to rewrite it there"
            )
        if os.path.isdir(path):
            found = search(path, settings, also)
        else:
            found = iter([] if excluded(os.path.abspath(path)) else [(path, False)])
        for file, is_listed in found:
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
