"""Reads values from a Python file of settings, which is never run."""

from __future__ import annotations

import ast
import operator
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from doccheck.adoption.draft import Draft
from doccheck.collect.source import UnreadableError, decode, read_bytes
from doccheck.model.dialect import FLAGS
from doccheck.syntax.parsing import parse_python

_OPERATORS = {ast.Add: operator.add, ast.BitOr: operator.or_}
_CALLS: dict[str, Any] = {
    "set": list,
    "list": list,
    "tuple": list,
    "frozenset": list,
    "dedent": textwrap.dedent,
}


class NotLiteralError(Exception):
    """Only running the file would give the value."""


def tree_of(file: Path, draft: Draft, *words: str) -> ast.Module | None:
    """None if the file has none of these words, or cannot be read, which the draft then says."""
    try:
        source = decode(file, read_bytes(file))
        return parse_python(source.text) if any(word in source.text for word in words) else None
    except UnreadableError as error:
        draft.leave(draft.place(file), str(error))
    except SyntaxError as error:
        draft.leave(draft.place(file, error.lineno or 1), f"not valid Python: {error.msg}")
    return None


def statements(
    body: list[ast.stmt], is_conditional: bool = False
) -> Iterator[tuple[ast.stmt, bool]]:
    """The statements that run on import, each with whether it stands under an `if`."""
    for node in body:
        if isinstance(node, ast.If):
            yield from statements([*node.body, *node.orelse], True)
        elif isinstance(node, ast.Try):
            yield from statements([*node.body, *node.orelse], is_conditional)
        else:
            yield node, is_conditional


def assignment(node: ast.stmt) -> tuple[str, ast.expr, bool] | None:
    """The target and the value of an assignment or of a call such as `append`, and whether it adds to the target."""
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]), node.value, False
    if isinstance(node, ast.AnnAssign | ast.AugAssign) and node.value:
        is_added = isinstance(node, ast.AugAssign)
        if not isinstance(node, ast.AugAssign) or type(node.op) in _OPERATORS:
            return ast.unparse(node.target), node.value, is_added
        return ast.unparse(node.target), ast.Yield(), False  # Any node that is no literal will do.
    call = node.value if isinstance(node, ast.Expr) else None
    if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) and len(call.args) == 1:
        if call.func.attr in ("add", "append"):
            return ast.unparse(call.func.value), ast.List(call.args), True
        if call.func.attr in ("extend", "update"):
            return ast.unparse(call.func.value), call.args[0], True
    return None


def literal(node: ast.expr, known: dict[str, Any] | None = None) -> Any:
    """Sets and tuples come as lists, and doctest's flags as a list of their names. `known` holds earlier values.

    Example:
        >>> literal(ast.parse("doctest.ELLIPSIS | NUMBER", mode="eval").body)
        ['ELLIPSIS', 'NUMBER']
    """
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return [literal(item, known) for item in node.elts]
    if isinstance(node, ast.Name) and known and node.id in known:
        return known[node.id]
    name = (
        node.attr
        if isinstance(node, ast.Attribute)
        else node.id
        if isinstance(node, ast.Name)
        else ""
    )
    if name in FLAGS:
        return [name]
    try:
        if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
            left, right = literal(node.left, known), literal(node.right, known)
            return (
                left + right if isinstance(left, list) else _OPERATORS[type(node.op)](left, right)
            )
        if isinstance(node, ast.Call) and not node.keywords:
            function = _CALLS[ast.unparse(node.func).rpartition(".")[2]]
            return function(*(literal(argument, known) for argument in node.args))
        return ast.literal_eval(node)
    except (KeyError, TypeError, ValueError):
        raise NotLiteralError from None


def strings(value: object) -> list[str]:
    """Raises NotLiteralError unless the value is a list of strings, or a table that has them as keys."""
    if not isinstance(value, list | dict) or not all(isinstance(item, str) for item in value):
        raise NotLiteralError
    return list(value)
