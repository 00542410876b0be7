"""Data flows one way: a layer imports only from the rows above its own."""

import ast
import graphlib
import sys
from importlib.util import resolve_name

import pytest

from support import REPOSITORY

ROWS = [
    {"errors", "frameworks", "version"},
    {"worker"},
    {"atomic", "git", "model", "parallel"},
    {"config"},
    {"syntax"},
    {"compare"},
    {"formats"},
    {"collect"},
    {"state"},
    {"changed"},
    {"init", "selection"},
    {"fix"},
    {"lint", "run"},
    {"plugins"},
    {"commands"},
    {"report"},
    {"server"},
    {"cli", "interface"},
    {"pytest_plugin", "__init__", "__main__"},
]
PACKAGE = REPOSITORY / "doccheck"


def imports(layer):
    for file in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    "layer", sorted({path.stem for path in PACKAGE.iterdir()} - {"__pycache__", "py", "worker"})
)
def test_a_layer_imports_only_from_above(layer):
    [row] = [number for number, names in enumerate(ROWS) if layer in names]
    used = {name.split(".")[1] for name in imports(layer) if name.startswith("doccheck.")}
    assert used <= {layer}.union(*ROWS[:row])
    assert not {name.partition(".")[0] for name in imports(layer)} & {"torch", "paddle", "numpy"}


@pytest.mark.parametrize("layer", ["frameworks", "worker"])
def test_the_worker_needs_only_the_standard_library(layer):
    assert {name.partition(".")[0] for name in imports(layer)} <= sys.stdlib_module_names


def module_name(file):
    return ".".join(file.relative_to(REPOSITORY).with_suffix("").parts).removesuffix(".__init__")


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions and under TYPE_CHECKING count too."""
    files = {module_name(file): file for file in PACKAGE.rglob("*.py")}
    graph = {name: set() for name in files}
    for name, file in files.items():
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                graph[name].update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                origin = resolve_name("." * node.level + (node.module or ""), package)
                for alias in node.names:
                    submodule = f"{origin}.{alias.name}"
                    graph[name].add(submodule if submodule in files else origin)
    assert graph["doccheck.cli"] >= {"doccheck.errors"}
    graphlib.TopologicalSorter(graph).prepare()
