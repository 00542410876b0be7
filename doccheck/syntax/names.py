"""What the names in a syntax tree stand for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping

from doccheck.syntax.parsing import Definition

_NEVER_ON_IMPORT = re.compile(r"""(?:\w+\.)?TYPE_CHECKING|__name__ == '__main__'""")
_BIND_NOTHING = (
    ast.Lambda,
    ast.comprehension,
    ast.Name,
    ast.Constant,
    ast.Dict,
    ast.Import,
    ast.ImportFrom,
)


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def imported_names(nodes: Iterable[ast.AST]) -> dict[str, str]:
    """What each name that these nodes import stands for.

    Example:
        >>> imported_names(ast.parse("import numpy as np; from os import path").body)
        {'np': 'numpy', 'path': 'os.path'}
    """
    names = {}
    for node in nodes:
        if isinstance(node, ast.Import):
            names.update(
                {
                    bound_name(alias): alias.name if alias.asname else bound_name(alias)
                    for alias in node.names
                }
            )
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (node.module or "")
            names.update({bound_name(alias): f"{package}.{alias.name}" for alias in node.names})
    return names


def dotted(node: ast.AST, imports: Mapping[str, str] | None = None) -> str:
    """The dotted name that `node` spells, with an imported first part written out. It starts with a dot if the first
    part is no name.

    Example:
        >>> dotted(ast.parse("np.random.rand").body[0].value, {"np": "numpy"})
        'numpy.random.rand'
        >>> dotted(ast.parse("make().cuda").body[0].value)
        '.cuda'
    """
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    first = node.id if isinstance(node, ast.Name) else ""
    return ".".join([imports.get(first, first) if imports else first, *reversed(parts)])


def module_level(tree: ast.Module) -> Iterator[ast.AST]:
    """The nodes that importing runs in the module's own scope, in order. Definitions are not entered."""
    stack: list[ast.AST] = [*reversed(tree.body)]
    while stack:
        node = stack.pop()
        yield node
        is_guard = isinstance(node, ast.If) and isinstance(
            node.test, ast.Name | ast.Attribute | ast.Compare
        )
        if (
            isinstance(node, ast.If)
            and is_guard
            and _NEVER_ON_IMPORT.fullmatch(ast.unparse(node.test))
        ):
            stack += reversed(node.orelse)
        elif not isinstance(node, (Definition, *_BIND_NOTHING)):
            stack += reversed([*ast.iter_child_nodes(node)])
