"""Rewrites the statements of a fixture or a context manager so that they can stand alone in `setup`."""

from __future__ import annotations

import ast
import builtins
import copy
from collections.abc import Iterator
from keyword import iskeyword
from pathlib import Path

from doccheck.adoption.code import NotLiteralError, statements
from doccheck.collect.modules import module_of
from doccheck.config import Settings

NAMESPACE = "doctest_namespace"
Function = ast.FunctionDef | ast.AsyncFunctionDef


def before_yield(body: list[ast.stmt]) -> Iterator[ast.stmt | ast.withitem]:
    """What a function does before the example runs, with each context that it keeps open.

    What follows the `yield` tidies up, which an example's own process makes needless.
    """
    for node in body:
        if isinstance(node, Function) or not any(
            isinstance(part, ast.Yield) for part in ast.walk(node)
        ):
            is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
            yield from [] if is_docstring or isinstance(node, ast.Pass | ast.Return) else [node]
            continue
        if isinstance(node, ast.With | ast.Try):
            yield from (*getattr(node, "items", ()), *before_yield(node.body))
        elif not isinstance(node, ast.Expr):
            yield node
        return


class SetupWriter:
    """Rewrites the statements of one function in turn. Each comes with the definitions of the names that it reads."""

    def __init__(self, file: Path, root: Path, tree: ast.Module, fixture: Function) -> None:
        self._package = module_of(file, Settings(root=root)).name.split(".")[:-1]
        self._imports: dict[str, tuple[ast.Import | ast.ImportFrom, ast.alias]] = {}
        self._definitions: dict[str, ast.stmt] = {}
        self._defined: set[str] = set()
        self._unknown = {argument.arg for argument in fixture.args.args} | {"__file__", "__name__"}
        for node, _ in statements(tree.body):
            self._note(node)

    def lines_for(self, node: ast.stmt | ast.withitem) -> list[str]:
        """Raises NotLiteralError if the statement needs something that only pytest or the running file has."""
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._note(node)
            return []
        defined = set(self._defined)
        try:
            if isinstance(node, ast.withitem):
                return self._entered(node)
            entries = [self._entry(name, value) for name, value in _entries(node)]
            return [line for lines in entries for line in lines] if entries else self._code(node)
        except NotLiteralError:
            self._defined = defined
            self._unknown |= _names(node, ast.Store)
            raise

    @property
    def defined(self) -> list[str]:
        """The names that the lines so far leave behind."""
        return sorted(self._defined)

    def _entered(self, item: ast.withitem) -> list[str]:
        """The context is kept under a name, because it would close as soon as nothing refers to it."""
        name = f"_context_{item.context_expr.lineno}_{item.context_expr.col_offset}"
        target = f"{ast.unparse(item.optional_vars)} = " if item.optional_vars else ""
        lines = [*self._needs(item.context_expr), f"{name} = {ast.unparse(item.context_expr)}"]
        self._defined |= _names(item, ast.Store)
        return [*lines, f"{target}{name}.__enter__()"]

    def _note(self, node: ast.stmt) -> None:
        if isinstance(node, ast.Import | ast.ImportFrom):
            self._imports |= {
                alias.asname or alias.name.partition(".")[0]: (node, alias) for alias in node.names
            }
        elif isinstance(node, Function | ast.ClassDef):
            self._definitions[node.name] = node
        elif isinstance(node, ast.Assign):
            self._definitions |= dict.fromkeys(_names(node, ast.Store), node)

    def _entry(self, name: str, value: ast.expr) -> list[str]:
        if isinstance(value, ast.Name) and value.id in self._imports.keys() - self._unknown:
            node, alias = self._imports[value.id]
            if (
                alias.asname or "." not in alias.name
            ):  # `import a.b` gives the name `a`, which `as` would change.
                return [self._import(node, alias.name, name)]
        return [
            *self._needs(value),
            *([] if ast.unparse(value) == name else [f"{name} = {ast.unparse(value)}"]),
        ]

    def _code(self, node: ast.stmt) -> list[str]:
        if isinstance(node, Function | ast.ClassDef):
            self._defined.add(node.name)
        elif any(
            isinstance(part, ast.Yield | ast.YieldFrom | ast.Return | ast.Await)
            for part in ast.walk(node)
        ):
            raise NotLiteralError
        lines = [*self._needs(node), ast.unparse(node)]
        self._defined |= (
            _names(node, ast.Store) if isinstance(node, ast.Assign | ast.AnnAssign) else set()
        )
        return lines

    def _needs(self, node: ast.AST) -> list[str]:
        lines = []
        own = {part.arg for part in ast.walk(node) if isinstance(part, ast.arg)} | _names(
            node, ast.Store
        )
        own |= {
            part.asname or part.name.partition(".")[0]
            for part in ast.walk(node)
            if isinstance(part, ast.alias)
        }
        for name in sorted(_names(node, ast.Load) - own):
            if name in self._unknown:
                raise NotLiteralError
            if name in self._defined:
                continue
            self._defined.add(name)
            if name in self._imports:
                statement, alias = self._imports[name]
                lines.append(self._import(statement, alias.name, alias.asname))
            elif name in self._definitions:
                lines += self._code(self._definitions[name])
            elif not hasattr(builtins, name):
                raise NotLiteralError
        return lines

    def _import(self, node: ast.Import | ast.ImportFrom, name: str, alias: str | None) -> str:
        node = copy.copy(node)
        node.names = [ast.alias(name, None if alias == name else alias)]
        if isinstance(node, ast.ImportFrom) and node.level:
            if node.level > len(self._package):
                raise NotLiteralError
            parts = self._package[: len(self._package) - node.level + 1]
            node.module, node.level = ".".join(filter(None, [*parts, node.module])), 0
        return ast.unparse(node)


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {
        part.id
        for part in ast.walk(node)
        if isinstance(part, ast.Name) and isinstance(part.ctx, context)
    }


def _entries(node: ast.stmt) -> Iterator[tuple[str, ast.expr]]:
    """The names that a statement puts into the namespace, with their values."""
    pairs: list[tuple[object, ast.expr]] = []
    call = node.value if isinstance(node, ast.Expr) else None
    if isinstance(node, ast.Assign) and isinstance(target := node.targets[0], ast.Subscript):
        if ast.unparse(target.value) == NAMESPACE and len(node.targets) == 1:
            pairs = [(_key(target.slice), node.value)]
    elif isinstance(call, ast.Call) and ast.unparse(call.func) == f"{NAMESPACE}.update":
        pairs = [(keyword.arg, keyword.value) for keyword in call.keywords]
        for table in call.args:
            if isinstance(table, ast.Dict):
                pairs += zip(map(_key, table.keys), table.values, strict=True)
            elif (
                isinstance(table, ast.Call) and ast.unparse(table.func) == "dict" and not table.args
            ):
                pairs += [(keyword.arg, keyword.value) for keyword in table.keywords]
            else:
                raise NotLiteralError
    for name, value in pairs:
        if not (isinstance(name, str) and name.isidentifier()) or iskeyword(name):
            raise NotLiteralError
        yield name, value


def _key(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None
