"""Reads what a `conftest.py` does for examples: fixtures, hooks and scipy_doctest's `dt_config`."""

import ast
import math
from collections.abc import Iterator
from typing import Any

from doccheck.collect.modules import module_of
from doccheck.config import PRESETS, Settings
from doccheck.init.draft import SettingsDraft
from doccheck.init.pytest import as_gitignore
from doccheck.init.python_file import Assignment, PythonFile, UnknownValueError, statements, strings
from doccheck.init.setup_code import Action, SetupCode, before_yield, only_calls
from doccheck.model import DIRECTIVES
from doccheck.syntax.parsing import Function, keywords

_NAMESPACE = "doctest_namespace"
_SETS_A_VARIABLE = ("environ", "environ.setdefault", ".setenv")
_ADVICE = "add it to `setup`, or run `pytest --doccheck --doccheck-fixtures`"

# These concern how scipy_doctest evaluates output and reports a failure. doccheck does neither so.
_NEEDLESS = ("check_namespace", "nameerror_after_exception")
_SCIPY_ADVICE = {
    "user_context_mgr": "what depends on the example or concerns warnings is left out; see `setup`",
    "default_namespace": "put those names in `setup`",
    "local_resources": "list those files in `data-files`",
}


def read_doctest_hooks(file: PythonFile, draft: SettingsDraft) -> None:
    """Reads what shows by itself that pytest runs the project's examples."""
    for fixture in _autouse_fixtures(file, with_namespace=True):
        draft.uses_doctest = draft.uses_doctest or file.place(fixture)
        carry_namespace_over(file, fixture, _NAMESPACE, draft)
    names = {
        getattr(node, "id", None) or getattr(node, "attr", None): file.place(node)
        for node in ast.walk(file.tree)
    }
    if place := names.get("HfDocTestParser") or names.get("HfDoctestModule"):
        draft.set("preset", ["transformers"], place)
    else:
        for hook in names.keys() & {"DoctestItem", "OutputChecker"}:
            advice = "see the `skip` setting and plug-ins"
            draft.leave(names[hook], f"code that works with {hook} has no effect; {advice}")
    if place := read_own_flags(file, draft):
        draft.uses_doctest = draft.uses_doctest or place


def read_own_flags(file: PythonFile, draft: SettingsDraft) -> str | None:
    """Accepts the flags that the file registers with doctest. Returns the place of one of them."""
    place = None
    for call in file.calls(".*register_optionflag"):
        match call.args:
            case [ast.Constant(str(flag))]:
                place = file.place(call)
                if flag.upper() not in DIRECTIVES and flag.isidentifier():
                    draft.set("directive-aliases", {flag: ""}, place)
                    advice = "give its meaning in `directive-aliases`"
                    draft.leave(place, f"+{flag} is accepted but does nothing; {advice}")
    return place


def carry_namespace_over(
    file: PythonFile, function: Function, name: str, draft: SettingsDraft
) -> None:
    """Takes, statement by statement, a function that puts the examples' names into `name`."""
    setup = SetupCode(file, function, name)
    for action in before_yield(function.body):
        if not setup.add(action):
            code = ast.unparse(action).partition("\n")[0]
            draft.leave(file.place(action), f"`{code}` depends on pytest or this file; {_ADVICE}")
    draft.set("setup", setup.lines, f"`{function.name}` in {file.name}")


def read_surroundings(file: PythonFile, draft: SettingsDraft, *, collects_modules: bool) -> None:
    """Takes the variables that the file sets, and each fixture that only makes calls, as to seed.

    Args:
        collects_modules: Whether pytest collects examples where they stand, and not through tests.
    """
    folder = file.path.parent
    parts = [name for name in folder.relative_to(draft.root).parts if name != "src"]
    is_in_tests = bool({"test", "tests"} & set(parts))
    is_package = len(parts) == 1 and not is_in_tests and (folder / "__init__.py").exists()
    covers_all = any(test.is_relative_to(folder) for test in draft.running_tests) or (
        collects_modules and (is_package or not parts)
    )
    if not covers_all and (is_in_tests or not collects_modules):
        return  # It reaches no example.
    for node, conditions in statements(file.tree.body):
        draft.set("env", _variable_set_by(node) if covers_all and not conditions else {}, file.name)
    for fixture in _autouse_fixtures(file, with_namespace=False):
        setup, origin = SetupCode(file, fixture), f"`{fixture.name}` in {file.name}"
        is_whole = covers_all
        for action in before_yield(fixture.body) if covers_all else ():
            if variable := _variable_set_by(action):
                draft.set("env", variable, origin)
            else:
                is_whole = is_whole and only_calls(action) and setup.add(action)
        if is_whole:
            draft.set("setup", setup.lines, origin)
        else:
            message = f"the autouse fixture `{fixture.name}` does not run; {_ADVICE}"
            draft.leave(file.place(fixture), message)


def _variable_set_by(action: Action) -> dict[str, str]:
    """The environment variable that it sets to a constant, if it does."""
    match action:
        case ast.Assign([ast.Subscript(setter, ast.Constant(str(name)))], ast.Constant(str(text))):
            pass
        case ast.Expr(ast.Call(setter, [ast.Constant(str(name)), ast.Constant(str(text))], [])):
            pass
        case _:
            return {}
    return {name: text} if ast.unparse(setter).endswith(_SETS_A_VARIABLE) else {}


def read_ignored_files(file: PythonFile, draft: SettingsDraft) -> None:
    for target, value, _, conditions in file.assignments():
        name, place = ast.unparse(target), file.place(target)
        if name in ("collect_ignore", "collect_ignore_glob"):
            message = f"{name} is worked out at run time; list those files in `exclude`"
            with draft.unless_unknown(place, message):
                paths = strings(file.value(value, conditions))
                # In these patterns a star also stands for folders.
                patterns = [f"**/{path}" if path.startswith("*") else path for path in paths]
                draft.exclude(file.path.parent, patterns, place)


def _autouse_fixtures(file: PythonFile, *, with_namespace: bool) -> list[Function]:
    fixtures = []
    for function in file.functions.values():
        calls = [call for call in function.decorator_list if isinstance(call, ast.Call)]
        is_autouse = any(getattr(keywords(call).get("autouse"), "value", False) for call in calls)
        has_namespace = _NAMESPACE in [argument.arg for argument in function.args.args]
        if is_autouse and has_namespace == with_namespace:
            fixtures.append(function)
    return fixtures


def read_scipy_doctest(file: PythonFile, draft: SettingsDraft) -> None:
    if not any(name.startswith("scipy_doctest") for name in file.imports.values()):
        return
    draft.set("preset", ["scipy"], file.name)
    package, _, rest = module_of(file.path, Settings(root=draft.root)).name.partition(".")
    if rest == "conftest" and file.path.with_name("__init__.py").exists():
        # pytest has imported the package before any example runs. That also saves each the time.
        code = [f"import {package}", f"del {package}"]
        draft.set("setup", code, f"the package around {file.name}")
    for name, (target, value, adds, conditions) in _dt_config_options(file):
        advice = _SCIPY_ADVICE.get(name, "no setting can be made of this value")
        with draft.unless_unknown(file.place(target), f"dt_config.{name}: {advice}"):
            # One `if` asks whether scipy_doctest is installed. What a second asks is not known.
            if conditions > 1:
                draft.leave(file.place(target), f"dt_config.{name} is set under a condition")
            elif name == "user_context_mgr":
                _enter_contexts(ast.unparse(value), file, draft)
            elif name not in _NEEDLESS:
                _take_dt_option(
                    name, file.value(value), adds, draft, f"dt_config.{name} in {file.name}"
                )


def _dt_config_options(file: PythonFile) -> Iterator[tuple[str, Assignment]]:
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


def _enter_contexts(name: str, file: PythonFile, draft: SettingsDraft) -> None:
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


def _take_dt_option(name: str, value: Any, adds: bool, draft: SettingsDraft, origin: str) -> None:
    match name:
        case "rtol" | "atol" if type(value) in (int, float) and 0 <= value < math.inf:
            draft.set(name, value, origin)
        case "strict_check":
            draft.set("flags", ["STRICT_DTYPE"] if value else [], origin)
        case "optionflags" if adds:
            draft.set("flags", strings(value), origin)
        case "optionflags":
            draft.choose_flags("scipy", strings(value or []), origin)
        case "rndm_markers" | "stopwords" | "pseudocode":
            known: Any = PRESETS["scipy"]["markers"]
            new = [text for text in strings(value) if text.strip() and text not in known]
            effect = "SKIP" if name == "pseudocode" else "IGNORE_WANT"
            draft.set("markers", dict.fromkeys(new, effect), origin)
        case "skiplist" | "pytest_extra_skip" | "pytest_extra_xfail":
            for text in strings(value):
                reason = value[text] if isinstance(value, dict) else None
                # pytest names a page by its file alone.
                key = f"*{text}" if text.endswith((".rst", ".md", ".txt")) else text
                draft.set("skip", {key: str(reason or f"listed in {name}")}, origin)
        case "pytest_extra_ignore":
            for text in strings(value):
                if "/" in text or text.endswith(".py") or "." not in text:
                    draft.set("exclude", [as_gitignore(text)], origin)
                else:
                    draft.set("skip", {text: f"listed in {name}"}, origin)
        case _:
            raise UnknownValueError
