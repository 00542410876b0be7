"""Python source, whose docstrings hold the examples, and type stubs and compiled modules."""

from __future__ import annotations

import ast
import os
import re
import sys
import tokenize
from pathlib import Path

from doccheck.config import Settings
from doccheck.formats.base import Contents, ProgramFormat, Search
from doccheck.formats.blocks import markup_of
from doccheck.formats.python_literals import escaped
from doccheck.formats.python_strings import find_docstrings
from doccheck.model import SourceFile
from doccheck.syntax.parsing import parse_python
from doccheck.syntax.scanner import Scanner

_UP_TO_CLOSING_QUOTES = re.compile(r".*(?:'''|\"\"\")")


class Python(ProgramFormat):
    language = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    suffixes: tuple[str, ...] = (".py",)
    named_suffixes: tuple[str, ...] = ("", ".pyw")
    is_module = True
    escape = staticmethod(escaped)

    def encoding_of(self, data: bytes) -> str:
        if b"coding" not in data[:4096]:
            return super().encoding_of(data)
        return tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        tree = parse_python(source.text)
        docstrings = find_docstrings(source, tree, search.words(settings))
        return Contents([(text, markup_of(text, settings)) for text in docstrings], tree)

    def opens_comment(self, code: str) -> bool:
        code = _UP_TO_CLOSING_QUOTES.sub("", code)
        # A line may also mention a comment, in a string or in backticks.
        return Scanner().feed(code) is not None and code.endswith("#") and not code.endswith("`#")

    def is_same_program(self, before: str, after: str) -> bool:
        """Comments may differ, so that a rule can be switched off by one."""
        if before == after:
            return True
        try:
            return ast.dump(parse_python(before)) == ast.dump(parse_python(after))
        except (SyntaxError, RecursionError):
            return False


class Stub(Python):
    """Its examples see the module that the stub describes."""

    suffixes = ()
    named_suffixes = (".pyi",)

    def module_file(self, path: Path) -> Path | None:
        source = path.with_suffix(".py")
        return source if os.path.isfile(source) else path

    def stated_name(self, path: Path) -> tuple[Path, list[str]] | None:
        """A tree of stubs, such as `numpy-stubs`, describes a package that lies elsewhere."""
        top = None
        for folder in path.parents:
            if os.path.isfile(folder / "__init__.py"):
                return None
            has_init = os.path.isfile(folder / "__init__.pyi")
            if folder.name.endswith("-stubs") and folder.name.removesuffix("-stubs").isidentifier():
                # A project is often named like the package of stubs in it.
                is_project = os.path.isfile(folder / "pyproject.toml") and not has_init
                top = top if is_project else folder
                break
            if not (folder.name.isidentifier() and has_init):
                break
            top = folder
        if top is None:
            return None
        return top.parent, [top.name.removesuffix("-stubs"), *path.parent.relative_to(top).parts]


class Extension(Python):
    suffixes = (".so", ".pyd")
    named_suffixes = ()
    has_text = False


FORMATS = (Python(), Stub(), Extension())
