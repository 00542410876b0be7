"""The folders that an example works in, and the project's files that are copied there."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from doccheck.collect.discover import pattern_rule
from doccheck.config import Settings
from doccheck.errors import UsageError
from doccheck.run.cleaner import remove_folder
from doccheck.state import cache

# Each path below a folder. A file has its size and the time of its last change, a folder None.
Listing = dict[str, tuple[int, int] | None]
_NEVER_DATA = (".git", cache.FOLDER, "__pycache__")


class Folders(NamedTuple):
    """A worker's working folder and its TMPDIR."""

    work: str
    temporary: str

    @classmethod
    def at(cls, stem: str) -> Folders:
        return cls(stem, f"{stem}.tmp")

    def restored(self, saved: Folders) -> Folders:
        """The same folders, which now hold a fresh copy of the saved ones."""
        for folder, original in zip(self, saved, strict=True):
            remove_folder(folder)
            shutil.copytree(original, folder, symlinks=True)
        return self


def listing(*folders: str) -> Listing:
    """What the folders hold. Two listings differ if anything was written in between."""
    found: Listing = {}
    for folder in folders:
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    found[entry.path] = None
                    found.update(listing(entry.path))
                else:
                    status = entry.stat(follow_symlinks=False)
                    found[entry.path] = status.st_size, status.st_mtime_ns
    return found


def tidy(folders: Folders, before: Listing) -> bool:
    """Removes what is new in the folders, and says whether they are then as they were before."""
    for path, file in listing(*folders).items():
        if path in before:
            continue
        if file is None:
            remove_folder(path)
        else:
            with contextlib.suppress(OSError):
                os.unlink(path)
    return listing(*folders) == before


def data_files(settings: Settings) -> list[str]:
    """The files that the `data-files` setting names, relative to the project's root."""
    if not settings.data_files:
        return []
    root = os.path.abspath(settings.root)
    is_named = pattern_rule(settings.root, settings.data_files)

    def files_in(folder: str, above: frozenset[str]) -> Iterator[str]:
        real = os.path.realpath(folder)
        if real in above or (above and os.path.exists(os.path.join(folder, "pyvenv.cfg"))):
            return  # It is a link that leads in a circle, or a virtual environment.
        _, subfolders, names = next(os.walk(folder), ("", [], []))
        for name in names:
            if is_named(path := os.path.join(folder, name)) and os.path.isfile(path):
                yield os.path.relpath(path, root)
        for name in subfolders:
            path = os.path.join(folder, name)
            if name not in _NEVER_DATA and (is_named(path + os.sep) or not os.path.islink(path)):
                yield from files_in(path, above | {real})

    return sorted(files_in(root, frozenset()))


def copy_data_files(names: Sequence[str], root: Path, folder: str) -> None:
    """A link is copied as its content, so that no example can write to the project through it."""
    for name in names:
        copy = os.path.join(folder, name)
        try:
            os.makedirs(os.path.dirname(copy), exist_ok=True)
            shutil.copy2(root / name, copy)
        except OSError as error:
            raise UsageError(f"data-files: {name} cannot be copied: {error.strerror}") from None
