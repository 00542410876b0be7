"""Parses Python with the standard library."""

from __future__ import annotations

import ast
import warnings

from doccheck.model import SourceFile

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def parse_python(code: str) -> ast.Module:
    """`ast.parse` without its warnings, and with every refusal as a SyntaxError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(code)
    except (RecursionError, MemoryError):
        raise SyntaxError("the code is nested too deeply for Python's parser") from None
    except ValueError as error:
        raise SyntaxError(str(error)) from None


def is_python(code: str) -> bool:
    try:
        parse_python(code + "\n")
    except SyntaxError:
        return False
    return True


def node_offset(source: SourceFile, line: int, column: int) -> int:
    """The offset of a syntax tree position, whose column counts UTF-8 bytes."""
    start = source.line_starts[line - 1]
    head = source.text[start : start + column]
    return start + (column if head.isascii() else len(head.encode()[:column].decode()))
