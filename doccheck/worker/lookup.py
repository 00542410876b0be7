"""For `unknown-api`: follows the names in code that does not run, and reports those not found.

It asks loaded objects what they have and how they can be called. Each answer is either certain or
UNKNOWN. Nothing is guessed, since a false alarm costs more than a miss.
"""

from __future__ import annotations

import ast
import builtins
import dis
import importlib.util
import inspect
import pkgutil
import re
import sys
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from enum import EnumMeta
from functools import cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from . import Message
from .imports import Loader
from .origins import STANDARD, origin_of

UNKNOWN: Any = object()

# What these have depends on the operating system.
_PLATFORM_MODULES = {
    "asyncio",
    "ctypes",
    "errno",
    "fcntl",
    "mmap",
    "os",
    "resource",
    "select",
    "selectors",
    "signal",
    "socket",
    "stat",
    "subprocess",
    "sys",
    "time",
}
# Code that uses one of these can give an object any attribute.
_SETS_ANY_ATTRIBUTE = frozenset({"setattr", "__setattr__", "__dict__", "vars", "__class__"})
_IS_COMPILED_TYPE = 1 << 8  # The flag of a type whose attributes cannot be set.
# Under an `if` or a `with` that has one of these words, code may be meant not to work everywhere.
_GUARD = re.compile(r"hasattr|version|VERSION|platform|os\.name|[rR]aises|suppress")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These go by name, because Python 3.9 has no `ast.Match`.
_BRANCHING = ("If", "IfExp", "For", "AsyncFor", "While", "Try", "Match", "match_case")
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
        walker = _Walker(_Importer(request["own"]), module_globals if request["module"] else dict)
        walker.take(request["setup"])
        for position, (source, starts_example, has_placeholder) in enumerate(statements):
            if starts_example:
                walker.forget_objects()
            found = walker.skip(source) if has_placeholder else walker.take(source)
            faults += [(number, position, *fault) for fault in found]
    return {"faults": faults}


class _Walker:
    """Knows what each name stands for after the statements so far, as far as that is certain."""

    def __init__(self, importer: _Importer, module_globals: Callable[[], dict[str, Any]]) -> None:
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
        except Exception:  # It does not parse, or looking at an object has raised.
            return self.skip(source)
        return self._faults

    def skip(self, source: str) -> list[_Fault]:
        """Passes over a statement that cannot be read, and so may bind any name that it has."""
        if re.search(r"=|\b(?:import|def|class|for|as)\b", source):
            self._forget(re.findall(r"(?<![.\w])\w+(?![.(\w])|(?<=def )\w+|(?<=class )\w+", source))
        return []

    def forget_objects(self) -> None:
        """A reader carries imports over to the next example, but may reuse a variable's name."""
        self._forget([name for name, value in self._names.items() if type(value) is _Instance])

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
        elif isinstance(node, (*_SCOPES, *_COMPREHENSIONS)) or type(node).__name__ in _BRANCHING:
            self._branch(node)
        else:
            self._block(ast.iter_child_nodes(node))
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
                module = self._ask(node, importer.module, alias.name)
                top = alias.name.partition(".")[0]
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
        except _MissingError as error:
            self._report(node, str(error), error.name, error.choices)
            return UNKNOWN

    def _call(self, node: ast.Call) -> Any:
        callee = self._visit(node.func)
        for argument in (*node.args, *(keyword.value for keyword in node.keywords)):
            if type(given := self._visit(argument)) is _Instance:
                aliases = [name for name, value in self._names.items() if value is given]
                self._names.update(dict.fromkeys(aliases, given._replace(is_handed_on=True)))
        for signature in _signatures(callee):
            self._check_arguments(node, signature, callee.__qualname__)
        return _result_of(callee)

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


class _MissingError(Exception):
    """An object surely lacks an attribute. `choices` are those that it has."""

    def __init__(self, owner: str, name: str, choices: Collection[str], kind: str = "") -> None:
        super().__init__(f"`{owner}` has no {kind}`{name}`")
        self.name = name
        self.choices = [choice for choice in choices if choice != name and choice[:2] != "__"]


class _Instance(NamedTuple):
    """Stands for an object that a call of this class would make.

    Attributes:
        is_handed_on: Whether other code was given it, and so may have added attributes.
    """

    kind: type
    is_handed_on: bool = False


class _Importer:
    """Imports the project's own packages. Of any other module it sees only what is loaded."""

    def __init__(self, own_packages: Collection[str]) -> None:
        self._own = own_packages

    def module(self, name: str) -> Any:
        parent, _, last = name.rpartition(".")
        if name in sys.modules or not self._is_own(name) or last == "__main__":
            return sys.modules.get(name) or UNKNOWN
        if parent and (package := self.module(parent)) is UNKNOWN:
            return UNKNOWN
        try:
            return importlib.import_module(name)
        except BaseException as error:
            if parent and isinstance(error, ModuleNotFoundError) and error.name == name:
                found = pkgutil.iter_modules(getattr(package, "__path__", ()))
                raise _MissingError(
                    parent, last, [item.name for item in found], "module "
                ) from None
            return UNKNOWN

    def attribute(self, owner: Any, name: str) -> Any:
        """Raises _MissingError where Python would raise an AttributeError."""
        if type(owner) is _Instance:
            return _of_instance(owner, name)
        if issubclass(type(owner), type):
            return _of_class(owner, name)
        return self._of_module(owner, name) if issubclass(type(owner), ModuleType) else UNKNOWN

    def _of_module(self, module: ModuleType, name: str) -> Any:
        names, title = vars(module), module.__name__
        if name in names:
            return names[name]
        is_own = self._is_own(title)
        if is_own:
            try:
                return getattr(module, name)  # A lazy module imports the attribute now.
            except AttributeError:
                pass
            except Exception:
                return UNKNOWN
        is_dynamic = _is_dynamic(type(module)) or ("__getattr__" in names and not is_own)
        if is_dynamic or hasattr(type(module), name) or _may_have_elsewhere(module, name):
            return UNKNOWN
        # Whether a submodule is loaded depends on the imports that came before.
        if is_own and "__path__" in names:
            with suppress(_MissingError):
                return self.module(f"{title}.{name}")
        elif "__path__" in names and importlib.util.find_spec(f"{title}.{name}"):
            return UNKNOWN
        raise _MissingError(title, name, names)

    def _is_own(self, name: str) -> bool:
        return name.partition(".")[0] in self._own


def _may_have_elsewhere(module: ModuleType, name: str) -> bool:
    """Whether another system or build may give a module this name, as one with CUDA might."""
    if module.__name__ in _PLATFORM_MODULES:
        return True
    try:
        code = module.__spec__.loader.get_code(module.__spec__.name)  # type: ignore[union-attr]
    except Exception:
        code = None
    if code is None:  # It is compiled, or made by other code.
        # Python 3.9 has no list of the standard library, so there the module's file has to tell.
        listed = getattr(sys, "stdlib_module_names", sys.builtin_module_names)
        file = vars(module).get("__file__") or ""
        return module.__name__ not in listed and origin_of(file) != STANDARD
    return name in _stored_names(code, "STORE_NAME") | _stored_names(code, "STORE_GLOBAL")


def _of_class(kind: type, name: str) -> Any:
    found = inspect.getattr_static(kind, name, UNKNOWN)
    if found is not UNKNOWN:
        return _member(kind, found)
    if type(kind) is EnumMeta:  # It is dynamic, but its members are fixed.
        is_missing = not hasattr(kind, name)
    else:
        is_missing = not (_may_gain(kind, name) or _is_dynamic(type(kind)))
    if is_missing:
        raise _MissingError(kind.__name__, name, dir(kind))
    return UNKNOWN


def _member(kind: type, found: Any) -> Any:
    """What a class gives for something that it holds."""
    if type(found) is classmethod and type(found.__func__) is FunctionType:
        return MethodType(found.__func__, kind)
    if type(found) is staticmethod:
        return found.__func__
    return found if type(found) is FunctionType or issubclass(type(found), type) else UNKNOWN


def _of_instance(instance: _Instance, name: str) -> Any:
    kind, is_open = instance.kind, instance.is_handed_on or _is_dynamic(instance.kind)
    found = inspect.getattr_static(kind, name, UNKNOWN)
    if name in _assigned_attributes(kind) or (found is UNKNOWN and is_open):
        return UNKNOWN
    return MethodType(found, kind) if type(found) is FunctionType else _of_class(kind, name)


def _is_dynamic(kind: type) -> bool:
    """Whether the objects of a class work out their attributes."""
    hooks = (getattr(kind, hook, None) for hook in ("__getattr__", "__getattribute__"))
    return hasattr(kind, "__getattr__") or any(type(hook) is FunctionType for hook in hooks)


def _may_gain(kind: type, name: str) -> bool:
    """Whether a class, or an object of it, may be given this attribute after it is made."""
    for base in kind.__mro__[:-1]:
        is_compiled = base.__flags__ & _IS_COMPILED_TYPE or type(base).__module__.startswith(
            ("pybind", "nanobind")
        )
        initializer = _unwrapped(vars(base).get("__init__"))
        is_hidden = type(initializer) is FunctionType and initializer.__code__.co_name != "__init__"
        if is_compiled or is_hidden or name in getattr(base, "__annotations__", ()):
            return True
    assigned = _assigned_attributes(kind)
    return name in assigned or not assigned.isdisjoint(_SETS_ANY_ATTRIBUTE)


@cache
def _assigned_attributes(kind: type) -> frozenset[str]:
    """The attributes that the methods of a class assign, and their ways to assign any other."""
    names: set[str] = set()
    for base in kind.__mro__:
        for member in vars(base).values():
            if type(function := _unwrapped(member)) is FunctionType:
                names |= _stored_names(function.__code__, "STORE_ATTR")
                names |= _SETS_ANY_ATTRIBUTE.intersection(function.__code__.co_names) - {
                    "__class__"
                }
    return frozenset(names)


def _unwrapped(member: Any) -> Any:
    """The function behind a method's decorators."""
    if type(member) in (classmethod, staticmethod, property):
        member = getattr(member, "__func__", None) or getattr(member, "fset", None)
    return inspect.unwrap(member) if type(member) is FunctionType else member


@cache
def _stored_names(code: CodeType, operation: str) -> frozenset[str]:
    """The names that one kind of instruction assigns, in some code or in the code within it."""
    names = {step.argval for step in dis.get_instructions(code) if step.opname == operation}
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    if operation != "STORE_NAME":
        names = names.union(*(_stored_names(part, operation) for part in inner))
    return frozenset(names)


def _signatures(callee: Any, is_bound: bool = False) -> Iterator[inspect.Signature]:
    """The signatures that a call has to fit. There is none where they are not known."""
    if type(callee) is FunctionType:
        # A decorator may advertise another signature than the one that its wrapper takes.
        bare = FunctionType(callee.__code__, {}, None, callee.__defaults__, callee.__closure__)
        bare.__kwdefaults__ = callee.__kwdefaults__
        has_self = is_bound and callee.__code__.co_argcount
        yield inspect.signature(MethodType(bare, UNKNOWN) if has_self else bare)
    elif type(callee) is MethodType and not is_bound:
        yield from _signatures(callee.__func__, is_bound=True)
    elif _is_plain_class(callee) and not is_bound:
        is_initialized = callee.__new__ is object.__new__
        maker = inspect.getattr_static(callee, "__init__") if is_initialized else callee.__new__
        yield from [inspect.Signature()] if maker is object.__init__ else _signatures(maker, True)


def _result_of(callee: Any) -> Any:
    is_known = _is_plain_class(callee) and callee.__new__ is object.__new__
    return _Instance(callee) if is_known else UNKNOWN


def _is_plain_class(value: Any) -> bool:
    """Whether it is a class whose metaclass leaves a call alone."""
    return issubclass(type(value), type) and type(value).__call__ is type.__call__
