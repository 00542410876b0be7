"""Public API that has no example."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator

from doccheck.lint.file import CheckedFile
from doccheck.lint.namespace import ANY, declared_exports
from doccheck.lint.rule import rule
from doccheck.model import Finding, Span
from doccheck.syntax.parsing import Definition, dotted, module_level, node_offset

_NOT_API = re.compile(r"_(?!_init__$).*|tests?|test_.*|.*_test|conftest|setup")
_EXEMPT = re.compile(
    r"overload|override|abstractmethod|(?:cached_)?property|setter|deleter|deprecated"
)


@rule(
    bad='''
    | def double(number):
    |     """Twice the number."""
    |     return 2 * number
    ''',
    good='''
    | def double(number):
    |     """Twice the number.
    |
    |     Example:
    |         >>> double(21)
    |         42
    |     """
    |     return 2 * number
    ''',
    default=False,
)
def missing_example(file: CheckedFile) -> Iterator[Finding]:
    """A public function, class or method has no example.

    Public means listed in `__all__` or, without one, named without a leading underscore in a module
    that is neither private nor a test. An example in the docstring of a class, or of its
    `__init__`, covers its methods. Properties, overloads, overrides and abstract or deprecated
    functions need none.
    """
    if any(map(_NOT_API.fullmatch, file.parsed.module.name.split("."))):
        return
    exports = declared_exports(file.tree)
    shown = {
        parsed.docstring.name
        for parsed in file.docstrings
        if parsed.examples or file.promptless[parsed]
    }
    for node in _public(module_level(file.tree)):
        is_exported = exports is None or ANY in exports or node.name in exports
        if not is_exported or {node.name, f"{node.name}.__init__", f"{node.name}.__new__"} & shown:
            continue
        body = node.body if isinstance(node, ast.ClassDef) else []
        methods = {f"{node.name}.{method.name}": method for method in _public(body)}
        # A class that shows none of its methods is reported once, as a whole.
        lacking = methods if methods.keys() & shown else {node.name: node}
        yield from (_finding(file, name, lacking[name]) for name in lacking if name not in shown)


def _public(nodes: Iterable[ast.AST]) -> Iterator[Definition]:
    for node in nodes:
        if isinstance(node, Definition) and not node.name.startswith("_"):
            decorators = (dotted(getattr(item, "func", item)) for item in node.decorator_list)
            if not any(_EXEMPT.fullmatch(name.rpartition(".")[2]) for name in decorators):
                yield node


def _finding(file: CheckedFile, name: str, node: Definition) -> Finding:
    line = node_offset(file.source, node.lineno, node.col_offset)
    keyword = re.compile(r"(?:def|class)[\s\\]+").search(file.source.text, line)
    start = keyword.end() if keyword else line
    span, help = Span(start, start + len(node.name)), "add an `Example:` section to its docstring"
    return Finding(span, f"`{name}` has no example", help, owner=name)
