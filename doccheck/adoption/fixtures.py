"""Turns the autouse fixtures of a `conftest.py` into `setup` code, as far as their statements can stand alone."""

from __future__ import annotations

import ast
from pathlib import Path

from doccheck.adoption.code import NotLiteralError, statements
from doccheck.adoption.draft import Draft
from doccheck.adoption.setup_code import NAMESPACE, Function, SetupWriter, before_yield

_ADVICE = "add it to `setup`, or run `pytest --doccheck --doccheck-fixtures`"


def read_namespace(file: Path, tree: ast.Module, draft: Draft) -> None:
    """Takes the fixtures that fill `doctest_namespace`, statement by statement."""
    for fixture in filter(_fills_namespace, _automatic_fixtures(tree)):
        draft.uses_doctest = draft.uses_doctest or draft.place(file, fixture.lineno)
        writer = SetupWriter(file, draft.root, tree, fixture)
        for node in before_yield(fixture.body):
            try:
                draft.set(
                    "setup", writer.lines_for(node), f"`{fixture.name}` in {draft.place(file)}"
                )
            except NotLiteralError:
                code = ast.unparse(node).partition("\n")[0]
                place = draft.place(
                    file, (node.context_expr if isinstance(node, ast.withitem) else node).lineno
                )
                draft.leave(place, f"`{code}` depends on pytest or this file; {_ADVICE}")


def read_other_fixtures(file: Path, tree: ast.Module, draft: Draft) -> None:
    """Takes each fixture as a whole, if it only makes calls, such as one that seeds, and covers the whole project."""
    folders = file.relative_to(draft.root).parts[:-1]
    if {"test", "tests"} & set(folders):
        return  # A fixture among the unit tests reaches no example.
    is_package = (
        len([name for name in folders if name != "src"]) == 1
        and file.with_name("__init__.py").exists()
    )
    for fixture in (one for one in _automatic_fixtures(tree) if not _fills_namespace(one)):
        writer, nodes = (
            SetupWriter(file, draft.root, tree, fixture),
            list(before_yield(fixture.body)),
        )
        try:
            only_calls = all(
                isinstance(node, ast.Expr | ast.withitem | ast.Import | ast.ImportFrom)
                for node in nodes
            )
            if not (only_calls and (is_package or folders in ((), ("src",)))):
                raise NotLiteralError
            lines = [line for node in nodes for line in writer.lines_for(node)]
            draft.set("setup", lines, f"`{fixture.name}` in {draft.place(file)}")
        except NotLiteralError:
            draft.leave(
                draft.place(file, fixture.lineno),
                f"the autouse fixture `{fixture.name}` does not run; {_ADVICE}",
            )


def _automatic_fixtures(tree: ast.Module) -> list[Function]:
    return [
        node
        for node, _ in statements(tree.body)
        if isinstance(node, Function) and _is_automatic(node)
    ]


def _is_automatic(function: Function) -> bool:
    keywords = (
        keyword
        for call in function.decorator_list
        if isinstance(call, ast.Call)
        for keyword in call.keywords
    )
    return any(
        keyword.arg == "autouse" and ast.unparse(keyword.value) == "True" for keyword in keywords
    )


def _fills_namespace(fixture: Function) -> bool:
    return NAMESPACE in [argument.arg for argument in fixture.args.args]
