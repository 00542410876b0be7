"""Parses the code of one step, and notes in the same pass which names it reads and binds."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# Code made of these alone compiles whenever it parses, so the compiler need not be asked.
_PLAIN = frozenset(
    {ast.Expr, ast.Import, ast.Subscript, ast.Slice, ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.Dict}
    | {ast.If, ast.IfExp, ast.For, ast.With, ast.withitem, ast.Assert, ast.Pass, ast.JoinedStr, ast.FormattedValue}
)
_CHILDLESS = ("ctx", "op", "ops", "type_comment")


class Snippet(NamedTuple):
    """A step's code, understood.

    Attributes:
        error: Why it does not compile. Then `body` is empty.
        reads: Every name that it may need from outside; the set errs on the large side.
        binds: The names that it leaves behind. A star import gives "*".
        unbinds: The names that it may take away.
    """

    body: tuple[ast.stmt, ...] = ()
    error: SyntaxError | None = None
    reads: frozenset[str] = frozenset()
    binds: frozenset[str] = frozenset()
    unbinds: frozenset[str] = frozenset()


# More than half of a library's statements are repeats, such as its own import.
@lru_cache(maxsize=8192)
def parse_snippet(code: str) -> Snippet:
    """Understands `code`. The result is shared, so its tree must not be changed.

    Example:
        >>> snippet = parse_snippet("total = [n * scale for n in total]")
        >>> sorted(snippet.reads), sorted(snippet.binds)
        (['scale', 'total'], ['total'])
    """
    try:
        body = compile(code, "<example>", "exec", _FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True).body
        names = _Names(body)
        if not names.plain:
            compile(code, "<example>", "exec", _FLAGS, dont_inherit=True)
    except SyntaxError as error:
        return Snippet(error=error.with_traceback(None))
    except (RecursionError, MemoryError):
        return Snippet(error=SyntaxError("the code is nested too deeply for Python's parser"))
    except ValueError as error:
        return Snippet(error=SyntaxError(str(error)))
    return Snippet(tuple(body), None, frozenset(names.reads), frozenset(names.binds), frozenset(names.unbinds))


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


class _Names:
    """One scope's names, in the order of evaluation. This is lint's hottest loop, hence the common nodes first."""

    def __init__(self, nodes: Iterable[ast.AST]) -> None:
        self.reads: set[str] = set()
        self.binds: set[str] = set()
        self.unbinds: set[str] = set()
        self.plain = True
        stack: list[Any] = [*nodes][::-1]
        while stack:
            node = stack.pop()
            kind = type(node)
            if kind is ast.Constant:
                continue
            if kind is ast.Name:
                if type(node.ctx) is ast.Store:
                    self.binds.add(node.id)
                elif node.id not in self.binds:
                    self.reads.add(node.id)
            elif kind is ast.Attribute:
                stack.append(node.value)
            elif kind is ast.Call:
                if node.keywords:
                    self.plain &= len({keyword.arg for keyword in node.keywords}) == len(node.keywords)
                    stack += [keyword.value for keyword in node.keywords]
                stack += node.args
                stack.append(node.func)
            elif kind is ast.List or kind is ast.Tuple:
                stack += node.elts
            elif kind is ast.Assign:
                stack += node.targets
                stack.append(node.value)
            elif kind is ast.alias:
                self.plain &= node.name != "*"
                self.binds.add(bound_name(node))
            else:
                self.plain &= kind in _PLAIN or (kind is ast.ImportFrom and node.module != "__future__")
                stack += self._other(node)[::-1]

    def _other(self, node: ast.AST) -> list[ast.AST]:
        """Takes note of a rarer node, and returns its children that belong to this scope."""
        children = _children(node)
        if isinstance(node, (*_FUNCTIONS, *_COMPREHENSIONS, ast.ClassDef)):
            return self._scope(node, children)
        if isinstance(node, ast.arg):
            self.binds.add(node.arg)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self.reads |= {node.target.id} - self.binds
        elif isinstance(node, ast.AnnAssign):
            return children[::-1] if node.value or not node.simple else [node.annotation]
        elif isinstance(node, ast.NamedExpr | ast.For):
            return [children[1], node.target, *children[2:]]
        elif isinstance(node, ast.Delete):
            self.unbinds.update(target.id for target in node.targets if isinstance(target, ast.Name))
        return children

    def _scope(self, node: ast.AST, children: list[ast.AST]) -> list[ast.AST]:
        if isinstance(node, ast.ClassDef):
            # Each part on its own, because a method does not see the names of its class.
            reads = {name for child in children for name in _Names([child]).reads}
        else:
            inner = _Names(children)
            reads = inner.reads - inner.binds
        self.reads |= reads - self.binds
        if name := getattr(node, "name", None):
            self.binds.add(name)
        return [node.generators[0].iter] if isinstance(node, _COMPREHENSIONS) else []


def _children(node: ast.AST) -> list[ast.AST]:
    children: list[ast.AST] = []
    for field in node._fields:
        value = None if field in _CHILDLESS else getattr(node, field, None)
        if isinstance(value, list):
            children += [item for item in value if isinstance(item, ast.AST)]
        elif isinstance(value, ast.AST):
            children.append(value)
    return children
