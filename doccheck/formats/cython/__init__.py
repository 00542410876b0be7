"""Cython. Its examples see the compiled module, which the project has to build."""

from __future__ import annotations

import os
import re
from pathlib import Path

from doccheck.config import Settings
from doccheck.formats.base import Contents, Search
from doccheck.formats.blocks import markup_of
from doccheck.formats.embedded import CHANGES_PROGRAM, text_around_docstrings
from doccheck.formats.python import Python
from doccheck.formats.python.docstrings import find_docstrings
from doccheck.model import ParsedFile, SourceFile, limits

_INCLUDE = rb"""(?:^|[\r\n])[ \t]*include[ \t]*["']([^"'\r\n]+)"""


class Cython(Python):
    language = "Cython"
    suffixes = ()
    named_suffixes: tuple[str, ...] = (".pyx",)

    def encoding_of(self, data: bytes) -> str:
        # This directive looks like a declaration of the file's encoding, but is none.
        return super().encoding_of(data.replace(b"c_string_encoding", b""))

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        from doccheck.formats.cython.outline import Outline  # Most projects have no Cython.

        outline = Outline(source.text)
        docstrings, _ = find_docstrings(source, search, settings, outline.tree)
        return Contents(
            [(one, markup_of(one, settings)) for one in docstrings], outline.seen_from_python()
        )

    def harm(self, before: ParsedFile, after: ParsedFile, *, may_change_prose: bool) -> str | None:
        # The tree is only an outline, so the text itself is compared.
        return (
            None
            if text_around_docstrings(before) == text_around_docstrings(after)
            else CHANGES_PROGRAM
        )


class CythonDeclarations(Cython):
    """A `.pxd` file belongs to the module of its name, unless it only declares a C library."""

    named_suffixes = (".pxd",)

    def module_file(self, path: Path) -> Path | None:
        return next(filter(os.path.isfile, map(path.with_suffix, (".pyx", ".py"))), None)


class CythonInclude(Cython):
    """A `.pxi` file is part of the module that includes it. That is looked for in its folder and in the one above."""

    named_suffixes = (".pxi",)

    def module_file(self, path: Path) -> Path | None:
        modules = (file for folder in path.parents[:2] for file in sorted(folder.glob("*.pyx")))
        return next((module for module in modules if path in _included_by(module)), None)


def _included_by(module: Path) -> set[Path]:
    found, waiting = set[Path](), [module]
    while waiting:
        file = waiting.pop()
        try:
            with open(file if os.path.isfile(file) else os.devnull, "rb") as stream:
                names = re.findall(_INCLUDE, stream.read(limits.FILE_BYTES))
        except OSError:
            continue
        new = {
            Path(os.path.normpath(file.parent / name.decode(errors="replace"))) for name in names
        } - found
        found |= new
        waiting += new
    return found
