"""Reads the settings of Sphinx's doctest extension from a `conf.py`."""

from __future__ import annotations

import ast
import posixpath
import textwrap
from pathlib import Path
from typing import Any

from doccheck.adoption.code import (
    NotLiteralError,
    assignment,
    literal,
    statements,
    strings,
    tree_of,
)
from doccheck.adoption.draft import Draft
from doccheck.config.values import checked
from doccheck.errors import UsageError

_EXTENSION = "sphinx.ext.doctest"
_NO_NEW_PAGES = (".rst", ".md", ".ipynb")
_READ = (
    *("doctest_global_setup", "doctest_global_cleanup", "doctest_default_flags", "doctest_path"),
    *("doctest_test_doctest_blocks", "exclude_patterns", "source_suffix"),
)


def read_sphinx(file: Path, draft: Draft) -> None:
    tree = tree_of(file, draft, _EXTENSION)
    nodes = ast.walk(tree) if tree else ()
    named = next(
        (node for node in nodes if isinstance(node, ast.Constant) and node.value == _EXTENSION),
        None,
    )
    if not (tree and named):
        return
    draft.set("preset", ["sphinx"], draft.place(file, named.lineno))
    folder = draft.place(file.parent)
    draft.paths += [folder] if draft.paths and folder not in draft.paths else []
    if draft.runs_pages:
        draft.set("page-prompts", "all", draft.runs_pages)
    values, lines = _values(tree)
    for name in (name for name in _READ if name in lines):
        try:
            if name not in values:
                raise NotLiteralError
            _take(name, values[name], folder, draft, f"{name} in {draft.place(file)}")
        except NotLiteralError:
            draft.leave(draft.place(file, lines[name]), f"{name} is worked out at run time")
        except UsageError as error:
            draft.leave(draft.place(file, lines[name]), f"{name} is {error}")
    for node, _ in statements(tree.body):
        if isinstance(node, ast.Expr) and ast.unparse(node).startswith(
            ("sys.path.insert(", "sys.path.append(")
        ):
            _search_path(node, file, draft)


def _values(tree: ast.Module) -> tuple[dict[str, Any], dict[str, int]]:
    """The variables whose value is known, and the last line that sets each variable."""
    values: dict[str, Any] = {}
    lines: dict[str, int] = {}
    for node, is_conditional in statements(tree.body):
        if found := assignment(node):
            name, value, is_added = found
            lines[name] = node.lineno
            try:
                if is_conditional:
                    raise NotLiteralError
                values[name] = (
                    values[name] + literal(value, values) if is_added else literal(value, values)
                )
            except (NotLiteralError, KeyError, TypeError):
                values.pop(name, None)
    return values, lines


def _take(name: str, value: Any, folder: str, draft: Draft, origin: str) -> None:
    if name == "doctest_global_setup" and value:
        draft.set(
            "setup", [checked("setup", textwrap.dedent(str(value)).strip(), draft.root)], origin
        )
    elif name == "doctest_global_cleanup" and value:
        draft.leave(origin, "it does not run; each example has a process and a folder of its own")
    elif name == "doctest_default_flags":
        draft.choose_flags("sphinx", strings(value or []), origin)
    elif name == "doctest_path":
        draft.set(
            "import-roots",
            [posixpath.normpath(posixpath.join(folder, path)) for path in strings(value)],
            origin,
        )
    elif name == "doctest_test_doctest_blocks" and not value and not draft.runs_pages:
        draft.set("page-prompts", "directives", origin)
    elif name == "exclude_patterns":
        draft.set(
            "exclude",
            [posixpath.normpath(f"/{folder}/{pattern}") for pattern in strings(value)],
            origin,
        )
    elif name == "source_suffix":
        suffixes = [
            one
            for one in strings([value] if isinstance(value, str) else value)
            if one not in _NO_NEW_PAGES
        ]
        draft.set(
            "include",
            [posixpath.normpath(f"/{folder}/**/*{suffix}") for suffix in suffixes],
            origin,
        )


def _search_path(node: ast.Expr, file: Path, draft: Draft) -> None:
    """Takes a folder that is written out, with or without `abspath`. The project's own are searched anyway."""
    folder = node.value.args[-1] if isinstance(node.value, ast.Call) and node.value.args else None
    if (
        isinstance(folder, ast.Call)
        and ast.unparse(folder.func).endswith("abspath")
        and folder.args
    ):
        folder = folder.args[0]
    place = draft.place(file, node.lineno)
    if isinstance(folder, ast.Constant) and isinstance(folder.value, str):
        path = posixpath.normpath(posixpath.join(draft.place(file.parent), folder.value))
        draft.set("import-roots", [] if path in (".", "src") else [path], place)
    else:
        draft.leave(
            place,
            "a folder is added to sys.path; unless it is the project's or its src, set `import-roots`",
        )
