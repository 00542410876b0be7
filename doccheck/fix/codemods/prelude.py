"""Tells a codemod what the names stand for that an example uses without importing them.

They come from its module or from the setup. A codemod that follows imports gets them as imports
above the code, and those are taken out again afterwards.
"""

from __future__ import annotations

import builtins
from collections.abc import Mapping
from contextlib import suppress
from importlib.util import resolve_name

import libcst

from doccheck.fix.codemods.alignment import Entry, entries_of, last_row, with_entries
from doccheck.fix.names import from_import
from doccheck.fix.scope import Scope
from doccheck.model import ParsedFile
from doccheck.syntax.names import imported_names
from doccheck.syntax.snippets import parse_snippet

_Import = libcst.Import | libcst.ImportFrom


def package_of(parsed: ParsedFile) -> str:
    name = parsed.module.name
    return name if parsed.source.path.stem == "__init__" else name.rpartition(".")[0]


class Prelude:
    """The imports for one example.

    Args:
        given: What its module and the setup import.
        sees_module: Whether any other name that it reads is taken for a global of its module.
    """

    def __init__(
        self, parsed: ParsedFile, scope: Scope, given: Mapping[str, str], sees_module: bool
    ) -> None:
        is_importable = sees_module and parsed.module.name.replace(".", "_").isidentifier()
        self._module = parsed.module.name if is_importable else ""
        self._given = {
            name: _absolute(target, package_of(parsed)) for name, target in given.items()
        }
        self._packages = {held.partition(".")[0] for held in scope.imports.values()} - scope.reads
        free = sorted(name for name in scope.reads - scope.bound if name != "_")
        own = {
            name: f"{self._module}.{name}"
            for name in free
            if self._module and not hasattr(builtins, name)
        }
        targets = own | {name: self._given[name] for name in free if name in self._given}
        self.code = "".join(f"{from_import(name, target)}\n" for name, target in targets.items())

    def added_to(self, module: libcst.Module) -> libcst.Module:
        return module.with_changes(body=[*libcst.parse_module(self.code).body, *module.body])

    def taken_from(self, result: libcst.Module, original: libcst.Module) -> libcst.Module | None:
        """The result without the imports that the example is given. None if no more has changed."""
        entries = entries_of(result)
        rest = with_entries(result, [entry for entry in entries if not _is_new_import(entry)])
        if [*filter(None, rest.code.split("\n"))] == [*filter(None, original.code.split("\n"))]:
            return None
        needed = (self._needed(entry) if _is_new_import(entry) else entry for entry in entries)
        return with_entries(result, [*filter(None, needed)])

    def with_missing_packages(self, result: libcst.Module) -> libcst.Module:
        """Imports each package that the result names in full, and the example only by an alias.

        libcst's `RenameCommand` turns `np.old` into `numpy.new`, and does not import `numpy`.
        """
        code = parse_snippet(result.code)
        missing = sorted((code.reads - code.binds - self._given.keys()) & self._packages)
        imports = [libcst.parse_statement(f"import {name}") for name in missing]
        return result.with_changes(body=[*imports, *result.body])

    def _needed(self, entry: Entry) -> Entry | None:
        node = libcst.ensure_type(entry, libcst.SimpleStatementLine).body[0]
        if not isinstance(node, _Import) or isinstance(node.names, libcst.ImportStar):
            return entry
        aliases = (alias.with_changes(comma=libcst.MaybeSentinel.DEFAULT) for alias in node.names)
        needed = [
            alias
            for alias in aliases
            if not self._is_given(node.with_changes(names=[alias]), alias)
        ]
        return entry.with_changes(body=[node.with_changes(names=needed)]) if needed else None

    def _is_given(self, node: _Import, alias: libcst.ImportAlias) -> bool:
        statement = parse_snippet(libcst.Module(()).code_for_node(node))
        [(name, target)] = imported_names(statement.body).items()
        is_submodule = not alias.asname and "." in alias.evaluated_name
        return not is_submodule and target in (self._given.get(name), f"{self._module}.{name}")


def _is_new_import(entry: Entry) -> bool:
    if not isinstance(entry, libcst.SimpleStatementLine) or last_row(entry) is not None:
        return False
    return len(entry.body) == 1 and isinstance(entry.body[0], _Import)


def _absolute(target: str, package: str) -> str:
    holder, _, last = target.rpartition(".")
    with suppress(ImportError):
        return f"{resolve_name(holder, package)}.{last}" if target.startswith(".") else target
    return target
