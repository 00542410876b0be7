"""Reads the runners that Python code sets up: pytest-examples, Sybil, own scripts and Sphinx."""

import ast
import builtins
import re
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from doccheck.config import checked
from doccheck.errors import UsageError
from doccheck.init.conftest import carry_namespace_over, read_own_flags
from doccheck.init.draft import SettingsDraft, content_of
from doccheck.init.pytest import as_gitignore, include_pattern, take_filters
from doccheck.init.python_file import PythonFile, UnknownValueError, statements, strings
from doccheck.init.setup_code import SetupCode, entries_of
from doccheck.syntax.parsing import dotted, keywords, nodes_in, strings_in

_CODE = re.compile(rb"(?:```|~~~|code(?:-block|-cell)?(?:::|\})) *\{? *\.?i?py|\"cell_type\"")
_FINDER = "pytest_examples.find_examples"
_PAGES = (".md", ".rst", ".ipynb")

_NAMED_LIKE_A_RUNNER = re.compile(r"doctest|(?:^|_)(?:doc|docstring|readme|example|snippet)s?$")
_MARKUP = re.compile(r"[\^(]*(?:```|>>>|\.\. code)")
_CALLS_DOCTEST = (
    r"doctest\.(?:test(?:mod|file)|Doc(?:Test|File)Suite|(?:DocTest|Debug)Runner"
    r"|run_docstring_examples)"
)
_CALLS_ANOTHER = r"(?:xdoctest|mktestdocs|phmdoctest|phmutest)\..+"
_FILTER_PARTS = ("action", "message", "category", "module")
_FILTER_PARAMETERS = {
    "warnings.simplefilter": ("action", "category"),
    "warnings.filterwarnings": _FILTER_PARTS,
}
_SPHINX_DOCTEST = "sphinx.ext.doctest"
_SPHINX_VARIABLES = (
    "doctest_global_setup",
    "doctest_global_cleanup",
    "doctest_default_flags",
    "doctest_path",
    "doctest_test_doctest_blocks",
    "exclude_patterns",
    "source_suffix",
)
# Sphinx's classes, each with the directive that it implements.
_SPHINX_DIRECTIVES = {
    f"{_SPHINX_DOCTEST}.{name.capitalize()}Directive": name
    for name in ("doctest", "testcode", "testoutput", "testsetup", "testcleanup")
}


def read_fence_runners(files: list[PythonFile], draft: SettingsDraft) -> bool:
    """Reads pytest-examples and Sybil, and says whether the project has either."""
    readers = {_FINDER: _read_find_examples, "sybil.Sybil": _read_sybil}
    calls = [(file, call) for file in files for call in file.calls("|".join(readers))]
    for file, call in calls:
        name = file.called(call)
        try:
            readers[name](file, call, draft)
        except (UnknownValueError, TypeError):
            message = f"arguments of {name} are worked out at run time, so no fence runs for it"
            draft.leave(file.place(call), f"{message}; see `preset`, `run-fences` and `skip`")
    # Code without prompts may do anything, so it runs only where the project's runner ran it.
    for page in draft.files if draft.fenced else ():
        if page.suffix in _PAGES and page not in draft.fenced and _CODE.search(content_of(page)):
            reason = "the project's runner does not run its code"
            draft.set("skip", {draft.name_of(page): reason}, "the paths that the runner is given")
    return bool(calls)


def _read_find_examples(file: PythonFile, call: ast.Call, draft: SettingsDraft) -> None:
    """Without its paths the preset is not set, or every fence of the project would run."""
    for given in file.value(ast.List(call.args)):
        path = draft.root / draft.name_of(draft.root / given)
        draft.add_path(path)
        draft.fenced.update([path, *(page for page in draft.files if page.is_relative_to(path))])
    draft.set("preset", ["pytest-examples"], file.place(call))
    draft.running_tests.add(file.path)
    draft.leave(file.name, "what these tests do around an example is left out; see `setup`")


def read_marked_filters(file: PythonFile, draft: SettingsDraft) -> None:
    """The filters on the tests that run examples. They win over those in pytest's settings."""
    marks = file.calls(r"pytest\.mark\.filterwarnings") if _FINDER in file.imports.values() else []
    for mark in marks:
        with suppress(UnknownValueError):
            take_filters(strings(list(map(file.value, mark.args))), file.name, draft)


def _read_sybil(file: PythonFile, call: ast.Call, draft: SettingsDraft) -> None:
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

    runs_fences = _read_parsers(file, call.args[0] if call.args else given.get("parsers"), draft)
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


def _read_parsers(file: PythonFile, parsers: ast.expr | None, draft: SettingsDraft) -> bool:
    """Takes their flags, and says whether one of them runs blocks of Python."""
    if not isinstance(parsers, ast.List | ast.Tuple):
        raise UnknownValueError
    runs_fences = False
    for parser in parsers.elts:
        call = parser if isinstance(parser, ast.Call) else ast.Call(parser, [], [])
        name = file.called(call)
        kind = name.rpartition(".")[2] if name.startswith("sybil.") else ""
        if kind == "PythonCodeBlockParser" or kind.startswith("DocTest"):
            runs_fences |= kind == "PythonCodeBlockParser"
            flags = [value for key, value in keywords(call).items() if key.endswith("optionflags")]
            for value in flags or (call.args if kind.startswith("DocTest") else ()):
                draft.choose_flags("doctest", strings(file.value(value) or []), file.place(parser))
        elif kind != "SkipParser":
            draft.leave(file.place(parser), f"`{ast.unparse(call.func)}` has no counterpart")
    return runs_fences


def read_own_runners(files: list[PythonFile], draft: SettingsDraft, *, has_runner: bool) -> bool:
    """Says whether one was read. With `has_runner` none is, as it would disturb those settings."""
    scripts, was_read = [], False
    for file in files:
        if own := file.calls(_CALLS_DOCTEST):
            scripts.append((file, own))
        elif others := file.calls(_CALLS_ANOTHER):
            has_runner = True
            _name_as_unread(file, others[0], draft)
        elif signs := _signs_of_a_runner(file):
            _name_as_unread(file, signs[0], draft)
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


def _signs_of_a_runner(file: PythonFile) -> Sequence[ast.AST]:
    """A class derived from doctest's runner, or each `exec` in a file that deals with examples."""
    for node in nodes_in(file.tree, ast.ClassDef):
        if any(re.fullmatch(_CALLS_DOCTEST, dotted(base, file.imports)) for base in node.bases):
            return [node]
    # A runner has a string that starts with the markup which it looks for.
    seeks_markup = any(map(_MARKUP.match, strings_in(file.tree)))
    is_runner = seeks_markup or _NAMED_LIKE_A_RUNNER.search(file.path.stem)
    return file.calls(r"exec|runpy\..+") if is_runner else []


def _name_as_unread(file: PythonFile, node: ast.AST, draft: SettingsDraft) -> None:
    message = "this is a runner of the project's own, which is not read"
    draft.leave(file.place(node), f"{message}; see `preset`, `setup`, `flags` and `run-fences`")


def _read_flags(file: PythonFile, calls: list[ast.Call], draft: SettingsDraft) -> None:
    draft.set("preset", ["doctest"], file.place(calls[0]))
    read_own_flags(file, draft)
    for call in calls:
        place = file.place(call)
        with draft.unless_unknown(place, "the flags are worked out at run time; see `flags`"):
            flags = file.value(keywords(call).get("optionflags", ast.List([])))
            draft.choose_flags("doctest", strings(flags or []), place)


def _read_namespace(file: PythonFile, calls: list[ast.Call], draft: SettingsDraft) -> None:
    setup = SetupCode(file, None, "globs")
    tables = {ast.unparse(target): value for target, value, *_ in file.assignments()}
    for call in calls:
        for table in filter(None, map(keywords(call).get, ("globs", "extraglobs"))):
            written = ast.unparse(table)
            with draft.unless_unknown(file.place(table), f"`{written}` is not known; see `setup`"):
                for name, value in entries_of(tables.get(written, table)):
                    if not setup.add(ast.parse(f"globs[{name!r}] = {ast.unparse(value)}").body[0]):
                        draft.leave(
                            file.place(value), f"the name `{name}` is not known; see `setup`"
                        )
    draft.set("setup", setup.lines, file.name)


def _read_filters(file: PythonFile, draft: SettingsDraft) -> None:
    """Spells the script's calls of `warnings` as pytest's filters."""
    for node, conditions in statements(file.tree.body):
        call = node.value if isinstance(node, ast.Expr) and not conditions else None
        if isinstance(call, ast.Call) and file.called(call) in _FILTER_PARAMETERS:
            names, place = _FILTER_PARAMETERS[file.called(call)], file.place(call)
            given = dict(zip(names, call.args, strict=False)) | keywords(call)
            with draft.unless_unknown(place, "this filter is not known; see `filterwarnings`"):
                parts = [_filter_part(file, name, given.get(name)) for name in _FILTER_PARTS]
                take_filters([":".join(parts).rstrip(":")], place, draft)


def _filter_part(file: PythonFile, name: str, node: ast.expr | None) -> str:
    if node is None:
        return ""
    if name == "category":
        category = dotted(node, file.imports)
        if "." not in category[1:] and not hasattr(builtins, category):
            raise UnknownValueError  # The script defines it, and examples cannot import that.
        return category
    # A colon would end the part, so the pattern spells it by its code.
    return str(file.value(node)).replace(":", r"\x3a")


def read_sphinx_conf(file: PythonFile, draft: SettingsDraft) -> None:
    nodes = [
        node for node in ast.walk(file.tree) if getattr(node, "value", None) == _SPHINX_DOCTEST
    ]
    if not nodes:
        return
    draft.set("preset", ["sphinx"], file.place(nodes[0]))
    if draft.paths:
        draft.add_path(file.path.parent)
    if draft.runs_pages:
        draft.set("page-prompts", "all", draft.runs_pages)
    for name in (name for name in _SPHINX_VARIABLES if name in file.places):
        try:
            _take_sphinx_variable(
                name, file.values[name], file.path.parent, draft, f"{name} in {file.name}"
            )
        except (KeyError, UnknownValueError):
            draft.leave(file.places[name], f"{name} is worked out at run time")
        except UsageError as error:
            draft.leave(file.places[name], f"{name} is {error}")
    for call in file.calls(r"sys\.path\.(?:insert|append)"):
        if call.args:
            _add_import_root(call.args[-1], file, draft)


def _take_sphinx_variable(
    name: str, value: Any, folder: Path, draft: SettingsDraft, origin: str
) -> None:
    match name:
        case "doctest_global_setup" if value:
            code = textwrap.dedent(str(value)).strip()
            draft.set("setup", [checked("setup", code, draft.root)], origin)
        case "doctest_global_cleanup" if value:
            draft.leave(origin, "it does not run; each example has its own process and folder")
        case "doctest_default_flags":
            draft.choose_flags("sphinx", strings(value or []), origin)
        case "doctest_path":
            roots = [draft.name_of(folder / path) for path in strings(value)]
            draft.set("import-roots", roots, origin)
        case "doctest_test_doctest_blocks" if not (value or draft.runs_pages):
            draft.set("page-prompts", "directives", origin)
        case "exclude_patterns":
            draft.exclude(folder, strings(value), origin)
        case "source_suffix":
            for suffix in strings([value] if isinstance(value, str) else value):
                if suffix not in _PAGES:
                    draft.set("include", [f"/{draft.name_of(folder / f'**/*{suffix}')}"], origin)


def _add_import_root(node: ast.expr, file: PythonFile, draft: SettingsDraft) -> None:
    try:
        # Sphinx runs conf.py in its own folder.
        root = draft.name_of(file.path.parent / file.value(node))
    except (UnknownValueError, TypeError):
        advice = "unless it is the project's or its src, set `import-roots`"
        draft.leave(file.place(node), f"a folder is added to sys.path; {advice}")
    else:
        draft.set("import-roots", [] if root in (".", "src") else [root], file.place(node))


def read_sphinx_directives(file: PythonFile, draft: SettingsDraft) -> None:
    """Finds the directives of the project's own that hand code to Sphinx's doctest extension."""
    classes = {node.name: node for node in nodes_in(file.tree, ast.ClassDef)}
    for call in file.calls(r".*\.add_directive"):
        match call.args:
            case [ast.Constant(str(name)), given, *_]:
                own = classes.get(dotted(given))
                bases = [dotted(base, file.imports) for base in (own.bases if own else [given])]
                place = file.place(call)
                if known := [
                    _SPHINX_DIRECTIVES[base] for base in bases if base in _SPHINX_DIRECTIVES
                ]:
                    draft.set("block-aliases", {name: known[0]} if name != known[0] else {}, place)
                elif own and "testnodetype" in ast.unparse(own):
                    draft.set("block-aliases", {name: "code-block"}, place)
                    draft.leave(
                        place,
                        f"`{name}` makes tests in its own way, so its blocks are counted and not "
                        'run; if they are plain code, make it "testcode" in `block-aliases`',
                    )
