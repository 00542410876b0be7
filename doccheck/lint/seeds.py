"""Finds the seeds that code sets, also in the `conftest.py` files that pytest would apply."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from doccheck.frameworks import GENERATORS, OWN_GENERATORS
from doccheck.lint.namespace import NameFinder
from doccheck.syntax.parsing import Function, bound_name, dotted, imported_names, keywords


def seeds_in(nodes: Iterable[ast.AST], imports: Mapping[str, str]) -> dict[str, int | None]:
    """The libraries that calls among these nodes seed, each with its seed if that is a number."""
    seeds: dict[str, int | None] = {}
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = dotted(call.func, imports)
        library, function = name.partition(".")[0], name.rpartition(".")[2]
        if not re.search(r"seed|set_\w*state$", function) or function == "initial_seed":
            continue
        given = [*call.args, *(keyword.value for keyword in call.keywords), ast.Constant(None)][0]
        seed = getattr(given, "value", None)
        number = seed if isinstance(seed, int) else None
        if library not in GENERATORS:  # It is a helper such as `seed_everything`.
            seeds.update(dict.fromkeys(GENERATORS, number))
        elif seed is not None or not isinstance(given, ast.Constant):
            seeds[library] = number
    return seeds


def conftest_seeds(finder: NameFinder, root: Path) -> dict[str, int | None]:
    """What the conftests from `root` down to the finder's file seed, each with its seed if known.

    A key is a library, or a function such as `numpy.random.default_rng` that they replace.
    """
    tops, seeds = [root, *map(Path, finder.module.roots)], {}
    for folder in reversed(finder.path.parents):
        if any(map(folder.is_relative_to, tops)):
            for tree, nodes in _run_by_pytest(folder / "conftest.py", finder):
                imports = imported_names(ast.walk(tree))
                seeds.update(seeds_in(nodes, imports))
                seeds.update(dict.fromkeys(_replaced_generators(nodes, imports)))
    return seeds


def _run_by_pytest(
    conftest: Path, finder: NameFinder
) -> Iterator[tuple[ast.Module, list[ast.AST]]]:
    """The nodes that run before each example, with the tree of their file.

    They stand in the conftest, and in the project's functions that it imports and calls.
    """
    if not (found := finder.read(conftest)):
        return
    _, tree = found
    package = finder.module.name.partition(".")[0]
    own = _reached(tree, [tree, *filter(_runs_unasked, _functions(tree).values())])
    called = {dotted(node.func) for node in own if isinstance(node, ast.Call)}
    for node in (node for node in own if isinstance(node, ast.ImportFrom)):
        names = [alias.name for alias in node.names if bound_name(alias) in called]
        is_own = node.level or (node.module or "").partition(".")[0] == package
        source = finder.source_of(node, conftest) if names and is_own else None
        if source and (found := finder.read(source)):
            _, home = found
            yield home, _reached(home, filter(None, map(_functions(home).get, names)))
    yield tree, own


def _functions(tree: ast.Module) -> dict[str, Function]:
    return {node.name: node for node in ast.walk(tree) if isinstance(node, Function)}


def _runs_unasked(function: Function) -> bool:
    """Whether it is a hook or an autouse fixture."""
    calls = [call for call in function.decorator_list if isinstance(call, ast.Call)]
    autouse = [keywords(call).get("autouse", ast.Constant(False)) for call in calls]
    is_autouse = any(getattr(value, "value", True) for value in autouse)
    return is_autouse or function.name.startswith("pytest_")


def _reached(tree: ast.Module, starts: Iterable[ast.AST]) -> list[ast.AST]:
    """The nodes of `starts`, and of each function of the file that those name, directly or not."""
    functions, stack, nodes = _functions(tree), list(starts), []
    while stack:
        node = stack.pop()
        nodes.append(node)
        stack += [child for child in ast.iter_child_nodes(node) if not isinstance(child, Function)]
        # A fixture asks for another one by the name of an argument.
        name = node.arg if isinstance(node, ast.arg) else getattr(node, "id", "")
        if name in functions:
            stack.append(functions.pop(name))
    return nodes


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
