"""Digests of the parts of a Python file, which tell what an edit has changed."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from doccheck.state.cache import digest

_Function = ast.FunctionDef | ast.AsyncFunctionDef
# An example reaches from its first prompt to the next blank line.
_EXAMPLE = re.compile(r"^[ \t]*>>>.*(?:\n.*\S.*)*", re.MULTILINE)


class Change(IntEnum):
    """How much has changed. Each includes those above it."""

    NONE = 0
    TEXT = 1  # Comments, layout, the examples in docstrings, and code that does not concern us.
    PROSE = 2  # The rest of the docstrings.
    CODE = 3


class Fingerprint(NamedTuple):
    """The digests of one version of a file.

    Attributes:
        outside: All code outside the bodies of functions. Where two versions agree in it, their
            bodies correspond in order.
        bodies: For each function that is not inside another: its first line, which is that of its
            first decorator, its last line, and the digest of its body.
    """

    outside: str
    prose: str
    bodies: list[tuple[int, int, str]]

    def change_to(self, new: Fingerprint, line: int | None = None) -> Change:
        """How `new` differs for code that has run the function at `line` of this version.

        Line 0 stands for the import alone, and None for all functions.
        """
        if self.outside != new.outside:
            return Change.CODE
        for (first, last, was), (_, _, now) in zip(self.bodies, new.bodies, strict=True):
            if was != now and (line is None or first <= line <= last):
                return Change.CODE
        return Change.TEXT if self.prose == new.prose else Change.PROSE


def fingerprint(data: bytes | str, version: tuple[int, int] | None = None) -> Fingerprint | None:
    r"""None if the file does not compile, or has syntax that is newer than `version`.

    Example:
        >>> old = fingerprint(b"def f(): return 1")
        >>> new = fingerprint(b"def f():\n    'Doc.'\n    return 2")
        >>> old.change_to(new, line=0).name, old.change_to(new, line=1).name
        ('PROSE', 'CODE')
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(data, feature_version=version)
            # A stray `break` parses, but stops the import even if its function never runs.
            compile(tree, "", "exec", dont_inherit=True)
        docstrings = _take_docstrings(tree)
        # A file that names `__doc__` may use whole docstrings as data, their examples too.
        if "__doc__" not in (data if isinstance(data, str) else data.decode("latin-1")):
            docstrings = [" ".join(_EXAMPLE.sub("", text).split()) for text in docstrings]
        bodies = [_take_body(function) for function in list(_functions(tree))]
        return Fingerprint(digest(ast.dump(tree)), digest(docstrings), bodies)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _statements(node: ast.AST) -> list[ast.AST]:
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr)]


def _take_docstrings(node: ast.AST) -> list[str]:
    """Removes the docstrings from a tree, and returns each behind the name of its owner."""
    docstrings = []
    for child in _statements(node):
        match child:
            case ast.Expr(ast.Constant(str(text))) if child in getattr(node, "body", ()):
                docstrings.append(f"{getattr(node, 'name', '')}\n{text}")
                vars(node)["body"].remove(child)
            case _:
                docstrings += _take_docstrings(child)
    return docstrings


def _functions(node: ast.AST) -> Iterator[_Function]:
    for child in _statements(node):
        if isinstance(child, _Function):
            yield child
        else:
            yield from _functions(child)


def _take_body(function: _Function) -> tuple[int, int, str]:
    """Leaves in the tree only whether the function yields, since then a call runs none of it."""
    first = min(node.lineno for node in (function, *function.decorator_list))
    code = "\n".join(map(ast.dump, function.body))
    is_generator = "Yield" in code and any(map(_yields, function.body))
    function.body = [ast.Pass()] if is_generator else []
    return first, function.end_lineno or first, digest(code)


def _yields(node: ast.AST) -> bool:
    if isinstance(node, _Function | ast.Lambda):
        return False
    is_yield = isinstance(node, ast.Yield | ast.YieldFrom)
    return is_yield or any(map(_yields, ast.iter_child_nodes(node)))
