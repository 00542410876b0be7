"""Adds statements, such as imports, seeds and the choice of a device."""

from __future__ import annotations

from collections.abc import Iterable

import libcst

from doccheck.codemods.marks import row_of
from doccheck.codemods.scope import Addition
from doccheck.codemods.script import Kind, Script
from doccheck.codemods.transformers.lines import entries_of, position_at, statement, with_entries


class AddStatements(libcst.CSTTransformer):
    """One that goes above a statement goes above its comments too, but stays below directives and prose."""

    def __init__(self, script: Script, additions: Iterable[Addition]) -> None:
        self._comments = {
            piece.lines[0].row for piece in script.pieces if piece.kind is Kind.COMMENT
        }
        self._additions = list(dict.fromkeys(additions))

    def visit_Module(self, node: libcst.Module) -> bool:
        return False

    def leave_Module(
        self, original_node: libcst.Module, updated_node: libcst.Module
    ) -> libcst.Module:
        entries, places = entries_of(updated_node), []
        for order, addition in enumerate(self._additions):
            at = position_at(entries, addition.row) + addition.is_below
            while not addition.is_below and at and self._is_comment(entries[at - 1]):
                at -= 1
            places.append((at, not addition.is_below, order))
        for at, _, order in sorted(places, reverse=True):
            entries.insert(at, statement(self._additions[order].code))
        return with_entries(updated_node, entries)

    def _is_comment(self, entry: libcst.CSTNode) -> bool:
        return isinstance(entry, libcst.EmptyLine) and row_of(entry) in self._comments
