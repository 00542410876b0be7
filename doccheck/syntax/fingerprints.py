"""Tells which parts of a Python file an edit has changed. Docstrings, comments and layout do not count."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Iterator
from typing import NamedTuple

_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Body(NamedTuple):
    """A function that is not inside another. Its lines begin at its first decorator."""

    lines: range
    code: str


class Fingerprint(NamedTuple):
    """`outside` stands for all that runs on import. Where two files agree in it, their bodies correspond in order."""

    outside: str
    bodies: tuple[Body, ...]

    @property
    def code(self) -> tuple[str, ...]:
        return self.outside, *(body.code for body in self.bodies)


def fingerprint(data: bytes | str, version: tuple[int, int] | None = None) -> Fingerprint | None:
    r"""None if the file does not compile, or has syntax that is newer than `version`.

    Example:
        >>> old, new = fingerprint(b"def f(): return 1"), fingerprint(b"def f():\n    'Doc.'\n    return 2")
        >>> old.outside == new.outside, old.code == new.code
        (True, False)
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(data, feature_version=version)
            # A fault such as a stray `break` stops the import although its function is never called.
            compile(tree, "", "exec", dont_inherit=True)
        _drop_docstrings(tree)
        bodies = tuple(map(_take_body, list(_functions(tree))))
        return Fingerprint(ast.dump(tree), bodies)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _drop_docstrings(tree: ast.Module) -> None:
    for node in ast.walk(tree):
        if isinstance(body := getattr(node, "body", None), list):
            body[:] = [statement for statement in body if not _is_docstring(statement)]


def _is_docstring(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Expr)
        and isinstance(node.value, ast.Constant)
        and isinstance(node.value.value, str)
    )


def _functions(node: ast.AST) -> Iterator[_Function]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, _Function):
            yield child
        elif not isinstance(child, ast.expr):
            yield from _functions(child)


def _take_body(function: _Function) -> Body:
    """Leaves in the tree only whether the function yields: a call to such a function does not run its body."""
    first = min(node.lineno for node in (function, *function.decorator_list))
    body = Body(
        range(first, (function.end_lineno or first) + 1), "\n".join(map(ast.dump, function.body))
    )
    function.body = [ast.Pass()] if any(map(_yields, function.body)) else []
    return body


def _yields(node: ast.AST) -> bool:
    if isinstance(node, _Function | ast.Lambda):
        return False
    return isinstance(node, ast.Yield | ast.YieldFrom) or any(
        map(_yields, ast.iter_child_nodes(node))
    )
