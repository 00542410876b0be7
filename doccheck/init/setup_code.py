"""Rewrites what a fixture or a runner does before each example, so that it can stand in `setup`."""

import ast
import builtins
from collections.abc import Iterator
from importlib.util import resolve_name
from keyword import iskeyword
from types import UnionType

from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.init.python_file import PythonFile, UnknownValueError, statements
from doccheck.syntax.parsing import Definition, Function, Import, bound_name, names_in, nodes_in

# What a function does in one go: a statement, or the opening of a context.
Action = ast.stmt | ast.withitem


def before_yield(body: list[ast.stmt]) -> Iterator[Action]:
    """What a function does before the example runs, with each context that it keeps open.

    What follows the `yield` tidies up, which an example's own process makes needless.
    """
    for node in body:
        match node:
            case ast.Pass() | ast.Return() | ast.Expr(ast.Constant()):
                continue
            case _ if isinstance(node, Function) or not _holds(node, ast.Yield):
                yield node
                continue
            case ast.With() | ast.Try():
                yield from getattr(node, "items", ())
                yield from before_yield(node.body)
            case _ if not isinstance(node, ast.Expr):
                yield node
        return


def only_calls(action: Action) -> bool:
    """Whether it can be carried over without giving examples names of its own."""
    return isinstance(action, ast.Expr | ast.withitem | Import)


class SetupCode:
    """Collects actions of one file. Each comes with the definitions of the names that it reads.

    Args:
        function: The function whose actions they are, if any. Its arguments are unknown.
        namespace: The name of the dictionary whose entries become the examples' names.

    Attributes:
        lines: The code so far.
        defined: The names that those lines leave behind.
    """

    def __init__(self, file: PythonFile, function: Function | None, namespace: str = "") -> None:
        self.lines: list[str] = []
        self.defined: set[str] = set()
        self._namespace = namespace
        self._package = module_of(file.path, Settings()).name.rpartition(".")[0]
        arguments = [argument.arg for argument in function.args.args] if function else []
        self._unknown = {"__file__", "__name__", *arguments}
        self._imports: dict[str, tuple[Import, ast.alias]] = {}
        self._definitions: dict[str, Action] = {}
        for node, _ in statements(file.tree.body):
            self._note(node)

    def add(self, action: Action) -> bool:
        """Adds nothing and says so if the action needs what only the running file or pytest has."""
        count, defined = len(self.lines), set(self.defined)
        try:
            if isinstance(action, Import):
                self._note(action)
            elif entries := self._entries_in(action):
                for name, value in entries:
                    self._add_entry(name, value)
            else:
                self._add_code(action)
        except (UnknownValueError, ImportError):
            del self.lines[count:]
            self.defined = defined
            self._unknown.update(names_in(action, ast.Store))
            return False
        return True

    def _note(self, node: ast.stmt) -> None:
        if isinstance(node, Import):
            self._imports |= {bound_name(alias): (node, alias) for alias in node.names}
        elif isinstance(node, Definition):
            self._definitions[node.name] = node
        elif isinstance(node, ast.Assign | ast.With):
            for part in node.items if isinstance(node, ast.With) else [node]:
                self._definitions |= dict.fromkeys(names_in(part, ast.Store), part)

    def _entries_in(self, action: Action) -> list[tuple[object, ast.expr]]:
        """The names that an action puts into the namespace, with their values."""
        match action:
            case ast.Assign([ast.Subscript(ast.Name(self._namespace), ast.Constant(name))], value):
                return [(name, value)]
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(self._namespace), "update")) as call):
                return entries_of(ast.Call(ast.Name("dict"), call.args, call.keywords))
        return []

    def _add_entry(self, name: object, value: ast.expr) -> None:
        if not (isinstance(name, str) and name.isidentifier()) or iskeyword(name):
            raise UnknownValueError
        if isinstance(value, ast.Name) and value.id in self._imports.keys() - self._unknown:
            node, alias = self._imports[value.id]
            # `import a.b` gives the name `a`, whose meaning an `as` would change.
            if alias.asname or "." not in alias.name:
                self._add_import(node, ast.alias(alias.name, None if name == alias.name else name))
                return
        self._add_needs(value)
        if ast.unparse(value) != name:
            self.lines.append(f"{name} = {ast.unparse(value)}")

    def _add_code(self, action: Action) -> None:
        if isinstance(action, Definition):
            self.defined.add(action.name)
        elif _holds(action, ast.Yield | ast.YieldFrom | ast.Return | ast.Await):
            raise UnknownValueError
        self._add_needs(action)
        if isinstance(action, ast.withitem):
            # The context is kept under a name, because it would close once nothing refers to it.
            context, target = action.context_expr, action.optional_vars
            name = f"_context_{context.lineno}_{context.col_offset}"
            self.lines.append(f"{name} = {ast.unparse(context)}")
            self.lines.append(f"{f'{ast.unparse(target)} = ' if target else ''}{name}.__enter__()")
        else:
            self.lines.append(ast.unparse(action))
        if isinstance(action, ast.Assign | ast.AnnAssign | ast.withitem):
            self.defined.update(names_in(action, ast.Store))

    def _add_needs(self, node: ast.AST) -> None:
        arguments = [argument.arg for argument in nodes_in(node, ast.arg)]
        own = {*names_in(node, ast.Store), *arguments, *map(bound_name, nodes_in(node, ast.alias))}
        for name in sorted(set(names_in(node, ast.Load)) - own):
            if name in self._unknown:
                raise UnknownValueError
            if name in self.defined:
                continue
            if name in self._imports:
                self._add_import(*self._imports[name])
            elif name in self._definitions:
                self.defined.add(name)  # Definitions may refer to each other.
                self._add_code(self._definitions[name])
            elif not hasattr(builtins, name):
                raise UnknownValueError

    def _add_import(self, node: Import, alias: ast.alias) -> None:
        """Raises ImportError for a relative import that leaves the package."""
        line = f"import {ast.unparse(alias)}"
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), self._package)
            line = f"from {module} {line}"
        self.lines.append(line)
        self.defined.add(bound_name(alias))


def entries_of(table: ast.expr | None) -> list[tuple[object, ast.expr]]:
    """The keys and values of a dictionary that is written out."""
    match table:
        case ast.Dict(keys, values):
            names = [key.value if isinstance(key, ast.Constant) else None for key in keys]
            return list(zip(names, values, strict=True))
        case ast.Call(ast.Name("dict"), tables, keywords):
            inner = [entry for table in tables for entry in entries_of(table)]
            return [*inner, *((keyword.arg, keyword.value) for keyword in keywords)]
    raise UnknownValueError


def _holds(node: ast.AST, kinds: type | UnionType) -> bool:
    return any(isinstance(part, kinds) for part in ast.walk(node))
