"""Checks that a rewrite has changed nothing in a Python file but its docstrings."""

from __future__ import annotations

import ast
from bisect import bisect_right

from doccheck.model import ParsedFile, Span
from doccheck.syntax.parsing import node_offset


def is_same_program(before: ParsedFile, after: ParsedFile) -> bool:
    documentation = (
        parsed.docstring for parsed in before.docstrings if parsed.docstring.is_documentation
    )
    bodies = sorted(literal.body for docstring in documentation for literal in docstring.literals)

    def documents(node: ast.Constant) -> bool:
        start = node_offset(before.source, node.lineno, node.col_offset)
        end = node_offset(before.source, node.end_lineno or node.lineno, node.end_col_offset or 0)
        at = bisect_right(bodies, Span(end, end))
        return at > 0 and start <= bodies[at - 1].end

    # This uses a stack of its own, because generated code can nest deeper than Python's call stack.
    pairs: list[tuple[object, object]] = [(before.tree, after.tree)]
    while pairs:
        old, new = pairs.pop()
        if type(old) is not type(new):
            return False
        if (
            isinstance(old, ast.Constant)
            and isinstance(new, ast.Constant)
            and isinstance(old.value, str)
        ):
            if old.value != new.value and not (isinstance(new.value, str) and documents(old)):
                return False
        elif isinstance(old, ast.AST):
            pairs += [(getattr(old, name, None), getattr(new, name, None)) for name in old._fields]
        elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            pairs += zip(old, new, strict=True)
        elif old != new:
            return False
    return before.tree is not None
