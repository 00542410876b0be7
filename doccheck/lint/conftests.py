"""Reads the `conftest.py` files above a file, for the seeds that pytest would set before each of its examples."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path

from doccheck.codemods.seeds import OWN_GENERATORS
from doccheck.lint.namespace import NameFinder
from doccheck.lint.randomness import seeds_in
from doccheck.model import Module
from doccheck.syntax.names import bound_name, dotted, imported_names

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def conftest_seeds(
    path: Path, module: Module, root: Path, finder: NameFinder
) -> dict[str, int | None]:
    """What the files from the project's root down to `path` seed, each with its seed if that is known.

    A key is a library, or the name of a function such as `numpy.random.default_rng` that they replace.
    """
    tops, seeds = [root, *map(Path, module.roots)], {}
    folders = takewhile(
        lambda folder: any(map(folder.is_relative_to, tops)), Path(os.path.abspath(path)).parents
    )
    for conftest in (folder / "conftest.py" for folder in reversed([*folders])):
        if tree := finder.tree_of(conftest):
            nodes = list(_reached(tree, [tree, *filter(_runs_unasked, _functions(tree).values())]))
            for home, some in [*_imported_helpers(nodes, conftest, module, finder), (tree, nodes)]:
                imports = imported_names(ast.walk(home))
                seeds.update(
                    seeds_in(some, imports) | dict.fromkeys(_replaced_generators(some, imports))
                )
    return seeds


def _functions(tree: ast.Module) -> dict[str, _Function]:
    return {node.name: node for node in ast.walk(tree) if isinstance(node, _Function)}


def _runs_unasked(function: _Function) -> bool:
    """Whether it is a hook or an autouse fixture."""
    calls = (call for call in function.decorator_list if isinstance(call, ast.Call))
    keywords = (
        keyword
        for call in calls
        if dotted(call.func).endswith("fixture")
        for keyword in call.keywords
    )
    is_autouse = any(
        keyword.arg == "autouse" and getattr(keyword.value, "value", True) for keyword in keywords
    )
    return is_autouse or function.name.startswith("pytest_")


def _reached(tree: ast.Module, starts: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of `starts`, and of each function of the file that those name, directly or not."""
    functions, stack = _functions(tree), list(starts)
    entered = set(stack)
    while stack:
        node = stack.pop()
        yield node
        stack += [child for child in ast.iter_child_nodes(node) if not isinstance(child, _Function)]
        # A fixture asks for another one by the name of an argument.
        name = (
            node.id if isinstance(node, ast.Name) else node.arg if isinstance(node, ast.arg) else ""
        )
        if name in functions and functions[name] not in entered:
            entered.add(functions[name])
            stack.append(functions[name])


def _imported_helpers(
    nodes: list[ast.AST], conftest: Path, module: Module, finder: NameFinder
) -> Iterator[tuple[ast.Module, list[ast.AST]]]:
    """For each of the project's functions that these nodes import and call: its file's tree, and what it reaches."""
    called = {dotted(node.func) for node in nodes if isinstance(node, ast.Call)}
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        names = [alias.name for alias in node.names if bound_name(alias) in called]
        is_own = (
            node.level or (node.module or "").partition(".")[0] == module.name.partition(".")[0]
        )
        if (
            names
            and is_own
            and (source := finder.source_of(node, conftest))
            and (tree := finder.tree_of(source))
        ):
            yield tree, list(_reached(tree, filter(None, map(_functions(tree).get, names))))


def _replaced_generators(nodes: list[ast.AST], imports: dict[str, str]) -> Iterator[str]:
    """The makers of generators that are assigned to, or named in a call such as `monkeypatch.setattr`."""
    for node in nodes:
        names = (
            [dotted(target, imports) for target in node.targets]
            if isinstance(node, ast.Assign)
            else []
        )
        if isinstance(node, ast.Call) and node.args:
            parts = [
                str(one.value) if isinstance(one, ast.Constant) else dotted(one, imports)
                for one in node.args[:2]
            ]
            names = [
                ".".join(parts),
                *(parts[:1] if isinstance(node.args[0], ast.Constant) else ()),
            ]
        yield from (name for name in OWN_GENERATORS if name in names)
