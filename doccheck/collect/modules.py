"""Works out the name that a file is imported under, from the folders around it."""

import os
import re
import sys
from functools import cache
from itertools import takewhile
from pathlib import Path

from doccheck.config import Settings
from doccheck.formats import format_of
from doccheck.formats.base import head_of
from doccheck.model import Module, limits

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
INSTALL_FOLDERS = ("site-packages", "dist-packages")
_ROOT_NAMES = ("src", *INSTALL_FOLDERS)
_IMPORT = re.compile(
    rb"^[ \t]*(?:>>> +)?(?:from +(\.*)([\w.]*) +import +\(?(\w*)|import +([\w.]+))", re.MULTILINE
)
_FILES_READ_PER_PACKAGE = 40


def module_of(path: Path, settings: Settings) -> Module:
    """A file that belongs to no module, such as a page, goes by its path in the project."""
    given = Path(os.path.abspath(path))
    file = format_of(given).module_file(given)
    project = _project(given.parent, Path.cwd())
    declared = [Path(os.path.abspath(root)) for root in settings.import_roots]
    if file is None:
        base = project or given.parent
        return Module(
            given.relative_to(base).as_posix(), _existing(*declared, base / "src", base), False
        )
    top, file_format = _top_package(file.parent), format_of(file)
    if stated := file_format.stated_name(file):
        (root, packages), top = stated, file.parent
    else:
        holders = [root for root in declared if root in file.parents]
        root = max(holders) if holders else _root(file, top, project)
        packages = list(file.parent.relative_to(root).parts)
    stem = file.stem if file_format.has_text else file.name.partition(".")[0]
    parts = [*packages, *([] if stem == "__init__" else [stem])]
    # A loose file may import its neighbours as a script would, and any file the project's code.
    others = [*([] if top else [file.parent]), *([project / "src", project] if project else [])]
    return Module(
        ".".join(parts) or stem,
        _existing(root, *declared, *([] if root.name in INSTALL_FOLDERS else others)),
    )


def forget_folders() -> None:
    """Drops what is remembered about folders, which may change between two calls in one process."""
    for function in (_project, _top_package, _package_root, _existing):
        function.cache_clear()


@cache
def _existing(*folders: Path) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(folder) for folder in folders if os.path.isdir(folder)))


def _is_package(folder: Path) -> bool:
    return folder.name.isidentifier() and os.path.isfile(folder / "__init__.py")


def _is_project(folder: Path) -> bool:
    return any(os.path.exists(folder / name) for name in _PROJECT_FILES)


@cache
def _project(folder: Path, cwd: Path) -> Path | None:
    """The nearest project folder above, or else the working folder if that is above."""
    folders = [folder for folder in (folder, *folder.parents) if not _is_package(folder)]
    return next(filter(_is_project, folders), cwd if cwd in folders else None)


@cache
def _top_package(folder: Path) -> Path | None:
    """The outermost regular package around `folder`. Plain folders may lie between."""
    top = None
    for candidate in (folder, *folder.parents):
        if _is_package(candidate):
            top = candidate
        elif (
            not candidate.name.isidentifier()
            or candidate.name in _ROOT_NAMES
            or _is_project(candidate)
        ):
            break
    return top


def _candidates(folder: Path, project: Path | None) -> list[Path]:
    """`folder` and those above it that could be the import root, nearest first."""
    namespaces = takewhile(
        lambda above: above != project and above.name.isidentifier() and not _is_import_root(above),
        (folder, *folder.parents),
    )
    return [folder, *(namespace.parent for namespace in namespaces)]


def _is_import_root(folder: Path) -> bool:
    # The first entry only says how doccheck itself was started.
    return folder.name in _ROOT_NAMES or str(folder) in sys.path[1:]


def _root(file: Path, top: Path | None, project: Path | None) -> Path:
    if top:
        return _package_root(top, project)
    candidates = _candidates(file.parent, project)
    outermost = candidates[-1]
    if outermost.name in _ROOT_NAMES:
        return outermost
    shown = _root_shown_by_imports([file], file.parent / file.stem, candidates)
    first = file.relative_to(outermost).parts[0]
    is_root = outermost == project or _is_import_root(outermost)
    if is_root and first not in sys.stdlib_module_names and (shown is None or shown[1]):
        return outermost
    return shown[0] if shown else file.parent


@cache
def _package_root(top: Path, project: Path | None) -> Path:
    """Folders above a package are a namespace only under `src`, or where its imports say so."""
    candidates = _candidates(top.parent, project)
    if len(candidates) == 1 or candidates[-1].name in _ROOT_NAMES:
        return candidates[-1]
    files = sorted(top.glob("*.py"))[:_FILES_READ_PER_PACKAGE]
    shown = _root_shown_by_imports(files, top, candidates)
    return shown[0] if shown else top.parent


def _root_shown_by_imports(
    files: list[Path], own: Path, candidates: list[Path]
) -> tuple[Path, bool] | None:
    """The root that imports of `own` or its neighbours need, and whether a higher one would do."""
    named: set[str] = set()  # What is imported by its full name, with a dot at the end.
    climbs = 0  # How many folders the relative imports go up.
    for file in files:
        for dots, package, member, plain in _IMPORT.findall(head_of(file, limits.MIB)):
            if dots:
                climbs = max(climbs, len(dots) - (own in file.parents))
            else:
                named.add(f"{(plain or package + b'.' + member).decode()}.")
    for root in reversed(candidates[1:]):
        prefix = ".".join(own.parent.relative_to(root).parts)
        if any(
            name.startswith(f"{prefix}.{own.name}." if own.is_dir() else f"{prefix}.")
            for name in named
        ):
            return root, False
    if climbs:
        return candidates[min(climbs, len(candidates) - 1)], True
    imports_itself = any(name.startswith(f"{own.name}.") for name in named)
    return (candidates[0], False) if imports_itself else None
