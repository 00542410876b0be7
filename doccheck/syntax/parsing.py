"""Parses Python with the standard library, and tells what the names in it stand for."""

import ast
import re
import symtable
import warnings
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import TypeVar

from doccheck.model import SourceFile

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef
Import = ast.Import | ast.ImportFrom
_Node = TypeVar("_Node", bound=ast.AST)

# A walk of these nodes would find no further name of the module.
_BIND_NOTHING_WITHIN = (
    Definition | Import | ast.Lambda | ast.comprehension | ast.Name | ast.Constant | ast.Dict
)
# `del a`, `except E as a` and `a: int` can leave a name unbound that the symbol table calls bound.
_MAY_UNBIND = re.compile(r"\b(?:del|except)\b|^\s*\w+\s*:[^=\n]+$", re.MULTILINE)
# The symbol table does not count `a += 1` as a use of `a`.
_AUGMENTS = re.compile(r"[-+*/%@&|^]=|<<=|>>=")


def parse_python(code: str) -> ast.Module:
    """`ast.parse` without its warnings, and with every refusal as a SyntaxError."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(code)
    except (RecursionError, MemoryError, ValueError) as error:
        raise _as_syntax_error(error) from None


def _as_syntax_error(error: Exception) -> SyntaxError:
    if isinstance(error, RecursionError | MemoryError):
        return SyntaxError("the code is nested too deeply for Python's parser")
    return error if isinstance(error, SyntaxError) else SyntaxError(str(error))


def is_python(code: str) -> bool:
    try:
        parse_python(code + "\n")
    except SyntaxError:
        return False
    return True


def node_offset(source: SourceFile, line: int, column: int) -> int:
    """The offset of a syntax tree position, whose column counts UTF-8 bytes."""
    start = source.line_starts[line - 1]
    head = source.text[start : start + column]
    return start + (column if head.isascii() else len(head.encode()[:column].decode()))


def nodes_in(tree: ast.AST, kind: type[_Node]) -> list[_Node]:
    """The nodes of one kind at any depth, the outer ones first."""
    return [node for node in ast.walk(tree) if isinstance(node, kind)]


def names_in(tree: ast.AST, context: type[ast.expr_context] = ast.expr_context) -> list[str]:
    """The variables in a tree, or only those that are used in one way, such as `ast.Store`."""
    return [node.id for node in nodes_in(tree, ast.Name) if isinstance(node.ctx, context)]


def identifiers_in(tree: ast.AST) -> list[str]:
    """The variables and the attributes in a tree."""
    return [*names_in(tree), *(node.attr for node in nodes_in(tree, ast.Attribute))]


def strings_in(tree: ast.AST) -> list[str]:
    """The string constants in a tree, in the order in which they are written."""
    constants = sorted(
        nodes_in(tree, ast.Constant), key=lambda node: (node.lineno, node.col_offset)
    )
    return [node.value for node in constants if isinstance(node.value, str)]


def keywords(call: ast.Call) -> dict[str, ast.expr]:
    return {keyword.arg or "**": keyword.value for keyword in call.keywords}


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


def last_name(node: ast.AST) -> str:
    """The last part of the dotted name that `node` spells."""
    return dotted(node).rpartition(".")[2]


def module_level(tree: ast.Module) -> Iterator[ast.AST]:
    """The nodes that an import runs in the module's own scope, in order."""
    stack: list[ast.AST] = [*reversed(tree.body)]
    while stack:
        node = stack.pop()
        yield node
        if isinstance(node, ast.If) and _is_false_on_import(node.test):
            stack += reversed(node.orelse)
        elif not isinstance(node, _BIND_NOTHING_WITHIN):
            stack += reversed([*ast.iter_child_nodes(node)])


def _is_false_on_import(test: ast.expr) -> bool:
    match test:
        case ast.Compare(ast.Name("__name__"), [ast.Eq()], [ast.Constant("__main__")]):
            return True
    return last_name(test) == "TYPE_CHECKING"


def undefined_names(code: str) -> list[ast.Name]:
    """Each use of a name that the code has not bound by then, in order, as pyflakes finds them.

    Builtins count too, and so does a name that may come from a star import.

    Example:
        >>> [(name.id, name.lineno) for name in undefined_names("a = 1\\nb = a + b")]
        [('b', 2)]
    """
    from pyflakes import checker, messages  # Most files never need it.

    class Checker(checker.Checker):  # type: ignore[misc]
        builtIns = frozenset[str]()  # Binding them would take half of the time.

    try:
        found = Checker(parse_python(f"{code}\n"), withDoctest=False).messages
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


class Snippet:
    """A step's code. What only some rules need is worked out on first use.

    Attributes:
        error: Why it does not compile. Then it has no statement and no name.
    """

    def __init__(self, code: str) -> None:
        self._code = code
        self.error: SyntaxError | None = None
        try:
            compile(code, "<example>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
        except (SyntaxError, RecursionError, MemoryError, ValueError) as error:
            self.error = _as_syntax_error(error).with_traceback(None)

    @cached_property
    def body(self) -> tuple[ast.stmt, ...]:
        try:
            return () if self.error else tuple(parse_python(self._code).body)
        except SyntaxError:  # A tree can be too deep to build even though the code compiles.
            return ()

    def nodes(self) -> Iterator[ast.AST]:
        for statement in self.body:
            yield from ast.walk(statement)

    @cached_property
    def trees(self) -> tuple[str, ...]:
        """Each statement's syntax tree as text. Code that has no tree stands for itself."""
        try:
            return tuple(map(ast.dump, parse_python(self._code).body))
        except (SyntaxError, RecursionError):
            return (self._code,)

    @property
    def reads(self) -> frozenset[str]:
        """Every name that it may need from outside. The set errs on the large side."""
        return self._names[0]

    @property
    def binds(self) -> frozenset[str]:
        """The names that it binds or deletes."""
        return self._names[1]

    @cached_property
    def may_unbind(self) -> bool:
        return bool(_MAY_UNBIND.search(self._code))

    @cached_property
    def _names(self) -> tuple[frozenset[str], frozenset[str]]:
        try:
            table = symtable.symtable("" if self.error else self._code, "<example>", "exec")
        except SyntaxError:  # Newer Pythons refuse an `await` at the top level here.
            tree = ast.Module([*self.body], [])
            return frozenset(names_in(tree)), frozenset(names_in(tree, ast.Store))
        bound = (name for name in table.get_symbols() if name.is_assigned() or name.is_imported())
        binds = frozenset(symbol.get_name() for symbol in bound)
        reads = frozenset(_read_names(table))
        return reads | binds if self.may_unbind or _AUGMENTS.search(self._code) else reads, binds


def _read_names(top: symtable.SymbolTable) -> Iterator[str]:
    """The names that code reads from the globals, also within its functions and classes."""
    tables = [top]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        # A class body falls back on the globals even for a name that it binds itself.
        is_open = table is top or isinstance(table, symtable.Class)
        for symbol in table.get_symbols():
            if symbol.is_referenced() and (is_open or symbol.is_global()):
                yield symbol.get_name()


# More than half of a library's statements are repeats, such as its own import.
@lru_cache(maxsize=8192)
def parse_snippet(code: str) -> Snippet:
    """Compiles `code`. The result is shared, so its tree must not be changed.

    Example:
        >>> snippet = parse_snippet("total = lambda n: n * scale + total")
        >>> sorted(snippet.reads), sorted(snippet.binds)
        (['scale', 'total'], ['total'])
    """
    return Snippet(code)


def is_same_code(old: str, new: str) -> bool:
    """Whether two pieces of code differ at most in layout and comments.

    Example:
        >>> is_same_code("f( 'a', )", 'f("a")  # A remark.'), is_same_code("(1,)", "(1)")
        (True, False)
    """
    return old == new or parse_snippet(old).trees == parse_snippet(new).trees
