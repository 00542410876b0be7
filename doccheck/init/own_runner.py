"""Reads a script of the project's own that calls doctest, and names those that it cannot read."""

from __future__ import annotations

import ast
import re

from doccheck.init.conftest import read_own_flags
from doccheck.init.draft import Draft
from doccheck.init.pytest import take_filters
from doccheck.init.python_file import PythonFile, UnknownValueError, keywords, statements, strings
from doccheck.init.setup_code import SetupCode, entries_of
from doccheck.syntax.names import dotted

NAMED_LIKE_A_RUNNER = re.compile(r"doctest|(?:^|_)(?:doc|docstring|readme|example|snippet)s?$")
_CALLS_DOCTEST = re.compile(
    r"doctest\.(?:test(?:mod|file)|Doc(?:Test|File)Suite|(?:DocTest|Debug)Runner"
    r"|run_docstring_examples)"
)
_CALLS_ANOTHER = re.compile(r"(?:xdoctest|mktestdocs|phmdoctest|phmutest)\..+")
_FILTER_PARTS = ("action", "message", "category", "module")
_FILTER_PARAMETERS = {
    "warnings.simplefilter": ("action", "category"),
    "warnings.filterwarnings": _FILTER_PARTS,
}


def read_own_runners(files: list[PythonFile], draft: Draft, *, has_runner: bool) -> bool:
    """Says whether one was read. With `has_runner` none is, as it would disturb those settings."""
    scripts, was_read = [], False
    for file in files:
        calls = list(file.calls())
        other = next((call for name, call in calls if _CALLS_ANOTHER.fullmatch(name)), None)
        if own := [call for name, call in calls if _CALLS_DOCTEST.fullmatch(name)]:
            scripts.append((file, own))
        elif sign := other or _sign_of_a_runner(file):
            has_runner = has_runner or bool(other)
            _name_as_unread(file, sign, draft)
    for file, own in scripts:
        # Many a module can test itself with `doctest.testmod()`, whatever runs the others.
        tests_others = any(call.args or not dotted(call.func).endswith("testmod") for call in own)
        if not has_runner:
            _read_flags(file, own, draft)
        if tests_others and has_runner:
            _name_as_unread(file, own[0], draft)
        elif tests_others:
            _read_namespace(file, own, draft)
            _read_filters(file, draft)
            was_read = True
            draft.leave(
                file.place(own[0]),
                "this is a runner of the project's own. Its flags, names and warning filters are "
                "read; what else it does is not, such as leaving examples out",
            )
    return was_read


def _sign_of_a_runner(file: PythonFile) -> ast.AST | None:
    """A class derived from doctest's runner or, in a file named like a runner, a call of `exec`."""
    for node in ast.walk(file.tree):
        bases = node.bases if isinstance(node, ast.ClassDef) else []
        if any(_CALLS_DOCTEST.fullmatch(dotted(base, file.imports)) for base in bases):
            return node
    executing = (call for name, call in file.calls() if re.fullmatch(r"exec|runpy\..+", name))
    return next(executing, None) if NAMED_LIKE_A_RUNNER.search(file.path.stem) else None


def _name_as_unread(file: PythonFile, node: ast.AST, draft: Draft) -> None:
    message = "this is a runner of the project's own, which is not read"
    draft.leave(file.place(node), f"{message}; see `preset`, `setup`, `flags` and `run-fences`")


def _read_flags(file: PythonFile, calls: list[ast.Call], draft: Draft) -> None:
    draft.set("preset", ["doctest"], file.place(calls[0]))
    read_own_flags(file, draft)
    for call in calls:
        try:
            flags = file.value(keywords(call).get("optionflags", ast.List([])))
            draft.choose_flags("doctest", strings(flags or []), file.place(call))
        except UnknownValueError:
            draft.leave(file.place(call), "the flags are worked out at run time; see `flags`")


def _read_namespace(file: PythonFile, calls: list[ast.Call], draft: Draft) -> None:
    setup = SetupCode(file, None, "globs")
    tables = {ast.unparse(target): value for target, value, *_ in file.assignments()}
    for call in calls:
        for table in filter(None, map(keywords(call).get, ("globs", "extraglobs"))):
            try:
                entries = entries_of(tables.get(ast.unparse(table), table))
            except UnknownValueError:
                draft.leave(file.place(table), f"`{ast.unparse(table)}` is not known; see `setup`")
                continue
            for name, value in entries:
                if not setup.add(ast.parse(f"globs[{name!r}] = {ast.unparse(value)}").body[0]):
                    draft.leave(file.place(value), f"the name `{name}` is not known; see `setup`")
    draft.set("setup", setup.lines, file.name)


def _read_filters(file: PythonFile, draft: Draft) -> None:
    """Spells the script's calls of `warnings` as pytest's filters."""
    for node, conditions in statements(file.tree.body):
        call = node.value if isinstance(node, ast.Expr) else None
        if not isinstance(call, ast.Call) or conditions:
            continue
        if names := _FILTER_PARAMETERS.get(dotted(call.func, file.imports)):
            given = dict(zip(names, call.args, strict=False)) | keywords(call)
            try:
                parts = [_filter_part(file, name, given.get(name)) for name in _FILTER_PARTS]
                take_filters([":".join(parts).rstrip(":")], file.place(call), draft)
            except UnknownValueError:
                draft.leave(file.place(call), "this filter is not known; see `filterwarnings`")


def _filter_part(file: PythonFile, name: str, node: ast.expr | None) -> str:
    if node is None:
        return ""
    if name == "category":
        return dotted(node, file.imports)
    # A colon would end the part, so the pattern spells it by its code.
    return str(file.value(node)).replace(":", r"\x3a")
