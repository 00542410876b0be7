"""Takes the layout of code from libcst's tree. Importing this module imports libcst."""

from __future__ import annotations

import libcst

from doccheck.syntax.layout import Layout, Statement

_IMPORTS = (libcst.Import, libcst.ImportFrom)
_SILENT = (*_IMPORTS, libcst.Assign, libcst.AugAssign, libcst.AnnAssign)
_NO_MODULE = libcst.Module(())


def read_layout(module: libcst.Module) -> Layout:
    layout, row = Layout([], set(), set()), len(module.header)
    for node in module.body:
        first, end = row + len(node.leading_lines), row + module.code_for_node(node).count("\n")
        if end - first > 1:
            node.visit(_LineCounter(layout, row))
        if isinstance(node, libcst.SimpleStatementLine):
            only_imports = all(isinstance(part, _IMPORTS) for part in node.body)
            may_echo = not all(isinstance(part, _SILENT) or _is_print(part) for part in node.body)
            layout.statements.append(Statement(range(first, end), only_imports, may_echo))
        else:
            layout.statements.append(Statement(range(first, end)))
        row = end
    return layout


def _is_print(node: libcst.BaseSmallStatement) -> bool:
    called = (
        node.value.func
        if isinstance(node, libcst.Expr) and isinstance(node.value, libcst.Call)
        else None
    )
    return isinstance(called, libcst.Name) and called.value == "print"


class _LineCounter(libcst.CSTVisitor):
    """Goes through a statement in the order of its text, and notes what each line break stands in."""

    def __init__(self, layout: Layout, row: int) -> None:
        self._layout, self._row, self._in_brackets = layout, row, False

    def on_visit(self, node: libcst.CSTNode) -> bool:
        if isinstance(node, libcst.Newline):
            self._advance(1, continues=self._in_brackets)
        elif isinstance(node, libcst.SimpleWhitespace):
            self._advance(node.value.count("\n"), continues=True)
        elif isinstance(node, libcst.ParenthesizedWhitespace):
            self._in_brackets = True
        elif isinstance(node, libcst.BaseString) and not isinstance(
            node, libcst.ConcatenatedString
        ):
            # The brackets around a string are part of its node, and may hold line breaks of their own.
            for bracket in node.lpar:
                bracket.visit(self)
            text = _NO_MODULE.code_for_node(node.with_changes(lpar=(), rpar=()))
            self._advance(text.count("\n"), continues=True, in_string=True)
            for closing in node.rpar:
                closing.visit(self)
            return False
        return True

    def on_leave(self, original_node: libcst.CSTNode) -> None:
        if isinstance(original_node, libcst.ParenthesizedWhitespace):
            self._in_brackets = False

    def _advance(self, breaks: int, *, continues: bool, in_string: bool = False) -> None:
        rows = range(self._row + 1, self._row + breaks + 1)
        self._layout.continued.update(rows if continues else ())
        self._layout.in_strings.update(rows if in_string else ())
        self._row += breaks
