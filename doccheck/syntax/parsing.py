"""Parses Python with the standard library."""

from __future__ import annotations

import ast
import warnings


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
