"""Follows the names of code that does not run, and reports those that lead nowhere."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from types import ModuleType
from typing import Any

from . import Message
from .api import UNKNOWN, Importer, Instance, MissingError, result_of, signatures
from .imports import Loader

# Under an `if` or a `with` that has one of these words, code may be meant not to work everywhere.
_GUARD = re.compile(r"hasattr|version|VERSION|platform|os\.name|[rR]aises|suppress")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# A node's place, a message, the name that is missing, and the names that there are instead.
_Fault = tuple[dict[str, int], str, str, list[str]]


def look_up(request: Message, loader: Loader) -> Message:
    """Goes through the docstrings of one file. Each is a list of statements."""

    @cache
    def module_globals() -> dict[str, Any]:
        with suppress(BaseException):
            loader.load({"name": request["module"], "file": request["file"]})
            return vars(loader.module)
        return {}

    faults = []
    warnings.simplefilter("ignore")
    for number, statements in enumerate(request["docstrings"]):
        walker = _Walker(Importer(request["own"]), module_globals if request["module"] else dict)
        walker.take(request["setup"])
        for position, (source, starts_example, has_placeholder) in enumerate(statements):
            if starts_example:
                walker.forget_objects()
            found = walker.skip(source) if has_placeholder else walker.take(source)
            faults += [(number, position, *fault) for fault in found]
    return {"faults": faults}


class _Walker:
    """Knows what each name stands for after the statements so far, as far as that is certain."""

    def __init__(self, importer: Importer, module_globals: Callable[[], dict[str, Any]]) -> None:
        self._importer, self._module_globals = importer, module_globals
        self._names: dict[str, Any] = {}
        self._patched: set[str] = set()  # The attributes that the code itself may have added.
        self._faults: list[_Fault] = []

    def take(self, source: str) -> list[_Fault]:
        """The faults of the next statement."""
        self._faults = []
        try:
            tree = ast.parse(source)
            self._note_patches(tree)
            self._block(tree.body)
        except Exception:  # It does not parse, or an object has minded being looked at.
            return self.skip(source)
        return self._faults

    def skip(self, source: str) -> list[_Fault]:
        """Passes over a statement that cannot be read, and so may bind any name that it has."""
        if re.search(r"=|\b(?:import|def|class|for|as)\b", source):
            self._forget(re.findall(r"(?<![.\w])\w+(?![.(\w])|(?<=def )\w+|(?<=class )\w+", source))
        return []

    def forget_objects(self) -> None:
        """A reader carries imports over to the next example, but may reuse a variable's name."""
        self._forget([name for name, value in self._names.items() if type(value) is Instance])

    def _forget(self, names: Iterable[str]) -> None:
        self._names.update(dict.fromkeys(names, UNKNOWN))

    def _note_patches(self, tree: ast.AST) -> None:
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._patched.add(node.attr)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str):
                self._patched.add(node.value.rpartition(".")[2])  # As for `setattr` or `register`.
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)) and node.decorator_list:
                self._patched.add(node.name)

    def _block(self, nodes: Iterable[ast.AST]) -> None:
        for node in nodes:
            self._visit(node)

    def _visit(self, node: ast.AST) -> Any:
        """Checks a node, and gives the value of an expression."""
        if isinstance(node, ast.Name):
            return self._value_of(node)
        if isinstance(node, ast.Attribute):
            owner = self._visit(node.value)
            is_read = isinstance(node.ctx, ast.Load) and node.attr not in self._patched
            return (
                self._ask(node, self._importer.attribute, owner, node.attr) if is_read else UNKNOWN
            )
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            self._import(node)
        elif isinstance(node, (ast.Assign, ast.AnnAssign)):  # An annotation may never be evaluated.
            value = self._visit(node.value) if node.value else UNKNOWN
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                self._visit(target)
                if isinstance(target, ast.Name):
                    self._names[target.id] = value
        elif _is_guarded(node):
            self._forget(_bound_in(node))
        elif isinstance(node, (ast.With, ast.AsyncWith)) or not _branches(node):
            self._block(ast.iter_child_nodes(node))
        else:
            self._branch(node)
        return UNKNOWN

    def _branch(self, node: ast.AST) -> None:
        """Checks code that may run never, often or later. What it binds is not known elsewhere."""
        outer, bound = dict(self._names), _bound_in(node)
        for field, part in ast.iter_fields(node):
            self._names = {**outer, **dict.fromkeys(bound, UNKNOWN)}
            if field not in ("args", "returns"):  # These hold annotations.
                parts = part if isinstance(part, list) else [part]
                self._block(item for item in parts if isinstance(item, ast.AST))
        self._names = outer
        if isinstance(node, (*_SCOPES, *_COMPREHENSIONS)):
            self._forget([getattr(node, "name", "")])
        else:
            self._forget(bound)

    def _value_of(self, node: ast.Name) -> Any:
        name = node.id
        if not isinstance(node.ctx, ast.Load):
            self._forget([name])
        if name in self._names or "*" in self._names or hasattr(builtins, name):
            return self._names.get(name, UNKNOWN)
        return self._module_globals().get(name, UNKNOWN)

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        importer = self._importer
        if isinstance(node, ast.Import):
            for alias in node.names:
                module, top = (
                    self._ask(node, importer.module, alias.name),
                    alias.name.partition(".")[0],
                )
                self._names[alias.asname or top] = module if alias.asname else importer.module(top)
            return
        module = UNKNOWN if node.level else self._ask(node, importer.module, node.module)
        for alias in node.names:
            if alias.name == "*":  # From here on, no earlier name is certain.
                self._names = {"*": UNKNOWN, **_exports(module)}
            else:
                place = alias if hasattr(alias, "lineno") else node
                value = self._ask(place, importer.attribute, module, alias.name)
                self._names[alias.asname or alias.name] = value

    def _ask(self, node: ast.AST, question: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return question(*arguments)
        except MissingError as error:
            self._report(node, str(error), error.name, error.choices)
            return UNKNOWN

    def _call(self, node: ast.Call) -> Any:
        callee = self._visit(node.func)
        for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
            if type(given := self._visit(argument)) is Instance:
                aliases = [name for name, value in self._names.items() if value is given]
                self._names.update(dict.fromkeys(aliases, given._replace(is_handed_on=True)))
        for signature in signatures(callee):
            self._check_arguments(node, signature, callee.__qualname__)
        return result_of(callee)

    def _check_arguments(self, node: ast.Call, signature: inspect.Signature, title: str) -> None:
        keywords = {keyword.arg: keyword for keyword in node.keywords if keyword.arg}
        for name, keyword in keywords.items():
            try:
                signature.bind_partial(**{name: None})
            except TypeError:
                return self._report(
                    keyword, f"`{title}` takes no `{name}=`", name, signature.parameters
                )
        # Authors write `...` for any number of arguments.
        is_abridged = len(keywords) < len(node.keywords) or any(
            isinstance(argument, ast.Starred) or getattr(argument, "value", None) is ...
            for argument in node.args
        )
        try:
            if not is_abridged:
                signature.bind(*node.args, **keywords)
        except TypeError as error:
            self._report(node.func, f"this call does not fit `{title}`: {error}", "", ())
        return None

    def _report(self, node: Any, message: str, name: str, choices: Iterable[str]) -> None:
        place = {field: getattr(node, field) for field in ast.expr._attributes}
        self._faults.append((place, message, name, list(choices)))


def _exports(module: Any) -> dict[str, Any]:
    """What `from module import *` binds."""
    names = vars(module) if isinstance(module, ModuleType) else {}
    public = names.get("__all__", [name for name in names if name[0] != "_"])
    return {name: names.get(name, UNKNOWN) for name in public}


def _branches(node: ast.AST) -> bool:
    has_body = hasattr(node, "body") or hasattr(node, "cases")
    return has_body or isinstance(node, _COMPREHENSIONS)


def _is_guarded(node: ast.AST) -> bool:
    """Whether the code in a node is prepared for a name that is missing."""
    if isinstance(node, (ast.With, ast.AsyncWith)):
        return any(_GUARD.search(ast.unparse(item)) for item in node.items)
    if isinstance(node, (ast.If, ast.IfExp, ast.BoolOp)):
        return bool(_GUARD.search(ast.unparse(getattr(node, "test", node))))
    return bool(getattr(node, "handlers", None))


def _bound_in(tree: ast.AST) -> set[str]:
    """Every name that some code binds, in any scope."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(getattr(node, "name", None), str):
            names.add(node.name)  # type: ignore[attr-defined]
    return names
