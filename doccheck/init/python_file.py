"""Reads the values and calls in a Python file that sets a runner up. The file is never run."""

import ast
import os
import re
import textwrap
from collections.abc import Iterator
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from doccheck.model import FLAGS
from doccheck.syntax.parsing import Function, dotted, imported_names, last_name, nodes_in

_PATH_METHODS = ("absolute", "joinpath", "resolve")
# The functions and methods that are safe to apply here, by the last part of their name.
_FUNCTIONS: dict[str, Any] = {
    **dict.fromkeys(("set", "list", "tuple", "frozenset"), list),
    **dict.fromkeys(("abspath", "realpath", "fspath", "str"), os.fspath),
    **dict.fromkeys(("Path", *_PATH_METHODS), Path),
    "dirname": os.path.dirname,
    "join": os.path.join,
    "dedent": textwrap.dedent,
}


class UnknownValueError(Exception):
    """Only running the file would give the value."""


class Assignment(NamedTuple):
    """An assignment or a call such as `append`. `conditions` counts the `if`s around it."""

    target: ast.expr
    value: ast.expr
    adds: bool
    conditions: int


class PythonFile:
    """`name` is its path as the user is shown it."""

    def __init__(self, path: Path, name: str, tree: ast.Module) -> None:
        self.path, self.name, self.tree = path, name, tree
        self.imports = imported_names(ast.walk(tree))
        self.functions = {node.name: node for node in ast.walk(tree) if isinstance(node, Function)}
        self._calls = sorted(nodes_in(tree, ast.Call), key=attrgetter("lineno", "col_offset"))
        #: The module's variables whose value is known, and the last place that sets each variable.
        self.values: dict[str, Any] = {"__file__": str(path)}
        self.places: dict[str, str] = {}
        for target, value, adds, conditions in self.assignments():
            variable = ast.unparse(target)
            self.places[variable] = self.place(target)
            try:
                new = self.value(value, conditions)
                self.values[variable] = self.values[variable] + new if adds else new
            except (UnknownValueError, KeyError, TypeError):
                self.values.pop(variable, None)

    def place(self, node: ast.AST) -> str:
        node = node.context_expr if isinstance(node, ast.withitem) else node
        return f"{self.name}:{getattr(node, 'lineno', 1)}"

    def calls(self, pattern: str) -> list[ast.Call]:
        """In the order of the file, the calls of what has a full dotted name that matches."""
        return [call for call in self._calls if re.fullmatch(pattern, self.called(call))]

    def called(self, call: ast.Call) -> str:
        return dotted(call.func, self.imports)

    def assignments(self, *, in_functions: bool = False) -> Iterator[Assignment]:
        for node, conditions in statements(self.tree.body, in_functions=in_functions):
            match node:
                case ast.Assign([target, *_], value) | ast.AnnAssign(
                    target, _, ast.expr() as value
                ):
                    yield Assignment(target, value, False, conditions)
                case ast.AugAssign(target, ast.Add() | ast.BitOr(), value):
                    yield Assignment(target, value, True, conditions)
                case ast.AugAssign(target, how, value):
                    yield Assignment(target, ast.BinOp(target, how, value), False, conditions)
                case ast.Expr(ast.Call(ast.Attribute(target, "add" | "append"), [value])):
                    yield Assignment(target, ast.List([value]), True, conditions)
                case ast.Expr(ast.Call(ast.Attribute(target, "extend" | "update"), [value])):
                    yield Assignment(target, value, True, conditions)

    def value(self, node: ast.expr, conditions: int = 0) -> Any:
        """Sets and tuples come as lists, and doctest's flags as a list of their names.

        Args:
            conditions: The number of `if`s around it. Under any, the value is not known.
        """
        if conditions:
            raise UnknownValueError
        try:
            return self._value(node)
        except (LookupError, TypeError, ValueError):
            raise UnknownValueError from None

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return [value for item in items for value in self._unpacked(item)]
            case ast.Name(name) if name in self.values:
                return self.values[name]
            case ast.Name(name) | ast.Attribute(_, name) if name in FLAGS:
                return [name]
            case ast.Attribute(path, "parent"):
                return Path(self._value(path)).parent
            case ast.Subscript(ast.Attribute(path, "parents"), index):
                return Path(self._value(path)).parents[self._value(index)]
            case ast.BinOp(left, ast.Div(), right):
                return Path(self._value(left), self._value(right))
            case ast.BinOp(left, ast.Add() | ast.BitOr(), right):  # Flags are lists.
                return self._value(left) + self._value(right)
            case ast.Call(function, arguments, []):
                name = last_name(function)
                if isinstance(function, ast.Attribute) and name in _PATH_METHODS:
                    arguments = [function.value, *arguments]
                return _FUNCTIONS[name](*map(self._value, arguments))
        return ast.literal_eval(node)

    def _unpacked(self, item: ast.expr) -> list[Any]:
        return [*self._value(item.value)] if isinstance(item, ast.Starred) else [self._value(item)]


def statements(
    body: list[ast.stmt], conditions: int = 0, *, in_functions: bool = False
) -> Iterator[tuple[ast.stmt, int]]:
    """The statements that running a file reaches, each with the number of `if`s around it."""
    for node in body:
        yield node, conditions
        if isinstance(node, ast.If | ast.Try | ast.With) or (
            in_functions and isinstance(node, Function)
        ):
            is_condition = isinstance(node, ast.If) and "__main__" not in ast.unparse(node.test)
            inner = [*node.body, *getattr(node, "orelse", ())]
            yield from statements(inner, conditions + is_condition, in_functions=in_functions)


def strings(value: object) -> list[str]:
    """Raises UnknownValueError unless the value is a list of strings, or has them as its keys."""
    if not isinstance(value, list | dict) or not all(isinstance(item, str) for item in value):
        raise UnknownValueError
    return list(value)
