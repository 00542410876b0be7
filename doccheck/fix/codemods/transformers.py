"""The changes that doccheck itself makes to code: imports, seeds, devices and banned APIs.

libcst's `RenameCommand` does not serve for the last: it takes one name at a time, and it changes
the style of imports.
"""

from __future__ import annotations

import builtins
from collections.abc import Iterable, Iterator, Mapping, Sequence

import libcst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import QualifiedNameProvider, QualifiedNameSource

from doccheck.fix.codemods.alignment import entries_of, last_row, marked_tree, with_entries
from doccheck.fix.codemods.script import Kind, Script
from doccheck.fix.codemods.splice import splice
from doccheck.fix.names import Bans, bans_on, from_import, import_statement, replacement_of
from doccheck.fix.scope import SEED, Addition, Scope
from doccheck.frameworks import OWN_GENERATORS
from doccheck.model import Docstring, Edit, Step
from doccheck.syntax.layout import parse_code

_Import = libcst.Import | libcst.ImportFrom
_Line = libcst.SimpleStatementLine


def add_statements(
    docstring: Docstring,
    steps: Sequence[Step],
    additions: Iterable[Addition],
    seed_in: Scope | None = None,
) -> Iterator[Edit]:
    """The edits that add statements. With `seed_in`, the example's own generators get seeds too."""
    script = Script.of(docstring, steps)
    module = _with_statements(marked_tree(script), script, additions)
    yield from splice(script, module.visit(_SeedGenerators(seed_in.imports)) if seed_in else module)


def _with_statements(
    module: libcst.Module, script: Script, additions: Iterable[Addition]
) -> libcst.Module:
    """One that goes above a statement goes above its comments too, but not above a directive."""
    entries = entries_of(module)
    rows = [last_row(entry) or 0 for entry in entries]
    comments = {piece.lines[0].row for piece in script.pieces if piece.kind is Kind.COMMENT}
    statements = [at for at, entry in enumerate(entries) if not isinstance(entry, libcst.EmptyLine)]
    places = []
    for order, (code, row, is_below) in enumerate(dict.fromkeys(additions)):
        at = next((at for at in statements if rows[at] >= row), len(entries)) + is_below
        while not is_below and at and at - 1 not in statements and rows[at - 1] in comments:
            at -= 1
        places.append((at, not is_below, order, code))
    for at, _, _, code in sorted(places, reverse=True):
        entries.insert(at, libcst.parse_statement(code))
    return with_entries(module, entries)


def seeded_source(source: str, scope: Scope) -> str:
    """A statement with a seed for each generator that it makes."""
    tree = parse_code(source.split("\n"))
    return tree.visit(_SeedGenerators(scope.imports)).code.rstrip("\n") if tree else source


class _SeedGenerators(libcst.CSTTransformer):
    """Turns `default_rng()` into `default_rng(0)`."""

    def __init__(self, imports: Mapping[str, str]) -> None:
        self._imports = imports

    def leave_Call(self, original_node: libcst.Call, updated_node: libcst.Call) -> libcst.Call:
        first, dot, rest = (get_full_name_for_node(updated_node.func) or "").partition(".")
        if updated_node.args or self._imports.get(first, "") + dot + rest not in OWN_GENERATORS:
            return updated_node
        return updated_node.with_changes(args=[libcst.Arg(libcst.Integer(str(SEED)))])


def rename(script: Script, scope: Scope, bans: Bans, user: Step) -> Iterator[Edit]:
    """The edits for all banned names. `user` is the first statement that uses one."""
    uses = _RenameUses(scope, bans)
    module = libcst.MetadataWrapper(marked_tree(script)).visit(uses)
    module = _with_statements(module, script, [scope.import_for(user, code) for code in uses.needs])
    yield from splice(script, module.visit(_RenameImports(uses)))


def _dotted_parts(node: libcst.BaseExpression) -> list[libcst.Name] | None:
    """The parts of a dotted name. None for anything else, such as `f().a`."""
    if isinstance(node, libcst.Attribute):
        head = _dotted_parts(node.value)
        return head and [*head, node.attr]
    return [node] if isinstance(node, libcst.Name) else None


class _RenameUses(libcst.CSTTransformer):
    """Renames outside import statements.

    Attributes:
        needs: The import statements that have to be added.
        replaced: The imported names that lost a use.
        used: The imported names that the result reads, each with what it stands for there.
    """

    METADATA_DEPENDENCIES = (QualifiedNameProvider,)

    def __init__(self, scope: Scope, bans: Bans) -> None:
        self._scope, self._bans = scope, bans
        self._usable = {
            name: held for name, held in scope.imports.items() if not bans_on(held, bans)
        }
        self._keywords: set[libcst.Name] = set()
        self.needs: list[str] = []
        self.replaced: set[str] = set()
        self.used: set[tuple[str, str]] = set()

    def successor(self, name: str, target: str) -> tuple[str, str] | None:
        """The name and target of the import that replaces a banned one. An own alias stays."""
        if not (found := replacement_of(target, self._bans)):
            return None
        new = "".join(found)
        last = new.rpartition(".")[2]
        is_free = self._scope.is_free(last) or self._scope.imports.get(last) == new
        return last if is_free and name == target.rpartition(".")[2] else name, new

    def visit_Import(self, node: _Import) -> bool:
        for _, name, target in _aliases(node):
            if (new := self.successor(name, target)) and "." in name:
                self._usable[new[1].partition(".")[0]] = new[1].partition(".")[0]
            elif new:
                self._usable[new[0]] = new[1]
        return False

    visit_ImportFrom = visit_Import

    def visit_Arg(self, node: libcst.Arg) -> None:
        self._keywords.update([node.keyword] if node.keyword else ())

    def visit_Attribute(self, node: libcst.Attribute) -> bool:
        self._keywords.add(node.attr)
        return not _dotted_parts(node)

    def leave_Attribute(
        self, original_node: libcst.Attribute, updated_node: libcst.Attribute
    ) -> libcst.BaseExpression:
        return self._renamed(original_node) or updated_node

    def leave_Name(
        self, original_node: libcst.Name, updated_node: libcst.Name
    ) -> libcst.BaseExpression:
        is_keyword = original_node in self._keywords
        return (None if is_keyword else self._renamed(original_node)) or updated_node

    def _renamed(self, node: libcst.Name | libcst.Attribute) -> libcst.BaseExpression | None:
        chain = _dotted_parts(node)
        meanings = self.get_metadata(QualifiedNameProvider, chain[0], set()) if chain else ()
        if not chain or any(meaning.source is QualifiedNameSource.LOCAL for meaning in meanings):
            return None
        first, *rest = (part.value for part in chain)
        held = self._scope.imports.get(first, first)
        if not (found := replacement_of(".".join([held, *rest]), self._bans)):
            self.used.add((first, held))
            return None
        replacement, tail = found
        module = replacement.rpartition(".")[0] or (
            "" if hasattr(builtins, replacement) else replacement
        )
        code, needs = self._scope.reference(replacement + tail, module, self._usable)
        self.needs += [needs] if needs else []
        self.replaced.add(first)
        name = code.partition(".")[0]
        self.used.add((name, self._usable.get(name, name)))
        return libcst.parse_expression(code).with_changes(lpar=node.lpar, rpar=node.rpar)


def _aliases(node: _Import) -> Iterator[tuple[libcst.ImportAlias, str, str]]:
    """Each name in an import, as it is written in the code below, with what it stands for."""
    package = ""
    if isinstance(node, libcst.ImportFrom):
        package = "." * len(node.relative) + (
            f"{get_full_name_for_node(node.module)}." if node.module else ""
        )
    for alias in node.names if isinstance(node.names, Sequence) else ():
        yield alias, alias.evaluated_alias or alias.evaluated_name, package + alias.evaluated_name


class _RenameImports(libcst.CSTTransformer):
    """Replaces each banned import, and drops those that the renaming has left unused."""

    def __init__(self, uses: _RenameUses) -> None:
        self._uses = uses

    def leave_SimpleStatementLine(
        self, original_node: _Line, updated_node: _Line
    ) -> _Line | libcst.FlattenSentinel[_Line] | libcst.RemovalSentinel:
        # A line with a comment is never dropped, because the comment would go with it.
        has_comment = updated_node.trailing_whitespace.comment or any(
            line.comment for line in updated_node.leading_lines
        )
        old, body, added = updated_node.body, list[libcst.BaseSmallStatement](), list[_Line]()
        for part in old:
            if not isinstance(part, _Import):
                body.append(part)
                continue
            kept, codes = self._kept_and_added(part, may_drop=not has_comment)
            body += [kept] if kept else []
            added += [libcst.ensure_type(libcst.parse_statement(code), _Line) for code in codes]
        if added and (not body or len(old) > 1):
            body[:0], added = added[0].body, added[1:]
        lines = [updated_node.with_changes(body=body), *added] if body else []
        return libcst.FlattenSentinel(lines) if lines else libcst.RemoveFromParent()

    def _kept_and_added(self, node: _Import, *, may_drop: bool) -> tuple[_Import | None, list[str]]:
        """What stays of an import, and the statements to add for the rest."""
        if isinstance(node, libcst.ImportFrom) and isinstance(node.names, libcst.ImportStar):
            package = (
                get_full_name_for_node(node.module) if node.module and not node.relative else None
            )
            new = self._uses.successor("", package) if package else None
            return node.with_changes(module=libcst.parse_expression(new[1])) if new else node, []
        uses, aliases, names, codes = self._uses, list(_aliases(node)), [], []
        for alias, name, target in aliases:
            new, is_unused = uses.successor(name, target), may_drop and name in uses.replaced
            if (name, target) in uses.used or not (new or is_unused):
                names.append(alias)
            if new and (new in uses.used or not (is_unused or (name, target) in uses.used)):
                codes += _import_like(node, name, *new)
        if len(names) == len(aliases):
            return node, codes
        if not names:
            return None, codes
        names[-1] = names[-1].with_changes(comma=aliases[-1][0].comma)
        return node.with_changes(names=names), codes


def _import_like(old: _Import, old_name: str, name: str, target: str) -> list[str]:
    """An import of `target` in the style of `old`. A builtin needs none."""
    if "." in target and isinstance(old, libcst.ImportFrom):
        return [from_import(name, target)]
    if hasattr(builtins, target):
        return [] if name == target else [f"from builtins import {target} as {name}"]
    return [import_statement(target if "." in old_name else name, target)]
