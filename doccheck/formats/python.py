"""Python source, whose docstrings hold the examples, and type stubs and compiled modules."""

import ast
import os
import re
import sys
import tokenize
from pathlib import Path

from doccheck.config import Settings
from doccheck.formats.base import Contents, Search, spelled
from doccheck.formats.blocks import markup_of
from doccheck.formats.program import ProgramFormat
from doccheck.formats.python_strings import TEMPLATE_MARKS, find_docstrings
from doccheck.model import CannotEditError, Literal, SourceFile, Span
from doccheck.syntax.parsing import parse_python
from doccheck.syntax.scanner import Scanner

_UP_TO_CLOSING_QUOTES = re.compile(r".*(?:'''|\"\"\")")


class Python(ProgramFormat):
    language = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    suffixes: tuple[str, ...] = (".py",)
    named_suffixes: tuple[str, ...] = ("", ".pyw")
    is_module = True

    def encoding_of(self, data: bytes) -> str:
        if b"coding" not in data[:4096]:
            return super().encoding_of(data)
        return tokenize.detect_encoding(iter(data.splitlines(keepends=True)).__next__)[0]

    def read(self, source: SourceFile, search: Search, settings: Settings) -> Contents:
        tree = parse_python(source.text)
        docstrings = find_docstrings(source, tree, search.words(settings))
        return Contents([(text, markup_of(text, settings)) for text in docstrings], tree)

    def escape(self, value: str, literal: Literal, source: SourceFile, span: Span) -> str:
        r"""The text that makes the part of a literal at these file offsets read `value`.

        Example:
            >>> literal = Literal(Span(2, 5), "f", "'", "{")
            >>> source = SourceFile(Path(), "f'old'")
            >>> print(Python().escape("{it's}\n", literal, source, literal.body))
            {{it\'s}}\n
        """
        text = value if literal.raw else value.replace("\\", "\\\\")
        text = spelled(text, source, without_escapes="a raw string" if literal.raw else "")
        for mark in TEMPLATE_MARKS[literal.template]:
            text = text.replace(mark, mark * 2)
        text = _with_quotes_escaped(text, literal, source, span)
        last_backslashes = len(text) - len(text.rstrip("\\"))
        if literal.raw and span.end == literal.body.end and last_backslashes % 2:
            raise CannotEditError("a raw string cannot end in a backslash")
        if len(literal.quote) == 3:
            return text.replace("\n", source.line_end(span.start))
        if literal.raw and "\n" in text:
            raise CannotEditError("a raw string in single quotes cannot hold a line break")
        return text.replace("\n", "\\n")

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
        packages: list[str] = []
        for folder in path.parents:
            if os.path.isfile(folder / "__init__.py"):
                return None
            name = folder.name.removesuffix("-stubs")
            # A project is often named like the package of stubs in it.
            is_tree = name != folder.name and not os.path.isfile(folder / "pyproject.toml")
            if not (name.isidentifier() and (is_tree or os.path.isfile(folder / "__init__.pyi"))):
                break
            packages.insert(0, name)
            if name != folder.name:
                break
        return (path.parents[len(packages)], packages) if packages else None


class Extension(Python):
    suffixes = (".so", ".pyd")
    named_suffixes = ()
    has_text = False


FORMATS = (Python(), Stub(), Extension())


def _with_quotes_escaped(text: str, literal: Literal, source: SourceFile, span: Span) -> str:
    quote = literal.quote[0]
    after_quote = span.start > literal.body.start and source.text[span.start - 1] == quote
    before_quote = source.text[span.end] == quote

    def escape(run: re.Match[str]) -> str:
        touches = (after_quote and run.start() == 0) or (before_quote and run.end() == len(text))
        if len(run[0]) < len(literal.quote) and not touches:
            return run[0]
        if literal.raw:
            raise CannotEditError(
                f"the text holds quotes that would end this raw string ({literal.quote})"
            )
        return f"\\{quote}" * len(run[0])

    return re.sub(f"{quote}+", escape, text)
