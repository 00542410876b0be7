"""The changes that doccheck itself makes to code: imports, seeds, devices and banned APIs.

libcst's `RenameCommand` does not serve for the last: it takes one name at a time, and it changes
the style of imports.
"""

import builtins
from collections.abc import Iterable, Iterator, Mapping, Sequence

import libcst
from libcst.helpers import get_full_name_for_node
from libcst.metadata import ParentNodeProvider, QualifiedNameProvider, QualifiedNameSource

from doccheck.fix.codemods.script import Kind, NewPiece, Script, splice
from doccheck.fix.scope import (
    SEED,
    Addition,
    Bans,
    Scope,
    bans_on,
    from_import,
    import_statement,
    replacement_of,
)
from doccheck.frameworks import OWN_GENERATORS
from doccheck.model import Docstring, Edit, Step
from doccheck.syntax.layout import parse_code

_Import = libcst.Import | libcst.ImportFrom
_Line = libcst.SimpleStatementLine
_Dotted = libcst.Name | libcst.Attribute


def add_statements(
    docstring: Docstring,
    steps: Sequence[Step],
    additions: Iterable[Addition],
    seed_in: Scope | None = None,
) -> Iterator[Edit]:
    """The edits that add statements. With `seed_in`, the example's own generators get seeds too."""
    script = Script(docstring, steps)
    module = script.tree.visit(_SeedGenerators(seed_in.imports)) if seed_in else script.tree
    yield from _splice_with(script, module, additions)


def rename(
    docstring: Docstring, steps: Sequence[Step], scope: Scope, bans: Bans, user: Step
) -> Iterator[Edit]:
    """The edits for all banned names. `user` is the first statement that uses one."""
    script, uses = Script(docstring, steps), _RenameUses(scope, bans)
    module = libcst.MetadataWrapper(script.tree).visit(uses)
    # libcst gives the comments above the first statement to the module.
    body = [first.with_changes(leading_lines=module.header) for first in module.body[:1]]
    module = module.with_changes(header=(), body=[*body, *module.body[1:]])
    imports = [scope.import_for(user, code) for code in uses.needs if code]
    yield from _splice_with(script, module.visit(_RenameImports(uses)), imports)


def _splice_with(
    script: Script, module: libcst.Module, additions: Iterable[Addition]
) -> Iterator[Edit]:
    """An addition above a statement goes above its comments too, but not above a directive."""
    old, new = script.pieces, script.divide(module)
    # Between two statements, what goes below the first comes before what goes above the second.
    in_order = sorted(dict.fromkeys(additions), key=lambda addition: not addition.is_below)
    for code, row, is_below in in_order:
        statements = (at for at, piece in enumerate(old) if piece.kind is Kind.STATEMENT)
        at = next((at for at in statements if old[at].lines[0].row >= row), len(old)) + is_below
        while not is_below and at and old[at - 1].kind is Kind.COMMENT:
            at -= 1
        below = set(old[at:])
        place = next((place for place, piece in enumerate(new) if piece.origin in below), len(new))
        new.insert(place, NewPiece((code,)))
    return splice(script, new)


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


class _RenameUses(libcst.CSTTransformer):
    """Renames outside import statements.

    Attributes:
        needs: For each new name, the import statement that has to be added, if any.
        replaced: The imported names that lost a use.
        used: The imported names that the result reads, each with what it stands for there.
    """

    METADATA_DEPENDENCIES = (ParentNodeProvider, QualifiedNameProvider)

    def __init__(self, scope: Scope, bans: Bans) -> None:
        self._scope, self._bans = scope, bans
        self._usable = {
            name: held for name, held in scope.imports.items() if not bans_on(held, bans)
        }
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
                package = new[1].partition(".")[0]
                self._usable[package] = package
            elif new:
                self._usable[new[0]] = new[1]
        return False

    visit_ImportFrom = visit_Import

    def leave_Name(self, original_node: _Dotted, updated_node: _Dotted) -> libcst.BaseExpression:
        if not (dotted := self._global_name(original_node)):
            return updated_node
        first, dot, rest = dotted.partition(".")
        held = self._scope.imports.get(first, first)
        if not (found := replacement_of(held + dot + rest, self._bans)):
            self.used.add((first, held))
            return updated_node
        replacement, tail = found
        module = "" if hasattr(builtins, replacement) else replacement.rsplit(".", 1)[0]
        code, needs = self._scope.reference(replacement + tail, module, self._usable)
        self.needs.append(needs)
        self.replaced.add(first)
        name = code.partition(".")[0]
        self.used.add((name, self._usable.get(name, name)))
        renamed = libcst.parse_expression(code)
        return renamed.with_changes(lpar=original_node.lpar, rpar=original_node.rpar)

    leave_Attribute = leave_Name

    def _global_name(self, node: _Dotted) -> str | None:
        """What a node spells, if that is a whole dotted name and starts with no variable."""
        parent = self.get_metadata(ParentNodeProvider, node)
        if isinstance(parent, libcst.Attribute) or getattr(parent, "keyword", None) is node:
            return None
        first: libcst.BaseExpression = node
        while isinstance(first, libcst.Attribute):
            first = first.value
        meanings = self.get_metadata(QualifiedNameProvider, first, set())
        is_variable = any(meaning.source is QualifiedNameSource.LOCAL for meaning in meanings)
        is_global = isinstance(first, libcst.Name) and not is_variable
        return get_full_name_for_node(node) if is_global else None


def _aliases(node: _Import) -> Iterator[tuple[libcst.ImportAlias, str, str]]:
    """Each name in an import, as it is written in the code below, with what it stands for."""
    package = ""
    if isinstance(node, libcst.ImportFrom):
        module = f"{get_full_name_for_node(node.module)}." if node.module else ""
        package = "." * len(node.relative) + module
    for alias in node.names if isinstance(node.names, Sequence) else ():
        yield alias, alias.evaluated_alias or alias.evaluated_name, package + alias.evaluated_name


class _RenameImports(libcst.CSTTransformer):
    """Replaces each banned import, and drops those that the renaming has left unused."""

    def __init__(self, uses: _RenameUses) -> None:
        self._uses = uses

    def leave_ImportFrom(
        self, original_node: libcst.ImportFrom, updated_node: libcst.ImportFrom
    ) -> libcst.ImportFrom:
        """A star import names only its module."""
        module, is_star = updated_node.module, isinstance(updated_node.names, libcst.ImportStar)
        package = get_full_name_for_node(module) if module and not updated_node.relative else None
        if is_star and package and (new := self._uses.successor("", package)):
            return updated_node.with_changes(module=libcst.parse_expression(new[1]))
        return updated_node

    def leave_SimpleStatementLine(
        self, original_node: _Line, updated_node: _Line
    ) -> libcst.FlattenSentinel[_Line]:
        # A line with a comment is never dropped, because the comment would go with it.
        comments = [line.comment for line in updated_node.leading_lines]
        may_drop = not any([*comments, updated_node.trailing_whitespace.comment])
        body: list[libcst.BaseSmallStatement] = []
        added: list[_Line] = []
        for part in updated_node.body:
            kept, codes = self._renamed(part, may_drop)
            body += kept
            added += [libcst.ensure_type(libcst.parse_statement(code), _Line) for code in codes]
        if added and (not body or len(updated_node.body) > 1):
            body[:0] = added.pop(0).body
        return libcst.FlattenSentinel(
            [updated_node.with_changes(body=body), *added] if body else []
        )

    def _renamed(
        self, node: libcst.BaseSmallStatement, may_drop: bool
    ) -> tuple[list[libcst.BaseSmallStatement], list[str]]:
        """What stays of a statement, and the imports to add for the rest."""
        if not isinstance(node, _Import):
            return [node], []
        uses, aliases, names, codes = self._uses, list(_aliases(node)), [], []
        for alias, name, target in aliases:
            new, is_unused = uses.successor(name, target), may_drop and name in uses.replaced
            if (name, target) in uses.used or not (new or is_unused):
                names.append(alias)
            if new and (new in uses.used or not (is_unused or (name, target) in uses.used)):
                codes += _import_like(node, name, *new)
        if len(names) == len(aliases):
            return [node], codes
        if not names:
            return [], codes
        names[-1] = names[-1].with_changes(comma=aliases[-1][0].comma)
        return [node.with_changes(names=names)], codes


def _import_like(old: _Import, old_name: str, name: str, target: str) -> list[str]:
    """An import of `target` in the style of `old`. A builtin needs none."""
    if "." in target and isinstance(old, libcst.ImportFrom):
        return [from_import(name, target)]
    if hasattr(builtins, target):
        return [] if name == target else [f"from builtins import {target} as {name}"]
    return [import_statement(target if "." in old_name else name, target)]
