"""Adds imports, seeds and the choice of a device to an example."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import libcst
from libcst.helpers import get_full_name_for_node

from doccheck.fix.codemods.marks import entries_of, last_row, marked_tree, with_entries
from doccheck.fix.codemods.script import Kind, Script
from doccheck.fix.codemods.splice import splice
from doccheck.fix.scope import SEED, Addition, Scope
from doccheck.frameworks import OWN_GENERATORS
from doccheck.model import Docstring, Edit, Step
from doccheck.syntax.layout import parse_code


def add_statements(
    docstring: Docstring,
    steps: Sequence[Step],
    additions: Iterable[Addition],
    seed_in: Scope | None = None,
) -> Iterator[Edit]:
    """The edits that add statements. With `seed_in`, the example's own generators get seeds too."""
    script = Script.of(docstring, steps)
    module = with_statements(marked_tree(script), script, additions)
    yield from splice(script, module.visit(_SeedGenerators(seed_in.imports)) if seed_in else module)


def with_statements(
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
