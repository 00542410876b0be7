"""Reads scipy_doctest's `dt_config` from a `conftest.py`."""

from __future__ import annotations

import ast
from pathlib import Path
from typing import Any

from doccheck.adoption.code import NotLiteralError, assignment, literal, strings
from doccheck.adoption.draft import Draft
from doccheck.adoption.runners import as_gitignore
from doccheck.adoption.setup_code import Function, SetupWriter, before_yield
from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.config.presets import PRESETS

_MARKERS = {"rndm_markers": "IGNORE_WANT", "stopwords": "IGNORE_WANT", "pseudocode": "SKIP"}
_SKIPS = ("skiplist", "pytest_extra_skip", "pytest_extra_xfail")
# These change how scipy_doctest evaluates output or reports a failure, neither of which doccheck does its way.
_NEEDLESS = ("check_namespace", "nameerror_after_exception")
_ADVICE = {
    "user_context_mgr": "what depends on the example or concerns warnings is left out; see `setup`",
    "default_namespace": "put those names in `setup`",
    "local_resources": "each example starts in an empty folder",
}


def read_scipy_doctest(file: Path, tree: ast.Module, draft: Draft) -> None:
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom))
    first = next((node for node in imports if "scipy_doctest" in ast.unparse(node)), None)
    if first:
        draft.set("preset", ["scipy"], draft.place(file, first.lineno))
        module = module_of(file, Settings(root=draft.root)).name
        if file.with_name("__init__.py").exists() and module.count(".") == 1:
            # pytest has imported the package before any example runs. Doing so once also spares each example the time.
            package = module.partition(".")[0]
            draft.set(
                "setup",
                [f"import {package}", f"del {package}"],
                f"the package around {draft.place(file)}",
            )
        _read(tree.body, file, tree, draft, depth=0)


def _read(body: list[ast.stmt], file: Path, tree: ast.Module, draft: Draft, depth: int) -> None:
    """One `if` around the settings asks whether scipy_doctest is installed. What a second one asks is not known."""
    for node in body:
        if isinstance(node, ast.If | ast.Try | ast.FunctionDef):
            _read(
                [*node.body, *getattr(node, "orelse", ())],
                file,
                tree,
                draft,
                depth + isinstance(node, ast.If),
            )
            continue
        target, value, is_added = assignment(node) or ("", ast.Constant(None), False)
        given = (
            [(target.partition("dt_config.")[2].partition("[")[0], value)]
            if "dt_config." in target
            else []
        )
        if isinstance(value, ast.Call) and ast.unparse(value.func).endswith("DTConfig"):
            given = [(keyword.arg or "", keyword.value) for keyword in value.keywords]
        if (
            given
            and isinstance(node, ast.Assign)
            and isinstance(item := node.targets[0], ast.Subscript)
        ):
            given, is_added = [(given[0][0], ast.Dict([item.slice], [value]))], True
        for name, expression in (pair for pair in given if pair[0] not in _NEEDLESS):
            place = draft.place(file, node.lineno)
            try:
                if depth > 1:
                    draft.leave(place, f"dt_config.{name} is set under a condition")
                elif name == "user_context_mgr":
                    _enter_contexts(ast.unparse(expression), file, tree, draft)
                else:
                    _take(
                        name,
                        literal(expression),
                        is_added,
                        draft,
                        f"dt_config.{name} in {draft.place(file)}",
                    )
            except NotLiteralError:
                draft.leave(
                    place,
                    f"dt_config.{name}: {_ADVICE.get(name, 'no setting can be made of this value')}",
                )


def _enter_contexts(name: str, file: Path, tree: ast.Module, draft: Draft) -> None:
    """Carries over the contexts that a function opens and the calls that it makes, such as those that fix a seed."""
    function = next(
        (node for node in ast.walk(tree) if isinstance(node, Function) and node.name == name), None
    )
    if function is None:
        raise NotLiteralError
    writer, lines, is_whole = SetupWriter(file, draft.root, tree, function), [], True
    for node in before_yield(function.body):
        try:
            is_plain = isinstance(node, ast.Expr | ast.withitem | ast.Import | ast.ImportFrom)
            if not is_plain or ast.unparse(node).startswith("warnings."):
                raise NotLiteralError
            lines += writer.lines_for(node)
        except NotLiteralError:
            is_whole = False
    # Under scipy_doctest an example must import whatever it uses.
    lines += [f"del {', '.join(writer.defined)}"] if writer.defined else []
    draft.set("setup", lines, f"`{name}` in {draft.place(file)}")
    if not is_whole:
        raise NotLiteralError


def _take(name: str, value: Any, is_added: bool, draft: Draft, origin: str) -> None:
    if name in ("rtol", "atol") and type(value) in (int, float) and 0 <= value < float("inf"):
        draft.set(name, value, origin)
    elif name == "strict_check":
        draft.set("flags", ["STRICT_DTYPE"] if value else [], origin)
    elif name == "optionflags" and is_added:
        draft.set("flags", strings(value), origin)
    elif name == "optionflags":
        draft.choose_flags("scipy", strings(value or []), origin)
    elif name in _MARKERS:
        known: Any = PRESETS["scipy"]["markers"]
        new = [text for text in strings(value) if text.strip() and text not in known]
        draft.set("markers", dict.fromkeys(new, _MARKERS[name]), origin)
    elif name in _SKIPS:
        reasons = value if isinstance(value, dict) else {}
        # pytest names a page by its file alone.
        ids = {
            text: f"*{text}" if text.endswith((".rst", ".md", ".txt")) else text
            for text in strings(value)
        }
        draft.set(
            "skip",
            {key: str(reasons.get(text) or f"listed in {name}") for text, key in ids.items()},
            origin,
        )
    elif name == "pytest_extra_ignore":
        paths = [
            text
            for text in strings(value)
            if "/" in text or text.endswith(".py") or "." not in text
        ]
        draft.set("exclude", [as_gitignore(path) for path in paths], origin)
        draft.set(
            "skip", {text: f"listed in {name}" for text in value if text not in paths}, origin
        )
    else:
        raise NotLiteralError
