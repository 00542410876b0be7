"""The kinds of file. Other code asks a file's `Format` what to do, never what kind the file is."""

from __future__ import annotations

import os
from importlib import import_module

from doccheck.formats.base import Format, Search

__all__ = ["FORMATS", "Format", "Search", "format_of", "is_supported"]

# Each of these modules lists its formats in `FORMATS`.
_MODULES = ("python", "cython", "cpp", "markdown", "rest", "notebook")
FORMATS: list[Format] = [
    kind for name in _MODULES for kind in import_module(f"{__name__}.{name}").FORMATS
]
_BY_SUFFIX = {
    suffix: kind
    for kind in FORMATS
    for suffix in (*kind.suffixes, *kind.named_suffixes, *kind.listed_suffixes)
}


def format_of(path: str | os.PathLike[str]) -> Format:
    """A file with an unknown suffix is read as a text file is."""
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower(), _BY_SUFFIX[".txt"])


def is_supported(path: str | os.PathLike[str]) -> bool:
    return os.path.splitext(path)[1].lower() in _BY_SUFFIX
