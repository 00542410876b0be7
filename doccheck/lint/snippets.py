"""Parses the code of one step, and asks Python's symbol table which names it uses."""

from __future__ import annotations

import ast
import symtable
from functools import lru_cache
from typing import NamedTuple

_FLAGS = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
# Any other statement may bind a name only sometimes, delete it, or read it without the symbol table saying so.
_STRAIGHT = (ast.Assign, ast.Expr, ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assert)


class Snippet(NamedTuple):
    """A step's code, parsed.

    Attributes:
        error: Why it does not compile. Then `body` is empty.
        reads: Every name that it may need from outside; the set errs on the large side.
        binds: The names that it binds or deletes.
        is_straight: Whether each of those is surely bound afterwards.
    """

    body: tuple[ast.stmt, ...] = ()
    error: SyntaxError | None = None
    reads: frozenset[str] = frozenset()
    binds: frozenset[str] = frozenset()
    is_straight: bool = True


# More than half of a library's statements are repeats, such as its own import.
@lru_cache(maxsize=8192)
def parse_snippet(code: str) -> Snippet:
    """Parses `code`. The result is shared, so its tree must not be changed.

    Example:
        >>> snippet = parse_snippet("total = lambda n: n * scale + total")
        >>> sorted(snippet.reads), sorted(snippet.binds)
        (['scale', 'total'], ['total'])
    """
    try:
        tree = compile(code, "<example>", "exec", _FLAGS | ast.PyCF_ONLY_AST, dont_inherit=True)
        compile(code, "<example>", "exec", _FLAGS, dont_inherit=True)
    except SyntaxError as error:
        return Snippet(error=error.with_traceback(None))
    except (RecursionError, MemoryError):
        return Snippet(error=SyntaxError("the code is nested too deeply for Python's parser"))
    except ValueError as error:
        return Snippet(error=SyntaxError(str(error)))
    try:
        table = symtable.symtable(code, "<example>", "exec")
    except SyntaxError:  # The symbol table of newer Pythons refuses an `await` at the top level.
        names = frozenset(node.id for node in ast.walk(tree) if isinstance(node, ast.Name))
        return Snippet(tuple(tree.body), None, names, names, is_straight=False)
    symbols, is_straight = table.get_symbols(), all(isinstance(node, _STRAIGHT) for node in tree.body)
    binds = frozenset(symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported())
    reads = {symbol.get_name() for symbol in symbols if symbol.is_referenced() or not is_straight}
    inner = table.get_children()
    while inner:
        table = inner.pop()
        # A class body falls back on the globals even for a name that it binds itself.
        is_class = isinstance(table, symtable.Class)
        used = (symbol for symbol in table.get_symbols() if symbol.is_referenced() and (is_class or symbol.is_global()))
        reads.update(symbol.get_name() for symbol in used)
        inner += table.get_children()
    return Snippet(tuple(tree.body), None, frozenset(reads), binds, is_straight)


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
