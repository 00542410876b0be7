"""What the names in a syntax tree stand for."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator, Mapping

from doccheck.syntax.parsing import Definition, parse_python

_NEVER_ON_IMPORT = re.compile(r"""(?:\w+\.)?TYPE_CHECKING|__name__ == '__main__'""")
_BIND_NOTHING = ast.Lambda | ast.comprehension | ast.Name | ast.Constant | ast.Dict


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
            for alias in node.names:
                names[bound_name(alias)] = alias.name if alias.asname else bound_name(alias)
        elif isinstance(node, ast.ImportFrom):
            package = "." * node.level + (node.module or "")
            names.update({bound_name(alias): f"{package}.{alias.name}" for alias in node.names})
    return names


def dotted(node: ast.AST, imports: Mapping[str, str] | None = None) -> str:
    """The dotted name that `node` spells, with an imported first part written out.

    It starts with a dot if the first part is no name.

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
    """The nodes that an import runs in the module's own scope, in order."""
    stack: list[ast.AST] = [*reversed(tree.body)]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, ast.If) and _is_false_on_import(node.test):
            stack += reversed(node.orelse)
        elif not isinstance(node, Definition | _BIND_NOTHING | ast.Import | ast.ImportFrom):
            stack += reversed([*ast.iter_child_nodes(node)])


def _is_false_on_import(test: ast.expr) -> bool:
    is_short = isinstance(test, ast.Name | ast.Attribute | ast.Compare)
    return is_short and bool(_NEVER_ON_IMPORT.fullmatch(ast.unparse(test)))


def undefined_names(code: str) -> list[ast.Name]:
    """Each use of a name that the code has not bound by then, in order, as pyflakes finds them.

    A name that may come from a star import counts too.

    Example:
        >>> [(name.id, name.lineno) for name in undefined_names("a = 1\\nb = a + b")]
        [('b', 2)]
    """
    from pyflakes import checker, messages  # Most files never need it.

    try:
        found = checker.Checker(parse_python(f"{code}\n"), withDoctest=False).messages
    except (RecursionError, SyntaxError):
        return []
    names = []
    for message in sorted(found, key=lambda message: (message.lineno, message.col)):
        if isinstance(message, messages.UndefinedName | messages.ImportStarUsage):
            name, line, start = message.message_args[0], message.lineno, message.col
            end = start + len(name.encode())
            names.append(
                ast.Name(name, lineno=line, end_lineno=line, col_offset=start, end_col_offset=end)
            )
    return names
