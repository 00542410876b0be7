"""Works out from source text which names a module defines, following star imports."""

import ast
import builtins
import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from doccheck.collect.files import UnreadableError, decode, read_bytes
from doccheck.formats import format_of
from doccheck.model import Module
from doccheck.syntax.parsing import (
    Definition,
    Import,
    bound_name,
    dotted,
    module_level,
    parse_python,
)

# Among a set of names, it says that there may be any others.
ANY = "*"

# The site module adds some of these, and a session remembers the last value in the underscore.
ALWAYS_DEFINED = frozenset(
    {*dir(builtins), "_", "__builtins__", "__file__", "__annotations__", "__path__", "WindowsError"}
    | {"copyright", "credits", "exit", "help", "license", "quit"}
)
# Code that binds names by hand holds one of these words. Most code is spared a walk of its tree.
BINDS_BY_HAND = ("globals()", "vars()", "locals()", "modules[", "exec(", "global ")
_READING_METHODS = ("copy", "get", "items", "keys", "values")


def names_bound_by_hand(text: str, body: Sequence[ast.stmt]) -> set[str]:
    """The names that code declares `global`, and `ANY` if it may bind names without spelling them.

    Example:
        >>> for code in ("'x' in globals()", "globals()[name] = 1", "def f(): global x"):
        ...     print(names_bound_by_hand(code, ast.parse(code).body))
        set()
        {'*'}
        {'x'}
    """
    names: set[str] = set()
    stack: list[ast.AST] = [*body] if any(word in text for word in BINDS_BY_HAND) else []
    while stack:
        parent = stack.pop()
        if isinstance(parent, ast.Global):
            names.update(parent.names)
        for child in ast.iter_child_nodes(parent):
            stack.append(child)
            if isinstance(child, ast.Call | ast.Subscript) and _may_bind_anything(child, parent):
                names.add(ANY)
    return names


def _may_bind_anything(node: ast.AST, parent: ast.AST) -> bool:
    match node, parent:
        case ast.Subscript(table, ast.Name("__name__")), _:
            return dotted(table).endswith("modules")
        case ast.Call(ast.Name("exec"), [_], []), _:
            return True
        case ast.Call(ast.Name("globals" | "locals" | "vars"), []), ast.Subscript(ctx=context):
            return isinstance(context, ast.Store)
        case ast.Call(ast.Name("globals" | "locals" | "vars"), []), ast.Attribute(_, method):
            return method not in _READING_METHODS
        case ast.Call(ast.Name("globals"), []), _:
            # Whatever is handed the globals may fill them.
            return not isinstance(parent, ast.Compare | ast.comprehension | ast.For)
    return False


def declared_exports(tree: ast.Module) -> list[str] | None:
    """The names in `__all__`; None without one, and with `ANY` if it is computed."""
    values: list[ast.expr] = []
    for node in module_level(tree):
        match node:
            case ast.Attribute(ast.Name("__all__")):
                values.append(node)
            case (
                ast.Assign([ast.Name("__all__"), *_], value)
                | ast.AugAssign(ast.Name("__all__"), _, value)
                | ast.AnnAssign(ast.Name("__all__"), _, ast.expr() as value)
            ):
                values.append(value)
    items = [item for value in values for item in getattr(value, "elts", [value])]
    names = [str(item.value) if isinstance(item, ast.Constant) else ANY for item in items]
    return names if values else None


class NameFinder:
    """Finds names for one file. `consulted` gathers the other paths that its answers depend on."""

    def __init__(self, path: Path, module: Module) -> None:
        self.path, self.module = Path(os.path.abspath(path)), module
        self._entered: set[Path] = set()
        self.consulted: set[str] = set()

    def own_globals(self, text: str, tree: ast.Module) -> set[str]:
        """The globals of this file's module. A stub or an included file has only some of them."""
        names = self._globals(self.path, text, tree)
        home = format_of(self.path).module_file(self.path)
        if home is None or home == self.path:
            return names
        parsed = self.read(home)
        return names | self._globals(home, *parsed) if parsed else {ANY}

    def star_imported(self, nodes: Iterable[ast.AST]) -> set[str]:
        """What the star imports among some of this file's nodes bring in."""
        return {name for node in nodes for name in self._starred(node, self.path)}

    def read(self, path: Path) -> tuple[str, ast.Module] | None:
        """The text and the tree of another file, if it can be read and parsed."""
        self.consulted.add(str(path))
        try:
            return _parsed(path, read_bytes(path))
        except (UnreadableError, SyntaxError):
            return None

    def _globals(self, path: Path, text: str, tree: ast.Module) -> set[str]:
        names = self.names_left_by(text, tree, path)
        if path.stem == "__init__":
            # Importing a submodule, from anywhere, binds it in its package.
            self.consulted.add(str(path.parent))
            names.update(entry.name.partition(".")[0] for entry in path.parent.glob("*"))
        return names

    def names_left_by(self, text: str, tree: ast.Module, path: Path | None = None) -> set[str]:
        """The names that some code defines when it runs in this file, or else in `path`."""
        names = names_bound_by_hand(text, tree.body)
        for node in module_level(tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                names.add(node.id)
            elif isinstance(node, ast.Delete) and node in tree.body:
                # Only at the top level, since a `del` under a condition may never happen.
                names.difference_update(map(dotted, node.targets))
            elif isinstance(node, Definition):
                names.add(node.name)
            elif isinstance(node, Import):
                names |= self._starred(node, path or self.path)
                names.update(bound_name(alias) for alias in node.names if alias.name != "*")
        return names

    def _starred(self, node: ast.AST, importer: Path) -> set[str]:
        """The names that a node brings in, if it is a star import."""
        if not isinstance(node, ast.ImportFrom) or node.names[0].name != "*":
            return set()
        path = self.source_of(node, importer)
        if path is None:
            return {ANY} if node.level else _built_in_exports(node.module or "")
        if path in self._entered:
            return set()
        if not (parsed := self.read(path)):
            return {ANY}
        text, tree = parsed
        declared = declared_exports(tree)
        if declared is not None and ANY not in declared:
            return set(declared)
        self._entered.add(path)
        names = self._globals(path, text, tree)
        self._entered.remove(path)
        if declared is None:
            return {name for name in names if not name.startswith("_")}
        # A computed `__all__` picks among the globals, unless the module makes up attributes.
        return {ANY} if "__getattr__" in names else names

    def source_of(self, node: ast.ImportFrom, importer: Path) -> Path | None:
        """The file of the module that an import takes its names from."""
        if node.level:
            roots = list(importer.parents)[node.level - 1 : node.level]
        else:
            roots = [Path(root) for root in (*self.module.roots, *sys.path[1:]) if root]
        for base in (root.joinpath(*(node.module or "").split(".")) for root in roots):
            for path in (base / "__init__.py", base.parent / f"{base.name}.py"):
                self.consulted.add(str(path))
                if os.path.isfile(path):
                    return path
        return None


@lru_cache(maxsize=256)
def _parsed(path: Path, data: bytes) -> tuple[str, ast.Module]:
    text = decode(path, data).text
    return text, parse_python(text)


def _built_in_exports(name: str) -> set[str]:
    """A standard module without source, such as `math`, can only be asked."""
    if name not in sys.stdlib_module_names and name != "os.path":
        return {ANY}
    try:
        module = importlib.import_module(name)
    except ImportError:
        return {ANY}
    public = (name for name in vars(module) if not name.startswith("_"))
    return set(getattr(module, "__all__", None) or public)
