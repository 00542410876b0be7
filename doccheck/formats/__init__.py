"""The kinds of file. Other code asks a file's `Format` what to do, never what kind the file is."""

import os
from importlib import import_module

from doccheck.formats.base import Format, Search

__all__ = ["FORMATS", "Format", "Search", "format_of", "is_supported", "suffix_of"]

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
    return _BY_SUFFIX.get(suffix_of(path), _BY_SUFFIX[".txt"])


def is_supported(path: str | os.PathLike[str]) -> bool:
    return suffix_of(path) in _BY_SUFFIX


def suffix_of(path: str | os.PathLike[str]) -> str:
    """In lower case. A name in capitals without one, such as README, is that of a text file."""
    stem, suffix = os.path.splitext(path)
    return suffix.lower() or (".txt" if os.path.basename(stem).isupper() else "")
