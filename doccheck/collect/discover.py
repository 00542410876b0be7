"""Turns the PATH arguments into files."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from doccheck.collect.modules import forget_folders
from doccheck.errors import UsageError, did_you_mean
from doccheck.model.text import DOCUMENT_SUFFIXES
from doccheck.settings import Settings

EXTENSION_SUFFIXES = (".so", ".pyd")
_WALKED = (".py", ".md", ".markdown", ".rst")
_NAMED = ("", ".py", ".pyi", ".pyw", *DOCUMENT_SUFFIXES, *EXTENSION_SUFFIXES)
_NEVER_ENTERED = ("__pycache__", "node_modules", "site-packages")
_DOTTED_NAME = re.compile(r"[\w.-]+(?::\d+)?")
# Says whether a path is ignored (True), taken back in (False) or not mentioned (None).
_Rule = Callable[[str], "bool | None"]


class Target(NamedTuple):
    """A file to check. `only` holds the ids or dotted names asked for in it; empty means all of it."""

    path: Path
    only: tuple[str, ...] = ()


def discover(
    paths: Iterable[str | os.PathLike[str]], settings: Settings, search_path: Callable[[], Sequence[str]] | None = None
) -> list[Target]:
    """The files that `paths` stand for, each once. `search_path` gives the folders that hold installed modules."""
    forget_folders()
    excluded = pattern_rule(settings.root, settings.exclude)
    targets: dict[str, Target] = {}
    here, real_folder = os.path.join(os.getcwd(), ""), cache(os.path.realpath)
    for given in paths:
        path, only = _locate(os.fspath(given), settings, search_path or (lambda: sys.path))
        files = _walk(path, excluded, settings) if os.path.isdir(path) else [path]
        for file in files:
            if excluded(os.path.abspath(file)):
                continue
            folder, name = os.path.split(file)
            key = os.path.realpath(file) if os.path.islink(file) else os.path.join(real_folder(folder), name)
            if known := targets.get(key):
                targets[key] = known._replace(only=tuple({*known.only, *only}) if known.only and only else ())
            else:
                targets[key] = Target(_shown(file, here), only)
    return list(targets.values())


def is_named(module: str, owner: str, names: Sequence[str]) -> bool:
    """Whether one of a target's `only` names stands for the docstring of `owner`."""
    prefixes = tuple(f"{name.rpartition(':')[0] or name}." for name in names)
    return f"{module}.{owner}.".startswith(prefixes) or f"{owner}.".startswith(prefixes)


def pattern_rule(folder: Path, patterns: Sequence[str]) -> _Rule:
    """Matches absolute paths against gitignore patterns that start at `folder`. A folder's path ends in a slash."""
    if not patterns:
        return lambda path: None
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec([])
    for pattern in patterns:
        try:
            spec += GitIgnoreSpec.from_lines([pattern[1:] if pattern.startswith("./") else pattern])
        except ValueError:
            continue  # Git also passes over a pattern that it cannot read.
    prefix = os.path.join(os.path.abspath(folder), "")
    return lambda path: spec.check_file(path.removeprefix(prefix)).include


def _shown(path: Path, here: str) -> Path:
    """Relative to the working folder where it lies below that. Strings, because path arithmetic is slow."""
    shown = os.path.abspath(path).removeprefix(here)
    return path if shown == str(path) else Path(shown)


def _locate(given: str, settings: Settings, search_path: Callable[[], Sequence[str]]) -> tuple[Path, tuple[str, ...]]:
    file, _, name = given.partition("::")
    page = re.fullmatch(r"(.+):\d+", given)
    if os.path.lexists(given):
        file, name = given, ""
    elif page and page[1].lower().endswith(DOCUMENT_SUFFIXES):
        file, name = page[1], given
    if os.path.lexists(file):
        if not os.path.isdir(file) and Path(file).suffix.lower() not in _NAMED:
            raise UsageError(f"{file}: not a Python, Markdown or reStructuredText file")
        return Path(file), (name,) if name else ()
    if _DOTTED_NAME.fullmatch(given) and not given.endswith(_WALKED):
        own = [*settings.import_roots, Path.cwd(), Path("src"), settings.root, settings.root / "src"]
        found = _find_module(given, own) or _find_module(given, [Path(folder) for folder in search_path() if folder])
        if found:
            return found
    raise UsageError(f"{given}: no such file, folder or module{_nearest_path(Path(file))}")


def _nearest_path(path: Path) -> str:
    missing = next(part for part in (*reversed(path.parents), path) if not os.path.exists(part) or part == path)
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
            extensions = [file for file in base.parent.glob(f"{base.name}.*") if file.suffix in EXTENSION_SUFFIXES]
            package = base if whole else base / "__init__.py"
            for candidate in (package, base.with_name(f"{base.name}.py"), *extensions):
                if os.path.isdir(candidate) if candidate == base else os.path.isfile(candidate):
                    return candidate, () if whole else (name,)
    return None


def _gitignore(folder: Path) -> list[_Rule]:
    try:
        return [pattern_rule(folder, (folder / ".gitignore").read_text("utf-8-sig", "replace").splitlines())]
    except OSError:
        return []


def _ignored(path: str, rules: list[_Rule]) -> bool:
    return next((verdict for rule in reversed(rules) if (verdict := rule(path)) is not None), False)


def _inherited_rules(folder: Path) -> list[_Rule]:
    """The .gitignore files above `folder` in its repository, unless they ignore the very folder that was asked for."""
    parents = list(folder.parents)
    top = next((n for n, above in enumerate([folder, *parents]) if os.path.exists(above / ".git")), 0)
    rules = [rule for above in reversed(parents[:top]) for rule in _gitignore(above)]
    return [] if _ignored(os.path.join(folder, ""), rules) else rules


def _walk(start: Path, excluded: _Rule, settings: Settings) -> Iterator[Path]:
    suffixes = _WALKED + EXTENSION_SUFFIXES if settings.import_docs else _WALKED
    start = Path(os.path.abspath(start))
    stack, entered = [(start, _inherited_rules(start))], set()
    while stack:
        folder, rules = stack.pop()
        real = os.path.realpath(folder)
        if real in entered:
            continue
        entered.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError:
            yield folder  # Collection reports it, so that its examples are not lost in silence.
            continue
        if any(entry.name == ".gitignore" for entry in entries):
            rules = rules + _gitignore(folder)
        folders = []
        for entry in entries:
            if entry.name.startswith("."):
                continue
            if not (os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()):
                if entry.name.lower().endswith(suffixes) and not _ignored(entry.path, rules):
                    yield Path(entry.path)
            elif _is_entered(entry, start) and not _ignored(f"{entry.path}/", [*rules, excluded]):
                folders.append((Path(entry.path), rules))
        stack += reversed(folders)


def _is_entered(entry: os.DirEntry[str], start: Path) -> bool:
    if entry.is_symlink():
        # A link within the tree adds nothing but a second name, and one to a folder above it is a loop.
        target, top = Path(os.path.realpath(entry)), Path(os.path.realpath(start))
        if target.is_relative_to(top) or top.is_relative_to(target):
            return False
    return entry.name not in _NEVER_ENTERED and not os.path.exists(os.path.join(entry, "pyvenv.cfg"))
