"""The kinds of file. Code outside this package asks a file's `Format` what to do, never what kind the file is."""

from __future__ import annotations

import os

from doccheck.formats.base import Format, Search
from doccheck.formats.cpp import Cpp
from doccheck.formats.cython import Cython, CythonDeclarations, CythonInclude
from doccheck.formats.markdown import Markdown, Mdx
from doccheck.formats.notebook import Notebook
from doccheck.formats.python import Extension, Python
from doccheck.formats.rest import ReStructuredText
from doccheck.formats.stubs import Stub

__all__ = ["FORMATS", "Format", "Search", "format_of", "is_supported"]

_TEXT = ReStructuredText()
_CYTHON = (Cython(), CythonDeclarations(), CythonInclude())
FORMATS = (Python(), Stub(), *_CYTHON, Cpp(), Markdown(), Mdx(), Notebook(), _TEXT, Extension())
_BY_SUFFIX = {
    suffix: known
    for known in FORMATS
    for suffix in (*known.suffixes, *known.named_suffixes, *known.listed_suffixes)
}


def format_of(path: str | os.PathLike[str]) -> Format:
    return _BY_SUFFIX.get(os.path.splitext(path)[1].lower(), _TEXT)


def is_supported(path: str | os.PathLike[str]) -> bool:
    return os.path.splitext(path)[1].lower() in _BY_SUFFIX
