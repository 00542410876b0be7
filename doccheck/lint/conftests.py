"""Reads the `conftest.py` files above a file, for the seeds that pytest sets for its examples."""

from __future__ import annotations

import ast
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from doccheck.frameworks import OWN_GENERATORS
from doccheck.lint.namespace import NameFinder
from doccheck.lint.randomness import seeds_in
from doccheck.model import Module
from doccheck.syntax.parsing import bound_name, dotted, imported_names

_Function = ast.FunctionDef | ast.AsyncFunctionDef


def conftest_seeds(
    path: Path, module: Module, root: Path, finder: NameFinder
) -> dict[str, int | None]:
    """What the files from the project's root down to `path` seed, each with its seed if known.

    A key is a library, or a function such as `numpy.random.default_rng` that they replace.
    """
    tops, seeds = [root, *map(Path, module.roots)], {}
    for folder in reversed(Path(os.path.abspath(path)).parents):
        conftest = folder / "conftest.py"
        if any(map(folder.is_relative_to, tops)) and (tree := finder.tree_of(conftest)):
            own = list(_reached(tree, [tree, *filter(_runs_unasked, _functions(tree).values())]))
            for home, nodes in [*_imported_helpers(own, conftest, module, finder), (tree, own)]:
                imports = imported_names(ast.walk(home))
                seeds.update(seeds_in(nodes, imports))
                seeds.update(dict.fromkeys(_replaced_generators(nodes, imports)))
    return seeds


def _functions(tree: ast.Module) -> dict[str, _Function]:
    return {node.name: node for node in ast.walk(tree) if isinstance(node, _Function)}


def _runs_unasked(function: _Function) -> bool:
    """Whether it is a hook or an autouse fixture."""
    for call in function.decorator_list:
        if isinstance(call, ast.Call) and dotted(call.func).endswith("fixture"):
            values = [keyword.value for keyword in call.keywords if keyword.arg == "autouse"]
            return any(getattr(value, "value", True) for value in values)
    return function.name.startswith("pytest_")


def _reached(tree: ast.Module, starts: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes of `starts`, and of each function of the file that those name, directly or not."""
    functions, stack = _functions(tree), list(starts)
    entered = set(stack)
    while stack:
        node = stack.pop()
        yield node
        stack += [child for child in ast.iter_child_nodes(node) if not isinstance(child, _Function)]
        # A fixture asks for another one by the name of an argument.
        name = node.arg if isinstance(node, ast.arg) else getattr(node, "id", "")
        if name in functions and functions[name] not in entered:
            entered.add(functions[name])
            stack.append(functions[name])


def _imported_helpers(
    nodes: list[ast.AST], conftest: Path, module: Module, finder: NameFinder
) -> Iterator[tuple[ast.Module, list[ast.AST]]]:
    """The project's functions that these nodes import and call: their trees and what they reach."""
    called = {dotted(node.func) for node in nodes if isinstance(node, ast.Call)}
    package = module.name.partition(".")[0]
    for node in (node for node in nodes if isinstance(node, ast.ImportFrom)):
        names = [alias.name for alias in node.names if bound_name(alias) in called]
        is_own = node.level or (node.module or "").partition(".")[0] == package
        source = finder.source_of(node, conftest) if names and is_own else None
        if source and (tree := finder.tree_of(source)):
            yield tree, list(_reached(tree, filter(None, map(_functions(tree).get, names))))


def _replaced_generators(nodes: list[ast.AST], imports: dict[str, str]) -> set[str]:
    """The makers of generators that are assigned to, or patched as by `monkeypatch.setattr`."""
    replaced: set[str] = set()
    for node in nodes:
        match node:
            case ast.Assign(targets):
                replaced.update(dotted(target, imports) for target in targets)
            case ast.Call(_, [ast.Constant(str(name)), *_]):
                replaced.add(name)
            case ast.Call(_, [owner, ast.Constant(str(name)), *_]):
                replaced.add(f"{dotted(owner, imports)}.{name}")
    return replaced.intersection(OWN_GENERATORS)
