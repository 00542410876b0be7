"""Reads the calls that set up pytest-examples and Sybil, which run code that has no prompts."""

from __future__ import annotations

import ast
import re
from contextlib import suppress

from doccheck.init.conftest import carry_namespace_over
from doccheck.init.draft import Draft, content_of
from doccheck.init.pytest import as_gitignore, include_pattern, take_filters
from doccheck.init.python_file import PythonFile, UnknownValueError, keywords, strings
from doccheck.syntax.names import dotted

_CODE = re.compile(rb"(?:```|~~~|code(?:-block|-cell)?(?:::|\})) *\{? *\.?i?py|\"cell_type\"")
_FINDER = "pytest_examples.find_examples"
_PAGES = (".md", ".rst", ".ipynb")


def read_fence_runners(files: list[PythonFile], draft: Draft) -> bool:
    """Says whether the project has one of the two."""
    readers = {_FINDER: _read_find_examples, "sybil.Sybil": _read_sybil}
    calls = [(file, name, call) for file in files for name, call in file.calls() if name in readers]
    for file, name, call in calls:
        try:
            readers[name](file, call, draft)
        except (UnknownValueError, TypeError):
            message = f"arguments of {name} are worked out at run time, so they are left out"
            draft.leave(file.place(call), f"{message}; see `run-fences`, `exclude` and `skip`")
    # Code without prompts may do anything, so it runs only where the project's runner ran it.
    for page in draft.files if draft.fenced else ():
        if page.suffix in _PAGES and page not in draft.fenced and _CODE.search(content_of(page)):
            reason = "the project's runner does not run its code"
            draft.set("skip", {draft.name_of(page): reason}, "the paths that the runner is given")
    return bool(calls)


def _read_find_examples(file: PythonFile, call: ast.Call, draft: Draft) -> None:
    draft.set("preset", ["pytest-examples"], file.place(call))
    draft.running_tests.add(file.path)
    draft.leave(file.name, "what these tests do around an example is left out; see `setup`")
    for argument in call.args:
        path = draft.root / draft.name_of(draft.root / file.value(argument))
        draft.add_path(path)
        draft.fenced.update(page for page in draft.files if page.is_relative_to(path))


def read_marked_filters(file: PythonFile, draft: Draft) -> None:
    """The filters on the tests that run examples. They win over those in pytest's settings."""
    for name, call in file.calls() if _FINDER in file.imports.values() else ():
        if name == "pytest.mark.filterwarnings":
            with suppress(UnknownValueError):
                take_filters(strings(list(map(file.value, call.args))), file.name, draft)


def _read_sybil(file: PythonFile, call: ast.Call, draft: Draft) -> None:
    given, place = keywords(call), file.place(call)
    draft.set("preset", ["doctest"], place)
    if "fixtures" in given:
        draft.leave(place, "Sybil's fixtures do not run; add those names to `setup`")
    if "setup" in given:
        function = file.functions.get(ast.unparse(given["setup"]))
        if function and function.args.args:
            carry_namespace_over(file, function, function.args.args[0].arg, draft)
        else:
            draft.leave(place, "Sybil's `setup` is not a function of this file; see `setup`")

    def listed(*names: str) -> list[str]:
        values = [file.value(given[name]) for name in names if name in given]
        lists = [[value] if isinstance(value, str) else strings(value) for value in values]
        return [text for texts in lists for text in texts]

    runs_fences = _read_parsers(file, given.get("parsers") or [*call.args, call][0], draft)
    patterns = listed("pattern", "patterns", "filenames")
    for pattern in patterns:
        include_pattern(pattern, place, draft)
    draft.set("exclude", list(map(as_gitignore, listed("exclude", "excludes"))), place)
    path = file.path.parent / file.value(given.get("path", ast.Constant(".")))
    folder = draft.root / draft.name_of(path)
    for page in draft.files if runs_fences else ():
        if page.is_relative_to(folder) and any(map(page.match, filter(None, patterns))):
            draft.fenced.add(page)
            draft.set("run-fences", True, place)


def _read_parsers(file: PythonFile, parsers: ast.expr, draft: Draft) -> bool:
    """Takes their flags, and says whether one of them runs blocks of Python."""
    if not isinstance(parsers, ast.List | ast.Tuple):
        raise UnknownValueError
    runs_fences = False
    for parser in parsers.elts:
        call = parser if isinstance(parser, ast.Call) else ast.Call(parser, [], [])
        name = dotted(call.func, file.imports)
        kind = name.rpartition(".")[2] if name.startswith("sybil.") else ""
        if kind == "PythonCodeBlockParser" or kind.startswith("DocTest"):
            runs_fences |= kind == "PythonCodeBlockParser"
            flags = [value for key, value in keywords(call).items() if key.endswith("optionflags")]
            for value in flags or (call.args if kind.startswith("DocTest") else ()):
                draft.choose_flags("doctest", strings(file.value(value) or []), file.place(parser))
        elif kind != "SkipParser":
            draft.leave(file.place(parser), f"`{ast.unparse(call.func)}` has no counterpart")
    return runs_fences
