"""Reads scipy_doctest's `dt_config` from a `conftest.py`."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from typing import Any

from doccheck.collect.modules import module_of
from doccheck.config import Settings
from doccheck.config.presets import PRESETS
from doccheck.init.draft import Draft
from doccheck.init.pytest import as_gitignore
from doccheck.init.python_file import Assignment, PythonFile, UnknownValueError, keywords, strings
from doccheck.init.setup_code import SetupCode, before_yield, only_calls

_MARKERS = {"rndm_markers": "IGNORE_WANT", "stopwords": "IGNORE_WANT", "pseudocode": "SKIP"}
_SKIPS = ("skiplist", "pytest_extra_skip", "pytest_extra_xfail")
# These concern how scipy_doctest evaluates output and reports a failure. doccheck does neither so.
_NEEDLESS = ("check_namespace", "nameerror_after_exception")
_ADVICE = {
    "user_context_mgr": "what depends on the example or concerns warnings is left out; see `setup`",
    "default_namespace": "put those names in `setup`",
    "local_resources": "list those files in `data-files`",
}


def read_scipy_doctest(file: PythonFile, draft: Draft) -> None:
    if not any(name.startswith("scipy_doctest") for name in file.imports.values()):
        return
    draft.set("preset", ["scipy"], file.name)
    package, _, rest = module_of(file.path, Settings(root=draft.root)).name.partition(".")
    if rest == "conftest" and file.path.with_name("__init__.py").exists():
        # pytest has imported the package before any example runs. That also saves each the time.
        code = [f"import {package}", f"del {package}"]
        draft.set("setup", code, f"the package around {file.name}")
    for name, (target, value, adds, conditions) in _options(file):
        try:
            # One `if` asks whether scipy_doctest is installed. What a second asks is not known.
            if conditions > 1:
                draft.leave(file.place(target), f"dt_config.{name} is set under a condition")
            elif name == "user_context_mgr":
                _enter_contexts(ast.unparse(value), file, draft)
            elif name not in _NEEDLESS:
                _take(name, file.value(value), adds, draft, f"dt_config.{name} in {file.name}")
        except UnknownValueError:
            advice = _ADVICE.get(name, "no setting can be made of this value")
            draft.leave(file.place(target), f"dt_config.{name}: {advice}")


def _options(file: PythonFile) -> Iterator[tuple[str, Assignment]]:
    for found in file.assignments(in_functions=True):
        match found.target, found.value:
            case _, ast.Call(function) as call if ast.unparse(function).endswith("DTConfig"):
                for name, value in keywords(call).items():
                    yield name, found._replace(value=value)
            case ast.Attribute(owner, name), _ if ast.unparse(owner).endswith("dt_config"):
                yield name, found
            case ast.Subscript(ast.Attribute(owner, name), key), value:
                if ast.unparse(owner).endswith("dt_config"):
                    yield name, found._replace(value=ast.Dict([key], [value]), adds=True)


def _enter_contexts(name: str, file: PythonFile, draft: Draft) -> None:
    """Carries over the contexts that a function opens and its calls, such as one that seeds."""
    if name not in file.functions:
        raise UnknownValueError
    setup = SetupCode(file, file.functions[name])
    carried = [
        only_calls(action) and not ast.unparse(action).startswith("warnings.") and setup.add(action)
        for action in before_yield(file.functions[name].body)
    ]
    # Under scipy_doctest an example must import whatever it uses.
    cleanup = [f"del {', '.join(sorted(setup.defined))}"] if setup.defined else []
    draft.set("setup", setup.lines + cleanup, f"`{name}` in {file.name}")
    if not all(carried):
        raise UnknownValueError


def _take(name: str, value: Any, adds: bool, draft: Draft, origin: str) -> None:
    if name in ("rtol", "atol") and type(value) in (int, float) and 0 <= value < math.inf:
        draft.set(name, value, origin)
    elif name == "strict_check":
        draft.set("flags", ["STRICT_DTYPE"] if value else [], origin)
    elif name == "optionflags" and adds:
        draft.set("flags", strings(value), origin)
    elif name == "optionflags":
        draft.choose_flags("scipy", strings(value or []), origin)
    elif name in _MARKERS:
        known: Any = PRESETS["scipy"]["markers"]
        new = [text for text in strings(value) if text.strip() and text not in known]
        draft.set("markers", dict.fromkeys(new, _MARKERS[name]), origin)
    elif name in _SKIPS:
        for text in strings(value):
            reason = value[text] if isinstance(value, dict) else None
            # pytest names a page by its file alone.
            key = f"*{text}" if text.endswith((".rst", ".md", ".txt")) else text
            draft.set("skip", {key: str(reason or f"listed in {name}")}, origin)
    elif name == "pytest_extra_ignore":
        for text in strings(value):
            if "/" in text or text.endswith(".py") or "." not in text:
                draft.set("exclude", [as_gitignore(text)], origin)
            else:
                draft.set("skip", {text: f"listed in {name}"}, origin)
    else:
        raise UnknownValueError
