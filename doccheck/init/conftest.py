"""Reads what a `conftest.py` does for examples."""

from __future__ import annotations

import ast

from doccheck.init.draft import Draft
from doccheck.init.python_file import (
    Function,
    PythonFile,
    UnknownValueError,
    keywords,
    statements,
    strings,
)
from doccheck.init.setup_code import Action, SetupCode, before_yield, only_calls
from doccheck.model.dialect import DIRECTIVES

_NAMESPACE = "doctest_namespace"
_ADVICE = "add it to `setup`, or run `pytest --doccheck --doccheck-fixtures`"


def read_doctest_hooks(file: PythonFile, draft: Draft) -> None:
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


def read_own_flags(file: PythonFile, draft: Draft) -> str | None:
    """Accepts the flags that the file registers with doctest. Returns the place of one of them."""
    place = None
    for name, call in file.calls():
        match call.args:
            case [ast.Constant(str(flag))] if name.endswith("register_optionflag"):
                place = file.place(call)
                if flag.upper() not in DIRECTIVES and flag.isidentifier():
                    draft.set("directive-aliases", {flag: ""}, place)
                    advice = "give its meaning in `directive-aliases`"
                    draft.leave(place, f"+{flag} is accepted but does nothing; {advice}")
    return place


def carry_namespace_over(file: PythonFile, function: Function, name: str, draft: Draft) -> None:
    """Takes, statement by statement, a function that puts the examples' names into `name`."""
    setup = SetupCode(file, function, name)
    for action in before_yield(function.body):
        if not setup.add(action):
            code = ast.unparse(action).partition("\n")[0]
            draft.leave(file.place(action), f"`{code}` depends on pytest or this file; {_ADVICE}")
    draft.set("setup", setup.lines, f"`{function.name}` in {file.name}")


def read_surroundings(file: PythonFile, draft: Draft, *, collects_modules: bool) -> None:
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
        case ast.Assign([ast.Subscript(called, ast.Constant(str(name)))], ast.Constant(str(text))):
            pass
        case ast.Expr(ast.Call(called, [ast.Constant(str(name)), ast.Constant(str(text))], [])):
            pass
        case _:
            return {}
    is_setter = ast.unparse(called).endswith(("environ", "environ.setdefault", ".setenv"))
    return {name: text} if is_setter else {}


def read_ignored_files(file: PythonFile, draft: Draft) -> None:
    for target, value, _, conditions in file.assignments():
        name, place = ast.unparse(target), file.place(target)
        if name not in ("collect_ignore", "collect_ignore_glob"):
            continue
        try:
            if conditions:
                raise UnknownValueError
            for path in strings(file.value(value)):
                # In these patterns a star also stands for folders.
                pattern = f"**/{path}" if path.startswith("*") else path
                draft.set("exclude", [f"/{draft.name_of(file.path.parent / pattern)}"], place)
        except UnknownValueError:
            draft.leave(place, f"{name} is worked out at run time; list those files in `exclude`")


def _autouse_fixtures(file: PythonFile, *, with_namespace: bool) -> list[Function]:
    fixtures = []
    for function in file.functions.values():
        calls = [call for call in function.decorator_list if isinstance(call, ast.Call)]
        is_autouse = any(getattr(keywords(call).get("autouse"), "value", False) for call in calls)
        has_namespace = _NAMESPACE in [argument.arg for argument in function.args.args]
        if is_autouse and has_namespace == with_namespace:
            fixtures.append(function)
    return fixtures
