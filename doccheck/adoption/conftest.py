"""Reads what a `conftest.py` does for examples."""

from __future__ import annotations

import ast
import posixpath
from pathlib import Path

from doccheck.adoption.code import NotLiteralError, assignment, literal, statements, strings
from doccheck.adoption.draft import Draft
from doccheck.adoption.fixtures import read_namespace
from doccheck.adoption.scipy import read_scipy_doctest
from doccheck.model.dialect import DIRECTIVES

_HOOKS = ("DoctestItem", "OutputChecker")


def read_conftest(file: Path, tree: ast.Module, draft: Draft) -> None:
    read_scipy_doctest(file, tree, draft)
    read_namespace(file, tree, draft)
    names = {
        getattr(node, "id", None) or getattr(node, "attr", None): node for node in ast.walk(tree)
    }
    if node := names.get("HfDocTestParser") or names.get("HfDoctestModule"):
        draft.set("preset", ["transformers"], draft.place(file, getattr(node, "lineno", 0)))
    else:
        for name in (name for name in _HOOKS if name in names):
            place = draft.place(file, getattr(names[name], "lineno", 0))
            draft.leave(
                place,
                f"code that works with {name} has no effect; see the `skip` setting and plug-ins",
            )
    for call in (node for node in ast.walk(tree) if isinstance(node, ast.Call) and node.args):
        if ast.unparse(call.func).endswith("register_optionflag") and isinstance(
            call.args[0], ast.Constant
        ):
            flag, place = str(call.args[0].value), draft.place(file, call.lineno)
            draft.uses_doctest = draft.uses_doctest or place
            if flag.upper() not in DIRECTIVES and flag.isidentifier():
                draft.set("directive-aliases", {flag: ""}, place)
                draft.leave(
                    place,
                    f"+{flag} is accepted but does nothing; give its meaning in `directive-aliases`",
                )


def read_ignored_files(file: Path, tree: ast.Module, draft: Draft) -> None:
    for node, is_conditional in statements(tree.body):
        target, value, _ = assignment(node) or ("", None, False)
        if target not in ("collect_ignore", "collect_ignore_glob") or value is None:
            continue
        place = draft.place(file, node.lineno)
        try:
            if is_conditional:
                raise NotLiteralError
            paths = strings(literal(value))
        except NotLiteralError:
            draft.leave(place, f"{target} is worked out at run time; list those files in `exclude`")
            continue
        # In these patterns a star also stands for folders.
        paths = [f"**/{path}" if path.startswith("*") else path for path in paths]
        draft.set(
            "exclude",
            [posixpath.normpath(f"/{draft.place(file.parent)}/{path}") for path in paths],
            place,
        )
