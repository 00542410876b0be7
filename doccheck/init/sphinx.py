"""Reads the settings of Sphinx's doctest extension, and the directives that a project adds."""

from __future__ import annotations

import ast
import textwrap
from pathlib import Path
from typing import Any

from doccheck.config import checked
from doccheck.errors import UsageError
from doccheck.init.draft import SettingsDraft
from doccheck.init.python_file import PythonFile, UnknownValueError, strings
from doccheck.syntax.parsing import dotted, nodes_in

EXTENSION = "sphinx.ext.doctest"
_SEARCHED_ANYWAY = (".rst", ".md", ".ipynb")
_VARIABLES = (
    "doctest_global_setup",
    "doctest_global_cleanup",
    "doctest_default_flags",
    "doctest_path",
    "doctest_test_doctest_blocks",
    "exclude_patterns",
    "source_suffix",
)
# Sphinx's classes, each with the directive that it implements.
_DIRECTIVES = {
    f"{EXTENSION}.{name.capitalize()}Directive": name
    for name in ("doctest", "testcode", "testoutput", "testsetup", "testcleanup")
}


def read_conf(file: PythonFile, draft: SettingsDraft) -> None:
    nodes = [node for node in ast.walk(file.tree) if getattr(node, "value", None) == EXTENSION]
    if not nodes:
        return
    draft.set("preset", ["sphinx"], file.place(nodes[0]))
    if draft.paths:
        draft.add_path(file.path.parent)
    if draft.runs_pages:
        draft.set("page-prompts", "all", draft.runs_pages)
    for name in (name for name in _VARIABLES if name in file.places):
        try:
            _take(name, file.values[name], file.path.parent, draft, f"{name} in {file.name}")
        except (KeyError, UnknownValueError):
            draft.leave(file.places[name], f"{name} is worked out at run time")
        except UsageError as error:
            draft.leave(file.places[name], f"{name} is {error}")
    for call in file.calls(r"sys\.path\.(?:insert|append)"):
        if call.args:
            _add_import_root(call.args[-1], file, draft)


def _take(name: str, value: Any, folder: Path, draft: SettingsDraft, origin: str) -> None:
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
                if suffix not in _SEARCHED_ANYWAY:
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


def read_directives(file: PythonFile, draft: SettingsDraft) -> None:
    """Finds the directives of the project's own that hand code to Sphinx's doctest extension."""
    classes = {node.name: node for node in nodes_in(file.tree, ast.ClassDef)}
    for call in file.calls(r".*\.add_directive"):
        match call.args:
            case [ast.Constant(str(name)), given, *_]:
                own = classes.get(dotted(given))
                bases = [dotted(base, file.imports) for base in (own.bases if own else [given])]
                place = file.place(call)
                if known := [_DIRECTIVES[base] for base in bases if base in _DIRECTIVES]:
                    draft.set("block-aliases", {name: known[0]} if name != known[0] else {}, place)
                elif own and "testnodetype" in ast.unparse(own):
                    draft.set("block-aliases", {name: "code-block"}, place)
                    draft.leave(
                        place,
                        f"`{name}` makes tests in its own way, so its blocks are counted and not "
                        'run; if they are plain code, make it "testcode" in `block-aliases`',
                    )
