"""Compiles the code of one step, and asks Python's symbol table which names it uses."""

from __future__ import annotations

import ast
import re
import symtable
from collections.abc import Iterator
from functools import cached_property, lru_cache

from doccheck.syntax.parsing import parse_python

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# `del a`, `except E as a` and `a: int` can leave a name unbound that the symbol table calls bound.
_MAY_UNBIND = re.compile(r"\b(?:del|except)\b|^\s*\w+\s*:[^=\n]+$", re.MULTILINE)
# The symbol table does not count `a += 1` as a use of `a`.
_AUGMENTS = re.compile(r"[-+*/%@&|^]=|<<=|>>=")


class Snippet:
    """A step's code. What only some rules need is worked out on first use.

    Attributes:
        error: Why it does not compile. Then it has no statement and no name.
    """

    def __init__(self, code: str) -> None:
        self._code = code
        self.error: SyntaxError | None = None
        try:
            compile(code, "<example>", "exec", _FLAGS, dont_inherit=True)
        except SyntaxError as error:
            self.error = error.with_traceback(None)
        except (RecursionError, MemoryError):
            self.error = SyntaxError("the code is nested too deeply for Python's parser")
        except ValueError as error:
            self.error = SyntaxError(str(error))

    @cached_property
    def body(self) -> tuple[ast.stmt, ...]:
        try:
            return () if self.error else tuple(parse_python(self._code).body)
        except SyntaxError:  # A tree can be too deep to build even though the code compiles.
            return ()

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
            nodes = (node for statement in self.body for node in ast.walk(statement))
            names = [node for node in nodes if isinstance(node, ast.Name)]
            stored = (name.id for name in names if isinstance(name.ctx, ast.Store))
            return frozenset(name.id for name in names), frozenset(stored)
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
